"""Reads each figure back from its picture, and lists what its table lacks.

    python tests/drawn.py pca/eigenvalues sparse/cifar    # executes these chapters, and no more
    python tests/drawn.py build --pdf                     # checks a `tfpaper build` as it runs

A table holds a mark if its points are among the table's rows, or among the means or medians of
rows that the table's own columns pick out. So two series that no column tells apart are not held.
Guides with no label, colours that stand for classes, and photographs are not read.
"""

import io
import json
import os
import subprocess
import sys
import tempfile
from functools import cache
from itertools import combinations, product
from pathlib import Path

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
# Marks that a figure moves aside so that they can be seen, with the coordinate that is not data.
NUDGED = {"pca-figure-5": ("points", "x"), "pca-tables-passes": ("line", "y")}
REPORTS = "DRAWN_REPORTS"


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


def lacks(figure, csv, seeds=(), nudged=None):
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


def watch():
    """In a chapter's kernel, write a report on each figure as it is shown."""
    from tfpaper.report import Chapter, tables

    show = Chapter._exhibit

    def checked(self, anchor, runs, caption, numbers, **parts):
        show(self, anchor, runs, caption, numbers, **parts)
        if anchor in self.figures:
            seeds = runs.seeds if runs else ()
            found = lacks(self.figures[anchor], tables.csv(numbers), seeds, NUDGED.get(anchor))
            report = [self.name, anchor, list(map(str, numbers.columns)), found]
            Path(os.environ[REPORTS], f"{anchor}.json").write_text(json.dumps(report))

    Chapter._exhibit = checked


def execute(names):
    """Execute chapters as a plain build does, and count those that fail."""
    from tfpaper import locations
    from tfpaper._engine.site.execute import execute
    from tfpaper.errors import TfpaperError
    from tfpaper.plans import notebooks

    book, failed = locations.book(), 0
    for name in (notebooks.chapter_name(name, book) for name in names):
        try:
            execute(name, notebooks.chapters(book)[name], {}, as_published=True)
        except TfpaperError as error:
            print(f"{error}\nIts later figures are not checked.")
            failed += 1
    return failed


def main(words):
    with tempfile.TemporaryDirectory() as folder:
        start = Path(folder, "start.py")  # IPython runs it as each kernel starts
        start.write_text(
            f"__import__('runpy').run_path({str(Path(__file__).resolve())!r})['watch']()"
        )
        os.environ.update({REPORTS: folder, "PYTHONSTARTUP": str(start)})
        if {"build", "publish", "run"} & set(words):
            failed = subprocess.call([sys.executable, "-m", "tfpaper", *words])
        else:
            failed = execute(words)
        reports = sorted(json.loads(path.read_text()) for path in Path(folder).glob("*.json"))
    lacking = [report for report in reports if report[-1]]
    for chapter, anchor, columns, found in lacking:
        print(f"{chapter}, {anchor}: its table ({', '.join(columns)}) lacks", *found, sep="\n  ")
    print(f"{len(reports) - len(lacking)} of {len(reports)} figures have a whole table.")
    return 1 if failed or lacking or not reports else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
