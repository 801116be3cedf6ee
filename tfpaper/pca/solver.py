"""Eigenvectors from one forward pass of the constructed transformer, with the answer checked."""

import warnings

import numpy as np

from tfpaper.arrays import Array, Numbers, finite_array, whole
from tfpaper.errors import ParameterError
from tfpaper.pca import construction, softmax, tables
from tfpaper.pca.power import distances, unit
from tfpaper.streams import stream

MOST_ROWS, MOST_COLUMNS = 64, 2048  # at both limits, a vector takes about a second
SQUARINGS = 16
RANK_TOLERANCE = 1e-12
TRUSTED_ERROR = {"relu": 1e-7, "softmax": 1e-6}


def _matrix(values: Numbers, name: str) -> Array:
    array = finite_array(values, name)
    if array.ndim != 2 or not array.size:
        raise ParameterError(f"{name} must be a matrix, not an array of shape {array.shape}")
    return array


def constructed_eigenvectors(
    X: Numbers,
    k: int,
    *,
    attention: str = "relu",
    squarings: int = SQUARINGS,
    power_steps: int | None = None,
    starts: Numbers | None = None,
) -> Array:
    r"""The top k eigenvectors of :math:`XX^\top`, by a pass through Theorem 3.1's transformer.

    X is scaled to norm 1 and padded before the pass, which is in float64. It is not centred.
    The answer is checked without an eigen-solver. A vector that cannot be shown to lie within
    1e-7 of the truth, or 1e-6 with softmax, gives a `RuntimeWarning`.

    Args:
        X: `(d, N)`, with a sample in each column, d up to 64 and N up to 2,048.
        k: At most the rank. An eigenvalue below 1e-12 of the trace counts as 0.
        attention: `"relu"` or `"softmax"`. The time that softmax takes grows as N squared.
        squarings: Each vector gets 2 to this power of power steps. The default resolves
            relative gaps down to about 0.05%.
        power_steps: Take this many plain steps instead, as Algorithm 1 does.
        starts: `(d, k)`, in place of the fixed random start vectors.

    Returns:
        `(d, k)`, with a unit vector of arbitrary sign in each column.

    >>> V = constructed_eigenvectors([[1, 0, 0], [0, 3, 0]], k=2)
    >>> np.abs(V).round(9).tolist()
    [[0.0, 1.0], [1.0, 0.0]]
    """
    X = _matrix(X, "X")
    if attention not in TRUSTED_ERROR:
        raise ParameterError(f'attention must be "relu" or "softmax", not {attention!r}')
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
    V = forward_pass(X, k, steps, squaring=power_steps is None, starts=starts, attention=attention)
    _check(_scaled(X), V, TRUSTED_ERROR[attention])
    return V


def _scaled(X: Array) -> Array:
    X = X / np.abs(X).max()  # first, so that the norm cannot overflow
    return X / np.linalg.norm(X)


def forward_pass(
    X: Array,
    k: int,
    steps: int = SQUARINGS,
    *,
    squaring: bool = True,
    starts: Array | None = None,
    attention: str = "relu",
) -> Array:
    """The transformer's output for X, rescaled and padded. Nothing is checked."""
    d, N = X.shape
    starts = stream(0, "starts").standard_normal((k, d)).T if starts is None else starts
    X = np.pad(_scaled(X), ((0, 0), (0, max(0, d - N))))
    design = softmax if attention == "softmax" else construction
    return design.build(*X.shape, k, steps, squaring=squaring)(design.embed(X, unit(starts.T).T))


def _check(X: Array, V: Array, error: float) -> None:
    """Refuse a k above the rank, and warn of vectors that may be wrong. X has norm 1."""
    C, basis = tables.core(X.T)
    if (rank := tables.count_above(C.T @ C, RANK_TOLERANCE)) < V.shape[1]:
        raise ParameterError(f"k = {V.shape[1]} is above the rank of X, which is {rank}")
    orthonormal = np.linalg.qr(np.nan_to_num(basis @ V, posinf=0, neginf=0))[0].T
    _, sure = tables.checked(C, orthonormal, len(X), error / 2)
    sure &= distances(orthonormal @ basis, V.T) < error / 2
    if not sure.all():
        warnings.warn(
            f"eigenvector {sure.argmin() + 1} and any after it may be wrong: the gap to the next "
            "eigenvalue is too small for this depth, or for float64. More steps help in the "
            "first case.",
            RuntimeWarning,
            stacklevel=3,
        )
