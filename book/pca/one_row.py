"""Beyond the paper: Theorem 3.1's transformer with one row of ones in place of the matrix P.

The MLP can write any constant vector from that row, so the start vectors move into the weights.
Every token then works on the same vector, and a sum over tokens is N times one term.
"""

import numpy as np

from tfpaper.arrays import Array
from tfpaper.pca.layers import Layer, Network
from tfpaper.pca.pieces import add, clear, inverse_power, knots, layer, product

NEWTON_STEPS = 4


def build(d: int, N: int, starts: Array, steps: int) -> Network:
    """The transformer that takes `steps` power steps from each row of `starts` (k, d)."""
    size = (3 + len(starts)) * d + 3
    rows = np.eye(size)
    X, v, y, *answers = np.split(rows[:-3], 3 + len(starts))
    t, r, one = np.split(rows[-3:], 3)
    root = inverse_power(r, t, one, 1 / 2, knots(1e-40, 1e6, ratio=2))
    power_step = [
        layer(size, "iterate", "y = X Xᵀ v", product(y, X, X, v, N), clear(v)),
        layer(size, "iterate", "r = 1 / |y|", product(t, one / N, y, y, N), root, clear(t)),
        layer(size, "iterate", "v = r y", product(v, y / N, one, r, N), clear(y, r)),
    ]
    newton = product(v, v / (2 * N), np.vstack([one, v]), np.vstack([one, -v]), N)
    layers: list[Layer] = []
    for start, answer in zip(starts, answers, strict=True):
        deflate = product(X, -v / N, v, X, N)
        layers += [
            layer(size, "start", "v = the start vector", [], add(v, start[:, None] * one)),
            *power_step * steps,
            *[layer(size, "normalise", "Newton step on the length", newton)] * NEWTON_STEPS,
            layer(size, "deflate", "X −= v vᵀ X", deflate, add(answer, v), clear(v)),
        ]
    return Network(tuple(layers), np.vstack(answers), np.eye(N, 1))


def eigenvectors(X: Array, starts: Array, steps: int, ones: float = 1) -> Array:
    """The model's answer (k, d) for X (d, N), with a norm near 1. `ones` fills the last row."""
    d, N = X.shape
    model = build(d, N, starts, steps)
    H = np.zeros((model.rows.shape[1], N))
    H[:d], H[-1] = X, ones
    return model(H).reshape(starts.shape)
