"""The one figure style: colour-blind-safe, with spread over seeds drawn the same way everywhere."""

from collections.abc import Iterable
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
from numpy.typing import NDArray

# seaborn's "colorblind" palette
BLUE, ORANGE, GREEN, RED = map(to_rgb, ("#0173b2", "#de8f05", "#029e73", "#d55e00"))
PURPLE, BROWN, PINK = map(to_rgb, ("#cc78bc", "#ca9161", "#fbafe4"))
GREY, SKY = map(to_rgb, ("#949494", "#56b4e9"))
COLOURS = [BLUE, ORANGE, GREEN, RED, PURPLE, BROWN, SKY, PINK]
INK = "0.15"
REFERENCE: dict[str, Any] = {"color": "0.35", "linestyle": ":", "linewidth": 1.2}


def use() -> None:
    """Apply the style. Figures keep a white ground, so that they read on a dark page too."""
    mpl.rc("axes", axisbelow=True, edgecolor=INK, labelcolor=INK, linewidth=1, titlesize="medium")
    mpl.rc("axes", prop_cycle=cycler(color=COLOURS))
    mpl.rc("axes.spines", top=False, right=False)
    mpl.rc("font", family="DejaVu Sans", size=10.56)
    mpl.rc("grid", color="0.8")
    mpl.rc("legend", fontsize=9.68, frameon=False)
    mpl.rc("lines", linewidth=1.6, markersize=4.5, solid_capstyle="round")
    mpl.rc("patch", edgecolor="white", force_edgecolor=True, linewidth=0.8)
    mpl.rc("text", color=INK)
    mpl.rc("xtick", color=INK, labelsize=9.68)
    mpl.rc("ytick", color=INK, labelsize=9.68)
    mpl.rc("xtick.major", size=4.8, width=1)
    mpl.rc("ytick.major", size=4.8, width=1)
    mpl.rc("xtick.minor", size=3.2, width=0.8)
    mpl.rc("ytick.minor", size=3.2, width=0.8)


def panels(rows: int = 1, columns: int = 1, *, height: float = 2.6, **shared: Any) -> Any:
    """A page-wide figure, and its axes as a (rows, columns) array."""
    width = 6.8 if columns == 1 else 8
    figure = Figure(figsize=(width, rows * height + 0.35), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **shared)


def band(ax: Axes, data: pd.DataFrame, x: str, y: str, centre: str = "mean", **line: Any) -> None:
    """The mean of y over seeds as a line, shaded from the lowest seed to the highest."""
    spread = data.dropna(subset=y).groupby(x)[y].agg([centre, "min", "max"])
    (drawn,) = ax.plot(spread.index, spread[centre], **line)
    colour = drawn.get_color()
    ax.fill_between(spread.index, spread["min"], spread["max"], color=colour, alpha=0.2, lw=0)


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


def attention_map(ax: Axes, S: NDArray[np.float64], *, top: float | None = None) -> None:
    """A D x D attention matrix with groups numbered from 1. The colour bar marks 1/D."""
    D = len(S)
    top = top or max(float(S.max()), 1.25 / D)
    edges = (0.5, D + 0.5, D + 0.5, 0.5)
    image = ax.imshow(S, vmin=0, vmax=top, cmap="viridis", extent=edges, interpolation="nearest")
    ax.set(xlabel="query $j$", ylabel="group attended to")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(D if D <= 8 else 5, integer=True))
    ax.spines[:].set_visible(False)
    beyond = "max" if S.max() > top else "neither"
    bar = ax.figure.colorbar(image, cax=ax.inset_axes((1.05, 0, 0.05, 1)), extend=beyond)
    ticks = [t for t in MaxNLocator(5).tick_values(0, top) if abs(t - 1 / D) > 0.08 * top]
    ticks = [tick for tick in ticks if tick <= top]
    bar.set_ticks([*ticks, 1 / D], labels=[*(f"{tick:.2g}" for tick in ticks), "$1/D$"])
    bar.ax.axhline(1 / D, color="white", linewidth=1.5)


def matrix_rows(S: NDArray[np.float64], **labels: Any) -> pd.DataFrame:
    """An attention matrix as rows for download."""
    key, query = np.indices(S.shape).reshape(2, -1) + 1
    return pd.DataFrame({**labels, "group": key, "query": query, "mean_attention": S.ravel()})


def blank(ax: Axes) -> None:
    """Mark a panel that has no finished run."""
    ax.text(0.5, 0.5, "no run to show", ha="center", va="center", transform=ax.transAxes)
    ax.set(xticks=[], yticks=[])
