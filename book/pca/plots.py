"""A model drawn beside one control."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from tfpaper.report import style

MODEL: dict[str, Any] = {"color": style.BLUE, "marker": "o"}
PUBLISHED: dict[str, Any] = {"label": "published", "color": "0.6", "marker": "x"}
GUESS: dict[str, Any] = {"color": style.ORANGE, "ls": "--"}
CONTROLS = {
    "error": ("trace/error", "guess from the total variance"),
    "cosine": ("longest/abs_cosine", "longest sample, sign ignored"),
}


def cosine_axis(ax: Axes) -> None:
    """Let the vertical axis cover 0 to 1, and any cosine below 0."""
    ax.update_datalim([(0, 0), (0, 1)], updatex=False)
    ax.autoscale(axis="y")
    ax.set_ylabel("cosine")


def with_control(
    ax: Axes, table: pd.DataFrame, x: str, published: pd.DataFrame, model: str
) -> pd.DataFrame:
    """Draw a model and its control against x, and in a rerun the book's model. Return all that."""
    if table.empty:
        style.blank(ax)
        return table
    metric = "error" if "error" in table else "cosine"
    control, name = CONTROLS[metric]
    if not published.empty:
        style.band(ax, published, x, metric, **PUBLISHED)
    style.band(ax, table, x, metric, label=model, **MODEL)
    style.band(ax, table, x, control, label=name, **GUESS)
    style.ticks_at(ax, table[x])
    if metric == "error":
        ax.set(yscale="log", ylabel="relative squared error")
    else:
        cosine_axis(ax)
    drawn = pd.concat([table.assign(model="this page"), published.assign(model="published")])
    return drawn.filter(["run", "model", "panel", "data", "seed", x, metric, control])
