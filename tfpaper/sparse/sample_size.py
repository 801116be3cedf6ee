"""Theorem 3.2's measure: how many examples a learner needs for a low mean error over iterates."""

import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import torch
from torch import Tensor

from tfpaper.sparse.baselines import group_lasso
from tfpaper.sparse.metrics import evaluate
from tfpaper.sparse.model import Model
from tfpaper.sparse.training import descend

Draw = Callable[[int], tuple[Tensor, Tensor]]  # the next n examples of a stream
Iterates = Iterator[tuple[int, Model]]  # a count of examples, and the model that they gave


def counts(limit: int) -> list[int]:
    """1, 2, 3 and so on up to `limit`, in steps of about a fifth."""
    ladder = np.geomspace(1, limit, 1 + math.ceil(4 * math.log2(limit)))
    return sorted({round(rung) for rung in ladder.tolist()})


def online(model: Model, draw: Draw, eta: float, limit: int) -> Iterates:
    """One step on each fresh example."""
    seen = 0
    for count in counts(limit):
        X, y = draw(count - seen)
        for example in zip(X.split(1), y.split(1), strict=True):
            descend(model, *example, eta)
        seen = count
        yield count, model


def refitted(draw: Draw, strength: float, limit: int) -> Iterates:
    """The group lasso, fitted anew on all examples so far. Its penalty falls as 1/sqrt(n)."""
    X, y = draw(1)
    _, D, d = X.shape
    for count in counts(limit):
        X, y = (torch.cat(pair) for pair in zip((X, y), draw(count - len(y)), strict=True))
        noise = (math.sqrt(d) + math.sqrt(2 * math.log(D))) / (2 * math.sqrt(count))
        yield count, group_lasso(X, y, strength * noise)


def samples_needed(
    iterates: Iterable[tuple[int, Model]], test: tuple[Tensor, Tensor], target: float
) -> float:
    """The least n at which the mean test error of the first n iterates is down to `target`.

    Between measured iterates the error is interpolated. It is infinite if they run out first.
    """
    seen, error, excess = 0, 0.5, 0.0  # excess: the summed error so far, less target x n
    for count, model in iterates:
        following = 1 - evaluate(model, *test)["accuracy"]
        change = (count - seen) * ((error + following) / 2 - target)
        if seen and excess + change <= 0:
            return seen + (count - seen) * excess / -change
        seen, error, excess = count, following, excess + change
    return math.inf
