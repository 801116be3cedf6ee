"""Beyond the paper: runs that ask whether a sample's first step decides what is selected."""

from typing import Self

import numpy as np
from pydantic import PositiveInt

from tfpaper.arrays import Array
from tfpaper.runs.recipe import Sweep
from tfpaper.runs.record import Arrays
from tfpaper.runs.spec import Spec, spread
from tfpaper.sparse.data import group_sparse, unit_vector
from tfpaper.streams import stream

from .contest import COLUMNS, SIGMA, Contest, ContestRecipe
from .finders import FINDERS, pulls

READS: list[str] = []
FULL = ("full", "plain descent")  # the methods whose cost grows as D^2


def sample(n: int, D: int, d: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """X, y and v* of Definition 2.1, with the label in the first group."""
    v_star = unit_vector(d, rng)
    X, y = group_sparse(n, D, v_star, j_star=1, sigma=SIGMA, rng=rng)
    return X.astype(float), y.astype(float), v_star


class Search(Spec):
    """Each method on the same samples. A step of the run is one trial with one of the `ns`.

    A trial's smaller samples are the first examples of its larger ones.
    """

    kind = "sparse-search"
    made_by = "SearchRecipe"
    cpu_only = True
    headline = {"lasso/found": (0, 0), "reduced/found": (0, 0.03)}

    D: PositiveInt
    d: PositiveInt
    ns: tuple[PositiveInt, ...]
    trials: PositiveInt
    steps: PositiveInt
    methods: tuple[str, ...]

    @property
    def total_steps(self) -> int:
        return len(self.ns) * self.trials

    @property
    def training_steps(self) -> int:
        return self.steps

    @property
    def marks(self) -> set[int]:
        return spread(self.total_steps, len(self.ns))

    @property
    def replayed(self) -> int:
        return 1  # a step is a whole trial

    @property
    def short(self) -> Self:
        sizes = {"D": 3, "d": 2, "ns": (12,), "trials": 2, "steps": 4}
        return self.model_copy(update=sizes | {"seed": 0})

    @property
    def seconds(self) -> float:
        width = self.d + self.D * sum(name in FULL for name in self.methods)
        step = 1e-3 * len(self.ns) + 4e-9 * sum(self.ns) * self.D * width
        return self.trials * self.steps * step

    @property
    def memory(self) -> float:
        return 64.0 * max(self.ns) * self.D * (self.d + self.D * (FULL[0] in self.methods))


class SearchRecipe(Sweep[Search]):
    """A trial's result says whether the first step was right, and then whether each method was."""

    def compute(self, t: int) -> tuple[Array, float]:
        spec, (size, trial) = self.spec, divmod(t, self.spec.trials)
        X, y, v_star = sample(spec.ns[size], spec.D, spec.d, stream(spec.seed, "trial", trial))
        along, rng = pulls(X, y).sum(0) @ v_star, stream(spec.seed, "starts", t)
        scores = [FINDERS[name](X, y, spec.steps, rng) for name in spec.methods]
        # A long line search turns on round-off, so the first step stands for the trial in replays.
        summary = along + self.inputs.short * sum(own[0] for own in scores)
        return np.array([along > 0, *(own[0] > own[1:].max() for own in scores)], float), summary

    def evaluate(self) -> tuple[dict[str, float], Arrays]:
        names = "first_step", *(f"{method}/found" for method in self.spec.methods)
        trials = self.stacked().astype(np.uint8).T.reshape(len(names), len(self.spec.ns), -1)
        arrays = dict(zip(names, trials, strict=True))
        return {name: float(own.mean()) for name, own in arrays.items()}, arrays


class ContestBySign(Contest):
    """The contest with the lasso, keeping each trial's accuracies beside its first step's sign."""

    kind = "sparse-contest-by-sign"
    made_by = "ContestBySignRecipe"


class ContestBySignRecipe(ContestRecipe):
    """The trials are the contest's own."""

    def _first_step_is_right(self, t: int) -> bool:
        (train, _, test), j_star = self._trial(t)
        own, held_out = (pulls(X.numpy(), y.numpy()) for X, y in (train, test))
        return bool(own.sum(0) @ held_out[j_star - 1] > 0)  # the latter lies along v*

    def evaluate(self) -> tuple[dict[str, float], Arrays]:
        signs = [self._first_step_is_right(t) for t in range(self.spec.trials)]
        arrays = {name: self.stacked()[..., COLUMNS.index(name)] for name in ("accuracy", "found")}
        return super().evaluate()[0], arrays | {"first_step": np.array(signs, np.uint8)}
