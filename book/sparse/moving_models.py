"""Beyond the paper: ways to classify examples whose group moves, and how each is fitted."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor, nn

from tfpaper.arrays import Array
from tfpaper.sparse import Transformer
from tfpaper.sparse.model import Model, Wrapped, as_model

from . import lassos

RATES = (0.01, 0.05, 0.25)  # of Adam
HIDDEN = 32
Method = Callable[[Tensor, Tensor, lassos.Choose, int], Model]  # X, y, a choice, and the steps


class OneQuery(nn.Module):
    """f = sum_j a_j <v, x_j>, where a is the softmax of the scores <q, x_j>."""

    def __init__(self, d: int, D: int) -> None:
        super().__init__()
        self.q, self.v = nn.Parameter(torch.zeros(d)), nn.Parameter(torch.zeros(d))

    def forward(self, X: Tensor) -> Tensor:
        return ((X @ self.q).softmax(1) * (X @ self.v)).sum(1)


class SetNetwork(nn.Module):
    """A hidden layer reads each group alone, and each unit keeps its largest value."""

    def __init__(self, d: int, D: int) -> None:
        super().__init__()
        self.each, self.read_out = nn.Linear(d, HIDDEN), nn.Linear(HIDDEN, 1)

    def forward(self, X: Tensor) -> Tensor:
        return self.read_out(self.each(X).max(1).values.relu())


class Farthest(nn.Module):
    """A linear rule on the group that lies farthest along a direction."""

    def __init__(self, direction: Tensor, line: Model) -> None:
        super().__init__()
        self.direction = nn.Parameter(direction)
        self.w, self.b = (nn.Parameter(line.weights[name]) for name in "wb")

    def forward(self, X: Tensor) -> Tensor:
        return farthest(X, self.direction)[:, 0] @ self.w + self.b


def farthest(X: Tensor, direction: Tensor) -> Tensor:
    """The group of each example that lies farthest along a direction, (n, 1, d)."""
    return X.take_along_dim((X @ direction).argmax(1)[:, None, None], 1)


def mlp(d: int, D: int) -> nn.Module:
    """One hidden layer, on all groups at once."""
    hidden = 4 * HIDDEN
    return nn.Sequential(nn.Flatten(), nn.Linear(D * d, hidden), nn.ReLU(), nn.Linear(hidden, 1))


def _adam(model: Model, X: Tensor, y: Tensor, rate: float) -> Callable[[], object]:
    weights = model.weights
    optimiser = torch.optim.Adam(weights.values(), rate, fused=True)

    def step() -> None:
        for name, gradient in model.gradients(X, y)[1].items():
            weights[name].grad = gradient.contiguous()
        optimiser.step()

    return step


def _adam_over_D(model: Model, X: Tensor, y: Tensor, rate: float) -> Callable[[], object]:
    """The paper's model adds up D queries, so the same step moves its output D times as far."""
    return _adam(model, X, y, rate / X.shape[1])


def _descent(model: Model, X: Tensor, y: Tensor, rate: float) -> Callable[[], object]:
    """Its longest step is the longest that is stable."""
    D = X.shape[1]
    return partial(model.step, X, y, rate / max(RATES) * 16 / (D * (D + 1)))


def _trained(
    make: Callable[[int, int], Model | nn.Module],
    stepper: Callable[[Model, Tensor, Tensor, float], Callable[[], object]] = _adam,
) -> Method:
    """A method whose candidates are the model at each rate, after 1, 2, 4 or more steps."""

    def candidates(X: Tensor, y: Tensor, steps: int) -> Iterator[Model]:
        start = as_model(make(X.shape[2], X.shape[1]))
        for rate in RATES:
            step = stepper(model := deepcopy(start), X, y, rate)
            for t in range(1, steps + 1):
                step()
                if t.bit_count() == 1 or t == steps:
                    yield deepcopy(model)

    return lambda X, y, choose, steps: choose(candidates(X, y, steps))


def by_hand(X: Tensor, y: Tensor, choose: lassos.Choose, steps: int) -> Model:
    """The mean of all groups points along the mark, since only the marked ones are shifted."""
    mean = X.mean((0, 1))
    return choose(Wrapped(Farthest(mean, line)) for line in lassos.path(farthest(X, mean), y))


METHODS: dict[str, Method] = {
    # With all inputs in one group, the lasso's solutions are those of a ridge penalty.
    "linear": lambda X, y, choose, steps: lassos.lasso(X.flatten(1)[:, None], y, choose),
    "lasso": lambda X, y, choose, steps: lassos.lasso(X, y, choose),
    "MLP": _trained(mlp),
    "set network": _trained(SetNetwork),
    "paper's model": _trained(Transformer, _descent),
    "paper's model, Adam": _trained(Transformer, _adam_over_D),
    "one query": _trained(OneQuery),
    "by hand": by_hand,
}


def bayes(X: Array, v_star: Array, q: Array) -> Array:
    """The expected label, where q is the shift of the marked group over the variance."""
    return (softmax(X @ q, axis=1) * np.sign(X @ v_star)).sum(1)


def linear_limit(D: float | Array) -> Array:
    """The best accuracy of any linear rule."""
    return 1 / 2 + np.arcsin(1 / np.sqrt(D)) / np.pi
