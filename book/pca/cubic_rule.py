"""Beyond the paper: rules made by hand that do what the trained layers do."""

from collections.abc import Iterator

import numpy as np

from tfpaper.arrays import Array
from tfpaper.pca.learners import Tied
from tfpaper.pca.power import unit

from . import gaps

WEIGHTS = (0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.92, 3 / 10**0.5)  # among which w is chosen
CAUTIOUS = 0.8


def layers_of(spectra: Array, layers: int, w: float) -> Iterator[Array]:
    """The values after each layer. The last only cubes."""
    p = spectra
    for layer in range(1, layers + 1):
        yield (p := unit(p * p * p) - (w if layer < layers else 0) * unit(p))


def rule(layers: int, w: float) -> gaps.Filter:
    """What the last layer gives."""
    return lambda spectra: [*layers_of(spectra, layers, w)][-1]


def tuned_weight(layers: int, bulks: Array) -> float:
    """The w that resolves the closest gap on these bulks, and among equals the smallest."""
    return min(WEIGHTS, key=lambda w: gaps.least_gap(gaps.on(rule(layers, w), bulks)))


def share_in_span(vector: Array, channels: Array) -> float:
    """How much of a vector's squared length a mix of some rows can reproduce."""
    fitted = np.linalg.lstsq(channels.T, vector)[0] @ channels
    return float(fitted @ fitted / (vector @ vector))


def cubing_block(layers: int) -> Tied:
    """A tied model, set by hand, in which each layer writes the cube of a channel to the next."""
    block = Tied(1, layers, 1, layers + 1).requires_grad_(False)
    block.read_in[0] = block.read_out[0, -1] = 1
    for layer in range(layers):
        block.qkv[layer, :, layer] = block.out[layer, layer + 1] = 1
    return block
