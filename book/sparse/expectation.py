"""A step of the full model on the population's gradient, as the theorems take it."""

import numpy as np
import torch
from torch import Tensor

from tfpaper.arrays import Array, moved
from tfpaper.sparse.data import group_sparse
from tfpaper.sparse.model import Transformer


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
