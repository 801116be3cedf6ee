"""A trained PCA model, tested on blocks of real images."""

from typing import Any, Literal, Self

import numpy as np
from pydantic import PositiveFloat

from tfpaper import images
from tfpaper.arrays import Array
from tfpaper.pca import data, signs
from tfpaper.runs.recipe import Inputs, Recipe
from tfpaper.runs.record import Arrays
from tfpaper.runs.spec import Spec
from tfpaper.streams import stream

from .supervised import Supervised, SupervisedRecipe

READS: list[str] = []
UNIT_VARIANCE = ("gaussian", "spiked", "heavy-tailed")


class OnImages(Spec):
    """A trained model tested on blocks of real images. Its one step only measures the loss.

    At a `scale` of 1, their mean variance is that of the training data. If they are
    `standardised`, so is that of each component.
    """

    kind = "pca-on-images"
    made_by = "OnImagesRecipe"
    trains = False
    headline = Supervised.headline

    source: Supervised
    images: Literal["mnist", "fashion-mnist"]
    scale: PositiveFloat = 1.0
    standardised: bool = False

    @property
    def dataset(self) -> str:
        return self.images

    @property
    def needs(self) -> Supervised:
        return self.source

    @property
    def total_steps(self) -> int:
        return 1

    @property
    def training_steps(self) -> int:
        return self.source.steps

    @property
    def slack(self) -> float:
        return self.source.slack

    @property
    def short(self) -> Self:
        return self.model_copy(update={"seed": 0, "source": self.source.short, "images": "mnist"})

    def remarks(self, provenance: dict[str, Any]) -> list[str]:
        return self.source.remarks(provenance)

    @property
    def seconds(self) -> float:
        return 2 + 2 * self.source.n_test * self.source.example_seconds()

    @property
    def memory(self) -> float:
        return self.source.memory + 2e8


class OnImagesRecipe(Recipe[OnImages]):
    """Figure 4. The controls, like the model, are fitted on synthetic data alone."""

    source_recipe = SupervisedRecipe

    def __init__(self, spec: OnImages, inputs: Inputs, device: str) -> None:
        super().__init__(spec, inputs, device)
        self.source = self.source_recipe(spec.source, inputs, device)
        shape = spec.source.n_test, spec.source.N, spec.source.D
        pixels, rng = inputs.arrays["pixels"], stream(spec.seed, "blocks")
        blocks = data.image_blocks(pixels, rng, shape, standardised=spec.standardised)
        self.blocks = spec.scale * self._deviation_in_training() * blocks

    def _deviation_in_training(self) -> float:
        if self.spec.source.distribution in UNIT_VARIANCE:
            return 1.0
        return float(self.source.draw(self.spec.source.n_test, "controls")[0].std())

    @classmethod
    def read_inputs(cls, spec: OnImages) -> Inputs:
        found = images.mnist(spec.images)
        return Inputs({"pixels": found.pixels}, found.fingerprint)

    @classmethod
    def for_short_run(cls, short: OnImages) -> Self:
        """An untrained model on random pixels."""
        pixels = stream(0, "probe").integers(256, size=(40, 9), dtype=np.uint8)
        return cls(short, Inputs({"pixels": pixels}, short=True), "cpu")

    @classmethod
    def check_continuation(cls, spec: OnImages, provenance: dict[str, Any]) -> None:
        cls.source_recipe.check_continuation(spec.source, provenance)

    def choices(self) -> Arrays:
        vectors = self.spec.source.target == "eigenvectors"
        return {"signs/images": signs.packed(self.held_out()[1])} if vectors else {}

    def recall(self, arrays: Arrays) -> None:
        self.source.recall(arrays)

    def held_out(self) -> tuple[Array, Array]:
        return self.source.labelled(self.blocks, "images")

    def step(self, t: int) -> float:
        return self.source.loss_on(*self.held_out())

    def evaluate(self) -> tuple[dict[str, float], Arrays]:
        return self.source.measure(*self.held_out()), {}

    def state(self) -> Arrays:
        return {}

    def load(self, state: Arrays) -> None:
        """There is no state: the weights come with the inputs."""
