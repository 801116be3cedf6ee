"""Model (2.2) and its gradients (C.1) and (C.2), computed through the blocks of W."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from inspect import ismethod
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from tfpaper.arrays import Numbers, whole
from tfpaper.errors import ParameterError
from tfpaper.products import linear, outer_sum
from tfpaper.sparse import inputs
from tfpaper.sparse.data import encodings

Objective = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]  # as `logistic_loss`


def logistic_loss(f: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """The mean of log(1 + exp(-y f)), and its derivative in each output f."""
    return softplus(-y * f, threshold=40).mean(), -y * torch.sigmoid(-y * f) / len(y)


def _softmax(scores: Tensor) -> Tensor:
    """Along the last axis. On a CPU, torch is twice as fast with so short an axis put first."""
    if scores.is_cpu and scores.shape[-1] < 8:
        return scores.movedim(-1, 0).softmax(0).movedim(0, -1).contiguous()
    return scores.softmax(-1)


class Model(ABC):
    """A classifier of batches (n, D, d). Its public calls take arrays of any real type."""

    def __init__(self, d: int, D: int) -> None:
        self.d, self.D = whole(d, "d"), whole(D, "D")

    @property
    @abstractmethod
    def weights(self) -> dict[str, Tensor]:
        """The trained tensors, by name."""

    @abstractmethod
    def _outputs(self, X: Tensor) -> Tensor: ...

    @abstractmethod
    def _gradients(self, X: Tensor, y: Tensor) -> tuple[Tensor, dict[str, Tensor]]: ...

    def batch(self, X: Numbers) -> Tensor:
        """X as this model computes on it. One that does not fit raises `ValueError`."""
        return inputs.batch(X, self.D, self.d, next(iter(self.weights.values())))

    def __call__(self, X: Numbers) -> Tensor:
        """The output f for each example, (n,)."""
        return self._outputs(self.batch(X))

    def gradients(self, X: Numbers, y: Numbers) -> tuple[Tensor, dict[str, Tensor]]:
        """The batch's mean loss, and its gradient in each of `weights`."""
        X = self.batch(X)
        return self._gradients(X, inputs.labels(y, X))

    def step(self, X: Tensor, y: Tensor, eta: float) -> Tensor:
        """`descend` on tensors that are known to fit. With no checks, it never waits for a GPU."""
        loss, gradients = self._gradients(X, y)
        weights = self.weights
        for name, gradient in gradients.items():
            weights[name].sub_(gradient, alpha=eta)
        return loss


class Wrapped(Model):
    """A torch module that maps (n, D, d) to one output each, with gradients by autograd."""

    def __init__(self, module: nn.Module) -> None:
        if not list(module.parameters()):
            raise ParameterError("the module has no parameters")
        self.module = module
        self.attends = ismethod(getattr(module, "attention", None))

    @property
    def weights(self) -> dict[str, Tensor]:
        return self.module.state_dict()

    def batch(self, X: Numbers) -> Tensor:
        X = inputs.finite(X, "X", next(self.module.parameters()))
        if X.ndim != 3 or not len(X):
            raise ParameterError(f"X must have shape (n, D, d) with n ≥ 1, not {tuple(X.shape)}")
        return X

    def _forward(self, X: Tensor) -> Tensor:
        if (f := self.module(X)).shape not in ((len(X),), (len(X), 1)):
            raise ParameterError(
                f"the module must give one output for each example, not shape {tuple(f.shape)}"
            )
        return f.flatten()

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        training = self.module.training
        self.module.eval()
        try:
            with torch.no_grad():
                yield
        finally:
            self.module.train(training)

    def _outputs(self, X: Tensor) -> Tensor:
        with self._evaluating():
            return self._forward(X)

    def attention(self, X: Numbers) -> Tensor:
        """What the module's own `attention` gives, (n, D, D)."""
        if not self.attends:
            raise ParameterError("the module needs a method attention(X), of shape (n, D, D)")
        with self._evaluating():
            return cast(Any, self.module).attention(self.batch(X))

    @property
    def free(self) -> dict[str, Tensor]:
        """The parameters that a step moves, by name."""
        return {name: w for name, w in self.module.named_parameters() if w.requires_grad}

    def _gradients(
        self, X: Tensor, y: Tensor, objective: Objective = logistic_loss
    ) -> tuple[Tensor, dict[str, Tensor]]:
        loss, free = objective(self._forward(X), y)[0], self.free
        found = torch.autograd.grad(loss, list(free.values()), materialize_grads=True)
        return loss.detach(), dict(zip(free, found, strict=True))


def as_model(model: Model | nn.Module) -> Model:
    """One of this library's models, or a torch module made into one."""
    return Wrapped(model) if isinstance(model, nn.Module) else model


class Transformer(Model):
    r"""Model (2.2), from X `(n, D, d)` to the outputs f `(n,)`.

    .. math:: f = v^\top Z S \mathbf 1, \qquad S = \operatorname{softmax}(Z^\top W Z)

    Column j of Z is group j above its tag, and the softmax runs down each column. `v` `(d + D,)`
    and `W` `(d + D, d + D)` start at zero. Z is never formed: the tags are the same in every
    example, so their share of each product is computed once per batch.

    >>> model = Transformer(d=2, D=4)
    >>> model.attention(torch.ones(1, 4, 2))[0, :, 0]
    tensor([0.2500, 0.2500, 0.2500, 0.2500])
    """

    def __init__(
        self, d: int, D: int, *, dtype: torch.dtype | None = None, device: str = "cpu"
    ) -> None:
        super().__init__(d, D)
        self.P = torch.as_tensor(encodings(D), dtype=dtype or torch.get_default_dtype()).to(
            device
        )  # symmetric
        self.v = self.P.new_zeros(d + D)
        self.W = self.P.new_zeros(d + D, d + D)

    @property
    def weights(self) -> dict[str, Tensor]:
        return {"v": self.v, "W": self.W}

    def _blocks(self, M: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        d = self.d
        return M[:d, :d], M[:d, d:], M[d:, :d], M[d:, d:]

    def attention(self, X: Numbers) -> Tensor:
        """S for each example, `(n, D, D)`. `S[i, j]` is the weight of group i for query j."""
        return self._attention(self.batch(X))

    def _attention(self, X: Tensor) -> Tensor:
        P, (W11, W12, W21, W22) = self.P, self._blocks(self.W)
        rows = X.reshape(-1, self.d)
        queries = linear(rows, W11).view(X.shape).add_(P @ W12.T)  # upper part of W z_j
        scores = queries @ X.mT  # (n, query, key)
        scores += linear(rows, P @ W21).view(scores.shape)
        return _softmax(scores.add_(P @ W22.T @ P)).mT

    def _values(self, X: Tensor) -> Tensor:
        return X @ self.v[: self.d] + self.P @ self.v[self.d :]  # (n, D): v^T z_j

    def _outputs(self, X: Tensor) -> Tensor:
        return (self._attention(X).sum(2) * self._values(X)).sum(1)

    def _gradients(
        self, X: Tensor, y: Tensor, objective: Objective = logistic_loss
    ) -> tuple[Tensor, dict[str, Tensor]]:
        P, rows = self.P, X.reshape(-1, self.d)
        A = self._attention(X).mT  # (n, query, key), contiguous
        u, received = self._values(X), A.sum(1)  # (n, key) each
        loss, slope = objective((received * u).sum(1), y)

        received *= slope[:, None]
        dv = torch.cat([received.flatten() @ rows, P @ received.sum(0)])  # (C.1)

        # (C.2) is Z G^T Z^T, with G[j, i] = S[i, j] (u_i - sum_k S[k, j] u_k).
        u = (u * slope[:, None])[:, None, :]
        G = (u - u.bmm(A.mT).mT).mul_(A)  # (n, query, key)
        keys = G @ X  # (n, query, d)
        dW = torch.empty_like(self.W)
        dW11, dW12, dW21, dW22 = self._blocks(dW)
        dW11.copy_(outer_sum(keys.view(-1, self.d), rows))
        dW12.copy_(keys.sum(0).T @ P)
        dW21.copy_(P @ outer_sum(G.reshape(-1, self.D), rows))
        dW22.copy_(P @ G.sum(0).T @ P)
        return loss, {"v": dv, "W": dW}
