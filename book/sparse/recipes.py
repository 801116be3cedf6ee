"""What the group-sparse runs share: their costs, their epochs, and plain descent."""

import math
from typing import Any, Self

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.parameter import is_lazy

from tfpaper import plugins
from tfpaper.arrays import Array, floats
from tfpaper.runs.checkpoints import take_over
from tfpaper.runs.recipe import Recipe, S
from tfpaper.runs.record import Arrays
from tfpaper.runs.spec import Spec, thinned
from tfpaper.runs.torch_recipes import copies, own_module, seed_torch
from tfpaper.sparse import Transformer, mean_attention
from tfpaper.sparse.metrics import value_metrics
from tfpaper.sparse.model import Model, Wrapped
from tfpaper.sparse.training import Trainer

FLOPS = 1e11
J_STAR = 2  # where a run does not choose it, as in the paper. The tags make all positions alike.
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
    """What the paper's runs share: plain descent, unless a user's `trainer` takes its place."""

    model: Model
    trainer: Trainer | None = None

    @classmethod
    def new_model(cls, spec: Any, device: str = "cpu") -> Any:
        """The paper's model at zero, or a user's at its start."""
        if ":" not in getattr(spec, "model", ""):
            return Transformer(spec.d, spec.D, device=device)
        make = plugins.load(spec.model)[spec.model]
        module = own_module(make, (spec.d, spec.D), spec.seed, spec.model)
        if any(map(is_lazy, module.parameters())):
            Wrapped(module)(torch.zeros(1, spec.D, spec.d))  # so that it has all of its weights
        return Wrapped(module.to(device))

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
        return floats(array, self.device)

    def _trainer(self, spec: "Epochs", eta: float) -> Trainer | None:
        if not (own := plugins.load(spec.loss, spec.optimiser)):
            return None
        model: Any = self.model
        optimiser = own.get(spec.optimiser, torch.optim.SGD)
        return Trainer(model, eta, loss=own.get(spec.loss), optimiser=optimiser)

    def _begin(self, spec: "Epochs") -> None:
        """Make the model and any trainer, as they were left by the run that this starts from."""
        self.model = self.new_model(spec, self.device)
        self.trainer = self._trainer(spec, spec.eta)
        if spec.start and self.inputs.weights:
            self.load(self.inputs.weights)
            if self.trainer and spec.start.optimiser == spec.optimiser:
                take_over(self.trainer.optimiser, self.inputs)

    def optimisers(self) -> dict[str, Any]:
        return vars(self) | ({"optimiser": self.trainer.optimiser} if self.trainer else {})

    def _descend(self, t: int, X: Tensor, y: Tensor, eta: float) -> Tensor:
        if isinstance(self.model, Wrapped):
            seed_torch(self.spec.seed, "dropout", self.spec.earlier_steps + t)
        return self.trainer.step(X, y) if self.trainer else self.model.step(X, y, eta)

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
    """Descent over a fixed training set. Curves are sampled at the ends of epochs.

    `model`, `loss` and `optimiser` may be import paths. With a `start`, training goes on from that
    run's weights and step, and from its optimiser's state where that is kept.
    """

    n: PositiveInt
    batch_size: PositiveInt
    epochs: PositiveInt
    eta: PositiveFloat
    n_test: PositiveInt
    loss: str = "logistic"
    optimiser: str = "descent"
    start: "Self | None" = None

    @property
    def import_paths(self) -> tuple[str, ...]:
        return getattr(self, "model", ""), self.loss, self.optimiser

    @property
    def needs(self) -> Self | None:
        return self.start

    @property
    def earlier_steps(self) -> int:
        return self.start.earlier_steps + self.start.total_steps if self.start else 0

    def tiny(self, **sizes: Any) -> Self:
        """A run of the same kind with none of a user's code, on 12 examples in 8 epochs."""
        own = {"seed": 0, "loss": "logistic", "optimiser": "descent", "start": None}
        few = {"n": 12, "batch_size": 4, "epochs": 8, "n_test": 8, "D": 3, "j_star": 2}
        return self.model_copy(update=own | few | sizes)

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
