"""What the execution of a run needs from the code that knows the experiment."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, Generic, SupportsFloat, TypeVar

import numpy as np
from numpy.typing import NDArray

from tfpaper.errors import ParameterError
from tfpaper.runs import importing
from tfpaper.runs.record import Arrays
from tfpaper.runs.spec import Spec

S = TypeVar("S", bound=Spec)


@dataclass(frozen=True)
class Inputs:
    """What a run reads: a data set, and another run's weights. Workers get it with the run."""

    arrays: Arrays = field(default_factory=dict)
    fingerprint: str | None = None
    weights: Arrays = field(default_factory=dict)
    provenance: dict[str, Any] = field(default_factory=dict)  # of the run behind those weights
    optimiser: Arrays = field(default_factory=dict)  # the state in which that run left its own
    short: bool = False  # whether this is the short run, in which round-off decides nothing


class Recipe(ABC, Generic[S]):
    """A run as a pure function of its spec, taken one step at a time."""

    def __init__(self, spec: S, inputs: Inputs, device: str) -> None:
        self.spec, self.inputs, self.device = spec, inputs, device

    @classmethod
    def read_inputs(cls, spec: S) -> Inputs:
        """Load the data set that the spec names."""
        return Inputs()

    @classmethod
    def for_short_run(cls, short: S) -> "Recipe[S]":
        """The recipe of a spec's `short` run. It needs no data set, and ends alike on any CPU."""
        return cls(short, Inputs(short=True), "cpu")

    @classmethod
    def trained_model(cls, spec: S, weights: Arrays) -> Any:
        """What `tfpaper.load` returns for a finished run."""
        return weights

    @classmethod
    def check_continuation(cls, spec: S, provenance: dict[str, Any]) -> None:
        """Refuse to go on here from weights that were trained elsewhere, if that would be wrong."""

    def held_out(self) -> Any:
        """What `tfpaper.held_out` returns: the examples on which the run is scored."""
        raise ParameterError(f"{self.spec.key} has no held-out examples")

    def choices(self) -> Arrays:
        """What this machine chose, and another might not. Even a diverged run keeps these."""
        return {}

    def recall(self, arrays: Arrays) -> None:
        """Before a replay, take from a record's arrays the `choices` that its machine made."""

    def optimisers(self) -> dict[str, Any]:
        """Where a checkpoint looks for torch's optimisers and schedulers: in the attributes."""
        return vars(self)

    @abstractmethod
    def step(self, t: int) -> SupportsFloat:
        """Take step t, counted from 0, and return the loss before it."""

    def replayed_loss(self, t: int) -> SupportsFloat:
        """What `step` returns, for a replay, which may skip work that has no part in it."""
        return self.step(t)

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


class Sweep(Recipe[S]):
    """A run whose steps are independent computations. Step t gives the array named t."""

    def __init__(self, spec: S, inputs: Inputs, device: str) -> None:
        super().__init__(spec, inputs, device)
        self.results: Arrays = {}

    @abstractmethod
    def compute(self, t: int) -> tuple[NDArray[np.float64], float]:
        """One result, and a number that stands for it in replays."""

    def step(self, t: int) -> float:
        self.results[str(t)], summary = self.compute(t)
        return summary

    def state(self) -> Arrays:
        return dict(self.results)

    def weights(self) -> Arrays:
        return {}

    def load(self, state: Arrays) -> None:
        self.results = dict(state)

    def stacked(self) -> NDArray[np.float64]:
        """The results so far, along a first axis."""
        return np.stack([self.results[str(t)] for t in range(len(self.results))])


def recipe_of(spec: Spec) -> type[Recipe]:
    """The recipe that a spec names."""
    module, name = spec.recipe_name
    recipe: type[Recipe] = getattr(importing.imported(module), name)
    return recipe
