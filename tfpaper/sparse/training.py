"""Gradient descent: full-batch (2.3, 2.4), by minibatches, online (3.1, 3.2) and in expectation."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from tfpaper.arrays import Array, Numbers, moved
from tfpaper.errors import ParameterError
from tfpaper.sparse import inputs
from tfpaper.sparse.data import group_sparse
from tfpaper.sparse.model import Model, Transformer, as_model
from tfpaper.streams import stream


def descend(model: Model | nn.Module, X: Numbers, y: Numbers, eta: float) -> Tensor:
    r"""One step on X `(n, D, d)` and y `(n,)`, in place. It returns the loss before the step.

    .. math:: \theta \leftarrow \theta - \eta \nabla_\theta \frac1n \sum_i \log(1 + e^{-y_i f_i})

    The whole training set makes this full-batch descent, and one fresh example online descent.

    >>> from tfpaper.sparse import Transformer
    >>> model, X, y = Transformer(d=1, D=2), torch.ones(1, 2, 1), torch.ones(1)
    >>> [round(float(descend(model, X, y, eta=0.1)), 3) for _ in range(2)]
    [0.693, 0.533]
    """
    model = as_model(model)
    X = model.batch(X)
    if not abs(eta) <= torch.finfo(X.dtype).max:
        raise ParameterError(f"eta must be a finite number that fits {X.dtype}, not {eta}")
    return model.step(X, inputs.labels(y, X), float(eta))


class Minibatches:
    """The batch of any step. Each epoch is a fresh shuffle, and keeps its short last batch."""

    def __init__(self, X: Tensor, y: Tensor, size: int, seed: int) -> None:
        self.X, self.y, self.size, self.seed = X, y, size, seed
        self.epoch, self.order = -1, torch.empty(0)

    def __getitem__(self, step: int) -> tuple[Tensor, Tensor]:
        n = len(self.y)
        if self.size >= n:
            return self.X, self.y
        epoch, batch = divmod(step, math.ceil(n / self.size))
        if epoch != self.epoch:
            order = stream(self.seed, "shuffle", epoch).permutation(n)
            self.epoch, self.order = epoch, moved(torch.as_tensor(order), self.X.device)
        chosen = self.order[batch * self.size : (batch + 1) * self.size]
        return self.X.index_select(0, chosen), self.y[chosen]


def odd_parts(weights: dict[str, Tensor], d: int) -> list[Tensor]:
    """Views of v2, W12 and W21: the parts that Proposition C.1 says stay at 0."""
    return [weights["v"][d:], weights["W"][:d, d:], weights["W"][d:, :d]]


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
