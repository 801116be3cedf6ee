"""What a claim measures, set against its threshold, with the interval that its seeds leave."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from tfpaper.markdown import bounded, number, signed
from tfpaper.report.uncertainty import Array, interval, redrawn, seeds_to_settle

Relation = Literal["<", "≤", ">", "≥"]
COMPARE = {"<": np.less, "≤": np.less_equal, ">": np.greater, "≥": np.greater_equal}
SHARE, COSINE = (0, 1), (-1, 1)  # the ranges of those measures
MOST_SEEDS = 1000  # beyond which nobody would try to settle a claim


@dataclass
class Gauge:
    """One part of a criterion, for the scoreboard's plot: values `relation` threshold."""

    label: str
    values: Any
    relation: Relation
    threshold: float
    weaker: float | None = None
    # These come from `estimate`.
    interval: tuple[float, float] | None = field(default=None, kw_only=True)
    tie: float | None = field(default=None, kw_only=True)  # a value short of it makes no difference
    below_tie: float = field(default=0, kw_only=True)  # the support for that
    settled_by: int | None = field(default=None, kw_only=True)  # about how many seeds

    def __post_init__(self) -> None:
        self.values = np.ravel(np.asarray(self.values, float)).tolist()

    @property
    def met(self) -> bool:
        """Whether every value stands in the relation to the threshold."""
        return bool(COMPARE[self.relation](self.values, self.threshold).all())

    @property
    def value(self) -> float:
        """The value that is furthest from meeting the criterion."""
        return float((np.min if self.relation in ">≥" else np.max)(self.values or np.nan))

    @property
    def spans_threshold(self) -> bool:
        """Whether the interval has the threshold inside it."""
        return self.interval is not None and self.interval[0] <= self.threshold <= self.interval[1]

    @property
    def tied(self) -> bool:
        """Whether the whole interval falls short of a difference that would count."""
        if self.tie is None or self.interval is None:
            return False
        return not COMPARE[self.relation](self.interval, self.tie).any()

    @property
    def short_of_margin(self) -> bool:
        """Whether the value is a difference too small to count, whatever its interval."""
        return self.tie is not None and not COMPARE[self.relation](self.value, self.tie)

    @property
    def bar(self) -> float:
        """The value that counts as meeting the criterion."""
        return self.threshold if self.tie is None else self.tie

    def __format__(self, spec: str) -> str:
        """The value and its interval, by default to the digits that the seeds fix."""
        numbers = [self.value, *(self.interval or ())]
        value, *ends = [signed(format(x, spec)) for x in numbers] if spec else bounded(numbers)
        return f"{value} [{', '.join(ends)}]" if ends else value

    def __str__(self) -> str:
        return format(self)

    def entry(self) -> dict[str, Any]:
        """Its form in claims.json."""
        low, high = self.interval or (None, None)
        return {"label": self.label, "value": self.value, "low": low, "high": high}


def estimate(
    label: str,
    by_seed: Array,
    relation: Relation,
    threshold: float,
    weaker: float | None = None,
    *,
    rows: Sequence[str] = (),
    margin: float | None = None,
    logarithm: bool = False,
    within: tuple[float, float] = (-np.inf, np.inf),
) -> Gauge:
    """A gauge of the mean over seeds, with its 95% interval.

    Of several settings, (seeds, settings), it takes the one whose interval reaches furthest to the
    failing side, and names it from `rows`. A difference from the threshold that is below `margin`
    counts as none. With `logarithm`, the seeds and the margin are natural logarithms of ratios.
    The interval is cut to the range `within` which the measure lies.

    >>> print(estimate("lead", np.array([1.0, 2.0, 3.0]), ">", 0))
    2.0 [−0.5, 4.5]
    """
    table, side = by_seed.reshape(len(by_seed), -1), 1 if relation in ">≥" else -1
    several = len(table) > 1
    worst = int(np.argmin(interval(side * table)[0] if several else side * table[0]))
    own, label = table[:, worst], f"{label} ({rows[worst]})" if len(rows) > 1 else label
    shown, limit = (np.exp, np.log(threshold)) if logarithm else (float, threshold)
    gauge = Gauge(label, shown(own.mean()), relation, threshold, weaker)
    gauge.tie = None if margin is None else shown(limit + side * margin)
    if several:
        low, high = np.clip([shown(end) for end in interval(own)], *within)
        gauge.interval = float(low), float(high)
        leads = side * (own - limit)
        gauge.settled_by = seeds_to_settle(leads, margin, MOST_SEEDS)
        gauge.below_tie = 0 if margin is None else float(np.mean(redrawn(leads) < margin))
    return gauge


def _in_doubt(gauges: Sequence[Gauge]) -> Gauge | None:
    return next((x for x in gauges if x.spans_threshold or x.short_of_margin), None)


def left_open(gauges: Sequence[Gauge]) -> str:
    """The answer to a claim that is in doubt, from the first gauge that leaves it so."""
    if not (gauge := _in_doubt(gauges)):
        return ""
    return (
        f"We cannot tell yet. The {gauge.label} came out at {number(gauge.value)}, and the runs "
        f"differ too much to say on which side of {number(gauge.bar)} it really lies."
    )


def settling(gauges: Sequence[Gauge]) -> str:
    """A sentence on the seeds that would settle a claim that is in doubt."""
    if not (gauge := _in_doubt(gauges)) or not gauge.spans_threshold:
        return ""
    seeds = f"about {gauge.settled_by}" if gauge.settled_by else f"over {MOST_SEEDS:,}"
    return (
        f"If the mean and the spread are as they seem, {seeds} seeds would settle it nine times "
        "in ten."
    )
