"""The group-sparse paper's experiments as runs."""

import hashlib
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tfpaper import images
from tfpaper.plans.sparse_specs import PIXELS, Cifar, Selection, Transfer
from tfpaper.runs.recipe import Inputs, Recipe, S
from tfpaper.runs.record import Arrays
from tfpaper.runs.spec import Spec
from tfpaper.sparse import Logistic, Transformer, descend, evaluate, mean_attention
from tfpaper.sparse.data import among_noise, group_sparse, scale_pixels, unit_vector
from tfpaper.sparse.metrics import value_metrics
from tfpaper.sparse.model import Model
from tfpaper.sparse.training import Minibatches
from tfpaper.streams import stream

Examples = tuple[Tensor, Tensor]


def _prefixed(prefix: str, metrics: dict[str, float]) -> dict[str, float]:
    return {f"{prefix}_{name}": value for name, value in metrics.items()}


class SparseRecipe(Recipe[S]):
    """What the paper's runs share: plain descent, whose only state is the weights."""

    model: Model
    tiny_run_ends_in_0_1 = {
        "last loss of Logistic": 0.33380929118229485,
        "last loss of Transformer": 0.6509914388896495,
    }

    @classmethod
    def reference_outputs(cls, spec: Spec) -> list[float]:
        rng, d, D = stream(0, "probe"), 3, 4
        v_star = unit_vector(d, rng)
        drawn = group_sparse(16, D, v_star, j_star=2, sigma=1, margin=0.5, rng=rng)
        X, y = (torch.as_tensor(array).double() for array in drawn)
        transformer = Transformer(d, D, dtype=torch.float64)
        numbers = []
        for model in (transformer, Logistic(d, D, dtype=torch.float64)):
            for weight in model.weights.values():
                weight += torch.as_tensor(rng.normal(scale=0.3, size=weight.shape))
            numbers += [float(descend(model, X, y, eta=0.1)), *evaluate(model, X, y).values()]
        numbers += value_metrics(transformer, torch.as_tensor(v_star)).values()
        return numbers + mean_attention(transformer, X)[0].tolist()

    @classmethod
    def tiny_run_ends(cls, spec: Spec) -> dict[str, float]:
        drawn = group_sparse(10, 3, np.ones(2), j_star=2, sigma=1, rng=stream(0, "probe"))
        X, y = (torch.as_tensor(array).double() for array in drawn)
        batches, ends = Minibatches(X, y, 4, seed=0), {}
        for kind in (Transformer, Logistic):
            model = kind(2, 3, dtype=torch.float64)
            for t in range(24):
                ends[f"last loss of {kind.__name__}"] = float(descend(model, *batches[t], eta=0.1))
        return ends

    @classmethod
    def trained_model(cls, spec: Any, weights: Arrays) -> Model:
        D = getattr(spec, "source", spec).D
        logistic = "w" in weights
        model = Logistic(PIXELS, D) if logistic else Transformer(len(weights["v"]) - D, D)
        for name, weight in model.weights.items():
            weight.copy_(torch.tensor(weights[name]))
        return model

    def state(self) -> Arrays:
        return {name: w.cpu().numpy().copy() for name, w in self.model.weights.items()}

    def load(self, state: Arrays) -> None:
        for name, weight in self.model.weights.items():
            weight.copy_(torch.tensor(state[name]))

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, dtype=torch.float32).to(self.device)

    def _attention(self, X: Tensor, j_star: int, name: str) -> tuple[dict[str, float], Arrays]:
        assert isinstance(self.model, Transformer)
        S = mean_attention(self.model, X).cpu().numpy()
        return {name: float(S[j_star - 1].mean())}, {name: S}


class SelectionRecipe(SparseRecipe[Selection]):
    """Figures 1, 2 and 4."""

    model: Transformer

    def __init__(self, spec: Selection, inputs: Inputs, device: str) -> None:
        super().__init__(spec, inputs, device)
        self.model = Transformer(spec.d, spec.D, device=device)
        self.v_star = unit_vector(spec.d, stream(spec.seed, "v_star"))
        self.train, self.test = self._draw(spec.n, "train"), self._draw(spec.n_test, "test")
        self.batches = Minibatches(*self.train, spec.batch_size, spec.seed)

    def _draw(self, n: int, split: str) -> Examples:
        spec, rng = self.spec, stream(self.spec.seed, split)
        X, y = group_sparse(n, spec.D, self.v_star, j_star=spec.j_star, sigma=spec.sigma, rng=rng)
        return self._tensor(X), self._tensor(y)

    def step(self, t: int) -> Tensor:
        return descend(self.model, *self.batches[t], self.spec.eta)

    def observe(self, t: int) -> dict[str, float]:
        X, y = (part[: max(self.spec.batch_size, 500)] for part in self.train)
        return {
            **value_metrics(self.model, self._tensor(self.v_star)),
            **self._attention(X, self.spec.j_star, "attention")[0],
            "train_loss": evaluate(self.model, X, y)["loss"],
        }

    def evaluate(self) -> tuple[dict[str, float], Arrays]:
        metrics, arrays = self._attention(self.train[0], self.spec.j_star, "attention")
        metrics |= _prefixed("train", evaluate(self.model, *self.train))
        metrics |= _prefixed("test", evaluate(self.model, *self.test))
        metrics |= value_metrics(self.model, self._tensor(self.v_star))
        return metrics, {**arrays, "v_star": self.v_star}


class TransferRecipe(SparseRecipe[Transfer]):
    """Figure 3."""

    model: Transformer

    def __init__(self, spec: Transfer, inputs: Inputs, device: str) -> None:
        super().__init__(spec, inputs, device)
        self.source = SelectionRecipe(spec.source, inputs, device)
        self.model = self.source.model
        self.v_star = unit_vector(spec.source.d, stream(spec.seed, "downstream/v_star"))
        self.test = self._draw(spec.n_test, stream(spec.seed, "downstream/test"))

    def _draw(self, n: int, rng: np.random.Generator) -> Examples:
        spec, D = self.spec, self.spec.source.D
        X, y = group_sparse(
            n, D, self.v_star, j_star=spec.j_star, sigma=spec.sigma, margin=spec.margin, rng=rng
        )
        return self._tensor(X), self._tensor(y)

    def step(self, t: int) -> Tensor:
        sample = t - self.spec.start
        if sample >= 0:
            rng = stream(self.spec.seed, "downstream/train", sample)
            return descend(self.model, *self._draw(1, rng), self.spec.eta)
        loss = self.source.step(t)
        if sample == -1:
            self.model.v.zero_()
        return loss

    def observe(self, t: int) -> dict[str, float]:
        return self._measure() if t >= self.spec.start else {}

    def _measure(self) -> dict[str, float]:
        values = value_metrics(self.model, self._tensor(self.v_star))
        return values | _prefixed("test", evaluate(self.model, *self.test))

    def evaluate(self) -> tuple[dict[str, float], Arrays]:
        metrics, arrays = self._attention(self.test[0], self.spec.j_star, "attention")
        return metrics | self._measure(), arrays


class CifarRecipe(SparseRecipe[Cifar]):
    """Figure 6 and its controls."""

    def __init__(self, spec: Cifar, inputs: Inputs, device: str) -> None:
        super().__init__(spec, inputs, device)
        model = Transformer if spec.model == "transformer" else Logistic
        self.model = model(PIXELS, spec.D, device=device)
        self.train = self._embed("train")
        self.batches = Minibatches(*self.train, spec.batch_size, spec.seed)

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
        return descend(self.model, *self.batches[t], self.spec.eta)

    def observe(self, t: int) -> dict[str, float]:
        if t not in self.spec.tested:
            return {}
        values = _prefixed("test", evaluate(self.model, *self.test))
        if isinstance(self.model, Transformer):
            X = self.train[0][:: max(1, self.spec.n // 50)]
            values |= self._attention(X, self.spec.j_star, "attention")[0]
        return values

    def evaluate(self) -> tuple[dict[str, float], Arrays]:
        metrics: dict[str, float] = {}
        arrays: Arrays = {}
        for split, (X, y) in (("train", self.train), ("test", self.test)):
            metrics |= _prefixed(split, evaluate(self.model, X, y))
            if isinstance(self.model, Transformer):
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
