"""Beyond the paper: its model with the other parts of a transformer added, one at a time."""

import math
from copy import deepcopy
from typing import Any, Literal

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import softplus

from tfpaper import sparse
from tfpaper.arrays import moved
from tfpaper.runs.recipe import Inputs
from tfpaper.runs.record import Arrays
from tfpaper.runs.spec import Spec, spread
from tfpaper.runs.torch_recipes import TorchRecipe
from tfpaper.streams import stream

J_STAR = 2
NEW_ETAS = (1e-4, 1e-3, 1e-2, 1e-1)  # the step sizes that are tried on a new task
Examples = tuple[Tensor, Tensor]


class Layer(nn.Module):
    """The paper's attention with a value matrix, which starts as the identity. W starts at 0."""

    def __init__(self, width: int, mlp: bool, residual: bool, norm: bool) -> None:
        super().__init__()
        self.W, self.V = nn.Parameter(torch.zeros(width, width)), nn.Parameter(torch.eye(width))
        self.residual = residual
        self.norm1, self.norm2 = (nn.LayerNorm(width) if norm else nn.Identity() for _ in range(2))
        hidden = nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        self.mlp = nn.Sequential(*hidden) if mlp else None

    def forward(self, Z: Tensor) -> tuple[Tensor, Tensor]:
        """The next tokens (n, D, width), and the attention S (n, key, query)."""
        seen = self.norm1(Z)
        S = (seen @ self.W @ seen.mT).softmax(1)
        collected = S.mT @ seen @ self.V
        Z = Z + collected if self.residual else collected
        if self.mlp:
            Z = Z + self.mlp(self.norm2(Z)) if self.residual else self.mlp(self.norm2(Z))
        return Z, S


class Deeper(nn.Module):
    """f = v^T (the sum of the last layer's tokens). One bare layer is the paper's model."""

    tags: Tensor

    def __init__(self, d: int, D: int, layers: int = 1, **parts: bool) -> None:
        super().__init__()
        parts = {"mlp": False, "residual": False, "norm": False} | parts
        self.register_buffer("tags", torch.tensor(sparse.encodings(D), dtype=torch.float32))
        self.layers = nn.ModuleList(Layer(d + D, **parts) for _ in range(layers))
        self.read_out = nn.Parameter(torch.zeros(d + D))

    def _through(self, X: Tensor) -> tuple[Tensor, list[Tensor]]:
        Z, maps = torch.cat([X, self.tags.expand(len(X), -1, -1)], 2), []
        for layer in self.layers:
            Z, S = layer(Z)
            maps.append(S)
        return Z.sum(1) @ self.read_out, maps

    def forward(self, X: Tensor) -> Tensor:
        return self._through(X)[0]

    def maps(self, X: Tensor) -> Tensor:
        """The mean attention of each layer, (layers, key, query)."""
        return torch.stack(self._through(X)[1]).mean(1).detach()


class Rung(Spec):
    """A `Deeper` model, trained on n examples of Definition 2.1, or at rate 0 not at all.

    With `new_samples`, it is then scored on a task of Definition 3.1, as in the paper's Figure 3.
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
    n: PositiveInt
    batch_size: PositiveInt
    steps: PositiveInt
    rate: NonNegativeFloat
    n_test: PositiveInt
    new_samples: int = 0
    optimiser: Literal["adam", "descent"] = "adam"

    @property
    def total_steps(self) -> int:
        return self.steps

    @property
    def marks(self) -> set[int]:
        return spread(self.steps, 10)

    @property
    def seconds(self) -> float:
        step = self.layers * (8e-4 + 1e-9 * self.batch_size * self.D * (self.d + self.D) ** 2)
        return step * (self.steps + (len(NEW_ETAS) + 1) * self.new_samples)

    @property
    def memory(self) -> float:
        return 100.0 * self.layers * (self.n + self.n_test) * self.D * (self.d + self.D)


class RungRecipe(TorchRecipe[Rung]):
    """Validation data choose the rate, and a task of its own the step size for the new task."""

    model: Deeper

    def __init__(self, spec: Rung, inputs: Inputs, device: str) -> None:
        super().__init__(spec, inputs, device)
        self.v_star = sparse.unit_vector(spec.d, stream(spec.seed, "v_star"))
        self.train = self._draw(spec.n, self.v_star, "train", sigma=spec.sigma)

    @classmethod
    def make_model(cls, spec: Rung) -> Deeper:
        parts = {"mlp": spec.mlp, "residual": spec.residual, "norm": spec.norm}
        return Deeper(spec.d, spec.D, spec.layers, **parts)

    def make_optimiser(self) -> torch.optim.Optimizer:
        if self.spec.optimiser == "descent":
            return torch.optim.SGD(self.model.parameters(), self.spec.rate)
        return torch.optim.Adam(self.model.parameters(), self.spec.rate, fused=True)

    def _draw(self, n: int, v_star: Any, name: str, **kind: float) -> Examples:
        rng = stream(self.spec.seed, name)
        X, y = sparse.group_sparse(n, self.spec.D, v_star, j_star=J_STAR, rng=rng, **kind)
        return moved(torch.tensor(X), self.device), moved(torch.tensor(y), self.device)

    def loss(self, t: int) -> Tensor:
        rows = stream(self.spec.seed, "batch", t).permutation(self.spec.n)[: self.spec.batch_size]
        chosen = moved(torch.tensor(rows), self.device)
        X, y = (part[chosen] for part in self.train)
        return softplus(-y * self.model(X)).mean()

    def held_out(self) -> Examples:
        return self._draw(self.spec.n_test, self.v_star, "test", sigma=self.spec.sigma)

    def _on_new_task(self, task: str, eta: float) -> float:
        """Test accuracy after one step on each new example, from a read-out of 0."""
        spec, model = self.spec, deepcopy(self.model)
        direction = sparse.unit_vector(spec.d, stream(spec.seed, f"{task}/v_star"))
        X, y = self._draw(spec.new_samples + spec.n_test, direction, task, sigma=1, margin=1)
        model.read_out.data.zero_()
        for i in range(spec.new_samples):
            sparse.descend(model, X[i : i + 1], y[i : i + 1], eta)
        accuracy = sparse.evaluate(model, X[spec.new_samples :], y[spec.new_samples :])["accuracy"]
        return 0.5 if math.isnan(accuracy) else accuracy  # a model that diverged can only guess

    def evaluate(self) -> tuple[dict[str, float], Arrays]:
        spec, (X, y) = self.spec, self.held_out()
        validation = self._draw(spec.n_test, self.v_star, "validation", sigma=spec.sigma)
        maps = self.model.maps(X).cpu().numpy()
        metrics = {
            "train_accuracy": sparse.evaluate(self.model, *self.train)["accuracy"],
            "validation_accuracy": sparse.evaluate(self.model, *validation)["accuracy"],
            "test_accuracy": sparse.evaluate(self.model, X, y)["accuracy"],
            "attention": float(maps[:, J_STAR - 1].mean(1).max()),
        }
        if spec.new_samples:
            eta = max(NEW_ETAS, key=lambda eta: self._on_new_task("tuning", eta))
            metrics |= {"new_eta": eta, "new_accuracy": self._on_new_task("new", eta)}
        return metrics, {"maps": maps.astype(np.float16)}
