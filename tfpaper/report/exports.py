"""A figure or table in the forms that a reader takes away, and a figure laid out for a phone."""

import base64
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import matplotlib as mpl
import pandas as pd
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from pylatexenc.latexencode import unicode_to_latex

from tfpaper import markdown

PAGE_CHARACTERS = 66  # about what a line of an article holds
DPI = 170
NARROW_INCHES = 4.0  # on a phone, text is then about 12 pixels high
_UNDATED: dict[str, dict[str, Any]] = {
    "png": {"Software": None},
    "pdf": {"CreationDate": None},
    "svg": {"Date": None},
}


@contextmanager
def laid_out(figure: Figure, dpi: float = DPI) -> Iterator[Figure]:
    """Lay a figure out once. While it has a layout engine, each save draws it twice."""
    engine, usual = figure.get_layout_engine(), figure.dpi
    FigureCanvasAgg(figure)  # it keeps its renderer, and with that the sizes of all texts
    figure.set_dpi(dpi)
    try:
        if engine:
            engine.execute(figure)
        figure.set_layout_engine(None)
        yield figure
    finally:
        figure.set_layout_engine(engine)
        figure.set_dpi(usual)


def encoded(figure: Figure, kind: str = "png") -> str:
    """A figure as PNG, PDF or SVG, in base 64. Journals refuse Matplotlib's usual Type 3 fonts."""
    with mpl.rc_context({"pdf.fonttype": 42, "svg.hashsalt": "tfpaper"}):
        figure.savefig(buffer := io.BytesIO(), format=kind, dpi=DPI, metadata=_UNDATED[kind])
    return base64.b64encode(buffer.getvalue()).decode()


def _entries(legend: Any) -> tuple[list[Any], list[str]]:
    return legend.legend_handles, [text.get_text() for text in legend.get_texts()]


def narrow(wide: Figure) -> Figure:
    """A copy with its panels in one column, each with the labels that it used to share."""
    figure = deepcopy(wide)
    places = {ax: place for ax in figure.axes if (place := ax.get_subplotspec())}
    grid = figure.add_gridspec(len(places), 1)
    for index, (ax, place) in enumerate(places.items()):
        row = [other for other in places if places[other].rowspan == place.rowspan]
        column = [other for other in places if places[other].colspan == place.colspan]
        if len(titles := {other.get_title() for other in row} - {""}) == 1:
            ax.set_title(titles.pop())
        ax.set_ylabel(ax.get_ylabel() or row[0].get_ylabel())
        ax.set_xlabel(ax.get_xlabel() or column[-1].get_xlabel())
        ax.tick_params(which="both", labelleft=True, labelbottom=True)
        if (legend := ax.get_legend()) and max(map(len, _entries(legend)[1]), default=0) > 12:
            ax.legend(*_entries(legend), loc="upper center", bbox_to_anchor=(0.5, -0.3))
        for image in (
            *ax.images,
            *ax.collections,
        ):  # a colour bar that has a place of its own would be left behind
            if image.colorbar and image.colorbar.ax in figure.axes:
                image.colorbar.remove()
                figure.colorbar(image, cax=ax.inset_axes((1.05, 0, 0.05, 1)))
        ax.set_subplotspec(grid[index])
    height = 2.5 * len(places) if len(places) > 1 else wide.get_figheight() - 0.3
    legends, figure.legends = figure.legends, []
    for handles, labels in map(_entries, legends):
        columns = 1 if max(map(len, labels), default=0) > 20 else 2
        figure.legend(handles, labels, loc="outside lower center", ncols=columns)
        height += 0.2 * len(labels) / columns
    figure.set_size_inches(NARROW_INCHES, height + sum(bool(ax.get_legend()) for ax in places) / 2)
    return figure


def figure_files(figure: Figure, kinds: Sequence[str], *, reflow: bool) -> dict[str, str]:
    """A figure in each kind of file, and with `reflow` as a PNG for a phone, by suffix."""
    with laid_out(figure):
        files = {f".{kind}": encoded(figure, kind) for kind in kinds}
    if reflow:
        with laid_out(narrow(figure)) as column:
            files["-narrow.png"] = encoded(column)
    return files


def with_index(frame: pd.DataFrame) -> pd.DataFrame:
    """A table with its index among the columns, unless that only counts the rows."""
    counts = pd.api.types.is_integer_dtype(frame.index) and frame.index.name is None
    return frame if counts else frame.reset_index(allow_duplicates=True)


def as_text(frame: pd.DataFrame) -> list[list[str]]:
    """A table's header and rows as plain text."""
    frame = with_index(frame)
    names = (name if isinstance(name, tuple) else [name] for name in frame.columns)
    header = [" ".join(map(str, parts)).strip() for parts in names]
    rows = frame.astype(object).where(frame.notna(), None).itertuples(index=False)
    return [header, *([markdown.cell(value) for value in row] for row in rows)]


def _column_types(lines: Sequence[Sequence[str]]) -> str:
    """Columns wrap, the widest first and never within a word, until the table fits a page."""
    columns = list(zip(*lines, strict=True))
    whole = [max(map(len, column)) for column in columns]
    words = [max(map(len, " ".join(column).split()), default=0) for column in columns]
    room = PAGE_CHARACTERS - 2 * len(columns)
    for most in range(max(whole), -1, -1):
        widths = [min(full, max(word, most)) for full, word in zip(whole, words, strict=True)]
        if sum(widths) <= room:
            break
    return "".join(
        "l" if width == full else rf">{{\raggedright\arraybackslash}}p{{{0.53 * width:.1f}em}}"
        for width, full in zip(widths, whole, strict=True)
    )


def latex(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    r"""A table of plain text as a tabular, which is never wider than the line.

    >>> print(latex(["|cos|", "a_b"], [["1 ± 2", "5%"]]).splitlines()[6])
    {}1 \ensuremath{\pm} 2 & 5\% \\
    """

    def line(cells: Sequence[str]) -> str:
        options = {"replacement_latex_protection": "braces", "unknown_char_warning": False}
        texts = (unicode_to_latex(" ".join(cell.split()), **options) for cell in cells)
        # After the line before, a first [ or * would be read as an option.
        return "{}" + " & ".join(texts).replace("|", "$|$") + r" \\"

    top = [
        r"% needs \usepackage{array,booktabs,graphicx}",
        r"\noindent\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{_column_types([header, *rows])}}}",
    ]
    body = [r"\toprule", line(header), r"\midrule", *map(line, rows), r"\bottomrule"]
    return "\n".join([*top, *body, "\\end{tabular}}\n"])
