"""A claim: what a paper says, the criterion set for it, and the code that judges it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.api.typing import SeriesGroupBy

from tfpaper.report.results import Runs


@dataclass(frozen=True)
class Finding:
    """A verdict, the sentence that reports it, and the numbers behind both."""

    verdict: str
    text: str
    measured: dict[str, Any] = field(default_factory=dict)


def graded(holds: bool, weaker: bool) -> str:
    """The verdict on an experiment, from its criterion and the weaker one."""
    return "reproduced" if holds else "partly" if weaker else "not reproduced"


def checked(as_printed: bool, repaired: bool = False) -> str:
    """The verdict on a theorem, from its check as printed and its check after a repair."""
    return "holds" if as_printed else "holds after repair" if repaired else "fails as printed"


def slope(x: ArrayLike, y: ArrayLike) -> float:
    """The exponent p in the best fit of y = c x^p.

    >>> round(slope([1, 4, 16], [3, 6, 12]), 9)
    0.5
    """
    return float(np.polyfit(np.log(np.asarray(x, float)), np.log(np.asarray(y, float)), 1)[0])


def not_tested(why: str) -> Finding:
    """The finding of a rerun that leaves out what a claim needs."""
    return Finding("not tested", f"These settings cannot test it: {why}.")


@dataclass(frozen=True)
class Claim:
    """`criterion` gives the weaker criterion in brackets. `anchor` is the figure it rests on."""

    id: str
    source: str
    anchor: str
    statement: str
    criterion: str
    judge: Callable[..., Finding]

    def __call__(self, *evidence: Any) -> Finding:
        """Judge the claim, unless the runs among the evidence are missing or diverged."""
        groups = [item for item in evidence if isinstance(item, Runs)]
        runs = Runs([pair for group in groups for pair in group.pairs])
        if any(not group.pairs for group in groups):
            return not_tested("they leave out the runs that it needs")
        if runs.missing:
            return Finding("pending", f"It still needs {runs.missing} of its runs.")
        if runs.diverged:
            count = len(runs.diverged)
            return Finding("not tested", f"{count} of its runs diverged.", {"diverged": count})
        found = self.judge(*evidence)
        if not groups or not found.measured:
            return found
        seeds = len({run.spec.seed for run, _ in runs.pairs})
        return Finding(found.verdict, found.text, {**found.measured, "seeds": seeds})


def claim(
    source: str, anchor: str, statement: str, criterion: str
) -> Callable[[Callable[..., Finding]], Claim]:
    """Make a function into the claim whose id is the function's name."""
    return lambda judge: Claim(judge.__name__, source, anchor, statement, criterion, judge)


def over_seeds(name: str, settings: pd.DataFrame | SeriesGroupBy) -> dict[str, list[float]]:
    """The deviation over seeds of each column or group, if all of them have several seeds."""
    return {f"{name}_sd": settings.std().tolist()} if settings.count().min() > 1 else {}


def final(runs: Runs, label: str, metric: str) -> dict[str, list[float]]:
    """A final metric for each value of a label: its mean and, given seeds, its deviation."""
    groups = runs.metrics().groupby(label, sort=False)[metric]
    return {metric: groups.mean().tolist(), **over_seeds(metric, groups)}
