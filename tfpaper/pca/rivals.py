"""Two networks with no attention, each with about as many weights as the transformer."""

import numpy as np
import torch
from torch import Tensor, nn

from tfpaper.arrays import Numbers
from tfpaper.pca.model import Block, Transformer, as_tensor
from tfpaper.products import Linear


class MeanBlock(Block):
    """A block in which each token takes the mean of all values.

    It needs no queries or keys, and their weights go to a wider MLP.
    """

    def __init__(self, width: int, layer_norm: bool) -> None:
        super().__init__(width, 1, "relu", layer_norm)
        del self.qkv
        self.value = Linear(width, width)
        self.mlp_in, self.mlp_out = Linear(width, 5 * width), Linear(5 * width, width)

    def attend(self, h: Tensor) -> tuple[Tensor, Tensor]:
        count, N, _ = h.shape
        return h.new_full((count, 1, N, N), 1 / N), self.value(self.norm1(h)).unsqueeze(1)


class EvenMean(Transformer):
    """The transformer, with an even mean over the samples in place of attention."""

    def __init__(
        self, N: int, D: int, outputs: int, *, layers: int, width: int, layer_norm: bool
    ) -> None:
        super().__init__(N, D, outputs, layers=0, width=width, layer_norm=layer_norm)
        self.blocks = nn.Sequential(*(MeanBlock(width, layer_norm) for _ in range(layers)))


class Mlp(nn.Sequential):
    """An MLP with `layers` hidden layers, which reads a whole data set as one vector.

    Their size is the one that matches the weights of a transformer of that depth and `width`.
    """

    def __init__(
        self, N: int, D: int, outputs: int, *, layers: int, width: int, layer_norm: bool
    ) -> None:
        wanted, size = 12 * layers * width**2 + width * (D + N + N * outputs), 1
        while (layers - 1) * size**2 + (N * D + outputs) * size < wanted:
            size += 1
        parts = [
            nn.Flatten(),
            Linear(N * D, size),
            nn.LayerNorm(size) if layer_norm else nn.Identity(),
        ]
        for following in [*[size] * (layers - 1), outputs]:
            parts += [nn.GELU(), Linear(size, following)]
        super().__init__(*parts)

    def forward(self, X: Numbers) -> Tensor:
        return super().forward(as_tensor(X, self))

    @torch.no_grad()
    def initialise(self, rng: np.random.Generator) -> None:
        """Draw the weights as torch does, but from NumPy."""
        for layer in self:
            if isinstance(layer, Linear):
                bound = layer.in_features**-0.5
                for weight in layer.parameters():
                    weight.copy_(torch.as_tensor(rng.uniform(-bound, bound, weight.shape)))


RIVALS: dict[str, type[EvenMean | Mlp]] = {"mean": EvenMean, "mlp": Mlp}
