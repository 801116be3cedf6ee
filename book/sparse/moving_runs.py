"""Beyond the paper: runs in which the label's group moves from one example to the next."""

from functools import cached_property
from typing import Annotated, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor

from tfpaper.arrays import Array, floats
from tfpaper.runs.recipe import Sweep
from tfpaper.runs.record import Arrays
from tfpaper.runs.spec import Spec
from tfpaper.runs.torch_recipes import seed_torch
from tfpaper.sparse import evaluate, unit_vector, variants
from tfpaper.sparse.model import Model
from tfpaper.streams import stream

from .contest import SIGMA, tuned
from .moving_models import METHODS, RATES, bayes
from .recipes import pass_seconds

READS: list[str] = []


class Moving(Spec):
    """Each step of the run fits one of the `METHODS` to n examples, and tunes it on n / 2 more."""

    kind = "sparse-moving"
    made_by = "MovingRecipe"
    cpu_only = True
    headline = {"one query/accuracy": (0, 0.02), "by hand/accuracy": (0, 0.01)}

    n: Annotated[int, Field(ge=2)]
    D: PositiveInt
    d: Annotated[int, Field(ge=2)]
    shift: NonNegativeFloat
    steps: PositiveInt
    n_test: PositiveInt

    @property
    def total_steps(self) -> int:
        return len(METHODS)

    @property
    def training_steps(self) -> int:
        return self.steps

    @property
    def replayed(self) -> int:
        return 2  # the convex methods. The others amplify round-off.

    @property
    def short(self) -> Self:
        sizes = {"n": 20, "D": 3, "d": 2, "shift": 3.0, "steps": 4, "n_test": 500}
        return self.model_copy(update=sizes | {"seed": 0})

    @property
    def seconds(self) -> float:
        return 1 + 8 * len(RATES) * self.steps * pass_seconds(self.n, self.d, self.D)

    @property
    def memory(self) -> float:
        return 64.0 * (self.n + self.n_test) * self.D * (self.D + self.d)

    def share_of_blind_loss(self, metrics: dict[str, float]) -> float:
        return 2 * (1 - metrics["Bayes/accuracy"])


class MovingRecipe(Sweep[Moving]):
    """A result is a method's accuracy on the test examples."""

    @cached_property
    def v_star(self) -> Array:
        """The direction that gives the label."""
        return unit_vector(self.spec.d, stream(self.spec.seed, "v_star"))

    def _drawn(self, split: str, n: int) -> tuple[Tensor, Tensor]:
        spec, rng = self.spec, stream(self.spec.seed, split)
        X, y = variants.moving(rng, n, spec.D, self.v_star, 1, SIGMA, spec.shift)
        return floats(X), floats(y)

    def held_out(self) -> tuple[Tensor, Tensor]:
        return self._drawn("test", self.spec.n_test)

    def fitted(self, method: str) -> Model:
        """A method's candidate that does best on validation data."""
        spec, validation = self.spec, self._drawn("validation", self.spec.n // 2)
        seed_torch(spec.seed, "weights")
        train = self._drawn("train", spec.n)
        return METHODS[method](*train, lambda models: tuned(models, *validation), spec.steps)

    def compute(self, t: int) -> tuple[Array, float]:
        scores = evaluate(self.fitted([*METHODS][t]), *self.held_out())
        return np.array(scores["accuracy"]), scores["loss"]

    def evaluate(self) -> tuple[dict[str, float], Arrays]:
        X, y = (part.double().numpy() for part in self.held_out())
        q = self.spec.shift / SIGMA * variants.mark(self.v_star)
        scores = dict(zip(METHODS, self.stacked(), strict=True))
        scores["Bayes"] = np.mean(np.where(bayes(X, self.v_star, q) >= 0, 1, -1) == y)
        return {f"{name}/accuracy": float(score) for name, score in scores.items()}, {}
