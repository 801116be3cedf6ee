"""How a trend is judged."""

from functools import cache

import numpy as np
from scipy.stats import rankdata, spearmanr

from tfpaper.arrays import Array
from tfpaper.markdown import number
from tfpaper.report.claims import (
    Finding,
    Gauge,
    graded,
    not_tested,
    summary,
    weighed,
)
from tfpaper.report.results import Runs

TREND = 0.8  # the rank correlation that makes a trend
RISING = f"Spearman's coefficient is at least {TREND} (partly: the last value is above the first)"
FALLING = f"Spearman's coefficient is at most −{TREND} (partly: the last value is below the first)"


@cache
def _against_order(ranks: tuple[float, ...]) -> float:
    return round(float(spearmanr(ranks, range(len(ranks))).statistic), 6)


def spearman(values: Array) -> float:
    """The rank correlation of values with their order, or 0 if all are equal."""
    return _against_order(tuple(rankdata(values))) if np.ptp(values) else 0.0


def trend(runs: Runs, label: str, metric: str, direction: int) -> Finding:
    """Whether a metric rises with a label (direction 1) or falls (direction -1)."""
    sizes, table = sorted(runs.by(label)), runs.rising(label).by_seed(metric, label)
    if len(sizes) < 3:
        return not_tested(f"a trend needs three values of {label}")
    rho = spearman(table.mean(0))
    return weighed(
        lambda x: graded(direction * spearman(x) >= TREND, direction * (x[-1] - x[0]) > 0),
        table,
        text=f"The {metric} is {number(table.mean(0)[0])} at {label} = {sizes[0]} and "
        f"{number(table.mean(0)[-1])} at {sizes[-1]}, with a rank correlation of {number(rho)}.",
        measured={**summary(metric, table), "spearman": rho},
        rows=runs.rising(label).named(label),
        gauges=[Gauge("rank correlation", rho, "≥" if direction > 0 else "≤", TREND * direction)],
    )
