"""Attention against group lassos. Each offers nine candidates, and validation data choose."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from itertools import count, islice
from typing import Literal, Self

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor

from tfpaper.arrays import Array, floats
from tfpaper.runs.recipe import Sweep
from tfpaper.runs.record import Arrays
from tfpaper.runs.spec import Spec
from tfpaper.sparse import Transformer, evaluate, mean_attention
from tfpaper.sparse.data import unit_vector
from tfpaper.sparse.model import Model, logistic_loss
from tfpaper.streams import stream

from . import lassos

READS: list[str] = []
SHORT_CANDIDATES = 4  # in the short run, where many steps of a line search would amplify round-off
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


def stable_descent(model: Transformer, X: Tensor, y: Tensor) -> Iterator[Tensor]:
    """The paper's full-batch steps without end, at the limit of their stability."""
    return (model.step(X, y, 16 / (model.D * (model.D + 1))) for _ in count())


def _snapshots(model: Model, steps: Iterator[Tensor], first: int) -> Iterator[Model]:
    stops = [first * 2**i for i in range(lassos.CANDIDATES)]
    for t, _ in zip(range(1, stops[-1] + 1), steps, strict=False):
        if t in stops:
            yield deepcopy(model)


def attention(X: Tensor, y: Tensor, choose: lassos.Choose) -> Model:
    """The transformer after 1, 2, 4 or up to 256 steps of `balanced_descent`."""
    model = Transformer(X.shape[2], X.shape[1])
    return choose(_snapshots(model, balanced_descent(model, X, y), 1))


def plain_descent(X: Tensor, y: Tensor, choose: lassos.Choose) -> Model:
    """The transformer after 4, 8 or up to 1,024 steps of `stable_descent`."""
    model = Transformer(X.shape[2], X.shape[1])
    return choose(_snapshots(model, stable_descent(model, X, y), 4))


METHODS: dict[str, Callable[[Tensor, Tensor, lassos.Choose], Model]] = {
    "attention": attention,
    "plain descent": plain_descent,
    "lasso": lassos.lasso,
    "relaxed lasso": lassos.relaxed,
    "adaptive lasso": lassos.adaptive,
    "refitted lasso": lassos.refitted,
}
ORACLE = "oracle"  # a control: the lasso on the right group alone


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
    return int(lassos.group_lengths(model).argmax()) + 1


class Contest(Spec):
    """Attention and its rivals on the same examples. Each step of the run is one trial.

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
    methods: tuple[str, ...] = ("attention", "plain descent", "lasso", "refitted lasso")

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
    def short(self) -> Self:
        sizes = {"n": 20, "d": 2, "D": 3, "correlation": 0.3, "trials": 2, "n_test": 5000}
        return self.model_copy(update=sizes | {"seed": 0})

    @property
    def seconds(self) -> float:
        return self.trials * (2 + 1e-5 * self.n * self.D * (self.D + self.d))

    @property
    def memory(self) -> float:
        return 64.0 * (self.n + self.n_test) * self.D * (self.D + self.d)

    def share_of_blind_loss(self, metrics: dict[str, float]) -> float:
        return 2 * (1 - max(metrics["attention/accuracy"], metrics["lasso/accuracy"]))


class ContestRecipe(Sweep[Contest]):
    """A trial's result has a row for each of the spec's `methods`, and the `COLUMNS`."""

    def _examples(self, rng: np.random.Generator) -> tuple[Array, Array, int]:
        spec = self.spec
        if spec.data == "gaussian":
            size = spec.n + spec.n // 2 + spec.n_test
            return correlated_groups(size, spec.D, spec.d, spec.correlation, rng)
        from sklearn.datasets import load_breast_cancer

        X, y = load_breast_cancer(return_X_y=True)  # ten means, ten errors, ten worst values
        order = rng.permutation(len(y))
        return X[order].reshape(-1, 3, 10).mT, 2.0 * y[order] - 1, 0  # no group is the right one

    def _trial(self, t: int) -> tuple[list[tuple[Tensor, Tensor]], int]:
        """The examples for training, validation and the test, and the right group."""
        n, (X, y, j_star) = self.spec.n, self._examples(stream(self.spec.seed, "trial", t))
        X = SIGMA * (X - X[:n].mean(0)) / X[:n].std(0)
        inputs, labels = (floats(array).contiguous() for array in (X, y))
        parts = slice(n), slice(n, n + n // 2), slice(n + n // 2, None)
        return [(inputs[part], labels[part]) for part in parts], j_star

    def replayed_loss(self, t: int) -> float:
        """A line search turns on round-off, so the convex method stands for the trial."""
        (train, _, test), _ = self._trial(t)
        return evaluate(lassos.path(*train)[0], *test)["loss"]

    def compute(self, t: int) -> tuple[Array, float]:
        (train, validation, test), j_star = self._trial(t)
        most, rows = SHORT_CANDIDATES if self.inputs.short else None, []

        def choose(candidates: Iterable[Model]) -> Model:
            return tuned(islice(candidates, most), *validation)

        for name in self.spec.methods:
            started = time.thread_time()
            if name == ORACLE:
                model = choose(lassos.on_one_group(*train, j_star))
            else:
                model = METHODS[name](*train, choose)
            seconds, group = time.thread_time() - started, chosen_group(model, train[0])
            rows.append([evaluate(model, *test)["accuracy"], group == j_star, group, seconds])
        return np.array(rows), self.replayed_loss(t)

    def evaluate(self) -> tuple[dict[str, float], Arrays]:
        trials = self.stacked()
        metrics = {
            f"{method}/{name}": float(trials[:, row, column].mean())
            for row, method in enumerate(self.spec.methods)
            for column, name in enumerate(COLUMNS)
            if name != "group" and (name != "found" or self.spec.data == "gaussian")
        }
        return metrics, {"groups": trials[..., COLUMNS.index("group")]}
