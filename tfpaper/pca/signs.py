"""The signs of eigenvector labels, kept so that a run can be replayed on another machine.

Each LAPACK has its own signs, and for about one matrix in two thousand round-off decides. One
other sign in a batch moves its loss far more than a replay allows.
"""

import numpy as np
from numpy.typing import NDArray

from tfpaper.arrays import Array

Bits = NDArray[np.uint8]


def packed(vectors: Array) -> Bits:
    """One bit for each vector of (count, k, D): whether its first entry is positive."""
    return np.packbits(vectors[..., 0] > 0)


def differing(vectors: Array, signs: Bits) -> NDArray[np.bool_]:
    """Which vectors have another sign than the stored one, (count, k)."""
    positive = vectors[..., 0] > 0
    return positive != np.unpackbits(signs, count=positive.size).reshape(positive.shape)


def restored(vectors: Array, signs: Bits) -> Array:
    """The vectors with the stored signs.

    >>> V = np.array([[[0.6, 0.8], [-0.8, 0.6]]])
    >>> restored(V * [[-1], [1]], packed(V)).tolist()
    [[[0.6, 0.8], [-0.8, 0.6]]]
    """
    return np.where(differing(vectors, signs)[..., None], -vectors, vectors)


def portable(vectors: Array, covariance: Array) -> Array:
    """The vectors with signs that are the same under any LAPACK, if they came with NumPy's."""
    _, columns = np.linalg.eigh(covariance)
    first_entries = columns[:, 0, : -vectors.shape[1] - 1 : -1]
    return vectors * np.sign(first_entries)[..., None]
