"""The group lasso, and three ways to undo its shrinkage. Each offers nine candidates."""

from collections.abc import Callable, Iterable

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor

from tfpaper.arrays import Array
from tfpaper.sparse.baselines import Logistic
from tfpaper.sparse.model import Model

CANDIDATES = 9
SHARES = 0.5 ** np.arange(1, CANDIDATES + 1)  # of the penalty that keeps no group
TINY = 1e-30
Choose = Callable[[Iterable[Model]], Model]  # it picks a candidate on validation data


def group_lassos(
    X: Tensor, y: Tensor, penalties: Array, scales: Array, iterations: int = 150
) -> list[Logistic]:
    """Minimise the logistic loss + penalties[k] sum_j |w_j| / scales[k, j], for each k at once.

    A scale of 0 leaves a group out. The steps are those of the library's `group_lasso`, with an
    intercept, on groups that are multiplied by their scales.
    """
    (n, D, d), labels = X.shape, y.double().numpy()
    inputs, stretch = X.flatten(1).double().numpy(), scales.repeat(d, 1)
    distinct, which = np.unique(stretch, axis=0, return_inverse=True)
    norms = np.array([np.linalg.norm(inputs * row, 2) for row in distinct])[which.ravel(), None]
    rates = 4 * n / np.maximum(norms**2, TINY)
    cut = (rates * penalties[:, None])[..., None]
    w = w_ahead = np.zeros_like(stretch)
    b = b_ahead = np.zeros_like(rates)
    for t in range(iterations):
        slopes = -labels * expit(-labels * ((w_ahead * stretch) @ inputs.T + b_ahead)) / n
        groups = (w_ahead - rates * stretch * (slopes @ inputs)).reshape(-1, D, d)
        lengths = np.linalg.norm(groups, axis=2, keepdims=True)
        last_w, last_b = w, b
        w = (groups * (lengths - cut).clip(0) / lengths.clip(TINY)).reshape(w.shape)
        b = b_ahead - 4 * slopes.sum(1, keepdims=True)
        momentum = t / (t + 3)
        w_ahead, b_ahead = w + momentum * (w - last_w), b + momentum * (b - last_b)
    models = [Logistic(d, D, dtype=X.dtype) for _ in penalties]
    for model, weights, intercept in zip(models, w * stretch, b, strict=True):
        model.w, model.b = (torch.tensor(part, dtype=X.dtype) for part in (weights, intercept))
    return models


def group_lengths(model: Model) -> Array:
    """The length of each group's weights in a logistic regression."""
    return model.weights["w"].view(model.D, model.d).norm(dim=1).double().numpy()


def _entry_penalties(X: Tensor, y: Tensor) -> Array:
    """For each group, the penalty below which it leaves a model that has only an intercept."""
    pull = torch.einsum("n,njd->jd", y - y.mean(), X).norm(dim=1) / (2 * len(y))
    return pull.double().numpy()


def path(X: Tensor, y: Tensor, scales: Array | float = 1) -> list[Logistic]:
    """The group lasso at 1/2, 1/4 and down to 1/512 of the penalty that keeps no group."""
    largest = (_entry_penalties(X, y) * scales).max()
    return group_lassos(X, y, largest * SHARES, np.ones((CANDIDATES, X.shape[1])) * scales)


def on_one_group(X: Tensor, y: Tensor, group: int) -> list[Logistic]:
    """The `path` on one group alone, counted from 1."""
    return path(X, y, np.eye(X.shape[1])[group - 1])


def lasso(X: Tensor, y: Tensor, choose: Choose) -> Model:
    """One penalty both selects groups and shrinks those that it keeps."""
    return choose(path(X, y))


def relaxed(X: Tensor, y: Tensor, choose: Choose) -> Model:
    """The groups that each penalty keeps are fitted again, at the weakest penalty."""
    kept = np.array([group_lengths(model) > 0 for model in path(X, y)], float)
    weakest = _entry_penalties(X, y).max() * SHARES[-1]
    return choose(group_lassos(X, y, np.full(CANDIDATES, weakest), kept))


def adaptive(X: Tensor, y: Tensor, choose: Choose) -> Model:
    """A second lasso, in which each group's penalty is divided by its length in the first."""
    lengths = group_lengths(lasso(X, y, choose))
    return choose(path(X, y, lengths / max(lengths.max(), TINY)))


def refitted(X: Tensor, y: Tensor, choose: Choose) -> Model:
    """It is told that one group matters: the strictest lasso names it, and it is fitted alone."""
    return choose(on_one_group(X, y, int(group_lengths(path(X, y)[0]).argmax()) + 1))
