"""What the group-sparse runs share: their costs, their epochs, and plain descent."""

import math
from typing import Any, Literal

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from tfpaper import plugins
from tfpaper.arrays import Array, moved
from tfpaper.plans.parameters import ImportPath
from tfpaper.runs.recipe import Recipe, S
from tfpaper.runs.record import Arrays
from tfpaper.runs.spec import Spec, thinned
from tfpaper.runs.torch_recipes import copies, own_module, seed_torch
from tfpaper.sparse import Logistic, Transformer, descend, evaluate, mean_attention
from tfpaper.sparse.data import group_sparse, unit_vector
from tfpaper.sparse.metrics import value_metrics
from tfpaper.sparse.model import Model, Wrapped
from tfpaper.sparse.training import Minibatches
from tfpaper.streams import stream

FLOPS = 1e11
J_STAR = 2  # where a run does not choose it, as in the paper. The tags make all positions alike.
Attending = Literal["transformer"] | ImportPath
Examples = tuple[Tensor, Tensor]


def pass_seconds(n: int, d: int, D: int) -> float:
    """The cost of the transformer's forward pass on n examples. A step costs two."""
    return 1.5e-4 + n * D * (2 * d * (d + 2 * D) + 500 * D + 2e4) / FLOPS


def transformer_bytes(stored: int, batch: int, d: int, D: int) -> float:
    """The memory for `stored` examples, a step on `batch` of them, and the copies of W."""
    return 4.0 * (stored * d * D + 4 * max(batch, 64) * D * (d + D) + 8 * (d + D) ** 2)


def prefixed(prefix: str, metrics: dict[str, float]) -> dict[str, float]:
    """The metrics under names such as "test_loss"."""
    return {f"{prefix}_{name}": value for name, value in metrics.items()}


def _fill(model: Model, weights: Arrays) -> None:
    for name, weight in model.weights.items():
        weight.copy_(torch.tensor(weights[name]))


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
    def new_model(cls, spec: Any, device: str = "cpu") -> Any:
        """The paper's model at zero, or a user's at its start."""
        if not spec.plugins:
            return Transformer(spec.d, spec.D, device=device)
        make = plugins.load(spec.code, spec.model)[spec.model]
        return Wrapped(own_module(make, (spec.d, spec.D), spec.seed, spec.model).to(device))

    @classmethod
    def trained_model(cls, spec: Any, weights: Arrays) -> Any:
        model = cls.new_model(spec)
        _fill(model, weights)
        return model.module.eval() if isinstance(model, Wrapped) else model

    def state(self) -> Arrays:
        return copies(self.model.weights)

    def load(self, state: Arrays) -> None:
        _fill(self.model, state)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return moved(torch.as_tensor(array), self.device, torch.float32)

    def _descend(self, t: int, X: Tensor, y: Tensor, eta: float) -> Tensor:
        if isinstance(self.model, Wrapped):
            seed_torch(self.spec.seed, "dropout", t)
        return self.model.step(X, y, eta)

    def _attention(self, X: Tensor, j_star: int, name: str) -> tuple[dict[str, float], Arrays]:
        """The mean attention on j*, and its matrix. They are NaN if a user's model shows none."""
        model: Any = self.model
        S = np.full((X.shape[1], X.shape[1]), np.nan)
        if not isinstance(model, Wrapped) or model.attends:
            S = mean_attention(model, X).cpu().numpy()
        return {name: float(S[j_star - 1].mean())}, {name: S}

    def _direction(self, v_star: Array) -> dict[str, float]:
        """How v stands to v*. A user's model has no v."""
        if isinstance(self.model, Transformer):
            return value_metrics(self.model, self._tensor(v_star))
        return dict.fromkeys(("alpha", "cosine", "norm_ratio", "bias"), math.nan)

    def held_out(self) -> Examples:
        return self.test if hasattr(self, "test") else super().held_out()


class Epochs(Spec):
    """Descent over a fixed training set. Curves are sampled at the ends of epochs."""

    n: PositiveInt
    batch_size: PositiveInt
    epochs: PositiveInt
    eta: PositiveFloat
    n_test: PositiveInt
    code: str = ""  # the hash of the file behind a user's `model`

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
