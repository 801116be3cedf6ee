"""Beyond the paper: what the runs that train a tied model on bare spectra have in common."""

from abc import abstractmethod
from typing import ClassVar, Self, TypeVar

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from tfpaper.runs.spec import Spec, spread
from tfpaper.runs.torch_recipes import TrainerRecipe

from .spectra import SpectraTrainer

SHORT_STEPS = 24


class OnSpectra(Spec):
    """A tied model and its training."""

    checks: ClassVar[int]  # how often its weights are validated, at most
    tiny: ClassVar[dict[str, int]]  # the changes that make it small enough to check at once

    layers: PositiveInt
    heads: PositiveInt
    width: PositiveInt
    steps: PositiveInt
    batch_size: PositiveInt
    rate: PositiveFloat

    @property
    def total_steps(self) -> int:
        return self.steps

    @property
    def marks(self) -> set[int]:
        return spread(self.steps, min(self.checks, -(-self.steps // 20)))

    @property
    def publish_weights(self) -> bool:
        return True

    @property
    def replayed(self) -> int:
        """At its random start, the tied model's gradient magnifies round-off."""
        return 1

    @property
    def short(self) -> Self:
        return self.model_copy(update=self.tiny | {"steps": SHORT_STEPS})


S = TypeVar("S", bound=OnSpectra)


class OnSpectraRecipe(TrainerRecipe[S]):
    """It ends at the weights that had the least validation error."""

    trainer: SpectraTrainer

    @abstractmethod
    def batch(self, t: int) -> Tensor:
        """The spectra of step t."""

    @abstractmethod
    def validation_error(self) -> Tensor:
        """The score of the present weights, on the same spectra each time."""

    def step(self, t: int) -> Tensor:
        self.trainer.taken = t
        loss = self.trainer.step(self.batch(t), ())
        if t + 1 in self.spec.marks:
            with torch.no_grad():
                self.trainer.remember(self.validation_error())
        if t + 1 == self.spec.steps:
            self.trainer.recall_best()
        return loss
