"""Figure 3's runs: online descent on a new task."""

import math
from typing import Any

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from tfpaper.errors import ParameterError
from tfpaper.runs.recipe import Inputs
from tfpaper.runs.record import Arrays
from tfpaper.runs.spec import Spec, thinned
from tfpaper.sparse import evaluate
from tfpaper.sparse.data import group_sparse, unit_vector
from tfpaper.streams import stream

from .descent import Selection, SelectionRecipe
from .recipes import Examples, SparseRecipe, pass_seconds, prefixed

READS: list[str] = []


class Transfer(Spec):
    """Online descent on Definition 3.1 from v = 0, and from the W of `source` or from W = 0.

    The run's first steps are those of `source`.
    """

    kind = "sparse-transfer"
    made_by = "TransferRecipe"
    always_recorded = False
    headline = {"test_accuracy": (0, 0.02)}

    source: Selection
    pretrained: bool
    j_star: PositiveInt
    sigma: PositiveFloat
    margin: NonNegativeFloat
    eta: PositiveFloat
    n: PositiveInt
    n_test: PositiveInt

    @property
    def import_paths(self) -> tuple[str, ...]:
        return self.source.import_paths

    @property
    def needs(self) -> Selection | None:
        return self.source.start

    @property
    def earlier_steps(self) -> int:
        return self.source.earlier_steps

    @property
    def short(self) -> "Transfer":
        few = {
            "seed": 0,
            "j_star": 2,
            "sigma": 1.0,
            "margin": 1.0,
            "eta": 0.01,
            "n": 8,
            "n_test": 8,
        }
        return self.model_copy(update=few | {"source": self.source.short})

    @property
    def start(self) -> int:
        """How many steps come before the first downstream sample."""
        return self.source.total_steps if self.pretrained else 0

    @property
    def total_steps(self) -> int:
        return self.start + self.n

    @property
    def marks(self) -> set[int]:
        return {self.start + t for t in thinned(self.n) | {0}}

    def share_of_blind_loss(self, metrics: dict[str, float]) -> float | None:
        return metrics["test_loss"] / math.log(2) if self.pretrained else None

    @property
    def seconds(self) -> float:
        d, D = self.source.d, self.source.D
        tests = len(self.marks) * pass_seconds(self.n_test, d, D)
        pretraining = self.source.seconds if self.pretrained else 0
        return pretraining + 2 * self.n * pass_seconds(1, d, D) + tests

    @property
    def memory(self) -> float:
        return self.source.memory + 4.0 * self.n_test * self.source.d * self.source.D


class TransferRecipe(SparseRecipe[Transfer]):
    """Figure 3."""

    def __init__(self, spec: Transfer, inputs: Inputs, device: str) -> None:
        super().__init__(spec, inputs, device)
        self.source = SelectionRecipe(spec.source, inputs, device)
        self.model, weights = self.source.model, self.source.model.weights
        self.trainer = self._trainer(spec.source, spec.eta)
        self.read_out = [
            w for name, w in weights.items() if name.split(".")[0] in ("v", "read_out")
        ]
        if not self.read_out:
            raise ParameterError("a model needs a part named read_out, which a new task sets to 0")
        if not spec.pretrained:
            for weight in self.read_out:
                weight.zero_()
        self.v_star = unit_vector(spec.source.d, stream(spec.seed, "downstream/v_star"))
        self.test = self._draw(spec.n_test, stream(spec.seed, "downstream/test"))

    @classmethod
    def new_model(cls, spec: Transfer, device: str = "cpu") -> Any:
        return super().new_model(spec.source, device)

    def optimisers(self) -> dict[str, Any]:
        return super().optimisers() | {"pretraining": self.source.optimisers().get("optimiser")}

    def _draw(self, n: int, rng: np.random.Generator) -> Examples:
        spec, D = self.spec, self.spec.source.D
        X, y = group_sparse(
            n, D, self.v_star, j_star=spec.j_star, sigma=spec.sigma, margin=spec.margin, rng=rng
        )
        return self._tensor(X), self._tensor(y)

    def step(self, t: int) -> Tensor:
        sample = t - self.spec.start
        if sample >= 0:
            rng = stream(self.spec.seed, "downstream/train", sample)
            return self._descend(t, *self._draw(1, rng), self.spec.eta)
        loss = self.source.step(t)
        if sample == -1:
            for weight in self.read_out:
                weight.zero_()
        return loss

    def observe(self, t: int) -> dict[str, float]:
        return self._measure() if t >= self.spec.start else {}

    def _measure(self) -> dict[str, float]:
        values = self._direction(self.v_star)
        return values | prefixed("test", evaluate(self.model, *self.test))

    def evaluate(self) -> tuple[dict[str, float], Arrays]:
        metrics, arrays = self._attention(self.test[0], self.spec.j_star, "attention")
        return metrics | self._measure(), arrays
