"""The PCA paper's runs: a transformer that learns from labels."""

from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import torch
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from tfpaper import plugins
from tfpaper.arrays import Array, whole
from tfpaper.errors import ParameterError, TfpaperError
from tfpaper.pca import data, signs
from tfpaper.pca.baselines import beside_controls, controls
from tfpaper.pca.metrics import loss, predict
from tfpaper.pca.model import Transformer, as_tensor
from tfpaper.pca.rivals import RIVALS
from tfpaper.pca.training import Batches, Trainer, adam
from tfpaper.plans.parameters import ImportPath
from tfpaper.runs import machine
from tfpaper.runs.checkpoints import take_over
from tfpaper.runs.recipe import Inputs
from tfpaper.runs.record import Arrays
from tfpaper.runs.spec import Spec, spread
from tfpaper.runs.torch_recipes import TrainerRecipe, own_module, seed_torch
from tfpaper.streams import stream

READS: list[str] = []
CURVE_POINTS = 200
RATE_FOR_RANKS = 3e-4  # the tuned rate of ten eigenvalues at N = 50, as a test confirms
BATCHES_AHEAD = 8  # on a GPU. On a CPU, a second thread would only take turns with the first.
SHAPE = ("model", "layers", "heads", "width", "attention", "layer_norm")
SHORT_RUN: dict[str, Any] = {
    "N": 5,
    "D": 4,
    "k": 2,
    "layers": 2,
    "heads": 2,
    "width": 8,
    "steps": 24,
    "batch_size": 4,
    "rate": 0.01,
    "n_test": 8,
    "seed": 0,
    "precision": "float32",
    "start": None,
}
BUILT_IN = {"model": "gpt2", "distribution": "gaussian", "loss": "paper", "optimiser": "adam"}

Distribution = Literal["gaussian", "spiked", "heavy-tailed", "unscaled"] | ImportPath


class Supervised(Spec):
    """A transformer that learns the top k eigenvalues or eigenvectors of N samples in D dimensions.

    `distribution`, `model`, `loss` and `optimiser` may be import paths. With a `start`, training
    goes on from that run's weights and step, and from its optimiser's state where that is kept.
    With a `train_size`, batches come from a fixed set of that many examples, and are not fresh.
    `precision` is that of the linear layers in training. Every metric is computed in float32.
    With `labels_over_D`, the labels are the eigenvalues divided by D.
    """

    kind = "pca-supervised"
    made_by = "SupervisedRecipe"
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
    train_size: NonNegativeInt = 0
    precision: Literal["float32", "bfloat16"] = "float32"
    labels_over_D: bool = False
    loss: str = "paper"
    optimiser: str = "adam"
    start: "Supervised | None" = None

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
        """Kept for three vectors, for ten eigenvalues, and for a headline model."""
        small = (self.layers, self.heads, self.width, self.attention) == (3, 2, 64, "relu")
        usual = (self.model, self.distribution, self.layer_norm) == ("gpt2", "gaussian", True)
        if not (small and usual):
            return False
        if self.target == "eigenvalues":
            return self.k == 10 and self.rate == RATE_FOR_RANKS
        wanted = self.k == 3 or (self.k, self.seed) == (1, 0)
        return wanted and self.N == self.D == 10 and self.rate >= 1e-3

    @property
    def signed(self) -> bool:
        """Whether its results depend on the signs that LAPACK gives to eigenvectors."""
        return self.target == "eigenvectors"

    @property
    def import_paths(self) -> tuple[str, ...]:
        return self.model, self.distribution, self.loss, self.optimiser

    @property
    def needs(self) -> "Supervised | None":
        return self.start

    @property
    def earlier_steps(self) -> int:
        return self.start.earlier_steps + self.start.steps if self.start else 0

    def remarks(self, provenance: dict[str, Any]) -> list[str]:
        said = ["bfloat16"] if self.precision == "bfloat16" else []
        if self.signed and "lapack" in provenance:
            said.append(f"signs from {provenance['lapack']}")
        return said

    @property
    def short(self) -> Self:
        ours = {name: usual for name, usual in BUILT_IN.items() if ":" in getattr(self, name)}
        return self.model_copy(update=SHORT_RUN | ours | {"train_size": 8 * bool(self.train_size)})

    def checked(self, *, split_width: bool = True) -> Self:
        """Refuse a k above the rank, and a width that the heads must share but cannot."""
        if split_width and self.width % self.heads:
            raise ParameterError(
                f"width must be a multiple of the {self.heads} heads, not {self.width}"
            )
        why = f"the covariance's rank at N = {self.N}, D = {self.D}"
        whole(self.k, "k", most=min(self.N - self.centre, self.D), why=why)
        for name in ("target", "N", "D", "k", *SHAPE) if self.start else ():
            if (before := getattr(self.start, name)) != (here := getattr(self, name)):
                raise ParameterError(f"start has {name} = {before}, and a run here has {here}")
        return self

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
        tokens = 1 if self.model == "mlp" else self.N
        return self.layers * tokens * per_token / speed + 1e-7 * self.D**2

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


def _model(spec: Supervised, loaded: dict[str, Any]) -> nn.Module:
    if spec.model == "gpt2":
        settings = {name: getattr(spec, name) for name in (*SHAPE[1:], "seed")}
        return Transformer(spec.N, spec.D, spec.outputs, **settings)
    if spec.model in RIVALS:
        sizes = {name: getattr(spec, name) for name in ("layers", "width", "layer_norm")}
        rival = RIVALS[spec.model](spec.N, spec.D, spec.outputs, **sizes)
        rival.initialise(stream(spec.seed, "weights"))
        return rival
    own = own_module(loaded[spec.model], (spec.N, spec.D, spec.outputs), spec.seed, spec.model)
    if (shape := tuple(own(torch.randn(2, spec.N, spec.D)).shape)) != (2, spec.outputs):
        raise ParameterError(
            f"{spec.model} must map shape {2, spec.N, spec.D} to {2, spec.outputs}, not to {shape}"
        )
    return own


def _as_the_weights(model: nn.Module, given: tuple[Any, ...]) -> tuple[Any, ...]:
    """Let a reader's model take arrays of any type, as the book's do."""
    return as_tensor(given[0], model), *given[1:]


class SupervisedRecipe(TrainerRecipe[Supervised]):
    """Figures 2, 3, 5, 6 and 7, and Table 1."""

    def __init__(self, spec: Supervised, inputs: Inputs, device: str) -> None:
        super().__init__(spec, inputs, device)
        self.own = plugins.load(*spec.import_paths)
        self.sampler = (data.SAMPLERS | self.own)[spec.distribution]
        self.trainer = self.make_trainer()
        if inputs.weights:
            self.load(inputs.weights)
        if spec.start and spec.start.optimiser == spec.optimiser:
            take_over(self.trainer.optimiser, inputs)
        self.recalled: Arrays = {}
        ahead = 0 if device == "cpu" else BATCHES_AHEAD
        self.batches = Batches(self._batch, device, ahead)

    def make_trainer(self) -> Trainer:
        """The model at its initial weights, with its optimiser."""
        spec, own = self.spec, self.own
        model = _model(spec, own).to(self.device, torch.get_default_dtype())
        chosen = {"loss": own.get(spec.loss, loss), "optimiser": own.get(spec.optimiser, adam)}
        return Trainer(model, spec.rate, spec.precision, **chosen)

    @classmethod
    def check_continuation(cls, spec: Supervised, provenance: dict[str, Any]) -> None:
        if spec.signed and (earlier := provenance.get("lapack")) not in (None, machine.lapack()):
            raise TfpaperError(
                f"the weights of {spec.key} learned the eigenvector signs of {earlier}, and NumPy "
                f"here uses {machine.lapack()}, whose signs differ. Use the same NumPy throughout, "
                "or start anew with --fresh and another TFPAPER_CACHE."
            )

    def labelled(self, X: Array, name: str = "") -> tuple[Array, Array]:
        """X with its labels, from NumPy on the CPU. A replay gives a named set its old signs."""
        spec = self.spec
        if spec.target == "eigenvalues":
            values = data.eigenvalues(X, spec.k, spec.centre)
            return X, values / spec.D if spec.labels_over_D else values
        vectors = data.eigenvectors(X, spec.k, spec.centre)
        if self.inputs.short:  # which must end alike under any LAPACK
            return X, signs.portable(vectors, data.covariance(X, spec.centre))
        stored = self.recalled.get(f"signs/{name}")
        return X, vectors if stored is None else signs.restored(vectors, stored)

    def _replayed_sets(self) -> dict[str, tuple[int, str, int]]:
        """The labelled sets that a replay reads: the name of their signs, and how to draw them."""
        spec = self.spec
        training = [
            (spec.batch_size, "train", spec.earlier_steps + t) for t in range(spec.replayed)
        ]
        sets = [(spec.train_size, "fixed", 0)] if spec.train_size else training
        sets += [(spec.n_test, "test", 0), (spec.n_test, "controls", 0)]
        return {f"signs/{name}/{index}": (count, name, index) for count, name, index in sets}

    def choices(self) -> Arrays:
        """The signs of the labels that a replay reads. Eigenvalues have none."""
        sets = self._replayed_sets() if self.spec.target == "eigenvectors" else {}
        return {name: signs.packed(self.draw(*how)[1]) for name, how in sets.items()}

    def recall(self, arrays: Arrays) -> None:
        self.recalled = arrays

    def draw(self, count: int, name: str, index: int = 0) -> tuple[Array, Array]:
        """Labelled examples from one of the run's streams."""
        shape = count, self.spec.N, self.spec.D
        X = np.asarray(self.sampler(stream(self.spec.seed, name, index), *shape), np.float64)
        if X.shape != shape or not np.isfinite(X).all():
            raise ParameterError(
                f"{self.spec.distribution}(rng, count, N, D) must return finite numbers of shape "
                f"{shape}. It gave shape {X.shape}, with {(~np.isfinite(X)).sum()} not finite."
            )
        return self.labelled(X, f"{name}/{index}")

    @cached_property
    def fixed(self) -> tuple[Array, Array]:
        """The training set, where there is one."""
        return self.draw(self.spec.train_size, "fixed")

    def _batch(self, t: int) -> tuple[Array, Array]:
        spec, t = self.spec, self.spec.earlier_steps + t
        if not spec.train_size:
            return self.draw(spec.batch_size, "train", t)
        chosen = stream(spec.seed, "train", t).integers(spec.train_size, size=spec.batch_size)
        return self.fixed[0][chosen], self.fixed[1][chosen]

    def step(self, t: int) -> Tensor:
        if self.own:
            seed_torch(self.spec.seed, "dropout", self.spec.earlier_steps + t)
        return self.trainer.step(*self.batches[t])

    def predictor(self) -> nn.Module:
        """The model, as a map from data sets to answers."""
        return self.trainer.model

    @classmethod
    def trained_model(cls, spec: Supervised, weights: Arrays) -> nn.Module:
        (recipe := cls(spec, Inputs(), "cpu")).load(weights)
        model = recipe.predictor().eval().requires_grad_(False)
        if ":" in spec.model:
            model.register_forward_pre_hook(_as_the_weights)
        return model

    def predict(self, X: Array) -> Tensor:
        """The model's outputs in float64."""
        return predict(self.predictor(), X).cpu().double()

    def loss_on(self, X: Array, labels: Array) -> float:
        """The model's loss on labelled examples."""
        return float(loss(self.predict(X), torch.tensor(labels)))

    def measure(self, X: Array, labels: Array) -> dict[str, float]:
        """The scores of the model, and of the controls fitted on examples of their own."""
        spec = self.spec
        fitted, rng = self.draw(spec.n_test, "controls"), stream(spec.seed, "starts")
        guesses = controls(*fitted, X, centre=spec.centre, rng=rng)
        return beside_controls(self.predict(X), torch.tensor(labels), guesses)

    def held_out(self) -> tuple[Array, Array]:
        return self.draw(self.spec.n_test, "test")

    def evaluate(self) -> tuple[dict[str, float], Arrays]:
        metrics = self.measure(*self.held_out())
        if self.spec.train_size:
            metrics["train_loss"] = self.loss_on(*self.fixed)
        return metrics, {}
