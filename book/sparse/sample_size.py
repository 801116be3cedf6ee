"""Theorem 3.2's runs: how many examples a learner needs for a low mean error over iterates."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Literal, Self

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from tfpaper.arrays import Array, floats
from tfpaper.runs.recipe import Sweep
from tfpaper.runs.record import Arrays
from tfpaper.runs.spec import Spec
from tfpaper.sparse import Logistic, Transformer, descend, evaluate
from tfpaper.sparse.baselines import group_lasso
from tfpaper.sparse.data import group_sparse, unit_vector
from tfpaper.sparse.model import Model
from tfpaper.streams import stream

from .expectation import population_step
from .recipes import J_STAR, pass_seconds, transformer_bytes

READS: list[str] = []
MULTIPLES = (4.0, 16.0, 1.0, 64.0, 0.25)  # of the theorem's step size, the likeliest first
Learner = Literal["pretrained", "from zero", "logistic", "group lasso", "oracle"]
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


class SampleSize(Spec):
    """The examples that one learner needs on Definition 3.1. Each step of the run is one (d, D)."""

    kind = "sparse-sample-size"
    made_by = "SampleSizeRecipe"
    cpu_only = True
    headline = {"first_tuned": (0.3, 0)}

    learner: Learner
    sizes: tuple[tuple[PositiveInt, PositiveInt], ...]
    sigma: PositiveFloat
    margin: NonNegativeFloat
    target: PositiveFloat
    limit: PositiveInt
    n_test: PositiveInt

    @property
    def total_steps(self) -> int:
        return len(self.sizes)

    @property
    def training_steps(self) -> None:
        """There is no set number: it is what the run measures."""

    @property
    def replayed(self) -> int:
        return 1  # a step is a whole experiment

    @property
    def short(self) -> Self:
        task = {"sizes": ((2, 3),), "sigma": 1.0, "margin": 0.5, "target": 0.35}
        return self.model_copy(update=task | {"seed": 0, "limit": 16, "n_test": 500})

    @property
    def seconds(self) -> float:
        share = {"from zero": 6, "logistic": 0.4, "oracle": 0.05}.get(self.learner, 1.5)
        return sum(share * self.limit * pass_seconds(1, d, D) for d, D in self.sizes)

    @property
    def memory(self) -> float:
        return max(transformer_bytes(self.limit + self.n_test, 1, d, D) for d, D in self.sizes)


class SampleSizeRecipe(Sweep[SampleSize]):
    """Theorem 3.2. Each result is: examples at the theorem's step, examples tuned, its multiple."""

    def _pretrained(self, d: int, D: int) -> Tensor:
        """W after population descent with the settings of the paper's Figure 1."""
        model, v_star = Transformer(d, D), unit_vector(d, stream(self.spec.seed, "v_star"))
        for t in range(400):
            rng = stream(self.spec.seed, "population", t)
            population_step(model, v_star, j_star=J_STAR, sigma=0.25, eta=0.5, samples=512, rng=rng)
        return model.W

    def _needed(
        self, W: Tensor, size: tuple[int, int], multiple: float, task: str, limit: int
    ) -> float:
        spec, (d, D), rng = self.spec, size, stream(self.spec.seed, task)
        v_star = unit_vector(d, rng)

        def draw(n: int) -> tuple[Tensor, Tensor]:
            X, y = group_sparse(
                n, D, v_star, j_star=J_STAR, sigma=spec.sigma, margin=spec.margin, rng=rng
            )
            seen = X[:, J_STAR - 1 : J_STAR] if spec.learner == "oracle" else X
            return floats(seen), floats(y)

        test = draw(spec.n_test)
        if spec.learner == "group lasso":
            iterates = refitted(draw, spec.sigma / multiple, limit)
        elif spec.learner in ("logistic", "oracle"):
            groups = test[0].shape[1]
            iterates = online(Logistic(d, groups), draw, multiple / (d * groups), limit)
        else:
            model = Transformer(d, D)
            model.W += W
            iterates = online(model, draw, multiple / ((d + D) * D**2), limit)
        return samples_needed(iterates, test, spec.target)

    def compute(self, t: int) -> tuple[Array, float]:
        spec, size = self.spec, self.spec.sizes[t]
        W = self._pretrained(*size) if spec.learner == "pretrained" else torch.zeros(())
        fewest, best = math.inf, MULTIPLES[0]
        for multiple in MULTIPLES:  # tuned on a task of its own
            needed = self._needed(W, size, multiple, "tuning", math.ceil(min(fewest, spec.limit)))
            if needed < fewest:
                fewest, best = needed, multiple
        plain, tuned = (self._needed(W, size, m, "task", spec.limit) for m in (1, best))
        return np.array([plain, tuned, best]), min(plain, spec.limit)

    def evaluate(self) -> tuple[dict[str, float], Arrays]:
        theorem, tuned, multiple = self.stacked().T
        arrays = {"theorem": theorem, "tuned": tuned, "multiple": multiple}
        return {"first_tuned": min(float(tuned[0]), self.spec.limit)}, arrays
