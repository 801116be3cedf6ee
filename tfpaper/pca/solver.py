"""Eigenvectors from one forward pass of the constructed transformer, with the answer checked."""

import warnings

import numpy as np

from tfpaper.arrays import Array, Numbers, finite_array, whole
from tfpaper.errors import ParameterError
from tfpaper.pca import tables
from tfpaper.pca.construction import build, embed
from tfpaper.pca.power import distances, unit
from tfpaper.streams import stream

MOST_ROWS, MOST_COLUMNS = 64, 2048  # at both limits, a vector takes about a second
SQUARINGS = 16
RANK_TOLERANCE = 1e-12
TRUSTED_ERROR = 1e-7


def _matrix(values: Numbers, name: str) -> Array:
    array = finite_array(values, name)
    if array.ndim != 2 or not array.size:
        raise ParameterError(f"{name} must be a matrix, not an array of shape {array.shape}")
    return array


def constructed_eigenvectors(
    X: Numbers,
    k: int,
    *,
    squarings: int = SQUARINGS,
    power_steps: int | None = None,
    starts: Numbers | None = None,
) -> Array:
    """The top k eigenvectors of X X^T as the columns of a d x k array, for X of shape d x N.

    X is rescaled and padded, and all else is a forward pass of Theorem 3.1's transformer. It
    takes 2^squarings power steps per vector by repeated squaring, or else `power_steps` plain
    ones. `starts` (d x k) replaces the fixed random start vectors. Signs are arbitrary.

    A vector that cannot be shown to lie within 1e-7 of the truth gives a `RuntimeWarning`.
    NaN, k above the rank, d above 64 and N above 2048 raise `ValueError`.

    >>> V = constructed_eigenvectors([[1, 0, 0], [0, 3, 0]], k=2)
    >>> np.abs(V).round(9).tolist()
    [[0.0, 1.0], [1.0, 0.0]]
    """
    X = _matrix(X, "X")
    d, N = X.shape
    if d > MOST_ROWS or N > MOST_COLUMNS:
        raise ParameterError(
            f"X is {d} x {N}, and the limit is d = {MOST_ROWS} rows and N = {MOST_COLUMNS} columns"
        )
    k = whole(k, "k", most=min(d, N), why=f"the largest rank of a {d} x {N} matrix")
    if power_steps is None:
        steps = whole(squarings, "squarings", most=40)
    else:
        steps = whole(power_steps, "power_steps", most=100_000)
    if starts is not None:
        starts = _matrix(starts, "starts")
        if starts.shape != (d, k) or not starts.any(0).all():
            raise ParameterError(f"starts must be {d} x {k}, with no column of zeros")
    if not X.any():
        raise ParameterError(f"k = {k} is above the rank of X, which is 0")
    V = forward_pass(X, k, steps, squaring=power_steps is None, starts=starts)
    _check(_scaled(X), V)
    return V


def _scaled(X: Array) -> Array:
    X = X / np.abs(X).max()  # first, so that the norm cannot overflow
    return X / np.linalg.norm(X)


def forward_pass(
    X: Array, k: int, steps: int = SQUARINGS, *, squaring: bool = True, starts: Array | None = None
) -> Array:
    """The transformer's output for X, rescaled and padded. Nothing is checked."""
    d, N = X.shape
    starts = stream(0, "starts").standard_normal((k, d)).T if starts is None else starts
    X = np.pad(_scaled(X), ((0, 0), (0, max(0, d - N))))
    return build(*X.shape, k, steps, squaring=squaring)(embed(X, unit(starts.T).T))


def _check(X: Array, V: Array) -> None:
    """Refuse a k above the rank, and warn of vectors that may be wrong. X has norm 1."""
    C, basis = tables.core(X.T)
    if (rank := tables.count_above(C.T @ C, RANK_TOLERANCE)) < V.shape[1]:
        raise ParameterError(f"k = {V.shape[1]} is above the rank of X, which is {rank}")
    orthonormal = np.linalg.qr(np.nan_to_num(basis @ V, posinf=0, neginf=0))[0].T
    _, sure = tables.checked(C, orthonormal, len(X), TRUSTED_ERROR / 2)
    sure &= distances(orthonormal @ basis, V.T) < TRUSTED_ERROR / 2
    if not sure.all():
        warnings.warn(
            f"eigenvector {sure.argmin() + 1} and any after it may be wrong: the gap to the next "
            "eigenvalue is too small for this depth, or for float64. More steps help in the "
            "first case.",
            RuntimeWarning,
            stacklevel=3,
        )
