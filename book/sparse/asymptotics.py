"""The parts of population descent that reduce to one integral, and the bounds on them.

In the first two steps attention is uniform. Once it is 1, y f = D alpha |x| with x ~ N(0, sigma^2).
"""

import numpy as np
from scipy.integrate import quad, quad_vec
from scipy.special import expit, ndtr

from tfpaper.arrays import Array

ROOT = float(np.sqrt(2 / np.pi))  # the mean of |N(0, 1)|


def first_alphas(D: float, eta: float, sigma: float) -> tuple[float, float]:
    """alpha after one step and after two, by quadrature.

    Under uniform attention y f = alpha T, where T, the sum of all y x_j, is skew-normal.

    >>> round(first_alphas(6, 0.5, 0.25)[0], 4)
    0.0499
    """
    scale, alphas = sigma * np.sqrt(D), [0.0]

    def pull(z: float) -> float:  # T = scale z and T = -scale z together
        right, reach = ndtr(z / np.sqrt(D - 1)), alphas[-1] * scale * z
        balance = right * expit(-reach) - (1 - right) * expit(reach)
        return float(scale * z * ROOT * np.exp(-z * z / 2) * balance)

    for _ in range(2):
        alphas.append(alphas[-1] + eta * quad(pull, 0, 12, points=[0.01, 0.1, 1], limit=200)[0])
    return alphas[1], alphas[2]


def saturated(alpha: Array, D: float, sigma: float) -> tuple[Array, Array]:
    """With attention at 1: the loss, and minus its derivative in alpha."""
    slope = np.asarray(D * alpha * sigma, dtype=float)
    zoom = np.maximum(slope, 1)  # for a large slope, only x near 0 counts

    def integrand(s: float) -> Array:
        z = s / zoom
        return np.exp(-z * z / 2) * np.array([np.logaddexp(0, -slope * z), s * expit(-slope * z)])

    loss, pull = ROOT * quad_vec(integrand, 0, 60, epsrel=1e-9)[0] / zoom
    return loss, D * sigma * pull / zoom


def late_descent(
    alpha: float, D: float, eta: float, sigma: float, growth: float = 1e6
) -> tuple[Array, Array, Array]:
    """Steps taken, alpha and the loss, as alpha grows by the factor `growth` with attention at 1.

    Each step is then so small a share of alpha that the recursion is an integral.
    """
    alphas = alpha * (1 + np.append(0, np.geomspace(1e-12, growth, 3000)))
    loss, pull = saturated(alphas, D, sigma)
    steps = np.diff(alphas) * (1 / pull[1:] + 1 / pull[:-1]) / (2 * eta)
    return np.append(0, np.cumsum(steps)), alphas, loss


def steps_to_loss(target: float, D: float, eta: float, sigma: float) -> float:
    """The steps from alpha's leap, at step 3, until the loss is down to `target`."""
    alpha = eta * D * sigma * ROOT
    enough = 1 / (sigma * D * target)  # an alpha at which the loss is below the target
    steps, _, loss = late_descent(alpha, D, eta, sigma, growth=enough / alpha)
    return float(np.exp(np.interp(-np.log(target), -np.log(loss[1:]), np.log(steps[1:]))))


def alpha_bounds(t: Array, D: float, eta: float, sigma: float) -> tuple[Array, Array]:
    """Lemma C.2's lower and upper bounds on alpha, for t >= 3."""
    rate, start = ROOT * eta * (t - 3) / (sigma * D), 2 / np.pi * ROOT * (eta * sigma * D) ** 3
    lower = np.cbrt(1.5 * rate + start / 125)
    return lower, 2 / (ROOT * eta * (sigma * D) ** 3) + np.cbrt(6 * rate + start)
