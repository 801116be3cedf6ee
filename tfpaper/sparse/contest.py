"""Attention against the group lasso. Each offers nine candidates, and validation data choose."""

import math
from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from itertools import count

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tfpaper.sparse.baselines import Logistic, group_lasso
from tfpaper.sparse.data import unit_vector
from tfpaper.sparse.fitting import balanced_descent
from tfpaper.sparse.metrics import evaluate, mean_attention
from tfpaper.sparse.model import Model, Transformer
from tfpaper.sparse.training import descend

CANDIDATES = 9
Array = NDArray[np.float64]


def correlated_groups(
    n: int, D: int, d: int, correlation: float, rng: np.random.Generator
) -> tuple[Array, Array, int]:
    """X, y and a random j* for Definition 2.1, with a correlation between any two groups."""
    own, shared = rng.standard_normal((n, D, d)), rng.standard_normal((n, 1, d))
    X, row = math.sqrt(1 - correlation) * own + math.sqrt(correlation) * shared, rng.integers(D)
    return X, np.sign(X[:, row] @ unit_vector(d, rng)), int(row) + 1


def _snapshots(model: Model, steps: Iterator[Tensor], first: int) -> Iterator[Model]:
    stops = [first * 2**i for i in range(CANDIDATES)]
    for t, _ in zip(range(1, stops[-1] + 1), steps, strict=False):
        if t in stops:
            yield deepcopy(model)


def attention(X: Tensor, y: Tensor) -> Iterator[Model]:
    """The transformer after 1, 2, 4 and up to 256 steps of `balanced_descent`."""
    model = Transformer(X.shape[2], X.shape[1])
    return _snapshots(model, balanced_descent(model, X, y), 1)


def plain_descent(X: Tensor, y: Tensor) -> Iterator[Model]:
    """The transformer after 4, 8 and up to 1,024 of the paper's steps, at their stable limit."""
    model = Transformer(X.shape[2], D := X.shape[1])
    return _snapshots(model, (descend(model, X, y, 16 / (D * (D + 1))) for _ in count()), 4)


def lasso(X: Tensor, y: Tensor) -> Iterator[Model]:
    """The group lasso at 1/2, 1/4 and down to 1/512 of the penalty that keeps no group."""
    largest = float(torch.einsum("n,njd->jd", y - y.mean(), X).norm(dim=1).max()) / (2 * len(y))
    return (group_lasso(X, y, largest / 2 ** (i + 1), intercept=True) for i in range(CANDIDATES))


def lasso_then_one_group(X: Tensor, y: Tensor) -> Iterator[Model]:
    """The strictest lasso names one group, and `lasso` is fitted again on that group alone."""
    only = torch.arange(1, X.shape[1] + 1) == chosen_group(next(lasso(X, y)), X)
    return lasso(X * only[:, None], y)


METHODS: dict[str, Callable[[Tensor, Tensor], Iterator[Model]]] = {
    "attention": attention,
    "plain descent": plain_descent,
    "lasso": lasso,
    "refitted lasso": lasso_then_one_group,
}


def tuned(candidates: Iterable[Model], X: Tensor, y: Tensor) -> Model:
    """The candidate with the best accuracy on validation data, and among equals the least loss."""

    def merit(model: Model) -> tuple[float, float]:
        found = evaluate(model, X, y)
        return (found["accuracy"], -found["loss"]) if math.isfinite(found["loss"]) else (0, 0)

    return max(candidates, key=merit)


def chosen_group(model: Model, X: Tensor) -> int:
    """The group with the most attention, or with the longest weights."""
    if isinstance(model, Transformer):
        return int(mean_attention(model, X).mean(1).argmax()) + 1
    assert isinstance(model, Logistic)
    return int(model.w.view(model.D, model.d).norm(dim=1).argmax()) + 1
