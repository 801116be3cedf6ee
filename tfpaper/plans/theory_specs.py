"""The simulations behind the group-sparse paper's theorems."""

from typing import Literal

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from tfpaper.plans.sparse_specs import pass_seconds, transformer_bytes
from tfpaper.runs.spec import Spec

Learner = Literal["pretrained", "from zero", "logistic", "group lasso", "oracle"]


class Population(Spec):
    """Reduced population descent. Each step of the run is a whole trajectory at one (D, eta)."""

    kind = "sparse-population"
    made_by = "tfpaper.recipes.theory:PopulationRecipe"
    cpu_only = True
    headline = {"mean_attention": (0, 0.03)}

    cells: tuple[tuple[PositiveInt, PositiveFloat], ...]
    sigma: PositiveFloat
    steps: PositiveInt
    samples: PositiveInt

    @property
    def total_steps(self) -> int:
        return len(self.cells)

    @property
    def training_steps(self) -> int:
        return self.steps

    @property
    def seconds(self) -> float:
        return sum(self.steps * (5e-4 + 3e-7 * self.samples * D) for D, _ in self.cells)

    @property
    def memory(self) -> float:
        largest = max(D for D, _ in self.cells)
        return 1e8 + 32.0 * self.samples * largest + 700.0 * self.steps * len(self.cells)


class Blocks(Spec):
    """Population descent of the full model, on a fresh sample at every step."""

    kind = "sparse-blocks"
    made_by = "tfpaper.recipes.theory:BlocksRecipe"
    headline = {"W22_share": (0, 0.02), "cosine": (0, 0.01)}

    d: PositiveInt
    D: PositiveInt
    eta: PositiveFloat
    sigma: PositiveFloat
    steps: PositiveInt
    samples: PositiveInt

    @property
    def total_steps(self) -> int:
        return self.steps

    @property
    def publish_weights(self) -> bool:
        return self.seed == 0

    @property
    def seconds(self) -> float:
        return 2 * self.steps * pass_seconds(self.samples, self.d, self.D)

    @property
    def memory(self) -> float:
        return transformer_bytes(64, 64, self.d, self.D)


class SampleSize(Spec):
    """The examples that one learner needs on Definition 3.1. Each step of the run is one (d, D)."""

    kind = "sparse-sample-size"
    made_by = "tfpaper.recipes.theory:SampleSizeRecipe"
    cpu_only = True
    headline = {"first_tuned": (0.3, 0)}

    learner: Learner
    sizes: tuple[tuple[PositiveInt, PositiveInt], ...]
    sigma: PositiveFloat
    margin: NonNegativeFloat
    target: PositiveFloat
    limit: PositiveInt
    n_test: PositiveInt

    @property
    def total_steps(self) -> int:
        return len(self.sizes)

    @property
    def training_steps(self) -> None:
        """There is no set number: it is what the run measures."""

    @property
    def replayed(self) -> int:
        return 1  # a step is a whole experiment

    @property
    def seconds(self) -> float:
        share = {"from zero": 6, "logistic": 0.4, "oracle": 0.05}.get(self.learner, 1.5)
        return sum(share * self.limit * pass_seconds(1, d, D) for d, D in self.sizes)

    @property
    def memory(self) -> float:
        return max(transformer_bytes(self.limit + self.n_test, 1, d, D) for d, D in self.sizes)
