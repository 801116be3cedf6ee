"""The runs of the PCA paper: what each depends on, and what it costs."""

from typing import Literal

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from tfpaper.runs.spec import Spec, spread

CURVE_POINTS = 200


class Supervised(Spec):
    """A transformer that learns the top k eigenvalues or eigenvectors of N samples in D dimensions.

    `distribution` and `model` may be import paths. `code` then holds a hash of their files.
    With a `train_size`, batches come from a fixed set of that many examples, and are not fresh.
    `precision` is that of the linear layers in training. Every metric is computed in float32.
    With `labels_over_D`, the labels are the eigenvalues divided by D.
    """

    kind = "pca-supervised"
    made_by = "tfpaper.recipes.pca:SupervisedRecipe"
    headline = {"error": (0.5, 0), "cosine": (0, 0.05), "abs_cosine": (0, 0.05)}

    target: Literal["eigenvalues", "eigenvectors"]
    N: PositiveInt
    D: PositiveInt
    k: PositiveInt
    layers: PositiveInt
    heads: PositiveInt
    width: PositiveInt
    attention: Literal["relu", "relu-mean", "softmax"]
    layer_norm: bool
    centre: bool
    steps: PositiveInt
    batch_size: PositiveInt
    rate: PositiveFloat
    n_test: PositiveInt
    distribution: str = "gaussian"
    model: str = "gpt2"
    code: str = ""
    train_size: NonNegativeInt = 0
    precision: Literal["float32", "bfloat16"] = "float32"
    labels_over_D: bool = False

    @property
    def total_steps(self) -> int:
        return self.steps

    @property
    def marks(self) -> set[int]:
        return spread(self.steps, CURVE_POINTS)

    @property
    def outputs(self) -> int:
        """How many numbers the model predicts."""
        return self.k * (self.D if self.target == "eigenvectors" else 1)

    @property
    def parameters(self) -> int:
        """Roughly how many weights the model has."""
        return 12 * self.layers * self.width**2 + self.N * self.width * self.outputs

    @property
    def publish_weights(self) -> bool:
        """Kept for the two models that are tested on real images, and one headline model."""
        small = (self.layers, self.heads, self.width, self.attention) == (3, 2, 64, "relu")
        if self.target == "eigenvalues":
            return small and self.k == 10
        return small and self.N == self.D == 10 and (self.k == 3 or (self.k, self.seed) == (1, 0))

    @property
    def signed(self) -> bool:
        return self.target == "eigenvectors"

    @property
    def slack(self) -> float:
        """In bfloat16, the order of a sum can decide how it is rounded."""
        return 2e-3 if self.precision == "bfloat16" else super().slack

    def share_of_blind_loss(self, metrics: dict[str, float]) -> float:
        blind = 1 - metrics["constant/cosine"] if self.signed else metrics["constant/error"]
        return metrics["train_loss" if self.train_size else "test_loss"] / (blind + 1e-30)

    def example_seconds(self) -> float:
        """The cost of one example in one training step."""
        per_token = 72 * self.width**2 + 12 * self.N * self.width + 4500 * self.width
        speed = 1.4e11 if self.precision == "bfloat16" else 7e10  # given the instructions
        return self.layers * self.N * per_token / speed + 1e-7 * self.D**2

    @property
    def seconds(self) -> float:
        examples = self.steps * self.batch_size + 2 * self.n_test
        return 1 + examples * self.example_seconds() + self.steps * self.layers * 6e-4

    @property
    def memory(self) -> float:
        tokens = max(self.batch_size, 43) * self.N  # evaluation keeps less of more examples
        activations = tokens * self.layers * (20 * self.width + 3 * self.heads * self.N)
        stored = max(self.n_test, self.batch_size) + self.train_size
        return 4.0 * (activations + 10 * self.parameters) + 32.0 * stored * self.D * (
            self.N + self.D
        )


class OnImages(Spec):
    """A trained model tested on blocks of real images. Its one step only measures the loss."""

    kind = "pca-on-images"
    made_by = "tfpaper.recipes.pca:OnImagesRecipe"
    headline = Supervised.headline

    source: Supervised
    images: Literal["mnist", "fashion-mnist"]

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
    def signed(self) -> bool:
        return self.source.signed

    @property
    def seconds(self) -> float:
        return 2 + 2 * self.source.n_test * self.source.example_seconds()

    @property
    def memory(self) -> float:
        return self.source.memory + 2e8


class Learning(Supervised):
    """Beyond the paper: a model trained to find eigenvectors up to sign.

    In the tied design, `width` counts channels of D numbers each.
    """

    kind = "pca-learning"
    made_by = "tfpaper.recipes.learning:LearningRecipe"
    headline = {"abs_cosine": (0, 0.05)}

    design: Literal["plain", "tied"]
    objective: Literal["cosine", "components"]
    optimiser: Literal["adam", "muon"]
    target: Literal["eigenvectors"] = "eigenvectors"
    attention: Literal["relu-mean"] = "relu-mean"
    layer_norm: Literal[True] = True
    centre: Literal[True] = True

    @property
    def publish_weights(self) -> bool:
        return self.design == "tied"

    @property
    def replayed(self) -> int:
        """At its random start, the tied model's gradient magnifies round-off a thousandfold."""
        return 1 if self.design == "tied" else super().replayed

    @property
    def slack(self) -> float:
        """In the tied model, round-off picks the longest output in a few of the test examples."""
        return 3e-3 if self.design == "tied" else super().slack

    @property
    def signed(self) -> bool:
        return False

    def share_of_blind_loss(self, metrics: dict[str, float]) -> float:
        """Even untrained, these models answer with a mix of the samples, which beats a constant."""
        return (1 - metrics["abs_cosine"]) / (1 - metrics["longest/abs_cosine"] + 1e-30)

    def example_seconds(self) -> float:
        if self.design == "plain":
            return super().example_seconds()
        return 1e-7 * self.layers * self.heads * self.N * self.D * (1 + self.N / 100)

    @property
    def memory(self) -> float:
        larger = 10 * self.N * self.D * self.width * self.layers + 25 * self.N**2 * self.heads
        return super().memory + 4.0 * max(self.batch_size, 128) * larger * (self.design == "tied")


class LearnerOnImages(OnImages):
    """`OnImages` for a `Learning` run."""

    kind = "pca-learner-on-images"
    made_by = "tfpaper.recipes.learning:LearnerOnImagesRecipe"
    headline = Learning.headline

    source: Learning
