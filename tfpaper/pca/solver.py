"""Eigenvectors from one forward pass of the constructed transformer, with the answer checked."""

import warnings
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from tfpaper.errors import ParameterError
from tfpaper.pca.construction import build, embed
from tfpaper.pca.data import Array
from tfpaper.pca.power import unit
from tfpaper.streams import stream

MOST_ROWS, MOST_COLUMNS = 64, 2048  # at both limits, a vector takes about a second
SQUARINGS = 16
RANK_TOLERANCE = 1e-12
TRUSTED_ERROR = 1e-7


def _matrix(values: ArrayLike, name: str) -> Array:
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ParameterError(f"{name} must be a matrix: {error}") from error
    if array.ndim != 2 or array.dtype.kind not in "biuf" or not array.size:
        raise ParameterError(
            f"{name} must be a matrix of real numbers, not {array.dtype} of shape {array.shape}"
        )
    if not np.isfinite(array).all():
        raise ParameterError(f"{name} holds NaN or infinity")
    return array.astype(np.float64)


def _whole(value: int, name: str, most: int, why: str) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not 1 <= value <= most:
        raise ParameterError(f"{name} must be a whole number from 1 to {most}{why}, not {value!r}")
    return int(value)


def constructed_eigenvectors(
    X: ArrayLike,
    k: int,
    *,
    squarings: int = SQUARINGS,
    power_steps: int | None = None,
    starts: ArrayLike | None = None,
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
    k = _whole(k, "k", min(d, N), f" (the largest rank of a {d} x {N} matrix)")
    if power_steps is None:
        steps = _whole(squarings, "squarings", 40, "")
    else:
        steps = _whole(power_steps, "power_steps", 100_000, "")
    if starts is not None:
        starts = _matrix(starts, "starts")
        if starts.shape != (d, k) or not starts.any(0).all():
            raise ParameterError(f"starts must be {d} x {k}, with no column of zeros")
    if not X.any():
        raise ParameterError(f"k = {k} is above the rank of X, which is 0")
    V, X = forward_pass(X, k, steps, squaring=power_steps is None, starts=starts), _scaled(X)
    _check(X @ X.T, V)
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


def _all_below(A: Array, level: float) -> bool:
    """Whether every eigenvalue of A is below a level, with no eigen-solver."""
    try:
        np.linalg.cholesky(level * np.eye(len(A)) - A)
    except np.linalg.LinAlgError:
        return False
    return True


def _check(A: Array, V: Array) -> None:
    """Bound each vector's error by its residual over its gap (Davis and Kahan). A has trace 1.

    Taking l rank-one terms off A leaves a top eigenvalue of at least lambda_(l+1). So if what is
    left lies below a level, so does the next eigenvalue, and that gives the gap. The error
    towards earlier vectors, which have passed already, is the overlap with them.
    """
    rest, doubtful = A, []
    for index, v in enumerate(V.T):
        if _all_below(rest, RANK_TOLERANCE):
            raise ParameterError(f"k = {V.shape[1]} is above the rank of X, which is {index}")
        value, earlier = float(v @ rest @ v), V[:, :index]
        rest = rest - value * np.outer(v, v)
        gaps = value * np.array([0.5, 0.1, 0.019, *10.0 ** -np.arange(2, 9)])
        gap = next((gap for gap in gaps if _all_below(rest, value - gap)), 0)
        residual = A @ v - value * v
        residual = np.linalg.norm(residual - earlier @ (earlier.T @ residual)) + np.finfo(float).eps
        room = TRUSTED_ERROR - np.linalg.norm(earlier.T @ v) - abs(v @ v - 1)
        if not (gap > 0 and residual < room * gap):
            doubtful.append(index + 1)
    if doubtful:
        warnings.warn(
            f"eigenvector {doubtful[0]} and any after it may be wrong: the gap to the next "
            "eigenvalue is too small for this depth, or for float64. More steps help in the "
            "first case.",
            RuntimeWarning,
            stacklevel=3,
        )
