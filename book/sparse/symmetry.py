"""The full model under the population's symmetries: Proposition C.1 and Lemma 4.1."""

from typing import Self

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from tfpaper.arrays import Array
from tfpaper.runs.recipe import Inputs
from tfpaper.runs.record import Arrays
from tfpaper.runs.spec import Spec
from tfpaper.sparse import Transformer, mean_attention, unit_vector
from tfpaper.sparse.data import group_sparse
from tfpaper.sparse.metrics import value_metrics
from tfpaper.streams import stream

from .expectation import odd_parts, population_step
from .recipes import J_STAR, SparseRecipe, pass_seconds, transformer_bytes

READS: list[str] = []


def odd_size(weights: dict[str, Tensor], d: int) -> float:
    """The length of v2, W12 and W21 together."""
    return float(torch.cat([part.flatten() for part in odd_parts(weights, d)]).norm())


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
    def short(self) -> Self:
        return type(self)(seed=0, d=2, D=3, eta=0.5, sigma=0.5, steps=8, samples=16)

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
