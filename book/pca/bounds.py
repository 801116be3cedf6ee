"""The PCA paper's bounds as functions, and the quantities that they bound."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import betainc, logsumexp

from tfpaper.arrays import Array
from tfpaper.pca.power import distances, unit


def small_overlap(d: int, delta: Array) -> Array:
    """P(|v . x| <= delta) for x uniform on the sphere: (v . x)^2 is Beta(1/2, (d - 1)/2).

    >>> round(float(small_overlap(3, np.array(0.1))), 12)  # Archimedes: v . x is uniform
    0.1
    """
    result: Array = betainc(0.5, (d - 1) / 2, delta**2)
    return result


def error_bound(eigenvalues: Array, k: int, eps0: float, *, last_gap: bool) -> Array:
    """Theorem 3.1's bound on each of k vectors, with C = 1 and exact layers (epsilon = 0).

    Its gap is the least among the top k eigenvalues, or with `last_gap` the top k + 1.
    """
    gap = -np.diff(np.append(eigenvalues, 0)[: k + last_gap]).max()
    growth = np.cumprod([1, *(5 * eigenvalues[1:k] / gap)])
    result: Array = eigenvalues[0] * np.sqrt(eps0) / gap * growth
    return result


def after_deflation(
    eigenvalues: Array, values: Array, vectors: Array
) -> tuple[Array, Array, Array]:
    """Lemma B.1 on diagonal matrices: the next vector's error, its bound, and a repaired bound.

    `eigenvalues` (cases, d) fall. `values` (cases, m) and `vectors` (cases, m, d) estimate the
    first m pairs, and are taken off. The repair also counts the gap from lambda_(m+1) down to 0.
    """
    m, axes = values.shape[1], np.eye(eigenvalues.shape[1])
    rest = eigenvalues[..., None] * axes - vectors.mT @ (values[..., None] * vectors)
    error = distances(np.linalg.eigh(rest)[1][..., -1], axes[m])
    root_eps = np.linalg.norm(vectors - axes[:m], axis=-1) / np.sqrt(2)  # sqrt(1 - cosine)
    top = eigenvalues[:, :m]
    slack = np.abs(values - top).max(1) + np.sqrt(8) * (top * root_eps).sum(1)
    gap = -np.diff(eigenvalues).max(1)
    return error, slack / gap, slack / np.minimum(gap, eigenvalues[:, m])


def random_deflations(cases: int, d: int, m: int, rng: np.random.Generator) -> tuple[Array, ...]:
    """`after_deflation` on spectra over two decades, with relative errors from 1e-6 to 1e-2."""
    eigenvalues = -np.sort(-(10 ** rng.uniform(-2, 0, (cases, d))))
    size = 10 ** rng.uniform(-6, -2, (cases, 1))
    values = eigenvalues[:, :m] * (1 + size * rng.standard_normal((cases, m)))
    vectors = unit(np.eye(m, d) + size[..., None] * rng.standard_normal((cases, m, d)))
    return after_deflation(eigenvalues, values, vectors)


def best_tradeoff(
    n: float, *, sharper: bool = False, loss_power: int = 1, depth_power: int = 1
) -> float:
    """The least value of Corollary 3.1.1's shape, for the loss L^p and an entropy of order tau^q:

        (tau eps)^p + eps0^(p/2) + sqrt(tau^q / (n eps^2)),    with tau = 1/eps0.

    The corollary has p = q = 1.
    A `sharper` count of the errors has eps + eps0 as its first two terms.
    """

    def log_bound(logs: Array) -> float:
        eps, eps0 = logs
        approximation = loss_power * np.array([eps, eps0] if sharper else [eps - eps0, eps0 / 2])
        return float(logsumexp([*approximation, -(np.log(n) + depth_power * eps0 + 2 * eps) / 2]))

    return float(np.exp(minimize(log_bound, np.zeros(2)).fun))


def generalisation_bound(n: Array, k: int, layers: int, heads: int, d: int) -> Array:
    """Proposition 1's gap at 95% confidence, with C and its other logarithm set to 1."""
    return np.sqrt((k**3 * layers * heads * d**2 + np.log(20)) / n)
