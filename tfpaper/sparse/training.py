"""Gradient descent: full-batch (2.3, 2.4), by minibatches, and online (3.1, 3.2)."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from tfpaper.arrays import Numbers, moved
from tfpaper.errors import ParameterError
from tfpaper.sparse import inputs
from tfpaper.sparse.model import Model, Transformer, Wrapped, as_model, logistic_loss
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


class Trainer:
    """The transformer or a module, with a loss or an optimiser in place of the paper's.

    Args:
        model: The paper's model, whose gradients stay those of (C.1) and (C.2), or any module.
        eta: The step size.
        loss: `loss(outputs, labels)` gives one number, from two tensors of shape `(n,)`.
        optimiser: `optimiser(parameters, eta)` makes a torch optimiser.
    """

    def __init__(
        self,
        model: Transformer | Wrapped | nn.Module,
        eta: float,
        *,
        loss: Callable[[Tensor, Tensor], Tensor] | None = None,
        optimiser: Callable[[list[Tensor], float], torch.optim.Optimizer] = torch.optim.SGD,
    ) -> None:
        self.model, self.loss = Wrapped(model) if isinstance(model, nn.Module) else model, loss
        self.free = self.model.free if isinstance(self.model, Wrapped) else self.model.weights
        self.optimiser = optimiser(list(self.free.values()), eta)
        if not isinstance(self.optimiser, torch.optim.Optimizer):
            raise ParameterError("optimiser(parameters, eta) must return a torch optimiser")

    def _objective(self, f: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        if self.loss is None:
            return logistic_loss(f, y)
        value = self.loss(f := f if f.requires_grad else f.requires_grad_(), y)
        if not isinstance(value, Tensor) or value.numel() != 1 or not value.requires_grad:
            raise ParameterError("a loss must be one number, computed by torch from the outputs")
        return value, torch.autograd.grad(value, f, retain_graph=True)[0]

    def step(self, X: Tensor, y: Tensor) -> Tensor:
        """Take one step on tensors that fit the model, and return the loss before it."""
        loss, gradients = self.model._gradients(X, y, self._objective)
        for name, gradient in gradients.items():
            self.free[name].grad = gradient
        self.optimiser.step()
        return loss.detach()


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
