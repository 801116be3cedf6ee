"""Theorem 3.1's transformer, with explicit weights that do not depend on the data.

Here X is d x N, as in the theorem. Eigenvector l is worked out in column l of the stream.
The weights are right for eigenvalues of X X^T between 1e-12 and 1e6. They need float64.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial

import numpy as np

from tfpaper.arrays import Array
from tfpaper.errors import ParameterError
from tfpaper.pca.layers import Attention, Layer, Network
from tfpaper.pca.pieces import (
    Rows,
    Units,
    add,
    clear,
    inverse_power,
    knots,
    l1_norms,
    layer,
    one_column,
    product,
)

COARSE = knots(1e-26, 1e17, ratio=4)  # enough where only the direction matters
FINE = knots(1e-30, 1e17, ratio=2)  # close enough for Newton's method to take over
EIGENVALUES = 1e-12, 1e6  # the range that those knots serve
NEWTON_STEPS = 4


class Builder:
    """The stages of Algorithm 1, each as a list of layers."""

    fine = FINE

    def __init__(self, d: int, N: int) -> None:
        self.rows = Rows(d)
        self.product: Callable[..., Sequence[Attention]] = partial(product, N=N)
        self.layer = partial(layer, self.rows.size)

    def symmetrise(self) -> list[Layer]:
        """A = X X^T. X is then cleared, which leaves only the first d columns in use."""
        H = self.rows
        return [self.layer("symmetrise", "A = X Xᵀ", self.product(H.A, H.X, H.X, H.E), clear(H.X))]

    def start(self, column: int, squaring: bool) -> list[Layer]:
        """G = E, and v = the start vector. For squaring, v = A and the start vector waits in u."""
        H = self.rows
        take = one_column(H.u if squaring else H.v, H.starts, H.ones - H.e(column))
        units = [add(H.G, H.E), take]
        if squaring:
            units.append(add(H.v, H.A))
        return [self.layer("start", f"take start vector {column + 1}", [], *units)]

    def multiply(self, squaring: bool) -> list[Layer]:
        """v = A v, or v = v v. G carries a rough 1/|v| from each step into the next."""
        H = self.rows
        left, name, p = (H.v, "y = v v, scaled", 2) if squaring else (H.A, "y = A v, scaled", 1)
        multiply, total = self.product(H.y, left, H.G, H.v), self.product(H.t, H.r, H.ones, H.ones)
        rescale = inverse_power(H.G, H.t, H.E, p, COARSE), add(H.v, H.y), clear(H.y, H.r, H.t)
        return [
            self.layer("iterate", name, multiply, l1_norms(H.r, H.y), clear(H.v, H.G)),
            self.layer("iterate", "v = y, and G = the next scale", total, *rescale),
        ]

    def apply_square(self) -> list[Layer]:
        """y = (the power of A in v) times (the start vector in u)."""
        H = self.rows
        heads = self.product(H.y, H.v, H.E, H.u)
        return [self.layer("iterate", "y = v u", heads, clear(H.v, H.u))]

    def normalise(
        self, target: Array, source: Array, column: int, stage: str, *last: Units
    ) -> list[Layer]:
        """target = source / |source|: a rough scale, then Newton's w += w (1 - |w|^2) / 2."""
        H, e = self.rows, self.rows.e(column)
        square, scale = self.product(H.t, e, source, source), self.product(target, source, e, H.r)
        newton = self.product(target, target / 2, np.vstack([e, target]), np.vstack([e, -target]))
        root = inverse_power(H.r, H.t, e, 1 / 2, self.fine)
        return [
            self.layer(stage, "r = roughly 1 / length", square, root, clear(H.t)),
            self.layer(stage, "scale by r", scale, clear(H.r)),
            *[self.layer(stage, "Newton step on the length", newton)] * (NEWTON_STEPS - 1),
            self.layer(stage, "last Newton step", newton, *last),
        ]

    def deflate(self, column: int) -> list[Layer]:
        """A -= |A u| u u^T, for the unit vector in u."""
        H, stage = self.rows, "deflate"
        return [
            self.layer(stage, "y = A u", self.product(H.y, H.A, H.E, H.u)),
            *self.normalise(H.v, H.y, column, stage),
            self.layer(stage, "G = |y| u", self.product(H.G, H.u, H.v, H.y), clear(H.v, H.y)),
            self.layer(stage, "A −= G uᵀ", self.product(H.A, -H.G, H.u, H.E), clear(H.G, H.u)),
        ]


@lru_cache(maxsize=16)
def build(d: int, N: int, k: int, steps: int, *, squaring: bool = False) -> Network:
    """The transformer for k vectors with `steps` power steps each, or 2^steps by squaring.

    >>> len(build(5, 8, k=2, steps=10).layers)  # k (2 steps + 16) - 8
    64
    """
    if not 1 <= k <= d <= N or steps < 1:
        raise ParameterError(f"need 1 <= k <= d <= N and steps >= 1, not {k}, {d}, {N}, {steps}")
    stages = Builder(d, N)
    H, one_step = stages.rows, stages.multiply(squaring)
    layers = stages.symmetrise()
    for column in range(k):
        layers += stages.start(column, squaring)
        layers += one_step * steps
        if squaring:
            layers += stages.apply_square()
        found = H.y if squaring else H.v
        keep = add(H.out, H.u), clear(found, H.G)
        layers += stages.normalise(H.u, found, column, "normalise", *keep)
        if column < k - 1:
            layers += stages.deflate(column)
    return Network(tuple(layers), H.out, np.eye(N, k))


def embed(X: Array, starts: Array) -> Array:
    """The input H: X (d x N, with N >= d), then [I, 0], then the unit start vectors (d x k)."""
    d, N = X.shape
    H = Rows(d)
    return H.X.T @ X + H.E.T @ np.eye(d, N) + H.starts.T @ starts @ np.eye(starts.shape[1], N)
