"""Algorithm 1: the power method, with deflation."""

import numpy as np

from tfpaper.arrays import Array


def unit(vectors: Array) -> Array:
    """Each vector along the last axis, at length 1. A zero vector stays zero."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)


def distances(U: Array, V: Array) -> Array:
    """The distance between unit vectors along the last axis, with the better of the two signs."""
    return np.minimum(np.linalg.norm(U - V, axis=-1), np.linalg.norm(U + V, axis=-1))


def power_method(A: Array, starts: Array, tau: int) -> tuple[Array, Array]:
    """Estimates of the top k eigenvalues (..., k) and eigenvectors (..., k, d) of A (..., d, d).

    Each vector takes tau steps v <- A v / |A v| from its row of `starts` (..., k, d). Then
    |A v| v v^T is taken off A, and the next one begins.

    >>> values, vectors = power_method(np.diag([1.0, 4.0]), np.ones((2, 2)), tau=30)
    >>> values.round(9), np.abs(vectors).round(9).tolist()
    (array([4., 1.]), [[0.0, 1.0], [1.0, 0.0]])
    """
    values, vectors = [], []
    for v in np.moveaxis(unit(starts), -2, 0):
        for _ in range(tau):
            v = unit((A @ v[..., None])[..., 0])
        value = np.linalg.norm((A @ v[..., None])[..., 0], axis=-1)
        A = A - value[..., None, None] * v[..., :, None] * v[..., None, :]
        values.append(value)
        vectors.append(v)
    return np.stack(values, -1), np.stack(vectors, -2)


def repeated_squaring(A: Array, starts: Array, squarings: int) -> Array:
    """The eigenvectors of `power_method` at tau = 2^squarings, by squaring the matrix in hand."""
    vectors = []
    for start in np.moveaxis(starts, -2, 0):
        B = A
        for _ in range(squarings):
            B = B / np.linalg.norm(B, axis=(-2, -1), keepdims=True).clip(1e-300)
            B = B @ B
        vectors.append(v := unit((B @ start[..., None])[..., 0]))
        value = np.linalg.norm((A @ v[..., None])[..., 0], axis=-1)
        A = A - value[..., None, None] * v[..., :, None] * v[..., None, :]
    return np.stack(vectors, -2)
