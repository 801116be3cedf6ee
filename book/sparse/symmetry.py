"""The full model under the population's symmetries: Proposition C.1 and Lemma 4.1."""

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from tfpaper.arrays import Array, moved
from tfpaper.runs.recipe import Inputs
from tfpaper.runs.record import Arrays
from tfpaper.runs.spec import Spec
from tfpaper.sparse import Transformer, mean_attention, unit_vector
from tfpaper.sparse.data import group_sparse
from tfpaper.sparse.metrics import value_metrics
from tfpaper.streams import stream

from .descent import SparseRecipe, pass_seconds, transformer_bytes

J_STAR = 2  # as in the paper's experiments; the tags make all positions alike


def odd_parts(weights: dict[str, Tensor], d: int) -> list[Tensor]:
    """Views of v2, W12 and W21: the parts that Proposition C.1 says stay at 0."""
    return [weights["v"][d:], weights["W"][:d, d:], weights["W"][d:, :d]]


def odd_size(weights: dict[str, Tensor], d: int) -> float:
    """The length of v2, W12 and W21 together."""
    return float(torch.cat([part.flatten() for part in odd_parts(weights, d)]).norm())


def averaged_over_groups(B: Tensor, j_star: int) -> Tensor:
    """A D x D matrix averaged over all orders of the groups other than j*."""
    star = torch.arange(len(B), device=B.device) == j_star - 1
    kinds = star[:, None] + 2 * star[None, :] + 4 * torch.eye(len(B), device=B.device).long()
    masks = kinds == torch.arange(8, device=B.device)[:, None, None]
    means = (masks * B).sum((1, 2)) / masks.sum((1, 2)).clamp(min=1)
    return means[kinds]


def population_step(
    model: Transformer,
    v_star: Array,
    *,
    j_star: int,
    sigma: float,
    eta: float,
    samples: int,
    rng: np.random.Generator,
) -> Tensor:
    """One step on a fresh estimate of the population gradient. Returns the loss before it.

    The population's symmetries cut the noise. Each example also enters with its other groups
    negated, the gradient of W22 is averaged over those groups, and v2, W12 and W21 get their
    exact gradient, 0, since noise there would grow at an unstable eta.
    """
    total = {name: torch.zeros_like(weight) for name, weight in model.weights.items()}
    is_star = torch.arange(model.D, device=model.P.device)[:, None] == j_star - 1
    pairs, loss = -(-samples // 2), model.P.new_zeros(())
    chunk = max(1, 2**18 // (model.D * (model.d + model.D)))
    for first in range(0, pairs, chunk):
        count = min(chunk, pairs - first)
        drawn = group_sparse(count, model.D, v_star, j_star=j_star, sigma=sigma, rng=rng)
        X, y = (moved(torch.as_tensor(array), model.P.device, model.P.dtype) for array in drawn)
        part, gradients = model._gradients(torch.cat([X, X.where(is_star, -X)]), y.repeat(2))
        loss += part * count / pairs
        for name, gradient in gradients.items():
            total[name] += gradient * count / pairs
    for odd in odd_parts(total, model.d):
        odd.zero_()
    P, W22 = model.P * (2 / (model.D + 1)) ** 0.5, total["W"][model.d :, model.d :]  # P P = I
    W22.copy_(P @ averaged_over_groups(P @ W22 @ P, j_star) @ P)
    for name, weight in model.weights.items():
        weight -= eta * total[name]
    return loss


def block_shares(model: Transformer, v_star: Array, j_star: int) -> dict[str, float]:
    """The share of the squared norm of W11 and of W22 that lies along Lemma 4.1's matrices."""
    d, v = model.d, torch.as_tensor(v_star)
    P, W = model.P.cpu().double(), model.W.cpu().double()  # Apple's GPUs have no float64
    keys = model.D * P[j_star - 1] - P.sum(0)  # the sum over j of p_j* - p_j
    shares = {}
    for name, block, shape in (
        ("W11_share", W[:d, :d], torch.outer(v, v)),
        ("W22_share", W[d:, d:], torch.outer(keys, P.sum(0))),
    ):
        shares[name] = float(((block * shape).sum() / (block.norm() * shape.norm())) ** 2)
    return shares


class Blocks(Spec):
    """Population descent of the full model, on a fresh sample at every step."""

    kind = "sparse-blocks"
    made_by = "BlocksRecipe"
    headline = {"W22_share": (0, 0.02), "cosine": (0, 0.01)}

    d: PositiveInt
    D: PositiveInt
    eta: PositiveFloat
    sigma: PositiveFloat
    steps: PositiveInt
    samples: PositiveInt

    @property
    def total_steps(self) -> int:
        return self.steps

    @property
    def publish_weights(self) -> bool:
        return self.seed == 0

    @property
    def seconds(self) -> float:
        return 2 * self.steps * pass_seconds(self.samples, self.d, self.D)

    @property
    def memory(self) -> float:
        return transformer_bytes(64, 64, self.d, self.D)


class BlocksRecipe(SparseRecipe[Blocks]):
    """Lemma 4.1: the shape of the trained W."""

    model: Transformer

    def __init__(self, spec: Blocks, inputs: Inputs, device: str) -> None:
        super().__init__(spec, inputs, device)
        self.model = self.new_model(spec, device)
        self.v_star = unit_vector(spec.d, stream(spec.seed, "v_star"))

    def step(self, t: int) -> Tensor:
        spec, rng = self.spec, stream(self.spec.seed, "population", t)
        settings = {"sigma": spec.sigma, "eta": spec.eta}
        return population_step(
            self.model, self.v_star, j_star=J_STAR, samples=spec.samples, rng=rng, **settings
        )

    def evaluate(self) -> tuple[dict[str, float], Arrays]:
        spec, model, rng = self.spec, self.model, stream(self.spec.seed, "test")
        X, _ = group_sparse(64, spec.D, self.v_star, j_star=J_STAR, sigma=spec.sigma, rng=rng)
        metrics = {
            "cosine": value_metrics(model, self._tensor(self.v_star))["cosine"],
            "attention": float(mean_attention(model, self._tensor(X))[J_STAR - 1].mean()),
            **block_shares(model, self.v_star, J_STAR),
        }
        B = model.P @ model.W[spec.d :, spec.d :] @ model.P
        W11 = model.W[: spec.d, : spec.d]
        corner = {"W11": W11.cpu().numpy(), "B": B[:8, :8].cpu().numpy()}
        return metrics, {**corner, "v_star": self.v_star}
