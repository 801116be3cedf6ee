"""The one figure style: colour-blind-safe, with spread over seeds drawn the same way everywhere."""

from collections.abc import Iterable
from typing import Any

import matplotlib as mpl
import matplotlib.style
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
from numpy.typing import NDArray

BLUE, ORANGE, GREEN, RED, PURPLE, BROWN, PINK, GREY, _, SKY = sns.color_palette("colorblind")
COLOURS = [BLUE, ORANGE, GREEN, RED, PURPLE, BROWN, SKY, PINK]
REFERENCE: dict[str, Any] = {"color": "0.35", "linestyle": ":", "linewidth": 1.2}
FONTS = r"^(font|mathtext)\.|^text\.(usetex|latex)|(font|label|title)(size|weight)$"
POINTS = 9.6  # seaborn's size of text for a paper

_ours: dict[str, Any] = {}  # the settings that `use` last made, to tell them from a reader's


def use() -> None:
    """Apply the style over any other, but for the fonts and their sizes that a reader has set.

    Figures keep a white ground, to read on a dark page too.
    """
    chosen = {
        name: value
        for name, value in mpl.rcParams.find_all(FONTS).items()
        if value not in (mpl.rcParamsDefault[name], _ours.get(name))
    }
    mpl.style.use("default")
    details = {
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.titlesize": "medium",
        "font.sans-serif": mpl.rcParamsDefault["font.sans-serif"],
        "legend.frameon": False,
        "lines.linewidth": 1.6,
        "lines.markersize": 4.5,
    }
    scale = chosen.get("font.size", 1.1 * POINTS) / POINTS
    sns.set_theme("paper", "ticks", COLOURS, font_scale=scale, rc=details | chosen)
    _ours.clear()
    _ours.update({name: mpl.rcParams[name] for name in mpl.rcParams if name not in chosen})


def panels(rows: int = 1, columns: int = 1, *, height: float = 2.6, **shared: Any) -> Any:
    """A page-wide figure, and its axes as a (rows, columns) array."""
    width = 6.8 if columns == 1 else 8
    figure = Figure(figsize=(width, rows * height + 0.35), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **shared)


def band(ax: Axes, data: pd.DataFrame, x: str, y: str, centre: str = "mean", **line: Any) -> None:
    """The mean of y over seeds as a line, shaded from the lowest seed to the highest."""
    if data[y].isna().all():
        ax.text(0.5, 0.5, "not measured", ha="center", va="center", transform=ax.transAxes)
        return
    scale, labels = ax.yaxis.get_transform(), {"xlabel": ax.get_xlabel(), "ylabel": ax.get_ylabel()}

    def estimate(scaled: pd.Series) -> float:  # on a logarithmic axis, seaborn gives logarithms
        values = scale.inverted().transform(scaled.to_numpy())
        return float(scale.transform([getattr(np, centre)(values)])[0])

    sns.lineplot(
        x=data[x].to_numpy(),
        y=data[y].to_numpy(),
        estimator=estimate,
        errorbar=lambda seeds: (seeds.min(), seeds.max()),
        err_kws={"linewidth": 0, "gid": line.get("label")},
        legend=False,
        ax=ax,
        **{"markeredgewidth": 1, "markeredgecolor": "auto", **line},
    )
    ax.set(**labels)


def ticks_at(ax: Axes, values: Iterable[float]) -> None:
    """Label the horizontal axis at the values that were tried, and nowhere else."""
    ticks = sorted(set(values))
    ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    ax.set_xticks([], minor=True)


def plain_logarithms(figure: Figure) -> None:
    """Label short logarithmic axes as 0.02 and 0.05, where Matplotlib would write 2 x 10^-2."""
    for axis in (axis for ax in figure.axes for axis in (ax.xaxis, ax.yaxis)):
        low, high = sorted(axis.get_view_interval())
        if isinstance(axis.get_major_locator(), LogLocator) and low > 1e-5 and high < 100 * low:
            ticks = LogLocator(subs=(1, 2, 5)) if high > 5 * low else MaxNLocator(5)
            axis.set(major_locator=ticks, major_formatter="{x:g}", minor_formatter=NullFormatter())


def legend(figure: Figure, columns: int = 4) -> None:
    """One legend for all panels, below them and so clear of the data."""
    entries: dict[str, Any] = {}
    for ax in figure.axes:
        handles, labels = ax.get_legend_handles_labels()
        entries.update(zip(labels, handles, strict=True))
    figure.legend(list(entries.values()), list(entries), loc="outside lower center", ncols=columns)


def heat_map(ax: Axes, matrix: NDArray[np.float64], **colours: Any) -> None:
    """A matrix with its rows and columns numbered from 1."""
    rows, columns = matrix.shape
    labels = {"xticklabels": False, "yticklabels": False}
    sns.heatmap(matrix, ax=ax, cbar=False, square=True, rasterized=True, **labels, **colours)
    for axis, size in ((ax.xaxis, columns), (ax.yaxis, rows)):
        locator = MaxNLocator(size if size <= 8 else 5, integer=True)
        ticks = [tick for tick in locator.tick_values(1, size) if 1 <= tick <= size]
        axis.set_ticks([tick - 0.5 for tick in ticks], [f"{tick:g}" for tick in ticks])


def blank(ax: Axes, why: str = "no run to show") -> None:
    """Mark a panel that has nothing to draw."""
    ax.text(0.5, 0.5, why, ha="center", va="center", transform=ax.transAxes)
    ax.set(xticks=[], yticks=[])
