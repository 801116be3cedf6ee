"""What the execution of a run needs from the code that knows the experiment."""

import hashlib
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, SupportsFloat, TypeVar

from tfpaper.runs.record import Arrays
from tfpaper.runs.spec import Spec

S = TypeVar("S", bound=Spec)


@dataclass(frozen=True)
class Inputs:
    """What a run reads: a data set, and another run's weights. Workers get it with the run."""

    arrays: Arrays = field(default_factory=dict)
    fingerprint: str | None = None
    weights: Arrays = field(default_factory=dict)
    lapack: str | None = None  # whose signs those weights were trained on


class Recipe(ABC, Generic[S]):
    """A run as a pure function of its spec, taken one step at a time."""

    #: What `tiny_run_ends` gave in version 0.1, whose records do not hold their own.
    tiny_run_ends_in_0_1: ClassVar[dict[str, float]] = {}

    def __init__(self, spec: S, inputs: Inputs, device: str) -> None:
        self.spec, self.inputs, self.device = spec, inputs, device

    @classmethod
    def read_inputs(cls, spec: S) -> Inputs:
        """Load the data set that the spec names."""
        return Inputs()

    @classmethod
    def reference_outputs(cls, spec: S) -> Sequence[float | None]:
        """A few numbers from a small model at random weights. It needs no data set.

        From a zero start the first losses hardly depend on attention, so they would miss
        most edits to the model. These numbers do not. None holds the place of one that would
        depend on the machine.
        """
        return []

    @classmethod
    def tiny_run_ends(cls, spec: S) -> dict[str, float]:
        """Where a tiny float64 run ends. It sees edits to the optimiser that three losses miss."""
        return {}

    @classmethod
    def trained_model(cls, spec: S, weights: Arrays) -> Any:
        """What `tfpaper.load` returns for a finished run."""
        return weights

    def recall(self, arrays: Arrays) -> None:
        """Before a replay, take from a record's arrays the choices that its machine made."""

    @abstractmethod
    def step(self, t: int) -> SupportsFloat:
        """Take step t, counted from 0, and return the loss before it."""

    def observe(self, t: int) -> dict[str, float]:
        """The curves' values after t steps, beside the loss. It must leave the state alone."""
        return {}

    @abstractmethod
    def evaluate(self) -> tuple[dict[str, float], Arrays]:
        """The final metrics and arrays, from the state alone."""

    @abstractmethod
    def state(self) -> Arrays:
        """A copy of all that the next step depends on."""

    def weights(self) -> Arrays:
        """The part of the state that a finished run keeps: enough for `evaluate`."""
        return self.state()

    @abstractmethod
    def load(self, state: Arrays) -> None:
        """Continue from a state, or take a finished run's weights."""


@dataclass(frozen=True)
class Recipes:
    """The recipe for any spec, and a fingerprint of the source code behind them."""

    of: Callable[[Spec], type[Recipe]]
    source: str

    def source_of(self, spec: Spec) -> str:
        """That fingerprint, with the file of a recipe from outside the package."""
        if spec.made_by.startswith("tfpaper."):
            return self.source
        own = Path(inspect.getfile(self.of(spec))).read_bytes()
        return f"{self.source}+{hashlib.sha256(own).hexdigest()[:16]}"
