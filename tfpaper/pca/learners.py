"""Beyond the paper: two transformers in which every token predicts every eigenvector.

Both take centred data of unit variance, (count, N, D), and return (count, N, k, D).
"""

from collections import deque
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from tfpaper.arrays import Numbers
from tfpaper.pca.model import Block, as_tensor, initialise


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
