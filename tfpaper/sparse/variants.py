"""Definition 2.1, and data that each drop one of its assumptions. All have one signature."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from tfpaper.arrays import Array
from tfpaper.errors import ParameterError
from tfpaper.sparse.data import group_sparse

CORRELATION = 0.5
SHIFT = 4  # in deviations
Examples = tuple[NDArray[np.floating], NDArray[np.floating]]
Rng = np.random.Generator


def gaussian(rng: Rng, n: int, D: int, v_star: Array, j_star: int, sigma: float) -> Examples:
    """The paper's own: independent groups, of which j* carries the label."""
    return group_sparse(n, D, v_star, j_star=j_star, sigma=sigma, rng=rng)


def _signs(along: Array) -> Array:
    return np.where(along >= 0, 1.0, -1.0)


def correlated(rng: Rng, n: int, D: int, v_star: Array, j_star: int, sigma: float) -> Examples:
    """Any two groups have a correlation of 1/2 in each coordinate."""
    own, shared = (rng.normal(0, sigma, (n, groups, len(v_star))) for groups in (D, 1))
    X = np.sqrt(1 - CORRELATION) * own + np.sqrt(CORRELATION) * shared
    return X, _signs(X[:, j_star - 1] @ v_star)


def two_groups(rng: Rng, n: int, D: int, v_star: Array, j_star: int, sigma: float) -> Examples:
    """The label comes from the sum of group j* and the next, which after the last is the first."""
    X = rng.normal(0, sigma, (n, D, len(v_star)))
    return X, _signs((X[:, j_star - 1] + X[:, j_star % D]) @ v_star)


def mark(v_star: Array) -> Array:
    """A unit vector at right angles to v*."""
    if len(v_star) < 2:
        raise ParameterError("a group that moves needs d of at least 2, to have room for its mark")
    axis = np.eye(len(v_star))[np.abs(v_star).argmin()]
    axis -= (axis @ v_star) * v_star / (v_star @ v_star)
    return axis / np.linalg.norm(axis)


def moving(
    rng: Rng, n: int, D: int, v_star: Array, j_star: int, sigma: float, shift: float = SHIFT
) -> Examples:
    """Each example has its own group for the label, which is shifted along the `mark`."""
    X, chosen = rng.normal(0, sigma, (n, D, len(v_star))), (np.arange(n), rng.integers(D, size=n))
    X[chosen] += shift * sigma * mark(v_star)
    return X, _signs(X[chosen] @ v_star)


SAMPLERS: dict[str, Callable[[Rng, int, int, Array, int, float], Examples]] = {
    "gaussian": gaussian,
    "correlated": correlated,
    "two-groups": two_groups,
    "moving": moving,
}
