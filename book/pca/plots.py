"""A model drawn beside its controls."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from tfpaper.report import style

MODEL = {"label": "{}", "color": style.BLUE, "marker": "o"}
PUBLISHED: dict[str, Any] = {"label": "published", "color": "0.6", "marker": "x"}
TUNED: dict[str, Any] = {"label": "at a tuned rate", "color": "0.1", "marker": "*", "ms": 8}
ERROR_LINES: dict[str, dict[str, Any]] = {
    "error": MODEL,
    "constant/error": {"label": "best constant", "color": style.GREY, "linestyle": ":"},
    "trace/error": {"label": "best multiple of the trace", "color": style.ORANGE, "ls": "--"},
}
COSINE_LINES: dict[str, dict[str, Any]] = {
    "cosine": {**MODEL, "label": "{}, signed"},
    "abs_cosine": {"label": "{}, |cos|", "color": style.SKY, "marker": "s"},
    "constant/cosine": {"label": "best constant, signed", "color": style.GREY, "linestyle": ":"},
    "longest/abs_cosine": {"label": "longest sample, |cos|", "color": style.ORANGE, "ls": "--"},
    "power4/abs_cosine": {"label": "4 power steps, |cos|", "color": style.GREEN, "ls": "-."},
}


def named(line: dict[str, Any], model: str) -> dict[str, Any]:
    """One of the lines above, with the model's name in its label."""
    return line | {"label": line["label"].format(model)}


def cosine_axis(ax: Axes) -> None:
    """Let the vertical axis cover 0 to 1, and any cosine below 0."""
    ax.update_datalim([(0, 0), (0, 1)], updatex=False)
    ax.autoscale(axis="y")
    ax.set_ylabel("cosine")


def with_controls(
    ax: Axes,
    table: pd.DataFrame,
    x: str,
    published: pd.DataFrame,
    best: pd.DataFrame | None = None,
    *,
    model: str = "transformer",
) -> pd.DataFrame:
    """Draw a model and its controls against x, and return all that is drawn.

    Beside them go the book's own model if this is a rerun, and the model at its `best` rates.
    """
    if table.empty:
        style.blank(ax)
        return table
    lines = ERROR_LINES if "error" in table else COSINE_LINES
    parts = [table.assign(model="this page")]
    for other, line in ((published, PUBLISHED), (best, TUNED)):
        if other is not None and not other.empty:
            style.band(ax, other, x, next(iter(lines)), **line)
            parts.append(other.assign(model=line["label"]))
    for metric, line in lines.items():
        style.band(ax, table, x, metric, **named(line, model))
    style.ticks_at(ax, table[x])
    if lines is ERROR_LINES:
        ax.set(yscale="log", ylabel="relative squared error")
    else:
        cosine_axis(ax)
    return pd.concat(parts).filter(["run", "model", "panel", "data", "rate", "seed", x, *lines])
