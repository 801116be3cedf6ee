"""The points of a figure, read back from the figure itself, so that none can be left out."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import AxLine, Line2D


def _line(ax: Axes, line: Line2D) -> dict[str, Any]:
    """A line's points. One that runs right across the panel has only an x, or only a y."""
    if isinstance(line, AxLine):
        x, y = np.array([line.get_xy1(), line.get_xy2()]).T
    elif line.get_transform() is ax.get_yaxis_transform():
        return {"y": np.asarray(line.get_ydata())[:1]}
    elif line.get_transform() is ax.get_xaxis_transform():
        return {"x": np.asarray(line.get_xdata())[:1]}
    else:
        x, y = np.asarray(line.get_xydata()).T
    return {"x": x, "y": y}


def _series(ax: Axes) -> Iterator[tuple[Any, dict[str, Any]]]:
    for line in ax.lines:
        yield line, _line(ax, line)
    for bars in (group for group in ax.containers if hasattr(group, "datavalues")):
        yield bars, {"x": [bar.get_center()[0] for bar in bars], "y": vars(bars)["datavalues"]}
    for drawn in (*ax.collections, *ax.images):
        if isinstance(drawn, PolyCollection) and drawn.get_paths():
            edge = pd.DataFrame(np.vstack([path.vertices for path in drawn.get_paths()]))
            ends = edge.groupby(0)[1].agg(low="min", high="max")
            yield drawn, {"x": ends.index, **ends}
        elif (cells := drawn.get_array()) is not None and cells.ndim == 2:
            row, column = np.indices(cells.shape).reshape(2, -1) + 1
            yield drawn, {"row": row, "column": column, "value": cells.ravel()}


def points(figure: Figure) -> pd.DataFrame:
    """A row for each point of every line, band, bar and heat map. Panels count from 1."""
    frames = []
    for panel, ax in enumerate((ax for ax in figure.axes if ax.get_label() != "<colorbar>"), 1):
        where = {
            "panel": panel,
            "title": ax.get_title(),
            "axes": f"{ax.get_xlabel()}; {ax.get_ylabel()}",
        }
        for index, (artist, columns) in enumerate(_series(ax), 1):
            gid = getattr(artist, "get_gid", str)()  # a band has its line's label there
            label = gid or artist.get_label() or "_"
            name = f"unnamed {index}" if label.startswith("_") else label
            frames.append(pd.DataFrame({**where, "series": name, **columns}))
    return pd.concat(frames) if frames else pd.DataFrame()
