"""How a trend is judged: by the slope that each seed gives, for each doubling of a size."""

from collections.abc import Mapping

import numpy as np

from tfpaper.arrays import Array
from tfpaper.report.claims import Finding, graded, not_tested, summary, weighed
from tfpaper.report.estimates import estimate
from tfpaper.report.results import Runs

COSINE_MARGIN = 0.02  # two cosines that are closer make no difference, as in P10
ERROR_MARGIN = 1.1  # and nor does this factor between two errors


def slopes(sizes: list[int], by_seed: Array) -> Array:
    """Each seed's least-squares change for a doubling of the size."""
    return np.polyfit(np.log2(sizes), by_seed.T, 1)[0]


def criterion(metric: str, label: str, direction: int) -> str:
    """The criterion of `trend` in words."""
    errors = metric == "error"
    fitted = "the logarithm of the error" if errors else f"the {metric}"
    margin = f"a factor of {ERROR_MARGIN}" if errors else COSINE_MARGIN
    return (
        f"a line through {fitted}, against the logarithm of {label}, "
        f"{'rises' if direction > 0 else 'falls'}; less than {margin} for each doubling is a tie"
    )


def trend(
    runs: Runs, label: str, metric: str, direction: int, answers: Mapping[str, str]
) -> Finding:
    """Whether a metric rises with a label (direction 1) or falls (-1). Errors go by factors.

    `answers` may name the `first` and the `last` value, at the `small` and the `large` size.
    """
    sizes, table = sorted(runs.by(label)), runs.rising(label).by_seed(metric, label)
    if len(sizes) < 3:
        return not_tested(f"a trend needs three values of {label}")
    errors = metric == "error"
    own = slopes(sizes, np.log(table) if errors else table)
    gauge = estimate(
        f"{'factor on' if errors else 'change in'} the {metric} for each doubling of {label}",
        own,
        ">" if direction > 0 else "<",
        1 if errors else 0,
        margin=np.log(ERROR_MARGIN) if errors else COSINE_MARGIN,
        logarithm=errors,
    )
    change = f"multiplies the {metric} by" if errors else f"changes the {metric} by"
    first, last = table.mean(0)[[0, -1]]
    ends = {"first": first, "last": last, "small": sizes[0], "large": sizes[-1]}
    return weighed(
        lambda slope: graded(direction * slope > 0, False),
        own,
        text=f"Each doubling of {label} {change} {gauge}.",
        answer={verdict: answer.format(**ends) for verdict, answer in answers.items()},
        measured=summary(metric, table),
        rows=runs.rising(label).named(label),
        gauges=[gauge],
    )
