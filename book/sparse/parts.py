"""The paper's model, with any of the other parts of a transformer."""

from typing import Any

import torch
from torch import Tensor, nn

from tfpaper import sparse
from tfpaper.arrays import floats


class Layer(nn.Module):
    """The paper's attention, whose W starts at 0, and some further parts.

    A `value` matrix starts as the identity. `residual` adds each step's input to its output, and
    `skip` does so for the MLP alone. The blocks of W in `held`, such as "21", stay at 0.
    """

    free: Tensor

    def __init__(
        self,
        d: int,
        D: int,
        *,
        value: bool = True,
        mlp: bool = False,
        skip: bool = False,
        residual: bool = False,
        norm: bool = False,
        held: tuple[str, ...] = (),
    ) -> None:
        super().__init__()
        width, sides = d + D, {"1": slice(d), "2": slice(d, None)}
        self.W = nn.Parameter(torch.zeros(width, width))
        self.V = nn.Parameter(torch.eye(width)) if value else None
        self.register_buffer("free", torch.ones(width, width), persistent=False)
        for rows, columns in map(tuple, held):
            self.free[sides[rows], sides[columns]] = 0
        self.residual, self.skip = residual, skip or residual
        self.norm1, self.norm2 = (nn.LayerNorm(width) if norm else nn.Identity() for _ in range(2))
        hidden = nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        self.mlp = nn.Sequential(*hidden) if mlp else None

    def forward(self, Z: Tensor) -> tuple[Tensor, Tensor]:
        """The next tokens (n, D, width), and the attention S (n, key, query)."""
        seen = self.norm1(Z)
        S = (seen @ (self.W * self.free) @ seen.mT).softmax(1)
        collected = S.mT @ seen if self.V is None else S.mT @ seen @ self.V
        Z = Z + collected if self.residual else collected
        if self.mlp:
            Z = Z + self.mlp(self.norm2(Z)) if self.skip else self.mlp(self.norm2(Z))
        return Z, S


class Deeper(nn.Module):
    """f = v^T (the sum of the last layer's tokens). One bare layer is the paper's model."""

    tags: Tensor

    def __init__(self, d: int, D: int, layers: int = 1, **parts: Any) -> None:
        super().__init__()
        self.register_buffer("tags", floats(sparse.encodings(D)))
        self.layers = nn.ModuleList(Layer(d, D, **parts) for _ in range(layers))
        self.read_out = nn.Parameter(torch.zeros(d + D))

    def _through(self, X: Tensor) -> tuple[Tensor, list[Tensor]]:
        Z, maps = torch.cat([X, self.tags.expand(len(X), -1, -1)], 2), []
        for layer in self.layers:
            Z, S = layer(Z)
            maps.append(S)
        return Z.sum(1), maps

    def features(self, X: Tensor) -> Tensor:
        """What the read-out sees, (n, d + D)."""
        return self._through(X)[0]

    def forward(self, X: Tensor) -> Tensor:
        return self.features(X) @ self.read_out

    def maps(self, X: Tensor) -> Tensor:
        """The mean attention of each layer, (layers, key, query)."""
        return torch.stack(self._through(X)[1]).mean(1).detach()

    def reliance(self, X: Tensor) -> Tensor:
        """Each group's share of the squared gradient of f in X. It is NaN while f is constant."""
        X = X.clone().requires_grad_()
        (gradient,) = torch.autograd.grad(self(X).sum(), X)
        squares = gradient.square().sum((0, 2))
        return squares / squares.sum()
