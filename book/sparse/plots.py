"""The picture of attention that the group-sparse chapters share, and its numbers."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from tfpaper.arrays import Array
from tfpaper.report import style


def attention_map(ax: Axes, S: Array, *, top: float | None = None) -> None:
    """An attention matrix whose columns are queries. The colour bar marks the uniform level."""
    if np.isnan(S).all():
        style.blank(ax, "this model shows no attention")
        return
    uniform = 1 / len(S)
    top = top or max(float(S.max()), 1.25 * uniform)
    style.heat_map(ax, S, vmin=0, vmax=top, cmap="viridis")
    ax.set(xlabel="query $j$", ylabel="group attended to")
    beyond = "max" if S.max() > top else "neither"
    bar = ax.figure.colorbar(
        ax.collections[0], cax=ax.inset_axes((1.05, 0, 0.05, 1)), extend=beyond
    )
    ticks = [t for t in MaxNLocator(5).tick_values(0, top) if abs(t - uniform) > 0.08 * top]
    ticks = [tick for tick in ticks if tick <= top]
    bar.set_ticks([*ticks, uniform], labels=[*(f"{tick:.2g}" for tick in ticks), f"1/{len(S)}"])
    bar.ax.axhline(uniform, color="white", linewidth=1.5)


def matrix_rows(S: Array, **labels: Any) -> pd.DataFrame:
    """An attention matrix as rows for download."""
    key, query = np.indices(S.shape).reshape(2, -1) + 1
    return pd.DataFrame({**labels, "group": key, "query": query, "mean_attention": S.ravel()})
