"""Gradient descent: full-batch (2.3, 2.4), by minibatches, and online (3.1, 3.2)."""

import math

import torch
from torch import Tensor, nn

from tfpaper.arrays import Numbers, moved
from tfpaper.errors import ParameterError
from tfpaper.sparse import inputs
from tfpaper.sparse.model import Model, as_model
from tfpaper.streams import stream


def descend(model: Model | nn.Module, X: Numbers, y: Numbers, eta: float) -> Tensor:
    r"""One step on X `(n, D, d)` and y `(n,)`, in place. It returns the loss before the step.

    .. math:: \theta \leftarrow \theta - \eta \nabla_\theta \frac1n \sum_i \log(1 + e^{-y_i f_i})

    The whole training set makes this full-batch descent, and one fresh example online descent.

    >>> from tfpaper.sparse import Transformer
    >>> model, X, y = Transformer(d=1, D=2), torch.ones(1, 2, 1), torch.ones(1)
    >>> [round(float(descend(model, X, y, eta=0.1)), 3) for _ in range(2)]
    [0.693, 0.533]
    """
    model = as_model(model)
    X = model.batch(X)
    if not abs(eta) <= torch.finfo(X.dtype).max:
        raise ParameterError(f"eta must be a finite number that fits {X.dtype}, not {eta}")
    return model.step(X, inputs.labels(y, X), float(eta))


class Minibatches:
    """The batch of any step. Each epoch is a fresh shuffle, and keeps its short last batch."""

    def __init__(self, X: Tensor, y: Tensor, size: int, seed: int) -> None:
        self.X, self.y, self.size, self.seed = X, y, size, seed
        self.epoch, self.order = -1, torch.empty(0)

    def __getitem__(self, step: int) -> tuple[Tensor, Tensor]:
        n = len(self.y)
        if self.size >= n:
            return self.X, self.y
        epoch, batch = divmod(step, math.ceil(n / self.size))
        if epoch != self.epoch:
            order = stream(self.seed, "shuffle", epoch).permutation(n)
            self.epoch, self.order = epoch, moved(torch.as_tensor(order), self.X.device)
        chosen = self.order[batch * self.size : (batch + 1) * self.size]
        return self.X.index_select(0, chosen), self.y[chosen]
