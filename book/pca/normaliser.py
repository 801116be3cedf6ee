"""The paper's way to normalise (Lemma B.2): one wide layer whose heads add up to 1/|v| - 1."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve
from scipy.sparse import csr_array

from tfpaper.arrays import Array
from tfpaper.pca.layers import Head, Layer
from tfpaper.pca.pieces import Rows, layer
from tfpaper.pca.power import unit

SHORTEST = 0.25


def shell(count: int, d: int, rng: np.random.Generator) -> Array:
    """Vectors with uniform directions and lengths from 1/4 to 1, some at each end."""
    lengths = np.clip(rng.uniform(SHORTEST - 0.05, 1.05, (count, 1)), SHORTEST, 1)
    return lengths * unit(rng.standard_normal((count, d)))


def target(v: Array) -> Array:
    """1/|v| - 1: the multiple of v that brings it to length 1 when added."""
    result: Array = 1 / np.linalg.norm(v, axis=1) - 1
    return result


@dataclass(frozen=True)
class ReluSum:
    """g(v) = sum over heads m of c_m relu(a_m . v + b_m)."""

    a: Array
    b: Array
    c: Array

    def __call__(self, v: Array) -> Array:
        return np.maximum(v @ self.a.T + self.b, 0) @ self.c

    def as_layer(self, H: Rows, N: int) -> Layer:
        """The attention layer that does v += g(v) v for a vector in the first column."""
        V, e = csr_array(N * H.v.T @ H.v), H.e(0)
        heads = [
            Head(c * V, a[None] @ H.v + b * e, e)
            for a, b, c in zip(self.a, self.b, self.c, strict=True)
        ]
        return layer(H.size, "normalise", "many heads", heads)


def fit(d: int, heads: int, rng: np.random.Generator, *, bias: bool) -> ReluSum:
    """Draw the a_m and b_m at random, and fit the c_m by least squares."""
    a, b = unit(rng.standard_normal((heads, d))), bias * rng.uniform(-1, 1, heads)
    v = shell(2000 + 4 * heads, d, rng)
    features = np.maximum(v @ a.T + b, 0)
    gram = features.T @ features + 1e-8 * len(v) * np.eye(heads)
    return ReluSum(a, b, solve(gram, features.T @ target(v), assume_a="pos"))
