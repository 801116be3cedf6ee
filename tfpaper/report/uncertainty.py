"""The one rule by which every experimental verdict allows for the spread over seeds."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from tfpaper.streams import stream

Array = NDArray[np.float64]
DRAWS = 4000
ENOUGH = 0.95  # the share of the draws that a verdict needs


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


def supported(grade: Callable[..., str], *tables: Array) -> tuple[str, float | None]:
    """The grade of the tables' means, and the share of draws with that grade. One seed has none.

    >>> sign = lambda x: "above" if x > 0 else "below"
    >>> supported(sign, np.array([3.0, 3.1, 2.9])), supported(sign, np.array([-1.0]))
    (('above', 1.0), ('below', None))
    """
    verdict = grade(*(table.mean(0) for table in tables))
    if min(map(len, tables)) < 2:
        return verdict, None
    draws = zip(*map(redrawn, tables), strict=True)
    return verdict, round(sum(grade(*draw) == verdict for draw in draws) / DRAWS, 3)
