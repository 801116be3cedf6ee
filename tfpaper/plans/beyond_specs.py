"""The runs behind the book's two questions on real tables."""

from typing import Literal

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from tfpaper.runs.spec import Spec, spread


class Spectra(Spec):
    """The tied model trained on random spectra of `rank` at most, and tested on real tables.

    The looped design has one read-out. It trains with `train_passes`, and is used with `passes`.
    """

    kind = "pca-spectra"
    made_by = "tfpaper.recipes.spectra:SpectraRecipe"
    headline = {"solved": (0, 0.15)}

    design: Literal["one-pass", "looped"]
    k: PositiveInt
    layers: PositiveInt
    heads: PositiveInt
    width: PositiveInt
    unscaled: NonNegativeInt = 0
    train_passes: PositiveInt = 1
    passes: PositiveInt = 1
    rank: PositiveInt
    steepest: PositiveFloat
    closest: PositiveFloat
    steps: PositiveInt
    batch_size: PositiveInt
    rate: PositiveFloat

    @property
    def total_steps(self) -> int:
        return self.steps

    @property
    def marks(self) -> set[int]:
        return spread(self.steps, min(50, -(-self.steps // 20)))

    @property
    def publish_weights(self) -> bool:
        return True

    @property
    def replayed(self) -> int:
        """At its random start, the tied model's gradient magnifies round-off."""
        return 1

    @property
    def slack(self) -> float:
        return 3e-3

    @property
    def seconds(self) -> float:
        layer = 5e-4 + 2e-8 * self.heads * self.rank * self.batch_size
        return 3 + self.steps * self.layers * self.train_passes * layer

    @property
    def memory(self) -> float:
        channels = (self.width + 12 * self.heads) * self.layers * self.train_passes
        return 4.0 * channels * self.rank * self.batch_size

    def share_of_blind_loss(self, metrics: dict[str, float]) -> float:
        return metrics["test_loss"] / metrics["unchanged_loss"]


class Contest(Spec):
    """Attention and the group lasso on the same examples. Each step of the run is one trial.

    A trial has n examples to train on and n / 2 to tune on. The real table has its own d and D.
    """

    kind = "sparse-contest"
    made_by = "tfpaper.recipes.contest:ContestRecipe"
    cpu_only = True
    headline = {"attention/accuracy": (0, 0.03), "lasso/accuracy": (0, 0.01)}

    data: Literal["gaussian", "breast-cancer"]
    n: PositiveInt
    d: PositiveInt
    D: PositiveInt
    correlation: NonNegativeFloat
    trials: PositiveInt
    n_test: PositiveInt

    @property
    def total_steps(self) -> int:
        return self.trials

    @property
    def training_steps(self) -> None:
        """There is no set number: tuning chooses it."""

    @property
    def replayed(self) -> int:
        return 1  # a step is a whole trial

    @property
    def seconds(self) -> float:
        return self.trials * (2 + 1e-5 * self.n * self.D * (self.D + self.d))

    @property
    def memory(self) -> float:
        return 64.0 * (self.n + self.n_test) * self.D * (self.D + self.d)

    def share_of_blind_loss(self, metrics: dict[str, float]) -> float:
        return 2 * (1 - max(metrics["attention/accuracy"], metrics["lasso/accuracy"]))
