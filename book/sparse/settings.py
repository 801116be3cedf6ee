"""The plan from which each chapter on the group-sparse paper's experiments starts."""

import math
from functools import cached_property
from typing import Any, Literal, TypeVar

from tfpaper import plans
from tfpaper.errors import ParameterError
from tfpaper.plans.parameters import ImportPath, Several
from tfpaper.plans.plan import Compared, Plan
from tfpaper.runs.spec import Spec

from .recipes import Epochs

E = TypeVar("E", bound=Epochs)
TASK = ("kind", "seed", "model", "d", "D", "j_star")  # what a run shares with the one before it
BY_LOSS: Compared = {"score": "test_loss", "control": ("a blind guess", math.log(2))}


class Descending(Plan):
    """What a reader may put in place of the paper's model, loss, optimiser and zero start."""

    model: Literal["transformer"] | ImportPath
    loss: Literal["logistic"] | ImportPath
    optimiser: Literal["descent"] | ImportPath
    start: Several[str]

    def own(self) -> dict[str, Any]:
        """The fields of a spec that may name a reader's code."""
        return {"model": self.model, "loss": self.loss, "optimiser": self.optimiser}

    @cached_property
    def starts(self) -> list[Spec]:
        """The runs that `start` names."""
        return [] if self.start == ("new",) else [plans.spec_of(key) for key in self.start]

    def started(self, spec: E) -> E:
        """A run that goes on from the one among the `starts` which has its task."""
        if not self.starts:
            return spec

        def unlike(start: Spec) -> list[str]:
            return [name for name in TASK if getattr(start, name, None) != getattr(spec, name)]

        start = min(self.starts, key=lambda x: (len(unlike(x)), getattr(x, "eta", 0) != spec.eta))
        for name in unlike(start):
            raise ParameterError(
                f"start has {name} = {getattr(start, name, None)}, and a run here has "
                f"{getattr(spec, name)}. Give a key for each run, or ask for fewer runs."
            )
        return spec.model_validate(spec.model_dump() | {"start": start.model_dump()})


class OnDrawnData(Descending):
    """A reader may also replace the paper's Gaussian groups."""

    distribution: Literal["gaussian", "correlated", "two-groups", "moving"] | ImportPath

    def own(self) -> dict[str, Any]:
        return super().own() | {"distribution": self.distribution}


def has_one_group(spec: Spec) -> bool:
    """Whether group j* alone carries the label of every example."""
    return getattr(spec, "distribution", "") not in ("two-groups", "moving")
