"""The runs on CIFAR-10 images that are hidden among patches of noise."""

import hashlib
from functools import cached_property
from typing import Literal

import numpy as np
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from tfpaper import images
from tfpaper.runs.recipe import Inputs
from tfpaper.runs.record import Arrays
from tfpaper.runs.spec import spread
from tfpaper.sparse import Logistic, Transformer, evaluate
from tfpaper.sparse.data import among_noise, scale_pixels
from tfpaper.sparse.model import Model
from tfpaper.sparse.training import Minibatches
from tfpaper.streams import stream

from .recipes import Epochs, Examples, SparseRecipe, pass_seconds, prefixed, transformer_bytes

READS: list[str] = []
PIXELS = 3 * 32 * 32
CIFAR_TESTS = 20  # how many epochs end with a pass over the test images


class Cifar(Epochs):
    """Two CIFAR-10 classes, each image at patch `j_star` of D, among patches of noise.

    `n` and `n_test` count both classes. Logistic regression with D = 1 sees the clean image.
    """

    kind = "sparse-cifar"
    made_by = "CifarRecipe"
    headline = {"train_loss": (0.1, 0), "test_accuracy": (0, 0.01)}

    model: str  # "transformer", "logistic" or an import path
    variant: Literal["cifar10", "cifar10-jpeg"]
    classes: tuple[str, str]  # labelled +1 and -1
    D: PositiveInt
    j_star: PositiveInt
    sigma: PositiveFloat

    @property
    def d(self) -> int:
        """The size of a patch."""
        return PIXELS

    @property
    def short(self) -> "Cifar":
        model = "transformer" if ":" in self.model else self.model
        return self.tiny(model=model, epochs=2, sigma=1 / 3, eta=1e-3)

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


class CifarRecipe(SparseRecipe[Cifar]):
    """Figure 6 and its controls."""

    def __init__(self, spec: Cifar, inputs: Inputs, device: str) -> None:
        super().__init__(spec, inputs, device)
        self._begin(spec)
        self.train = self._embed("train")
        self.batches = Minibatches(*self.train, spec.batch_size, spec.seed)

    @classmethod
    def new_model(cls, spec: Cifar, device: str = "cpu") -> Model:
        if spec.model == "logistic":
            return Logistic(PIXELS, spec.D, device=device)
        return super().new_model(spec, device)

    @classmethod
    def for_short_run(cls, short: Cifar) -> "CifarRecipe":
        rng, sizes = stream(0, "probe"), {"train": short.n, "test": short.n_test}
        pixels = {k: rng.integers(256, size=(n, 3, 32, 32), dtype="u1") for k, n in sizes.items()}
        return cls(short, Inputs(pixels, short=True), "cpu")

    @classmethod
    def read_inputs(cls, spec: Cifar) -> Inputs:
        arrays, fingerprint = {}, hashlib.sha256()
        for split, n in (("train", spec.n), ("test", spec.n_test)):
            found = images.cifar10(spec.variant, split, spec.classes, n // 2)
            arrays[split] = found.pixels
            fingerprint.update(found.fingerprint.encode())
        return Inputs(arrays, fingerprint.hexdigest()[:16])

    @cached_property
    def test(self) -> Examples:
        """The test images among their noise, made when first needed."""
        return self._embed("test")

    def _embed(self, split: str) -> Examples:
        spec, patches = self.spec, scale_pixels(self.inputs.arrays[split])
        X = among_noise(
            patches, spec.D, j_star=spec.j_star, sigma=spec.sigma, seed=spec.seed, split=split
        )
        return self._tensor(X), self._tensor(np.repeat([1, -1], len(X) // 2))

    def step(self, t: int) -> Tensor:
        return self._descend(t, *self.batches[self.spec.earlier_steps + t], self.spec.eta)

    def observe(self, t: int) -> dict[str, float]:
        if t not in self.spec.tested:
            return {}
        values = prefixed("test", evaluate(self.model, *self.test))
        if self.spec.model != "logistic":
            X = self.train[0][:: max(1, self.spec.n // 50)]
            values |= self._attention(X, self.spec.j_star, "attention")[0]
        return values

    def evaluate(self) -> tuple[dict[str, float], Arrays]:
        metrics: dict[str, float] = {}
        arrays: Arrays = {}
        for split, (X, y) in (("train", self.train), ("test", self.test)):
            metrics |= prefixed(split, evaluate(self.model, X, y))
            if self.spec.model != "logistic":
                name = "attention" if split == "train" else "test_attention"
                numbers, matrices = self._attention(X, self.spec.j_star, name)
                metrics, arrays = metrics | numbers, arrays | matrices
        if isinstance(self.model, Transformer):
            metrics |= self._ablations(self.model)
        return metrics, arrays

    def _ablations(self, model: Transformer) -> dict[str, float]:
        """Test accuracy of the trained v when attention is uniform, and when it is perfect."""
        (X, y), j = self.test, self.spec.j_star - 1
        readout, offsets = Logistic(model.d, 1, device=self.device), model.P @ model.v[model.d :]
        readout.w += model.v[: model.d]
        accuracies = {}
        for name, seen, bias in (
            ("uniform", X.mean(1, keepdim=True), offsets.mean()),
            ("perfect", X[:, j : j + 1], offsets[j]),
        ):
            readout.b.fill_(bias)
            accuracies[f"{name}_attention_accuracy"] = evaluate(readout, seen, y)["accuracy"]
        return accuracies
