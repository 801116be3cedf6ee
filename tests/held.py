"""Reads back what a figure draws or a table shows, and lists what its download lacks.

A download holds a mark if its points are among its rows, or among the means or medians of rows that
its own columns pick out. So two series that no column tells apart are not held. Guides with no
label, colours that stand for classes, and photographs are not read. A table's numbers may also be
standard deviations or counts of such rows.
"""

import io
import re
from decimal import Decimal
from functools import cache
from itertools import combinations, product

import numpy as np
import pandas as pd
from matplotlib.category import StrCategoryLocator
from matplotlib.collections import LineCollection, PathCollection, PolyCollection
from matplotlib.colors import ListedColormap
from matplotlib.container import BarContainer
from matplotlib.lines import AxLine
from matplotlib.ticker import FixedLocator
from scipy.spatial import KDTree

TOLERANCE, TINY = 1e-5, 1e-10  # a relative error, which becomes an absolute one below TINY
MOST_LABELS, MOST_VALUES = 4, 40  # the columns that pick out a series, and the values of each
# A number that stands by itself, and so not the 3 of "P3".
NUMBER = re.compile(r"(?<![\w.])-?\d+(?:,\d{3}(?!\d))*(?:\.\d+)?(?:e[-+]?\d{1,3})?%?(?!\.?\w)")


def named(artist):
    label = getattr(artist, "get_gid", str)() or artist.get_label() or "_"
    return "" if label.startswith("_") else label


def lines(ax):
    for line in ax.lines:
        x, y = np.asarray(line.get_xydata()).T
        if isinstance(line, AxLine):
            continue
        if line.get_transform() is ax.transData:
            joined = line.get_linestyle() != "None" and len(set(x)) == len(x)
            yield "line" if joined else "points", line, {"x": x, "y": y}
        elif named(line) and line.get_transform() is ax.get_yaxis_transform():
            yield "level", line, {"y": y}
        elif named(line) and line.get_transform() is ax.get_xaxis_transform():
            yield "level", line, {"x": x}


def marks(ax):
    """Each mark of a panel: its kind, its artist, and its coordinates."""
    yield from lines(ax)
    for bars in (group for group in ax.containers if isinstance(group, BarContainer)):
        x, y = np.reshape([bar.get_center() for bar in bars], (-1, 2)).T
        upright = bars.orientation == "vertical"
        yield "bars", bars, {"x": x, "y": bars.datavalues} if upright else {"x": bars.datavalues}
    for drawn in (*ax.collections, *ax.images):
        if isinstance(drawn, PathCollection):
            x, y = np.ma.filled(drawn.get_offsets(), np.nan).T
            yield "points", drawn, {"x": x, "y": y}
        elif (cells := drawn.get_array()) is not None:
            classes = isinstance(drawn.cmap, ListedColormap) and drawn.cmap.N < 20
            if cells.ndim <= 2 and not classes:
                yield (
                    "heat map",
                    drawn,
                    {"value": np.ma.filled(cells.astype(float), np.nan).ravel()},
                )
        elif isinstance(drawn, PolyCollection | LineCollection) and drawn.get_paths():
            x, y = np.vstack([path.vertices for path in drawn.get_paths()]).T
            if drawn.get_transform() is ax.transData:
                yield "range", drawn, {"x": x, "y": y}


def ticks(axis):
    """What an axis's positions stand for, and the numbers on its ticks if those say otherwise.

    The first is a function, or None where positions only count, as on bars or a heat map.
    """
    at = np.asarray(axis.get_ticklocs(), float)
    texts = [str(text).replace("−", "-") for text in axis.major.formatter.format_ticks(at)]
    values = pd.to_numeric(pd.Series(texts), errors="coerce")
    fixed = isinstance(axis.major.locator, FixedLocator | StrCategoryLocator)
    if not (fixed and any(texts)) or np.allclose(values, at, rtol=0.01):
        return np.asarray, []
    logarithms = at.max() < 100 and np.allclose(values, 10**at, rtol=0.01)
    return (lambda x: 10 ** np.asarray(x)) if logarithms else None, values.dropna().tolist()


def scaled(values):
    return np.arcsinh(np.asarray(values, float) / TINY)


class View:
    """A table's numeric columns, on a scale where a distance is a relative error."""

    def __init__(self, frame):
        self.columns = dict(zip(frame, scaled(frame).T, strict=True))
        self.sorted = {name: np.sort(values) for name, values in self.columns.items()}

    def having(self, values, tolerance=TOLERANCE):
        """The columns that have each of the values."""
        low, high = scaled(values) - tolerance, scaled(values) + tolerance
        return [
            k for k, x in self.sorted.items() if all(x.searchsorted(low) < x.searchsorted(high))
        ]

    def has(self, points):
        """Whether, in some choice of columns, each of the points is a row."""
        for names in product(*map(self.having, points.T)):
            rows = np.column_stack([self.columns[name] for name in names])
            tree = KDTree(np.unique(rows[np.isfinite(rows).all(1)], axis=0))
            if tree.query(scaled(points), p=np.inf)[0].max() <= TOLERANCE:
                return True
        return False


class Table:
    def __init__(self, frame):
        self.frame, self.numbers = frame, frame.select_dtypes(["number", "bool"]).astype(float)
        self.rows, self.view = View(self.numbers), cache(self._view)
        self.codes = {name: pd.factorize(frame[name])[0] for name in frame}
        most = min(MOST_VALUES, len(frame) / 2)
        distinct = {
            codes.tobytes(): name
            for name, codes in self.codes.items()
            if name not in self.numbers or 1 < len(set(codes)) <= most
        }
        self.labels = list(distinct.values())

    def _view(self, keys, centre):
        by = [self.codes[key] for key in keys] or np.zeros(len(self.frame))
        return View(self.numbers.groupby(by).agg(centre))

    def holds(self, points, *, curve):
        """A curve has one point for each x, so its rows must be told from all others."""
        if not curve and self.rows.has(points):
            return True
        along = [[name] for name in self.rows.having(points[:, 0])]
        return any(
            self.view(frozenset([*first, *labels]), centre).has(points)
            for count in range(MOST_LABELS + 1)
            for labels in combinations(self.labels, count)
            for first, centre in product([*along, []], ("mean", "median"))
        )

    def summaries(self):
        """The means, medians, deviations and counts of rows, for each choice of labels."""
        for count in range(MOST_LABELS + 1):
            for labels in combinations(self.labels, count):
                by = [self.codes[label] for label in labels] or np.zeros(len(self.frame))
                groups = self.numbers.groupby(by)
                yield np.append(groups.size(), 0)  # a group with no rows is not listed
                for statistic in ("mean", "median", "std", "count"):
                    yield groups.agg(statistic).to_numpy(float)


def numbers_in(text):
    """Each number in a text: as it is written, its value, and the most that rounding hides."""
    for written in NUMBER.findall(text.replace("−", "-")):
        value = Decimal(written.replace(",", "").removesuffix("%")).scaleb(-2 * ("%" in written))
        yield written, float(value), float(f"0.5000001e{value.as_tuple().exponent}")


def table_lacks(lines, csv):
    """The numbers in a table's rows, given as text below a header, that its download lacks.

    Among all summaries, some would match a number by chance. So one summary must hold all that
    the download does not of the like numbers in a column, or in a row.
    """
    table, (header, *rows) = Table(pd.read_csv(io.StringIO(csv), low_memory=False)), lines
    shown = pd.DataFrame(
        [
            (row, column, place, *number)
            for row, cells in enumerate(rows)
            for column, cell in enumerate(cells)
            for place, number in enumerate(numbers_in(cell))
        ],
        columns=["row", "column", "place", "written", "value", "slack"],
    )
    low, high = (shown.value - shown.slack).to_numpy(), (shown.value + shown.slack).to_numpy()

    def among(values):
        ordered = np.sort(values, axis=None)
        return ordered.searchsorted(low) < ordered.searchsorted(high, "right")

    texts = {*table.frame, *map(str, table.frame.drop(columns=list(table.numbers)).stack())}
    plain = among([value for text in texts for _, value, _ in numbers_in(text)])
    plain |= among(table.numbers.to_numpy())
    held = plain.copy()
    series = [
        shown.groupby(by).ngroup().to_numpy() for by in (["column", "place"], ["row", "place"])
    ]
    for values in table.summaries():
        if held.all():
            break
        found = among(values)
        for codes in series:
            held |= ~np.isin(codes, codes[~(found | plain)])
    return [
        f"under {header[column]!r}: {', '.join(own.written)}"
        for column, own in shown[~held].groupby("column")
    ]


def figure_lacks(figure, csv, seeds=(), nudged=None):
    """What a figure draws that its table, given as the text of the download, does not hold."""
    table, found = Table(pd.read_csv(io.StringIO(csv), low_memory=False)), []
    if len(seeds) > 1 and "seed" not in table.frame:
        found.append(f"a column `seed`, for its {len(seeds)} seeds")
    if any(name.lower().startswith("unnamed") or name.isdigit() for name in table.frame):
        found.append("a name for each column")
    for panel, ax in enumerate((ax for ax in figure.axes if ax.get_label() != "<colorbar>"), 1):
        meaning = {"value": np.asarray}
        for name, axis in {"x": ax.xaxis, "y": ax.yaxis}.items():
            meaning[name], values = ticks(axis)
            if values and not table.rows.having(values, 0.01):
                found.append(f"panel {panel}: the values on its {name} axis, {values[0]:g} and on")
        for kind, artist, coordinates in marks(ax):
            real = {name: meaning[name](x) for name, x in coordinates.items() if meaning[name]}
            real = {name: x for name, x in real.items() if (kind, name) != nudged}
            points = pd.DataFrame(real, dtype=float).replace([np.inf, -np.inf], np.nan).dropna()
            curve = kind == "line" and len(real) == 2
            if len(points) and not table.holds(points.to_numpy(), curve=curve):
                spans = (f"{k} from {x.min():.4g} to {x.max():.4g}" for k, x in points.items())
                what = f"{kind} {named(artist)!r}" if named(artist) else kind
                found.append(f"panel {panel}: {what}, with {' and '.join(spans)}")
    return list(dict.fromkeys(found))
