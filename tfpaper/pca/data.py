"""Random data sets and their principal components. A batch X has shape (count, N, D)."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from tfpaper.arrays import Array, Numbers, finite_array, whole
from tfpaper.errors import ParameterError

Sampler = Callable[[np.random.Generator, int, int, int], Array]  # (rng, count, N, D) -> X


def gaussian(rng: np.random.Generator, count: int, N: int, D: int) -> Array:
    r"""Data sets `(count, N, D)`, each with a covariance of its own and a mean variance of 1.

    .. math:: X = Z L^\top / \sqrt D

    Z (N x D) and L (D x D) are standard Gaussian, and fresh for each data set.
    """
    Z, L = rng.standard_normal((count, N, D)), rng.standard_normal((count, D, D))
    return Z @ L.mT / np.sqrt(D)


def spiked(rng: np.random.Generator, count: int, N: int, D: int) -> Array:
    r"""Gaussian data sets `(count, N, D)`, with half of the variance along a random unit u.

    .. math:: \Sigma = \tfrac12 I + \tfrac D2 u u^\top
    """
    u = rng.standard_normal((count, 1, D))
    u /= np.linalg.norm(u, axis=-1, keepdims=True)
    along = np.sqrt(D) * rng.standard_normal((count, N, 1))
    return (rng.standard_normal((count, N, D)) + along * u) / np.sqrt(2)


def heavy_tailed(rng: np.random.Generator, count: int, N: int, D: int) -> Array:
    r"""Data sets `(count, N, D)` of Student's t, with the covariance of `gaussian`.

    .. math:: x = \sqrt{3 / \chi^2_5} \; x_{\text{gaussian}}
    """
    return gaussian(rng, count, N, D) * np.sqrt(3 / rng.chisquare(5, (count, N, 1)))


def unscaled(rng: np.random.Generator, count: int, N: int, D: int) -> Array:
    """X = Z (L + I/10)^T, with Z and L as in `gaussian`. Each entry has a variance near D."""
    Z, L = rng.standard_normal((count, N, D)), rng.standard_normal((count, D, D))
    return Z @ (L + np.eye(D) / 10).mT


SAMPLERS: dict[str, Sampler] = {
    "gaussian": gaussian,
    "spiked": spiked,
    "heavy-tailed": heavy_tailed,
    "unscaled": unscaled,
}


def centred(X: Array, centre: bool = True) -> Array:
    """Each data set less its mean sample."""
    return X - X.mean(-2, keepdims=True) if centre else X


def _checked(X: Numbers, k: int, centre: bool) -> Array:
    X = finite_array(X, "X")
    if X.ndim < 2 or X.shape[-2] < 2:
        raise ParameterError(f"X must have shape (count, N, D) with N ≥ 2, not {X.shape}")
    N, D = X.shape[-2:]
    whole(k, "k", most=min(N - centre, D), why="the covariance's rank")
    return X


def covariance(X: Array, centre: bool = True) -> Array:
    """X^T X / (N - 1), after centring unless told otherwise."""
    X = centred(X, centre)
    return X.mT @ X / (X.shape[-2] - 1)


def eigenvalues(X: Numbers, k: int, centre: bool = True) -> Array:
    r"""The top k eigenvalues `(count, k)` of each data set in X `(count, N, D)`, in float64.

    .. math:: A = \frac1{N - 1} \sum_i (x_i - \bar x)(x_i - \bar x)^\top

    With `centre=False`, the mean :math:`\bar x` is taken to be 0.

    >>> eigenvalues(np.array([[[2.0, 0], [-2, 0], [0, 1], [0, -1]]]), 2) * 3
    array([[8., 2.]])
    """
    X = centred(_checked(X, k, centre), centre)
    N, D = X.shape[-2:]
    gram = X @ X.mT if N < D else X.mT @ X
    return np.linalg.eigvalsh(gram)[..., : -k - 1 : -1] / (N - 1)


def eigenvectors(X: Numbers, k: int, centre: bool = True) -> Array:
    r"""The unit eigenvectors `(count, k, D)` that go with `eigenvalues`, in NumPy's signs.

    .. math:: A v_i = \lambda_i v_i
    """
    _, columns = np.linalg.eigh(covariance(_checked(X, k, centre), centre))
    return columns.mT[..., : -k - 1 : -1, :].copy()


def with_spectrum(eigenvalues: Array, N: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """A random d x N matrix X for which X X^T has these eigenvalues, and its eigenvectors."""
    d = len(eigenvalues)
    left, right = (np.linalg.qr(rng.standard_normal((rows, d)))[0] for rows in (d, N))
    return left * np.sqrt(eigenvalues) @ right.T, left


def random_spectra(
    rng: np.random.Generator, count: int, rank: int, steepest: float, closest: float
) -> Array:
    """Falling singular values (count, rank), whose neighbouring squares have ratios in a range.

    The drops, -log(ratio), are log-uniform. Half of the spectra have a largest drop of their own,
    so that flat ones are common too.
    """
    low, high = np.log(-np.log([closest, steepest]))
    highs = np.where(rng.random((count, 1)) < 0.5, high, rng.uniform(low, high, (count, 1)))
    drops = np.exp(rng.uniform(low, highs, (count, rank - 1)))
    return np.exp(-np.cumsum(np.pad(drops, ((0, 0), (1, 0))), 1) / 2)


def image_blocks(
    pixels: NDArray[np.uint8],
    rng: np.random.Generator,
    shape: tuple[int, ...],
    *,
    standardised: bool = False,
) -> Array:
    """Blocks (count, N, D) of distinct images, each reduced to the set's top D components.

    One scalar rescales them to a mean variance of 1 per coordinate, which is that of `gaussian`.
    If they are `standardised`, each component gets that variance by a scalar of its own.
    """
    count, N, D = shape
    flat = centred(pixels.reshape(len(pixels), -1).astype(np.float64))
    if flat.shape[1] < D or len(flat) < N:
        raise ParameterError(f"the images allow N up to {len(flat)} and D up to {flat.shape[1]}")
    axes = np.linalg.eigh(flat.T @ flat)[1][:, : -D - 1 : -1]
    axes *= np.sign(axes[np.abs(axes).argmax(0), np.arange(D)])  # the same under any LAPACK
    scores = flat @ axes
    scores /= scores.std(0 if standardised else None)
    return scores[np.stack([rng.choice(len(scores), N, replace=False) for _ in range(count)])]
