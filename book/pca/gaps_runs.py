"""Beyond the paper: runs that train a tied model to resolve close gaps, in one pass."""

from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor

from tfpaper.arrays import Array
from tfpaper.pca.learners import Tied
from tfpaper.pca.model import as_tensor
from tfpaper.runs.recipe import Inputs
from tfpaper.runs.record import Arrays
from tfpaper.runs.torch_recipes import tensors
from tfpaper.streams import stream

from . import gaps
from .on_spectra import OnSpectra, OnSpectraRecipe
from .spectra import SpectraTrainer, sines

READS: list[str] = []
WIDEST = 0.7  # of the gaps in training
CHECKED = 128  # spectra on which a checkpoint is chosen
WEIGHTS = 1.5, 2, 3, 4, 6, 8, 12, 16, 32  # those that shifted cubing is tried with


class Gaps(OnSpectra):
    """The tied model, trained on gaps from `WIDEST` down to the least that Chebyshev resolves.

    A seed's restarts have their own weights and batches. They share validation and test spectra.
    """

    kind = "pca-gaps"
    made_by = "GapsRecipe"
    headline = {"test_loss": (0, 0.1)}  # where a start ends turns on round-off
    checks = 40
    tiny = {"layers": 2, "rank": 8, "batch_size": 4, "n_test": 10, "seed": 0, "restart": 0}

    restart: NonNegativeInt
    rank: Annotated[int, Field(ge=3)]
    n_test: PositiveInt

    @property
    def seconds(self) -> float:
        layer = 5e-4 + 1.5e-7 * self.heads * self.rank * self.batch_size
        return 1 + self.steps * self.layers * layer

    @property
    def memory(self) -> float:
        channels = (self.width + 12 * self.heads) * self.layers
        return 8.0 * channels * self.rank * max(self.batch_size, self.n_test, CHECKED)


def untrained(spec: Gaps) -> Tied:
    """The model at the run's random start."""
    model = Tied(1, spec.layers, spec.heads, spec.width)
    model.initialise(stream(spec.seed, "weights", spec.restart))
    return model


class GapsRecipe(OnSpectraRecipe[Gaps]):
    """Validation spectra choose its checkpoint. Its rivals are scored on its own test spectra."""

    def __init__(self, spec: Gaps, inputs: Inputs, device: str) -> None:
        super().__init__(spec, inputs, device)
        self.trainer = SpectraTrainer(untrained(spec).to(device), spec.rate, spec.steps, passes=1)

    @classmethod
    def trained_model(cls, spec: Gaps, weights: Arrays) -> Tied:
        (model := untrained(spec).double()).load_state_dict(tensors(weights))
        return model.requires_grad_(False)

    def _draw(self, count: int, name: str, index: int) -> Tensor:
        spec, rng = self.spec, stream(self.spec.seed, name, index)
        closest = min(gaps.chebyshev_gap(3**spec.layers, spec.rank), WIDEST)
        sizes = np.exp(rng.uniform(np.log(closest), np.log(WIDEST), count))
        spectra = gaps.with_gap(gaps.random_bulks(rng, count, spec.rank), sizes)
        return as_tensor(spectra, self.trainer.model)

    def batch(self, t: int) -> Tensor:
        return self._draw(self.spec.batch_size, f"train/{self.spec.restart}", t)

    def validation_error(self) -> Tensor:
        return sines(self.trainer.model, self._draw(CHECKED, "validation", 0)).mean()

    def _bulks(self, name: str) -> Array:
        return gaps.random_bulks(stream(self.spec.seed, name, 1), self.spec.n_test, self.spec.rank)

    def evaluate(self) -> tuple[dict[str, float], Arrays]:
        spec, degree, test = self.spec, 3**self.spec.layers, self._bulks("test")
        trained = gaps.of_model(model := self.trained_model(spec, self.weights()))
        start, validation = gaps.of_model(untrained(spec).double()), self._bulks("validation")
        shifted = {weight: gaps.shifted_cubing(spec.layers, weight) for weight in WEIGHTS}
        tried = {weight: gaps.least_gap(gaps.on(f, validation)) for weight, f in shifted.items()}
        weight = min(WEIGHTS, key=tried.__getitem__)
        scored = {
            "gap": gaps.on(trained, test),
            "validation_gap": gaps.on(trained, validation),
            "untrained/gap": gaps.on(start, test),
            "untrained/validation_gap": gaps.on(start, validation),
            "power/gap": gaps.on(gaps.power(2 * spec.layers + 1), test),
            "cubing/gap": gaps.on(gaps.power(degree), test),
            "shifted/gap": gaps.on(shifted[weight], test),
            "chebyshev/gap": gaps.on(gaps.chebyshev(degree), test),
            "best/gap": gaps.best_polynomial(degree, test),
        }
        metrics = {name: gaps.least_gap(cosines) for name, cosines in scored.items()}
        test_loss = sines(model, self._draw(CHECKED, "test", 0).cpu().double()).mean()
        return metrics | {"test_loss": float(test_loss), "shifted/weight": weight}, {}
