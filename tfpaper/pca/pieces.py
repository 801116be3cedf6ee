"""The exact operations that ReLU heads and ReLU units can do on named rows of H.

A block of rows is written as the matrix that picks it out of H, so blocks can be added,
negated and stacked. Heads and units add to their target, which is usually empty beforehand.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from tfpaper.arrays import Array
from tfpaper.pca.layers import Attention, Head, Layer

BLOCKS = ("X", "E", "starts", "A", "G", "v", "y", "u", "out")
SINGLE_ROWS = ("r", "t")


class Rows:
    """The 9d + 2 rows of the residual stream.

    X holds the data, E = [I, 0] and `starts` the start vectors. A is the matrix in hand, G a
    scale times E, and `out` the answer. v, y and u hold vectors at work, and r and t scalars.
    """

    def __init__(self, d: int, extra_rows: tuple[str, ...] = ()) -> None:
        singles = SINGLE_ROWS + extra_rows
        self.size = len(BLOCKS) * d + len(singles)
        edges = np.cumsum([d] * len(BLOCKS) + [1] * (len(singles) - 1))
        parts = np.split(np.eye(self.size), edges)
        self.named = dict(zip(BLOCKS + singles, parts, strict=True))
        self.X, self.E, self.starts, self.A, self.G = parts[:5]
        self.v, self.y, self.u, self.out, self.r, self.t = parts[5:11]
        self.ones = self.E.sum(0, keepdims=True)  # 1 in each of the first d columns

    def e(self, column: int) -> Array:
        """The row that is 1 in one column and 0 in the others."""
        return self.E[column : column + 1]


class Units(NamedTuple):
    """Some hidden units of an MLP: they add W2 relu(W1 H) to H."""

    W1: Array
    W2: Array


def product(target: Array, U: Array, S: Array, T: Array, N: int) -> list[Head]:
    """target += U S^T T, by two heads, since relu(s) - relu(-s) = s. N undoes the 1/N."""
    V, Q, K = csr_array(N * target.T @ U), csr_array(S), csr_array(T)
    return [Head(V, Q, K), Head(-V, -Q, K)]


def add(target: Array, source: Array) -> Units:
    """target += source."""
    return Units(np.vstack([source, -source]), np.hstack([target.T, -target.T]))


def clear(*blocks: Array) -> Units:
    """Set blocks to exactly 0."""
    return add(np.vstack(blocks), -np.vstack(blocks))


def l1_norms(target: Array, source: Array) -> Units:
    """A single row += the sum of |source| down each column, since relu(x) + relu(-x) = |x|."""
    return Units(np.vstack([source, -source]), np.repeat(target.T, 2 * len(source), axis=1))


def one_column(target: Array, source: Array, elsewhere: Array) -> Units:
    """target += source where the row `elsewhere` is 0. It needs |source| <= 1."""
    return Units(np.vstack([source, -source]) - elsewhere, np.hstack([target.T, -target.T]))


def knots(low: float, high: float, ratio: float) -> Array:
    """A geometric sequence that covers [low, high]."""
    return low * ratio ** np.arange(np.ceil(np.log(high / low) / np.log(ratio)) + 1)


def inverse_power(target: Array, t: Array, bias: Array, p: float, at: Array) -> Units:
    """target += t^(-p) bias, for a row t >= 0, with t^(-p) made piecewise linear on the knots.

    Each knot has the units relu(knot bias - t). There is no bias term in Definition 2, so rows
    of zeros and ones serve as one. Past the last knot the result is 0.
    """
    values = np.append(at[:-1] ** -p, 0)
    bends = np.diff(np.diff(values) / np.diff(at), append=0)  # the slope's rise at each knot
    return Units(
        np.vstack([knot * bias - t for knot in at[1:]]),
        np.hstack([bend * target.T for bend in bends]),
    )


def layer(size: int, stage: str, name: str, heads: Sequence[Attention], *units: Units) -> Layer:
    """A layer of Definition 3, from its heads and its MLP's units."""
    W1 = np.vstack([np.zeros((0, size)), *(part.W1 for part in units)])
    W2 = np.hstack([np.zeros((size, 0)), *(part.W2 for part in units)])
    return Layer(heads, csr_array(W1), csr_array(W2), stage, name)
