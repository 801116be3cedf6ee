"""Definitions 2.1 and 3.1, the encodings (2.1), and images hidden among noise patches."""

import numpy as np
from numpy.typing import NDArray

from tfpaper.arrays import Numbers, finite_array, whole
from tfpaper.errors import ParameterError
from tfpaper.streams import stream


def encodings(D: int) -> NDArray[np.float64]:
    r"""The tags of (2.1), as a symmetric matrix `(D, D)` with orthogonal columns.

    .. math:: P_{kj} = \sin \frac{k j \pi}{D + 1}, \qquad k, j = 1, \dots, D

    >>> P = encodings(5)
    >>> np.allclose(P.T @ P, 3 * np.eye(5))  # (D + 1) / 2
    True
    """
    j = np.arange(1, whole(D, "D") + 1)
    return np.sin(np.outer(j, j) * np.pi / (D + 1))


def unit_vector(d: int, rng: np.random.Generator) -> NDArray[np.float64]:
    r"""A direction `(d,)` drawn uniformly from the sphere.

    .. math:: v = z / \|z\|, \qquad z \sim N(0, I_d)
    """
    v = rng.standard_normal(whole(d, "d"))
    return v / np.linalg.norm(v)


def _row(j_star: int, D: int) -> int:
    return whole(j_star, "j_star", most=whole(D, "D"), why="D") - 1


def group_sparse(
    n: int,
    D: int,
    v_star: Numbers,
    *,
    j_star: int,
    sigma: float,
    rng: np.random.Generator,
    margin: float = 0.0,
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    r"""Examples X `(n, D, d)` and their labels y `(n,)`, as in Definition 2.1.

    .. math:: x_j \sim N(0, \sigma^2 I_d), \qquad
        y = \operatorname{sign} \langle x_{j^*}, v^* \rangle

    With a `margin`, the group that carries the label moves along `v_star` wherever it is nearer
    than that to the boundary (Definition 3.1).

    >>> rng = np.random.default_rng(0)
    >>> X, y = group_sparse(50, 4, np.array([1.0, 0.0]), j_star=2, sigma=1, rng=rng, margin=0.5)
    >>> X.shape, round(float((y * X[:, 1, 0]).min()), 5)
    ((50, 4, 2), 0.5)
    """
    n, row, v_star = whole(n, "n", 0), _row(j_star, D), finite_array(v_star, "v_star")
    if v_star.ndim != 1:
        raise ParameterError(f"v_star must be a vector, not an array of shape {v_star.shape}")
    if not 0 < (length := np.linalg.norm(v_star)) < np.inf:
        raise ParameterError("v_star must be finite and not zero")
    if not 1e-30 <= sigma <= 1e30 or not 0 <= margin <= 1e30:  # well within float32
        raise ParameterError(
            f"need sigma from 1e-30 and margin from 0, both to 1e30, not {sigma} and {margin}"
        )
    v_star = v_star / length
    X = rng.standard_normal((n, D, len(v_star)), dtype=np.float32)
    X *= np.float32(sigma)
    along = X[:, row] @ v_star  # (n,)
    y = np.where(along >= 0, 1.0, -1.0)
    X[:, row] += np.outer(y * np.maximum(margin - y * along, 0), v_star)
    return X, y.astype(np.float32)


def scale_pixels(images: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Flatten each image and map its bytes onto [-1, 1]."""
    return images.reshape(len(images), -1).astype(np.float32) / np.float32(127.5) - np.float32(1)


def among_noise(
    patches: NDArray[np.float32], D: int, *, j_star: int, sigma: float, seed: int, split: str
) -> NDArray[np.float32]:
    """Make each row of `patches` (n, d) group j* of D, and fill the others with N(0, sigma^2).

    An image's noise depends on the seed, the split and its index alone.
    """
    row = _row(j_star, D)
    X = np.empty((len(patches), D, patches.shape[1]), dtype=np.float32)
    for i, example in enumerate(X):
        stream(seed, f"noise/{split}", i).standard_normal(dtype=np.float32, out=example)
    X *= np.float32(sigma)
    X[:, row] = patches
    return X
