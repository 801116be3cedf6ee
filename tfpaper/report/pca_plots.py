"""What the PCA chapters' figures share: how a model and its controls are drawn."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.special import beta

from tfpaper.pca.baselines import POWER_STEPS, worth_in_steps
from tfpaper.report import style
from tfpaper.report.results import Runs

MODEL = {"label": "transformer", "color": style.BLUE, "marker": "o"}
ERROR_LINES: dict[str, dict[str, Any]] = {
    "error": MODEL,
    "constant/error": {"label": "best constant", "color": style.GREY, "linestyle": ":"},
    "trace/error": {"label": "best multiple of the trace", "color": style.ORANGE, "ls": "--"},
}
COSINE_LINES: dict[str, dict[str, Any]] = {
    "cosine": {**MODEL, "label": "transformer, signed"},
    "abs_cosine": {"label": "transformer, |cos|", "color": style.SKY, "marker": "s"},
    "constant/cosine": {"label": "best constant, signed", "color": style.GREY, "linestyle": ":"},
    "longest/abs_cosine": {"label": "longest sample, |cos|", "color": style.ORANGE, "ls": "--"},
    "power4/abs_cosine": {"label": "4 power steps, |cos|", "color": style.GREEN, "ls": "-."},
}


def per_rank(runs: Runs) -> pd.DataFrame:
    """One row per run and rank, with a column for each metric that is kept by rank."""
    rows = []
    for run, record in runs.finished():
        names = [name.removesuffix("_1") for name in record.metrics if name.endswith("_1")]
        for rank in range(1, record.spec.get("source", record.spec)["k"] + 1):
            metrics = {name: record.metrics[f"{name}_{rank}"] for name in names}
            rows.append({"run": record.key, **run.labels, "seed": run.spec.seed, "rank": rank})
            rows[-1] |= metrics
    return pd.DataFrame(rows)


def chance(D: int) -> float:
    """The mean |cos| of a random direction with a fixed one, in D dimensions.

    >>> round(chance(2), 6) == round(2 / np.pi, 6), round(chance(3), 6)
    (True, 0.5)
    """
    return float(beta(D / 2, 0.5) / np.pi)


def cosine_axis(ax: Axes) -> None:
    """Let the vertical axis cover 0 to 1, and any cosine below 0."""
    ax.update_datalim([(0, 0), (0, 1)], updatex=False)
    ax.autoscale(axis="y")
    ax.set_ylabel("cosine")


def with_controls(ax: Axes, table: pd.DataFrame, x: str, published: pd.DataFrame) -> None:
    """A model and its controls against x, over the book's own model if this is a rerun."""
    if table.empty:
        style.blank(ax)
        return
    lines = ERROR_LINES if "error" in table else COSINE_LINES
    if not published.empty:
        style.band(ax, published, x, next(iter(lines)), label="published", color="0.1", marker="x")
    for metric, line in lines.items():
        style.band(ax, table, x, metric, **line)
    style.ticks_at(ax, table[x])
    if lines is ERROR_LINES:
        ax.set(yscale="log", ylabel="relative squared error")
    else:
        cosine_axis(ax)


def power_steps_worth(runs: Runs) -> float:
    """How many steps of Algorithm 1 reach the model's mean |cosine|."""
    after = [runs.mean(f"power{tau}/abs_cosine") for tau in POWER_STEPS]
    return worth_in_steps(runs.mean("abs_cosine"), after)


def at_one_size(runs: Runs) -> Runs:
    """The large model's runs once it has every setting, and until then the small model's."""
    small, large = runs.where(reduced=True), runs.where(reduced=False)
    wanted = [run.labels | {"reduced": False} for run, _ in small.pairs]
    return large if all(large.where(**labels).pairs for labels in wanted) else small


def small_beside_large(runs: Runs) -> Runs:
    """The small model's runs, if the large one is shown. They then stand in for nothing."""
    small = [] if at_one_size(runs).reduced else runs.where(reduced=True).pairs
    return Runs([(replace(run, labels=run.labels | {"reduced": False}), r) for run, r in small])
