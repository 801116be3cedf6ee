"""The one rule by which every experimental verdict allows for the spread over seeds."""

from collections import Counter
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.special import nctdtr, stdtrit

from tfpaper.streams import stream

Array = NDArray[np.float64]
DRAWS = 4000
ENOUGH = 0.95  # the share of the draws that a verdict needs
POWER = 0.9
TINY, CERTAIN = 1e-300, 20  # a spread of none, and a t statistic beyond all doubt


def redrawn(by_seed: Array) -> Array:
    """Means that the seeds leave plausible: (seeds, ...) becomes (DRAWS, ...).

    Each is the mean plus a random mix of the seeds' deviations. A seed has one weight in all
    settings, so any mean, or difference of means, follows its paired Student-t distribution.
    """
    seeds, mean = len(by_seed), by_seed.mean(0)
    rng = stream(0, "support")
    weights = rng.standard_normal((DRAWS, seeds))
    weights /= np.sqrt(seeds * rng.chisquare(seeds - 1, (DRAWS, 1)))
    return mean + np.tensordot(weights, by_seed - mean, 1)


def graded_draws(grade: Callable[..., str], *tables: Array) -> dict[str, float]:
    """The share of the draws that gets each grade.

    >>> graded_draws(lambda x: "above" if x > 0 else "below", np.array([300.0, 301.0, 299.0]))
    {'above': 1.0}
    """
    counts = Counter(grade(*draw) for draw in zip(*map(redrawn, tables), strict=True))
    return {name: count / DRAWS for name, count in counts.items()}


def interval(by_seed: Array) -> tuple[Array, Array]:
    """Student's 95% interval for the mean over seeds."""
    seeds = len(by_seed)
    half = stdtrit(seeds - 1, 0.975) * by_seed.std(0, ddof=1) / np.sqrt(seeds)
    return by_seed.mean(0) - half, by_seed.mean(0) + half


def seeds_to_settle(leads: Array, margin: float | None, most: int) -> int | None:
    """The seeds that would show the sign of the lead, or that it is below the `margin`.

    If the true mean and spread are those of `leads`, so many succeed with the chance `POWER`.
    """
    seeds, mean = np.arange(len(leads) + 1, most + 1), leads.mean()
    errors = max(leads.std(ddof=1), TINY) / np.sqrt(seeds)

    def shown(distance: float, level: float) -> Array:
        """The chance that a one-sided t-test succeeds."""
        expected = np.clip(distance / errors, -CERTAIN, CERTAIN)
        return 1 - nctdtr(seeds - 1, expected, stdtrit(seeds - 1, level))

    settled = shown(abs(mean), ENOUGH) >= POWER
    if margin is not None:
        settled |= shown(margin - mean, 0.975) >= POWER
    return int(seeds[settled][0]) if settled.any() else None
