"""Beyond the paper: two transformers in which every token predicts every eigenvector.

Both take centred data of unit variance, (count, N, D), and return (count, N, k, D).
`Answering` and `Solver` turn those outputs into one answer for each data set.
"""

from collections import deque
from collections.abc import Iterator
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from tfpaper.arrays import Numbers
from tfpaper.pca.model import Block, as_tensor, initialise

TINY = 1e-300


class Plain(nn.Module):
    """The paper's blocks, with no positions, no final norm, and a read-out at each token."""

    def __init__(self, D: int, k: int, layers: int, heads: int, width: int) -> None:
        super().__init__()
        self.read_in, self.read_out = nn.Linear(D, width), nn.Linear(width, k * D)
        self.blocks = nn.Sequential(
            *(Block(width, heads, "relu-mean", True) for _ in range(layers))
        )

    def initialise(self, rng: np.random.Generator) -> None:
        """Draw the weights as the paper's model does."""
        initialise(self, len(self.blocks), rng)

    def forward(self, X: Tensor) -> Tensor:
        return self.read_out(self.blocks(self.read_in(X))).unflatten(-1, (-1, X.shape[-1]))


def _unit(matrices: Tensor) -> Tensor:
    return matrices * (matrices.square().sum((-2, -1), keepdim=True) + 1e-6).rsqrt()


class Tied(nn.Module):
    r"""Linear attention whose weights treat the D coordinates alike.

    It maps `(count, N, D)` to `(count, N, k, D)`, for any N and D. A token is `width` vectors of
    length D. Weights only mix those channels, so rotating the data rotates the output. A head adds

    .. math:: Q K^\top V

    to the stream, with its three inputs and its output each scaled to unit size, but for the output
    of the first `unscaled` heads. There is no MLP. Where a method takes `diagonal`, an input
    `(count, rank, 1)` stands for a matrix with those singular values.

    >>> Tied(k=2, layers=3, heads=2, width=4)(torch.ones(7, 5, 3)).shape
    torch.Size([7, 5, 2, 3])
    """

    def __init__(self, k: int, layers: int, heads: int, width: int, unscaled: int = 0) -> None:
        super().__init__()
        self.unscaled = unscaled
        self.read_in = nn.Parameter(torch.zeros(width))
        self.qkv = nn.Parameter(torch.zeros(layers, 3 * heads, width))
        self.out = nn.Parameter(torch.zeros(layers, width, heads))
        self.read_out = nn.Parameter(torch.zeros(k, width))

    @torch.no_grad()
    def initialise(self, rng: np.random.Generator) -> None:
        """Draw the weights at random, with each layer's output small beside the stream."""
        self.read_in.copy_(torch.as_tensor(rng.normal(0, 0.5, self.read_in.shape)))
        for weight, gain in ((self.qkv, 1), (self.out, 0.3), (self.read_out, 1)):
            bound = gain * weight.shape[-1] ** -0.5
            weight.copy_(torch.as_tensor(rng.uniform(-bound, bound, weight.shape)))

    def _mixed(self, h: Tensor, qkv: Tensor) -> tuple[Tensor, ...]:
        return _unit((qkv @ h.flatten(1)).view(3, -1, *h.shape[1:])).unbind()

    def layer(self, h: Tensor, qkv: Tensor, out: Tensor, diagonal: bool = False) -> Tensor:
        """The stream (width, count, N, D) after the layer with these weights."""
        Q, K, V = self._mixed(h, qkv)
        if diagonal:
            heads = Q * K * V
        elif h.shape[2] > h.shape[3]:  # this order of the products keeps the cost linear in N
            heads = Q @ (K.mT @ V)
        else:
            heads = Q @ K.mT @ V
        plain, scaled = heads.tensor_split([self.unscaled])
        heads = torch.cat([plain, _unit(scaled)]) if self.unscaled else _unit(heads)
        return h + (out @ heads.flatten(1)).view(h.shape)

    def stream(self, X: Tensor, diagonal: bool = False) -> Iterator[Tensor]:
        """The residual stream: at the start, and after each layer."""
        yield (h := self.read_in[:, None, None, None] * _unit(X))
        for qkv, out in zip(self.qkv.unbind(), self.out.unbind(), strict=True):
            yield (h := self.layer(h, qkv, out, diagonal))

    def hidden(self, X: Numbers) -> Tensor:
        """The tokens at the start and after each layer, `(count, layers + 1, N, width, D)`."""
        return torch.stack(list(self.stream(as_tensor(X, self)))).permute(2, 0, 3, 1, 4)

    def attention(self, X: Numbers) -> Tensor:
        """Q K^T for each head, `(count, layers, heads, N, N)`."""
        inputs = zip(self.stream(as_tensor(X, self)), self.qkv, strict=False)
        mixed = (self._mixed(h, qkv) for h, qkv in inputs)
        return torch.stack([Q @ K.mT for Q, K, _ in mixed]).permute(2, 0, 1, 3, 4)

    def outputs(self, X: Tensor, diagonal: bool = False) -> Tensor:
        """Each read-out of the last layer, (k, count, N, D)."""
        h = deque(self.stream(X, diagonal), maxlen=1).pop()
        return torch.einsum("kc,cbnd->kbnd", self.read_out, h)

    def forward(self, X: Tensor) -> Tensor:
        return X.shape[1] ** 0.5 * self.outputs(X).permute(1, 2, 0, 3)


def standardised(X: Tensor) -> Tensor:
    """Each data set centred, and scaled to a mean square of 1. Its eigenvectors are unchanged."""
    X = X - X.mean(1, keepdim=True)
    return X * (X.square().mean((1, 2), keepdim=True) + 1e-30).rsqrt()


def answer(outputs: Tensor) -> Tensor:
    """For each eigenvector, the longest of the tokens' outputs, (count, k, D)."""
    return outputs.take_along_dim(outputs.norm(dim=-1, keepdim=True).argmax(1, True), 1)[:, 0]


class Answering(nn.Module):
    """A model of `learners` as a map from data sets (count, N, D) to vectors (count, k, D)."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, X: Numbers) -> Tensor:
        return answer(self.model(standardised(as_tensor(X, self))))

    def hidden(self, X: Numbers) -> Tensor:
        """The tied model's `hidden` states, as it answers."""
        return cast(Tied, self.model).hidden(standardised(as_tensor(X, self)))

    def attention(self, X: Numbers) -> Tensor:
        """The tied model's `attention`, as it answers."""
        return cast(Tied, self.model).attention(standardised(as_tensor(X, self)))


class Solver(nn.Module):
    """Unit eigenvectors (..., k, D) of X^T X for tables X (..., N, D), in float64.

    With no `passes`, one pass of the block reads out every vector. Otherwise the block finds the
    top vector alone: its output is fed back that many times, and a fixed step deflates the table.
    """

    def __init__(self, block: Tied, passes: int | None, k: int) -> None:
        super().__init__()
        self.block, self.passes, self.k = block.double().requires_grad_(False), passes, k

    def _read(self, X: Tensor, passes: int) -> Tensor:
        X = X / X.abs().amax((1, 2), keepdim=True).clamp(min=TINY)
        for _ in range(passes - 1):
            X = self.block.outputs(X)[0]
        return normalize(answer(self.block(X)), dim=-1, eps=TINY)

    def forward(self, X: Numbers, k: int | None = None) -> Tensor:
        given, k = as_tensor(X, self), k or self.k
        rest, found = given.reshape(-1, *given.shape[-2:]), []
        if self.passes is None:
            found = list(self._read(rest, 1).split(1, 1))[:k]
        else:
            for _ in range(k):
                found.append(v := self._read(rest, self.passes))
                rest = rest - rest @ v.mT @ v
        return torch.cat(found, 1).reshape(*given.shape[:-2], -1, given.shape[-1])
