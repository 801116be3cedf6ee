"""Beyond the paper: its model with one more part, trained, and then tried on new tasks."""

import math
from copy import deepcopy
from typing import Literal, Self, cast

import numpy as np
import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import softplus

from tfpaper import sparse
from tfpaper.arrays import Array, floats, moved
from tfpaper.runs.recipe import Inputs
from tfpaper.runs.record import Arrays
from tfpaper.runs.spec import Spec, spread
from tfpaper.runs.torch_recipes import TorchRecipe
from tfpaper.streams import stream

from . import frozen_body
from .parts import Deeper

READS: list[str] = []
J_STAR, WRONG_GROUP = 2, 3
LARGER = 4  # the paper's new task has inputs this many times the size of its first task's
NEW_ETAS = (1e-4, 1e-3, 1e-2, 1e-1)  # the step sizes that are tried on a new task
Examples = tuple[Tensor, Tensor]


class Rung(Spec):
    """A `Deeper` model, trained on n examples of Definition 2.1, or at rate 0 not at all.

    Given several rates, a copy trains at each, and validation data choose one. It is then scored
    on tasks of Definition 3.1: frozen, with a read-out from `few` examples, and training on, with a
    step for each of `new_samples` as in the paper's Figure 3.
    """

    kind = "sparse-deeper"
    made_by = "RungRecipe"
    headline = {"test_accuracy": (0, 0.05)}

    d: PositiveInt
    D: PositiveInt
    sigma: PositiveFloat
    layers: PositiveInt
    mlp: bool
    residual: bool
    norm: bool
    value: bool = True
    skip: bool = False
    held: tuple[Literal["11", "12", "21"], ...] = ()
    n: PositiveInt
    batch_size: PositiveInt
    steps: PositiveInt
    rate: NonNegativeFloat | tuple[NonNegativeFloat, ...]
    n_test: PositiveInt
    few: NonNegativeInt = 0
    new_samples: int = 0
    optimiser: Literal["adam", "descent"] = "adam"

    @property
    def rates(self) -> tuple[float, ...]:
        """The rates that are tried."""
        return self.rate if isinstance(self.rate, tuple) else (self.rate,)

    @property
    def v_star(self) -> Array:
        """The direction of the first task."""
        return sparse.unit_vector(self.d, stream(self.seed, "v_star"))

    @property
    def total_steps(self) -> int:
        return self.steps

    @property
    def marks(self) -> set[int]:
        return spread(self.steps, 10)

    @property
    def replayed(self) -> int:
        """Adam divides a gradient by its size, and so magnifies the round-off in one near 0."""
        return 2 if self.optimiser == "adam" else super().replayed

    @property
    def short(self) -> Self:
        sizes = {"d": 2, "D": 3, "sigma": 0.5, "n": 12, "batch_size": 8, "steps": 12, "n_test": 40}
        new_tasks = {"few": 8 * bool(self.few), "new_samples": 4 * bool(self.new_samples)}
        others = {"seed": 0, "layers": min(self.layers, 2), "rate": (0.003, 0.01)}
        return self.model_copy(update=sizes | new_tasks | others)

    @property
    def seconds(self) -> float:
        step = self.layers * (5e-4 + 1e-9 * self.batch_size * self.D * (self.d + self.D) ** 2)
        return step * (len(self.rates) * self.steps + 2 * (len(NEW_ETAS) + 1) * self.new_samples)

    @property
    def memory(self) -> float:
        examples = self.n + self.n_test + self.few + len(self.rates) * min(self.n, self.batch_size)
        return 100.0 * self.layers * examples * self.D * (self.d + self.D)


def drawn(spec: Rung, name: str, n: int) -> Examples:
    """Examples of the first task."""
    rng = stream(spec.seed, name)
    X, y = sparse.group_sparse(n, spec.D, spec.v_star, j_star=J_STAR, sigma=spec.sigma, rng=rng)
    return floats(X), floats(y)


def accuracy(model: Deeper, X: Tensor, y: Tensor) -> float:
    """A model that has diverged can only guess."""
    found = sparse.evaluate(model, X, y)["accuracy"]
    return 0.5 if math.isnan(found) else found


def candidates(model: nn.Module) -> list[Deeper]:
    """A run's copies, one for each rate."""
    return [part for part in model.modules() if isinstance(part, Deeper)]


def validated(spec: Rung, model: nn.Module) -> tuple[int, Array]:
    """Which copy does best on validation data, and each one's accuracy: NaN if it diverged."""
    examples = drawn(spec, "validation", spec.n_test)
    scores = np.array([sparse.evaluate(own, *examples)["accuracy"] for own in candidates(model)])
    return int(np.nan_to_num(scores, nan=-1).argmax()), scores


def trained_on(spec: Rung, model: Deeper, task: str, scale: float, eta: float) -> float:
    """Test accuracy on a new task after one step on each of its examples, from a read-out of 0."""
    model, count = deepcopy(model), spec.new_samples
    direction = sparse.unit_vector(spec.d, stream(spec.seed, f"{task}/v_star"))
    examples = sparse.group_sparse(
        count + spec.n_test,
        spec.D,
        direction,
        j_star=J_STAR,
        sigma=scale,
        margin=scale,
        rng=stream(spec.seed, task),
    )
    X, y = (floats(part, model.tags.device) for part in examples)
    model.read_out.data.zero_()
    for i in range(count):
        sparse.descend(model, X[i : i + 1], y[i : i + 1], eta)
    return accuracy(model, X[count:], y[count:])


def online_transfer(spec: Rung, model: Deeper) -> dict[str, float]:
    """The paper's test, at its scale of 1 and at the old one. Another task chooses the step."""
    metrics = {}
    for name, scale in {"new": 1, "new_at_old_scale": spec.sigma}.items():
        scores = [trained_on(spec, model, "tuning", scale, eta) for eta in NEW_ETAS]
        eta = metrics[f"{name}_eta"] = NEW_ETAS[np.argmax(scores)]
        metrics[f"{name}_accuracy"] = trained_on(spec, model, "new", scale, eta)
    return metrics


def frozen_transfer(
    spec: Rung, model: Deeper | None, group: int = J_STAR, times: float = 1
) -> tuple[float, float]:
    """A new read-out's accuracy and penalty. With no model, it reads the group itself."""

    def features(X: Array) -> Array:
        if model is None:
            return X[:, group - 1]
        found = model.features(floats(X, model.tags.device))
        return np.nan_to_num(found.detach().cpu().double().numpy(), posinf=0, neginf=0)

    sizes = spec.few + spec.n_test, spec.d, spec.D, group, times * spec.sigma
    tuning, tested = (frozen_body.new_tasks(spec.seed, x, *sizes) for x in ("few/tuning", "few"))
    return frozen_body.transferred(features, spec.few, tuning, tested)


def direction_in_attention(spec: Rung, model: Deeper, X: Tensor, y: Tensor) -> dict[str, float]:
    """The accuracy with v1 at 0, and the share of W21's and W12's squared length along v*."""
    d, blind = spec.d, deepcopy(model)
    blind.read_out.data[:d] = 0
    metrics = {"accuracy_without_v1": accuracy(blind, X, y)}
    W = model.state_dict()["layers.0.W"].cpu().double().numpy()
    for name, block in {"W21": W[d:, :d], "W12": W[:d, d:].T}.items():
        length = metrics[f"{name}_length"] = float(np.linalg.norm(block))
        along = float(np.linalg.norm(block @ spec.v_star))
        metrics[f"{name}_along"] = (along / length) ** 2 if length else 0.0
    return metrics


class RungRecipe(TorchRecipe[Rung]):
    """The copies start alike and see the same batches. A step reports the lowest loss of any."""

    def __init__(self, spec: Rung, inputs: Inputs, device: str) -> None:
        super().__init__(spec, inputs, device)
        self.copies, self.train = candidates(self.model), self._drawn("train", spec.n)

    @classmethod
    def make_model(cls, spec: Rung) -> nn.Module:
        parts = spec.model_dump(include={"value", "mlp", "skip", "residual", "norm", "held"})
        model = Deeper(spec.d, spec.D, spec.layers, **parts)
        return nn.ModuleList(deepcopy(model) for _ in spec.rates) if spec.rates[1:] else model

    @classmethod
    def trained_model(cls, spec: Rung, weights: Arrays) -> Deeper:
        model = super().trained_model(spec, weights)
        return candidates(model)[validated(spec, model)[0]]

    def make_optimiser(self) -> torch.optim.Optimizer:
        pairs = zip(candidates(self.model), self.spec.rates, strict=True)
        groups = [{"params": own.parameters(), "lr": rate} for own, rate in pairs]
        if self.spec.optimiser == "descent":
            return torch.optim.SGD(groups)
        return torch.optim.Adam(groups, fused=True)

    def _drawn(self, name: str, n: int) -> Examples:
        return cast(Examples, tuple(moved(part, self.device) for part in drawn(self.spec, name, n)))

    def loss(self, t: int) -> Tensor:
        rows = stream(self.spec.seed, "batch", t).permutation(self.spec.n)[: self.spec.batch_size]
        chosen = moved(torch.tensor(rows), self.device)
        X, y = (part[chosen] for part in self.train)
        return softplus(-y * torch.stack([own(X) for own in self.copies])).mean(1)

    def step(self, t: int) -> Tensor:
        self.optimiser.zero_grad()
        losses = self.loss(t)
        losses.sum().backward()
        self.optimiser.step()
        return losses.detach().nan_to_num(math.inf, math.inf).min()

    def held_out(self) -> Examples:
        return self._drawn("test", self.spec.n_test)

    def evaluate(self) -> tuple[dict[str, float], Arrays]:
        spec, (X, y) = self.spec, self.held_out()
        best, scores = validated(spec, self.model)
        model = self.copies[best]
        maps = model.maps(X).cpu().numpy()
        metrics = {
            "chosen_rate": spec.rates[best],
            "train_accuracy": sparse.evaluate(model, *self.train)["accuracy"],
            "validation_accuracy": float(scores[best]),
            "test_accuracy": sparse.evaluate(model, X, y)["accuracy"],
            "attention": float(maps[:, J_STAR - 1].mean(1).max()),
            "reliance": float(model.reliance(X)[J_STAR - 1]),
        }
        if not (spec.value or spec.mlp):  # or else v1 is not the only way for a group to reach f
            metrics |= direction_in_attention(spec, model, X, y)
        arrays: Arrays = {"maps": maps.astype(np.float16), "validation_accuracy": scores}
        if spec.few:
            by_rate = np.array([frozen_transfer(spec, own) for own in self.copies])
            arrays["few_accuracy"] = np.where(np.isnan(scores), np.nan, by_rate[:, 0])
            metrics["few_accuracy"], metrics["few_ridge"] = by_rate[best].tolist()
            metrics["larger/few_accuracy"] = frozen_transfer(spec, model, times=LARGER)[0]
            metrics["wrong/few_accuracy"] = frozen_transfer(spec, model, WRONG_GROUP)[0]
            metrics["oracle/few_accuracy"] = frozen_transfer(spec, None)[0]
        if spec.new_samples:
            metrics |= online_transfer(spec, model)
        return metrics, arrays
