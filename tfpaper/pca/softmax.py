"""Theorem 3.1's transformer with softmax attention, which the paper leaves open.

One more token, the sink, has the value 0 and a fixed score c for every query. Scale the other
scores s by h, and write Z = N + exp(c). At h = 0 a head's output has the slope

    sum(u s) / Z - sum(u) sum(s) / Z^2,

for the values u. Two levels of Z cancel the second term, and leave what two ReLU heads give.
The weights are right for an X of norm 1 or less, and eigenvalues of X X^T down to 1e-12.
"""

from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import softmax

from tfpaper.arrays import Array
from tfpaper.pca import construction
from tfpaper.pca.layers import Layer, Network
from tfpaper.pca.pieces import Rows, add, clear, inverse_power, knots, l1_norms, layer, one_column

SINKS = {2: -1, 4: 2}  # each level Z / N, and its weight in units of Z
STEP = 0.04
CENTRAL_DIFFERENCE = {1: 3 / 4, 2: -3 / 20, 3: 1 / 60}  # of sixth order
EXTRA_ROWS = ("sink", "one")  # 1 in the sink's column alone, and 1 in every column


class SoftmaxHead(NamedTuple):
    """(V H) softmax((Q H)^T (K H)), with the softmax down each column."""

    V: Any
    Q: Any
    K: Any

    def __call__(self, H: Array) -> Array:
        return self.V @ (H @ softmax((self.Q @ H).T @ (self.K @ H), axis=0))


def product(target: Array, U: Array, S: Array, T: Array, H: Rows, N: int) -> list[SoftmaxHead]:
    """target += U S^T T, by six pairs of heads. S^T T must be near 1 or less; U may be large."""
    V, K = csr_array((N + 1) / STEP * target.T @ U), csr_array(np.vstack([T, H.named["one"]]))
    heads = []
    for level, share in SINKS.items():
        Z = level * N
        for multiple, weight in CENTRAL_DIFFERENCE.items():
            for sign in (1, -1):
                Q = np.vstack([sign * multiple * STEP * S, np.log(Z - N) * H.named["sink"]])
                heads.append(SoftmaxHead(sign * weight * share * Z * V, csr_array(Q), K))
    return heads


class Builder(construction.Builder):
    """Algorithm 1 with every score kept near 1. It deflates X, whose spectrum is the less steep."""

    fine = knots(1e-14, 1e3, ratio=2)  # few enough for the weights to fit in float32

    def __init__(self, d: int, N: int) -> None:
        self.rows = Rows(d, EXTRA_ROWS)
        self.product = partial(product, H=self.rows, N=N)
        self.layer = partial(layer, self.rows.size)

    def replace(self, block: Array, name: str, U: Array, S: Array, T: Array) -> Layer:
        """block = U S^T T, by way of y."""
        H = self.rows
        heads = self.product(H.y, U, S, T)
        return self.layer("iterate", name, heads, add(block, H.y), clear(block, H.y, H.G))

    def balance(self, block: Array) -> list[Layer]:
        """Scale a block so that the sizes of the entries of block block^T add up to about 1."""
        H = self.rows
        gram, total = self.product(H.y, block, block, H.E), self.product(H.t, H.r, H.ones, H.ones)
        scale = inverse_power(H.G, H.t, H.E, 1 / 2, self.fine)
        return [
            self.layer("iterate", "r = sizes of a product", gram, l1_norms(H.r, H.y), clear(H.y)),
            self.layer("iterate", "G = the scale", total, scale, clear(H.r, H.t)),
            self.replace(block, "scale by G", H.G, H.E, block),
        ]

    def one_vector(self, column: int, squarings: int, products: int) -> list[Layer]:
        """Square A = X X^T, multiply a start vector by it, and take the result off X."""
        H = self.rows
        start = one_column(H.v, H.starts, H.ones - H.e(column))
        square = [*self.balance(H.A), self.replace(H.A, "A = A A", H.A, H.A, H.E)]
        multiply = [self.replace(H.v, "v = A v", H.A, H.E, H.v), *self.balance(H.v)]
        deflate = self.product(H.X, -H.u, H.u, H.X)
        return [
            *self.balance(H.X),
            self.layer("start", "A = X Xᵀ", self.product(H.A, H.X, H.X, H.E), start),
            *square * squarings,
            *multiply * products,
            *self.normalise(H.u, H.v, column, "normalise", add(H.out, H.u), clear(H.v, H.A)),
            self.layer("deflate", "X −= u uᵀ X", deflate, clear(H.u)),
        ]


@lru_cache(maxsize=16)
def build(d: int, N: int, k: int, steps: int, *, squaring: bool = False) -> Network:
    """The transformer for k vectors with `steps` power steps each, or 2^steps by squaring."""
    stages = Builder(d, N)
    squarings, products = (steps - 1, 2) if squaring else (0, steps)
    layers = [one for column in range(k) for one in stages.one_vector(column, squarings, products)]
    return Network(tuple(layers), stages.rows.out, np.eye(N + 1, k))


def embed(X: Array, starts: Array) -> Array:
    """The ReLU model's input with the sink as a last column, and the two rows that point to it."""
    tokens = np.pad(construction.embed(X, starts), ((0, 0), (0, 1)))
    count = tokens.shape[1]
    return np.vstack([tokens, np.arange(count) == count - 1, np.ones(count)])
