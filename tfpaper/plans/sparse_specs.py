"""The runs of the group-sparse paper: what each depends on, and what it costs."""

import math
from typing import Literal

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from tfpaper.runs.spec import Spec, spread, thinned

FLOPS = 1e11
PIXELS = 3 * 32 * 32
CIFAR_TESTS = 20  # how many epochs end with a pass over the test images


def pass_seconds(n: int, d: int, D: int) -> float:
    """The cost of the transformer's forward pass on n examples. A step costs two."""
    return 1.5e-4 + n * D * (2 * d * (d + 2 * D) + 500 * D + 2e4) / FLOPS


def transformer_bytes(stored: int, batch: int, d: int, D: int) -> float:
    """The memory for `stored` examples, a step on `batch` of them, and the copies of W."""
    return 4.0 * (stored * d * D + 4 * max(batch, 64) * D * (d + D) + 8 * (d + D) ** 2)


class Epochs(Spec):
    """Descent over a fixed training set. Curves are sampled at the ends of epochs."""

    n: PositiveInt
    batch_size: PositiveInt
    epochs: PositiveInt
    eta: PositiveFloat
    n_test: PositiveInt

    @property
    def steps_per_epoch(self) -> int:
        """Batches in the training set, the last of which may be short."""
        return math.ceil(self.n / self.batch_size)

    @property
    def total_steps(self) -> int:
        return self.epochs * self.steps_per_epoch

    @property
    def marks(self) -> set[int]:
        return {epoch * self.steps_per_epoch for epoch in thinned(self.epochs) | {0}}

    def share_of_blind_loss(self, metrics: dict[str, float]) -> float | None:
        return metrics["train_loss"] / math.log(2)


class Selection(Epochs):
    """The transformer on Definition 2.1. With `batch_size` = n, an epoch is one full step."""

    kind = "sparse-selection"
    made_by = "tfpaper.recipes.sparse:SelectionRecipe"
    always_recorded = False
    headline = {"train_loss": (0.25, 0.005), "cosine": (0, 0.01), "attention": (0.25, 0)}

    d: PositiveInt
    D: PositiveInt
    j_star: PositiveInt
    sigma: PositiveFloat

    @property
    def publish_weights(self) -> bool:
        return True

    @property
    def seconds(self) -> float:
        step = 2 * pass_seconds(min(self.batch_size, self.n), self.d, self.D)
        return self.total_steps * step + pass_seconds(2 * self.n + self.n_test, self.d, self.D)

    @property
    def memory(self) -> float:
        return transformer_bytes(self.n + self.n_test, min(self.batch_size, self.n), self.d, self.D)


class Transfer(Spec):
    """Online descent on Definition 3.1 from v = 0, and from the W of `source` or from W = 0.

    The run's first steps are those of `source`.
    """

    kind = "sparse-transfer"
    made_by = "tfpaper.recipes.sparse:TransferRecipe"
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
        return self.pretrained * self.source.seconds + 2 * self.n * pass_seconds(1, d, D) + tests

    @property
    def memory(self) -> float:
        return self.source.memory + 4.0 * self.n_test * self.source.d * self.source.D


class Cifar(Epochs):
    """Two CIFAR-10 classes, each image at patch `j_star` of D, among patches of noise.

    `n` and `n_test` count both classes. Logistic regression with D = 1 sees the clean image.
    """

    kind = "sparse-cifar"
    made_by = "tfpaper.recipes.sparse:CifarRecipe"
    headline = {"train_loss": (0.1, 0), "test_accuracy": (0, 0.01)}

    model: Literal["transformer", "logistic"]
    variant: Literal["cifar10", "cifar10-jpeg"]
    classes: tuple[str, str]  # labelled +1 and -1
    D: PositiveInt
    j_star: PositiveInt
    sigma: PositiveFloat

    @property
    def dataset(self) -> str:
        return self.variant

    @property
    def publish_weights(self) -> bool:
        return self.model == "logistic"  # the transformer's W takes 39 MB

    def share_of_blind_loss(self, metrics: dict[str, float]) -> float | None:
        control = self.model == "logistic" and self.D > 1
        return None if control else super().share_of_blind_loss(metrics)

    @property
    def tested(self) -> set[int]:
        """The marks at which test accuracy is measured."""
        marks = sorted(self.marks)
        return {marks[i] for i in spread(len(marks) - 1, CIFAR_TESTS) | {0}}

    @property
    def seconds(self) -> float:
        tests = (len(self.tested) + 2) * self.n_test + 2 * self.n
        examples = 2 * self.epochs * self.n + tests
        if self.model == "logistic":
            return 1 + examples * self.D * PIXELS * 1e-9
        return 1 + pass_seconds(examples, PIXELS, self.D)

    @property
    def memory(self) -> float:
        return transformer_bytes(self.n + self.n_test, min(self.batch_size, self.n), PIXELS, self.D)
