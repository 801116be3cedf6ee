"""The built transformers with nothing around them: their weights, their range and precision."""

from dataclasses import replace
from typing import Any

import numpy as np

from tfpaper.arrays import Array
from tfpaper.pca import construction, softmax
from tfpaper.pca.layers import Layer, Network
from tfpaper.pca.power import distances, unit
from tfpaper.pca.solver import SQUARINGS
from tfpaper.streams import stream

DESIGNS = {"relu": construction, "softmax": softmax}


def rounded(network: Network, dtype: type) -> Network:
    """The same network with every weight in another precision."""

    def head(own: Any) -> Any:
        return type(own)(*(weight.astype(dtype) for weight in own))

    def layer(own: Layer) -> Layer:
        heads = [head(each) for each in own.heads]
        return replace(own, heads=heads, W1=own.W1.astype(dtype), W2=own.W2.astype(dtype))

    distinct = {id(own): own for own in network.layers}  # a loop repeats the same layers
    converted = {key: layer(own) for key, own in distinct.items()}
    layers = [converted[id(own)] for own in network.layers]
    return Network(layers, network.rows.astype(dtype), network.columns.astype(dtype))


def largest_weights(network: Any) -> dict[str, float]:
    """The largest weight in any head, and in any MLP."""
    in_heads = [weight for layer in network.layers for head in layer.heads for weight in head]
    in_mlps = [weight for layer in network.layers for weight in (layer.W1, layer.W2)]
    return {
        part: max(float(np.abs(weight.data).max(initial=0)) for weight in weights)
        for part, weights in (("attention", in_heads), ("MLP", in_mlps))
    }


def bare_error(
    X: Array,
    k: int,
    attention: str,
    *,
    steps: int = SQUARINGS,
    squaring: bool = True,
    dtype: type = np.float64,
) -> float:
    """The largest distance from eigh among the top k vectors, for X (d, N) at its own scale.

    An answer that overflows is infinitely far off.
    """
    design, (d, N) = DESIGNS[attention], X.shape
    X = np.pad(X, ((0, 0), (0, max(0, d - N))))
    network = design.build(*X.shape, k, steps, squaring=squaring)
    H = design.embed(X, unit(stream(0, "starts").standard_normal((k, d))).T)
    with np.errstate(all="ignore"):
        found = network(H) if H.dtype == dtype else rounded(network, dtype)(H.astype(dtype))
        error = distances(found.T, np.linalg.eigh(X @ X.T)[1].T[::-1][:k]).max()
    return float(error) if np.isfinite(error) else np.inf
