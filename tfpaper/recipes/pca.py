"""The PCA paper's experiments as runs."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tfpaper import images, plugins
from tfpaper.errors import ParameterError
from tfpaper.pca import data, signs
from tfpaper.pca.baselines import controls
from tfpaper.pca.data import Array
from tfpaper.pca.metrics import loss, predict, scores
from tfpaper.pca.model import Transformer
from tfpaper.pca.training import Batches, Trainer
from tfpaper.plans.pca_specs import OnImages, Supervised
from tfpaper.runs.recipe import Inputs, Recipe, S
from tfpaper.runs.record import Arrays
from tfpaper.streams import stream

BATCHES_AHEAD = 8  # on a GPU. On a CPU, a second thread would only take turns with the first.
TINY = {"N": 5, "D": 4, "k": 2, "layers": 2, "heads": 2, "width": 8, "n_test": 8, "seed": 0}
PLAIN = {"model": "gpt2", "distribution": "gaussian", "code": "", "train_size": 0}
PLAIN |= {"labels_over_D": False}
SIGNED = ("test_loss", "cosine", "constant/cosine", "constant/abs_cosine")
TINY_RUN_STEPS = 24


def _seed_torch(seed: int, name: str, index: int = 0) -> None:
    """For a user's module, which may draw from torch's generator."""
    torch.manual_seed(int(stream(seed, name, index).integers(2**63)))


def _model(spec: Supervised, loaded: dict[str, Any]) -> nn.Module:
    if spec.model == "gpt2":
        names = "layers", "heads", "width", "attention", "layer_norm"
        settings = {name: getattr(spec, name) for name in (*names, "seed")}
        return Transformer(spec.N, spec.D, spec.outputs, **settings)
    _seed_torch(spec.seed, "weights")
    own = loaded[spec.model](spec.N, spec.D, spec.outputs)
    if not isinstance(own, nn.Module):
        raise ParameterError(f"{spec.model}(N, D, outputs) must return a torch.nn.Module")
    if (shape := tuple(own(torch.randn(2, spec.N, spec.D)).shape)) != (2, spec.outputs):
        raise ParameterError(
            f"{spec.model} must map shape {2, spec.N, spec.D} to {2, spec.outputs}, not to {shape}"
        )
    return own


def _copies(tensors: dict[str, Tensor]) -> Arrays:
    return {name: tensor.cpu().numpy().copy() for name, tensor in tensors.items()}


class TrainerRecipe(Recipe[S]):
    """A run whose state is that of a `Trainer`."""

    trainer: Trainer

    def weights(self) -> Arrays:
        return _copies(self.trainer.model.state_dict())

    def state(self) -> Arrays:
        return self.weights() | _copies(self.trainer.moments())

    def load(self, state: Arrays) -> None:
        self.trainer.load({name: torch.tensor(array) for name, array in state.items()})


class SupervisedRecipe(TrainerRecipe[Supervised]):
    """Figures 2, 3, 5, 6 and 7, and Table 1."""

    tiny_run_ends_in_0_1 = {
        "last loss of eigenvalues": 0.38902630631423446,
        "last loss of eigenvectors": 0.42867600689006935,
    }

    def __init__(
        self, spec: Supervised, inputs: Inputs, device: str, dtype: torch.dtype = torch.float32
    ) -> None:
        super().__init__(spec, inputs, device)
        self.dtype, self.own = dtype, plugins.load(spec.code, spec.model, spec.distribution)
        self.sampler = (data.SAMPLERS | self.own)[spec.distribution]
        self.trainer = self.make_trainer()
        self.recalled: Arrays = {}
        ahead = 0 if device == "cpu" else BATCHES_AHEAD
        self.batches = Batches(self._batch, device, ahead, dtype)

    def make_trainer(self) -> Trainer:
        """The model at its initial weights, with its optimiser."""
        model = _model(self.spec, self.own).to(self.device, self.dtype)
        return Trainer(model, self.spec.rate, self.spec.precision)

    @classmethod
    def reference_outputs(cls, spec: Supervised) -> list[float | None]:
        recipe = cls(spec.model_copy(update=TINY | PLAIN), Inputs(), "cpu")
        rng = stream(0, "probe")
        for _, weight in sorted(recipe.trainer.model.state_dict().items()):
            weight += torch.as_tensor(rng.normal(scale=0.3, size=weight.shape))
        metrics, unsure = recipe.evaluate()[0], SIGNED * (spec.target == "eigenvectors")
        names = [name for name in sorted(metrics) if not name[-1].isdigit()]
        return [None if name in unsure else metrics[name] for name in names]

    @classmethod
    def tiny_run_ends(cls, spec: Supervised) -> dict[str, float]:
        fixed = {"attention": "relu", "layer_norm": True, "centre": True, "precision": "float32"}
        short = {"layers": 1, "steps": TINY_RUN_STEPS, "batch_size": 4, "rate": 0.01}
        tiny = spec.model_copy(update=TINY | PLAIN | fixed | short)
        recipe = cls(tiny, Inputs(), "cpu", torch.float64)
        recipe.labelled = recipe._labelled_alike  # type: ignore[method-assign]
        for t in range(tiny.steps):
            last = float(recipe.step(t))
        variant = [
            getattr(spec, name, "") for name in ("target", "design", "objective", "optimiser")
        ]
        return {" ".join(["last loss of", *filter(None, variant)]): last}

    def _labelled_alike(self, X: Array, name: str = "") -> tuple[Array, Array]:
        """Labels that are the same under any LAPACK, so long as `labelled` keeps NumPy's signs."""
        labels = type(self).labelled(self, X)[1]
        if labels.ndim == 2:
            return X, labels
        first_entries = np.linalg.eigh(data.covariance(X))[1][:, 0, : -self.spec.k - 1 : -1]
        return X, labels * np.sign(first_entries)[..., None]

    def labelled(self, X: Array, name: str = "") -> tuple[Array, Array]:
        """X with its labels, from NumPy on the CPU. A replay gives a named set its old signs."""
        label = data.eigenvalues if self.spec.target == "eigenvalues" else data.eigenvectors
        labels, stored = label(X, self.spec.k, self.spec.centre), self.recalled.get(f"signs/{name}")
        if self.spec.labels_over_D:
            labels = labels / self.spec.D
        return X, labels if stored is None else signs.restored(labels, stored)

    def _replayed_sets(self) -> dict[str, tuple[int, str, int]]:
        """The labelled sets that a replay reads: the name of their signs, and how to draw them."""
        spec = self.spec
        training = [(spec.batch_size, "train", t) for t in range(spec.replayed)]
        sets = [(spec.train_size, "fixed", 0)] if spec.train_size else training
        sets += [(spec.n_test, "test", 0), (spec.n_test, "controls", 0)]
        return {f"signs/{name}/{index}": (count, name, index) for count, name, index in sets}

    def label_signs(self) -> Arrays:
        """The signs that a replay needs. Eigenvalues have none."""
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
        spec = self.spec
        if not spec.train_size:
            return self.draw(spec.batch_size, "train", t)
        chosen = stream(spec.seed, "train", t).integers(spec.train_size, size=spec.batch_size)
        return self.fixed[0][chosen], self.fixed[1][chosen]

    def step(self, t: int) -> Tensor:
        if self.spec.model != "gpt2":
            _seed_torch(self.spec.seed, "dropout", t)
        return self.trainer.step(*self.batches[t])

    def predictor(self) -> nn.Module:
        """The model, as a map from data sets to answers."""
        return self.trainer.model

    @classmethod
    def trained_model(cls, spec: Supervised, weights: Arrays) -> nn.Module:
        (recipe := cls(spec, Inputs(), "cpu")).load(weights)
        return recipe.predictor().eval().requires_grad_(False)

    def predict(self, X: Array) -> Tensor:
        """The model's outputs in float64."""
        return predict(self.predictor(), X).cpu().double()

    def loss_on(self, X: Array, labels: Array) -> float:
        """The model's loss on labelled examples."""
        return float(loss(self.predict(X), torch.tensor(labels)))

    def measure(self, X: Array, labels: Array) -> dict[str, float]:
        """The scores of the model and of each control, whose name comes first: `trace/error`."""
        spec, truth, predicted = self.spec, torch.tensor(labels), self.predict(X)
        metrics = {"test_loss": float(loss(predicted, truth)), **scores(predicted, truth)}
        fitted, rng = self.draw(spec.n_test, "controls"), stream(spec.seed, "starts")
        for control, guess in controls(*fitted, X, centre=spec.centre, rng=rng):
            for name, value in scores(torch.as_tensor(guess), truth).items():
                # Only the constant is fitted to the labels' signs.
                if control == "constant" or not name.startswith("cosine"):
                    metrics[f"{control}/{name}"] = value
        return metrics

    def evaluate(self) -> tuple[dict[str, float], Arrays]:
        metrics = self.measure(*self.draw(self.spec.n_test, "test"))
        if self.spec.train_size:
            metrics["train_loss"] = self.loss_on(*self.fixed)
        return metrics, self.label_signs()


class OnImagesRecipe(Recipe[OnImages]):
    """Figure 4. The controls, like the model, are fitted on synthetic data alone."""

    source_recipe = SupervisedRecipe

    def __init__(self, spec: OnImages, inputs: Inputs, device: str) -> None:
        super().__init__(spec, inputs, device)
        self.source = self.source_recipe(spec.source, Inputs(), device)
        self.source.load(inputs.weights)
        shape = spec.source.n_test, spec.source.N, spec.source.D
        self.blocks = data.image_blocks(inputs.arrays["pixels"], stream(spec.seed, "blocks"), shape)

    @classmethod
    def read_inputs(cls, spec: OnImages) -> Inputs:
        found = images.mnist(spec.images)
        return Inputs({"pixels": found.pixels}, found.fingerprint)

    @classmethod
    def reference_outputs(cls, spec: OnImages) -> list[float | None]:
        rng = stream(0, "probe")
        blocks = data.image_blocks(rng.integers(256, size=(9, 4), dtype=np.uint8), rng, (1, 3, 2))
        return [*blocks.ravel().tolist(), *cls.source_recipe.reference_outputs(spec.source)]

    def recall(self, arrays: Arrays) -> None:
        self.source.recall(arrays)

    def step(self, t: int) -> float:
        return self.source.loss_on(*self.source.labelled(self.blocks, "images"))

    def evaluate(self) -> tuple[dict[str, float], Arrays]:
        X, labels = self.source.labelled(self.blocks, "images")
        vectors = self.spec.source.target == "eigenvectors"
        arrays = {"signs/images": signs.packed(labels)} if vectors else {}
        return self.source.measure(X, labels), arrays

    def state(self) -> Arrays:
        return {}

    def load(self, state: Arrays) -> None:
        """There is no state: the weights come with the inputs."""
