"""The GPT-2-style transformer of the paper's experiments. Its tokens are the N samples."""

from collections.abc import Callable, Iterable
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

from tfpaper.arrays import Numbers, moved, real_tensor
from tfpaper.errors import ParameterError
from tfpaper.products import Linear
from tfpaper.streams import stream

#: How scores (count, heads, N, N) become weights. Add an entry to try another kind.
ATTENTION: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": lambda scores: scores.relu_(),
    "relu-mean": lambda scores: scores.relu_() / scores.shape[-1],  # the 1/N of Definition 1
    "softmax": lambda scores: scores.softmax(-1),
}


def as_tensor(values: Numbers, model: nn.Module) -> Tensor:
    """An array, list or tensor in the type and on the device of a model's weights."""
    weight = next(model.parameters())
    return moved(real_tensor(values, "the input"), weight.device, weight.dtype)


class Block(nn.Module):
    """Attention with no mask, then a GELU MLP, each after a layer norm and around a residual."""

    def __init__(self, width: int, heads: int, attention: str, layer_norm: bool) -> None:
        super().__init__()
        if width % heads:
            raise ParameterError(f"width must be a multiple of heads = {heads}, not {width}")
        if attention not in ATTENTION:
            raise ParameterError(f"attention must be one of {list(ATTENTION)}, not {attention!r}")
        self.heads, self.attention = heads, attention
        norm = nn.LayerNorm if layer_norm else nn.Identity
        self.norm1, self.norm2 = norm(width), norm(width)
        self.qkv, self.attention_out = Linear(width, 3 * width), Linear(width, width)
        self.mlp_in, self.mlp_out = Linear(width, 4 * width), Linear(4 * width, width)

    def attend(self, h: Tensor) -> tuple[Tensor, Tensor]:
        """The weights (count, heads, query, key), and the values (count, heads, N, size)."""
        qkv = self.qkv(self.norm1(h)).unflatten(-1, (3, self.heads, -1))
        q, k, v = (part.transpose(1, 2).contiguous() for part in qkv.unbind(2))
        return ATTENTION[self.attention](q @ k.mT * q.shape[-1] ** -0.5), v

    def forward(self, h: Tensor) -> Tensor:
        weights, values = self.attend(h)
        h = h + self.attention_out((weights @ values).transpose(1, 2).flatten(2))
        return h + self.mlp_out(gelu(self.mlp_in(self.norm2(h))))


class Transformer(nn.Module):
    r"""The GPT-2-style model, from X `(count, N, D)` to `(count, outputs)`. Samples are tokens.

    Each block has a layer norm before each half, and no mask:

    .. math:: h \leftarrow h + \operatorname{relu}(Q K^\top / \sqrt s) \, V W_o
    .. math:: h \leftarrow h + \operatorname{MLP}(h)

    Here s is the size of a head. One linear layer reads the answer from all N final tokens.

    Args:
        attention: A key of `ATTENTION`, the function in the place of relu.
        seed: With one, it starts from the weights of the recorded runs that have that seed.

    >>> Transformer(N=5, D=3, outputs=2)(torch.zeros(7, 5, 3)).shape
    torch.Size([7, 2])
    """

    def __init__(
        self,
        N: int,
        D: int,
        outputs: int,
        *,
        layers: int = 3,
        heads: int = 2,
        width: int = 64,
        attention: str = "relu",
        layer_norm: bool = True,
        seed: int | None = None,
    ) -> None:
        super().__init__()
        self.read_in = Linear(D, width)
        self.positions = nn.Parameter(torch.zeros(N, width))
        self.blocks = nn.Sequential(
            *(Block(width, heads, attention, layer_norm) for _ in range(layers))
        )
        self.norm = nn.LayerNorm(width) if layer_norm else nn.Identity()
        self.read_out = Linear(N * width, outputs)
        if seed is not None:
            self.initialise(stream(seed, "weights"))

    def _embed(self, X: Numbers) -> Tensor:
        X, (N, D) = as_tensor(X, self), (len(self.positions), self.read_in.in_features)
        if X.shape[1:] != (N, D):
            raise ParameterError(f"X must have shape (count, {N}, {D}), not {tuple(X.shape)}")
        return self.read_in(X) + self.positions

    def forward(self, X: Numbers) -> Tensor:
        h = self.blocks(self._embed(X))
        return self.read_out(self.norm(h).flatten(1))

    def hidden(self, X: Numbers) -> Tensor:
        """The tokens at the start and after each block, `(count, layers + 1, N, width)`."""
        states = [self._embed(X)]
        for block in self.blocks:
            states.append(block(states[-1]))
        return torch.stack(states, 1)

    def attention(self, X: Numbers) -> Tensor:
        """The weight of each key for each query, `(count, layers, heads, N, N)`, by query first."""
        blocks = cast(Iterable[Block], self.blocks)
        inputs = self.hidden(X).unbind(1)
        return torch.stack(
            [block.attend(h)[0] for block, h in zip(blocks, inputs, strict=False)], 1
        )

    def initialise(self, rng: np.random.Generator) -> None:
        """Draw the weights from NumPy, so that they are the same on every device."""
        initialise(self, len(self.blocks), rng)


@torch.no_grad()
def initialise(model: nn.Module, layers: int, rng: np.random.Generator) -> None:
    """Start blocks and positions as GPT-2's do, and the two ends as torch's linear layers do."""
    weights = dict(model.named_parameters())
    for name, weight in weights.items():
        if name.startswith("read_"):
            bound = weights[name.replace("bias", "weight")].shape[1] ** -0.5
            weight.copy_(torch.as_tensor(rng.uniform(-bound, bound, weight.shape)))
        elif weight.ndim == 2:
            scale = 0.02 / np.sqrt(2 * layers) if "_out" in name else 0.02
            weight.copy_(torch.as_tensor(rng.normal(0, scale, weight.shape)))
        elif "norm" not in name:
            weight.zero_()
