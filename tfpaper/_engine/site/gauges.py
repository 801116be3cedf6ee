"""A claim's estimate and its interval, drawn against the threshold on a labelled axis."""

import html
import math
from collections.abc import Callable
from typing import Any

from tfpaper.markdown import number, signed

WIDTH, EDGE = 240, 18
WIDE = 30  # values that differ by a larger factor get a logarithmic axis
NEEDS = {"<": "below", "≤": "at most", ">": "above", "≥": "at least"}


def ticks(marks: list[float]) -> list[float]:
    """Round numbers at equal steps, of which the first and the last enclose the marks.

    >>> ticks([0.81, 0.9, 0.95]), ticks([2e-4, 0.01])
    ([0.8, 0.85, 0.9, 0.95, 1.0], [0.0001, 0.001, 0.01, 0.1])
    """
    low, high = min(marks), max(marks)
    if low > 0 and high > WIDE * low:
        first, last = math.floor(math.log10(low)), math.floor(math.log10(high)) + 1
        stride = math.ceil((last - first) / 4)
        return [float(f"1e{power}") for power in range(first, last + stride, stride)]
    span = (high - low) or abs(high) or 1
    unit = 10 ** math.floor(math.log10(span / 3))
    step = next(unit * times for times in (1, 2, 5, 10) if span / (unit * times) <= 3)
    steps = range(math.ceil(low / step - 1.05), math.floor(high / step + 1.05) + 1)
    return [float(f"{index * step:.9g}") for index in steps]


def _axis(labelled: list[float]) -> Callable[[float], float]:
    """Where a value lies in the picture. Steps that differ are those of a logarithmic axis."""
    even = math.isclose(labelled[1] - labelled[0], labelled[-1] - labelled[-2])
    scale: Callable[[float], float] = float if even else math.log
    first, last = scale(labelled[0]), scale(labelled[-1])
    return lambda x: round(EDGE + (WIDTH - 2 * EDGE) * (scale(x) - first) / (last - first), 1)


def plot(gauge: dict[str, Any]) -> str:
    """The axis is green where the criterion is met, amber for the weaker one, grey for a tie."""
    values = [value for value in gauge["values"] if value is not None]
    interval = [value for value in gauge["interval"] or () if value is not None]
    threshold, weaker, tie = gauge["threshold"], gauge["weaker"], gauge["tie"]
    bar = threshold if tie is None else tie
    limits = [limit for limit in (threshold, weaker, tie) if limit is not None]
    labelled = ticks([*limits, *values, *interval])
    at, end = _axis(labelled), WIDTH if gauge["relation"] in ">≥" else 0
    zones: list[tuple[str, float, float]] = [("axis", 0, WIDTH)]
    zones += [] if weaker is None else [("nearly", at(weaker), end)]
    zones += [("met", at(threshold), end)]
    zones += [] if tie is None else [("tie", at(threshold), at(tie))]
    shapes = [f'<path class="{name}" d="M{start} 8H{stop}"/>' for name, start, stop in zones]
    shapes.append(f'<path class="limit" d="M{at(bar)} 0V16"/>')
    if interval:
        shapes.append(f'<path class="interval" d="M{at(min(interval))} 8H{at(max(interval))}"/>')
    shapes += [f'<circle cx="{at(value)}" cy="8" r="4"/>' for value in values]
    for tick in labelled:
        shapes.append(f'<path class="tick" d="M{at(tick)} 13v4"/>')
        shapes.append(f'<text x="{at(tick)}" y="28">{signed(f"{tick:g}")}</text>')
    label = f"{gauge['label'][:1].upper()}{gauge['label'][1:]}"
    words = html.escape(f"{label}: needs {NEEDS[gauge['relation']]} {number(bar)}")
    found = number(values) + (
        f", between {' and '.join(map(number, interval))}" if interval else ""
    )
    return (
        f'<div class="gauge">{words}<svg viewBox="0 0 {WIDTH} 31" role="img" '
        f'aria-label="Found: {found}">{"".join(shapes)}</svg></div>'
    )
