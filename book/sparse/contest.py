"""Attention against the group lasso. Each offers nine candidates, and validation data choose."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from itertools import count
from typing import Literal

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor

from tfpaper.arrays import Array
from tfpaper.runs.recipe import Sweep
from tfpaper.runs.record import Arrays
from tfpaper.runs.spec import Spec
from tfpaper.sparse import Logistic, Transformer, descend, evaluate, mean_attention
from tfpaper.sparse.baselines import group_lasso
from tfpaper.sparse.data import unit_vector
from tfpaper.sparse.model import Model, logistic_loss
from tfpaper.streams import stream

CANDIDATES = 9
COLUMNS = ("accuracy", "found", "group", "seconds")
SIGMA = 0.25  # the deviation of the paper's inputs, for which the steps below are balanced


def correlated_groups(
    n: int, D: int, d: int, correlation: float, rng: np.random.Generator
) -> tuple[Array, Array, int]:
    """X, y and a random j* for Definition 2.1, with a correlation between any two groups."""
    own, shared = rng.standard_normal((n, D, d)), rng.standard_normal((n, 1, d))
    X, row = math.sqrt(1 - correlation) * own + math.sqrt(correlation) * shared, rng.integers(D)
    return X, np.sign(X[:, row] @ unit_vector(d, rng)), int(row) + 1


def balanced_descent(model: Transformer, X: Tensor, y: Tensor) -> Iterator[Tensor]:
    """Full-batch steps without end, each yielding the loss before it. The loss never rises.

    With one step size for all weights, the intercept in v2 limits it to about 1/D^2, and
    attention barely moves. So v2 takes shorter steps and W22 longer ones. W11, which can only
    memorise, is slowed. The common factor is halved until the loss falls enough (Armijo's rule).
    """
    d, D = model.d, model.D
    scales = {name: torch.ones_like(weight) for name, weight in model.weights.items()}
    scales["v"][d:] = 0.5 / (D + 1)
    scales["W"][d:, d:] = D
    scales["W"][:d, :d] = 0.1
    eta = 8 / (D * (D + 1))
    while True:
        loss, gradients = model.gradients(X, y)
        fall = sum((scales[name] * g**2).sum() for name, g in gradients.items())
        start, eta = {name: w.clone() for name, w in model.weights.items()}, min(1.5 * eta, 1e6)
        for trial in [*(eta / 2**halvings for halvings in range(30)), 0]:
            for name, weight in model.weights.items():
                weight.copy_(start[name] - trial * scales[name] * gradients[name])
            if logistic_loss(model(X), y)[0] <= loss - 0.1 * trial * fall:
                break
        eta = trial or eta
        yield loss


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


class Contest(Spec):
    """Attention and the group lasso on the same examples. Each step of the run is one trial.

    A trial has n examples to train on and n / 2 to tune on. The real table has its own d and D.
    """

    kind = "sparse-contest"
    made_by = "ContestRecipe"
    cpu_only = True
    headline = {"attention/accuracy": (0, 0.03), "lasso/accuracy": (0, 0.01)}

    data: Literal["gaussian", "breast-cancer"]
    n: PositiveInt
    d: PositiveInt
    D: PositiveInt
    correlation: NonNegativeFloat
    trials: PositiveInt
    n_test: PositiveInt

    @property
    def total_steps(self) -> int:
        return self.trials

    @property
    def training_steps(self) -> None:
        """There is no set number: tuning chooses it."""

    @property
    def replayed(self) -> int:
        return 1  # a step is a whole trial

    @property
    def seconds(self) -> float:
        return self.trials * (2 + 1e-5 * self.n * self.D * (self.D + self.d))

    @property
    def memory(self) -> float:
        return 64.0 * (self.n + self.n_test) * self.D * (self.D + self.d)

    def share_of_blind_loss(self, metrics: dict[str, float]) -> float:
        return 2 * (1 - max(metrics["attention/accuracy"], metrics["lasso/accuracy"]))


class ContestRecipe(Sweep[Contest]):
    """A trial's result has a row for each of `METHODS`, and the `COLUMNS`."""

    @classmethod
    def reference_outputs(cls, spec: Contest) -> list[float]:
        X, y = map(torch.tensor, correlated_groups(20, 3, 2, 0.3, stream(0, "reference"))[:2])
        steps = balanced_descent(Transformer(2, 3, dtype=torch.float64), X, y)
        return [float(next(steps)) for _ in range(8)]

    def _examples(self, rng: np.random.Generator) -> tuple[Array, Array, int]:
        spec = self.spec
        if spec.data == "gaussian":
            size = spec.n + spec.n // 2 + spec.n_test
            return correlated_groups(size, spec.D, spec.d, spec.correlation, rng)
        from sklearn.datasets import load_breast_cancer

        X, y = load_breast_cancer(return_X_y=True)  # ten means, ten errors, ten worst values
        order = rng.permutation(len(y))
        return X[order].reshape(-1, 3, 10).mT, 2.0 * y[order] - 1, 0  # no group is the right one

    def compute(self, t: int) -> tuple[Array, float]:
        n, (X, y, j_star) = self.spec.n, self._examples(stream(self.spec.seed, "trial", t))
        X = SIGMA * (X - X[:n].mean(0)) / X[:n].std(0)
        inputs, labels = (torch.tensor(array).float().contiguous() for array in (X, y))
        parts = slice(n), slice(n, n + n // 2), slice(n + n // 2, None)
        train, validation, test = ((inputs[part], labels[part]) for part in parts)
        rows = []
        for method in METHODS.values():
            started = time.thread_time()
            model = tuned(method(*train), *validation)
            seconds, group = time.thread_time() - started, chosen_group(model, train[0])
            rows.append([evaluate(model, *test)["accuracy"], group == j_star, group, seconds])
        # A line search turns on round-off, so the convex method stands for the trial in replays.
        return np.array(rows), evaluate(next(METHODS["lasso"](*train)), *test)["loss"]

    def evaluate(self) -> tuple[dict[str, float], Arrays]:
        trials = self.stacked()
        metrics = {
            f"{method}/{name}": float(trials[:, row, column].mean())
            for row, method in enumerate(METHODS)
            for column, name in enumerate(COLUMNS)
            if name != "group" and (name != "found" or self.spec.data == "gaussian")
        }
        return metrics, {"groups": trials[..., COLUMNS.index("group")]}
