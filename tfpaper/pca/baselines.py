"""Controls: predictors so simple that a model which does PCA must beat them."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch
from scipy.special import beta
from torch import Tensor

from tfpaper.arrays import Array
from tfpaper.pca.data import centred, covariance
from tfpaper.pca.metrics import loss, scores
from tfpaper.pca.power import power_method, unit

POWER_STEPS = (0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32)


def best_multiple(feature: Array, eigenvalues: Array) -> Array:
    """For each rank, the c that minimises the mean of (1 - c feature / lambda)^2."""
    ratio = feature[:, None] / eigenvalues
    return ratio.mean(0) / (ratio**2).mean(0)


def longest_samples(X: Array, k: int) -> Array:
    """The longest sample; then the longest once that direction is removed; and so on, k times."""
    found = []
    for _ in range(k):
        v = unit(X[np.arange(len(X)), (X**2).sum(-1).argmax(-1)])  # (count, D)
        X = X - (X @ v[..., None]) * v[:, None]
        found.append(v)
    return np.stack(found, 1)


def controls(
    train_X: Array, train_labels: Array, X: Array, *, centre: bool, rng: np.random.Generator
) -> Iterator[tuple[str, Array]]:
    """Each control's name and its predictions for X. Only the training data are fitted."""
    if train_labels.ndim == 2:

        def trace(data: Array) -> Array:
            return (centred(data, centre) ** 2).sum((1, 2))

        ones = np.ones(len(train_X))
        yield "constant", np.tile(best_multiple(ones, train_labels), (len(X), 1))
        yield "trace", trace(X)[:, None] * best_multiple(trace(train_X), train_labels)
        return
    _, k, D = train_labels.shape
    yield "constant", np.tile(unit(train_labels.mean(0)), (len(X), 1, 1))
    yield "longest", longest_samples(centred(X, centre), k)
    A, starts = covariance(X, centre), rng.standard_normal((len(X), k, D))
    for tau in POWER_STEPS:
        yield f"power{tau}", power_method(A, starts, tau)[1]


def beside_controls(
    predicted: Tensor, labels: Tensor, guesses: Iterable[tuple[str, Array]]
) -> dict[str, float]:
    """The scores of a model and of each control, whose name comes first, as in `trace/error`."""
    found = {"test_loss": float(loss(predicted, labels)), **scores(predicted, labels)}
    for control, guess in guesses:
        for name, value in scores(torch.as_tensor(guess), labels).items():
            # Only the constant is fitted to the labels' signs.
            if control == "constant" or not name.startswith("cosine"):
                found[f"{control}/{name}"] = value
    return found


def chance(D: int) -> float:
    """The mean |cos| of a random direction with a fixed one, in D dimensions.

    >>> round(chance(2), 6) == round(2 / np.pi, 6), round(chance(3), 6)
    (True, 0.5)
    """
    return float(beta(D / 2, 0.5) / np.pi)


def worth_in_steps(abs_cosine: float, after_steps: list[float]) -> float:
    """How many power steps give this |cosine|, from their scores at `POWER_STEPS`.

    >>> worth_in_steps(0.6, [0.2, 0.5, 0.7, 0.8, 0.9, 0.95, 0.97, 0.98, 0.99, 0.995, 0.999])
    1.5
    """
    return round(float(np.interp(abs_cosine, after_steps, POWER_STEPS)), 6)
