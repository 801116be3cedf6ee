"""A figure in the forms that a reader takes away, and laid out for a phone or a paper's column."""

import base64
import io
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from itertools import pairwise
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.gridspec import SubplotSpec
from matplotlib.text import Text

DPI, NARROW_DPI = 170, 210
COLUMN_INCHES, PANEL_INCHES = 3.25, 2.0
TALLEST_INCHES = 8.0  # what leaves room for a caption on a page
TITLE_CHARACTERS = 40
MOST_ROWS = 6  # of panels in that height
SHRINK, SMALLEST_POINTS = 0.8, 7  # on a phone, text is then about 12 pixels high
_UNDATED: dict[str, dict[str, Any]] = {
    "png": {"Software": None},
    "pdf": {"CreationDate": None},
    "svg": {"Date": None},
}


def _turn_crowded_ticks(figure: Figure) -> bool:
    """Stand the labels of a horizontal axis on end where they overlap. Say whether any did."""

    def crowded(ax: Axes) -> bool:
        ax.apply_aspect()
        low, high = sorted(ax.get_xlim())
        shown = [text for text in ax.get_xticklabels() if low <= text.get_position()[0] <= high]
        boxes = (text.get_window_extent() for text in shown if not text.get_rotation())
        return any(one.fully_overlaps(other) for one, other in pairwise(boxes))

    turned = list(filter(crowded, figure.axes))
    for ax in turned:
        ax.tick_params("x", labelrotation=90)
    return bool(turned)


@contextmanager
def laid_out(figure: Figure, dpi: float = DPI) -> Iterator[Figure]:
    """Lay a figure out once. While it has a layout engine, each save draws it twice."""
    engine, usual = figure.get_layout_engine(), figure.dpi
    FigureCanvasAgg(figure)  # it keeps its renderer, and with that the sizes of all texts
    figure.set_dpi(dpi)
    try:
        if engine:
            engine.execute(figure)
            if figure.get_figwidth() == COLUMN_INCHES and _turn_crowded_ticks(figure):
                engine.execute(figure)
        figure.set_layout_engine(None)
        yield figure
    finally:
        figure.set_layout_engine(engine)
        figure.set_dpi(usual)


def encoded(figure: Figure, kind: str = "png", dpi: float = DPI) -> str:
    """A figure as PNG, PDF or SVG, in base 64. Journals refuse Matplotlib's usual Type 3 fonts."""
    with mpl.rc_context({"pdf.fonttype": 42, "svg.hashsalt": "tfpaper"}):
        figure.savefig(buffer := io.BytesIO(), format=kind, dpi=dpi, metadata=_UNDATED[kind])
    return base64.b64encode(buffer.getvalue()).decode()


def _entries(legend: Any) -> tuple[list[Any], list[str]]:
    return legend.legend_handles, [text.get_text() for text in legend.get_texts()]


def _panels(figure: Figure) -> dict[SubplotSpec, list[Axes]]:
    """The axes at each place of a figure's grid: a panel, and then any with its second scale."""
    panels: dict[SubplotSpec, list[Axes]] = {}
    for ax in figure.axes:
        if place := ax.get_subplotspec():
            panels.setdefault(place, []).append(ax)
    return panels


def _inset_colour_bars(figure: Figure) -> None:
    """A colour bar that has a place of its own would be left behind when its panel moves."""
    for ax in list(figure.axes):
        for image in (*ax.images, *ax.collections):
            if (bar := image.colorbar) and bar.ax in figure.axes:
                label = bar.ax.get_ylabel() or bar.ax.get_xlabel()
                scale: dict[str, Any] = {"ticks": bar.locator, "format": bar.formatter}
                bar.remove()
                ax.set_anchor("C")
                inset = ax.inset_axes((1.05, 0, 0.05, 1))
                figure.colorbar(image, cax=inset, label=label, extend=bar.extend, **scale)


def _label_each(panels: dict[SubplotSpec, Axes]) -> None:
    """Give each panel the title and the labels that it shared with its row and its column."""
    for place, ax in panels.items():
        row = [panels[other] for other in panels if other.rowspan == place.rowspan]
        column = [panels[other] for other in panels if other.colspan == place.colspan]
        if len(titles := {other.get_title() for other in row} - {""}) == 1:
            ax.set_title(titles.pop())
        ax.set_ylabel(ax.get_ylabel() or row[0].get_ylabel())
        ax.set_xlabel(ax.get_xlabel() or column[-1].get_xlabel())
        ax.tick_params(which="both", labelleft=True, labelbottom=True)


def _smaller(size: float | str) -> float:
    return max(SHRINK * FontProperties(size=size).get_size_in_points(), SMALLEST_POINTS)


def _shrink_text(figure: Figure) -> None:
    """Ticks that are made later take their size from the axis, and not from a text."""
    sizes = {text: text.get_fontsize() for text in figure.findobj(Text)}
    for axis in (axis for ax in figure.findobj(Axes) for axis in (ax.xaxis, ax.yaxis)):
        axis.set_tick_params("both", labelsize=_smaller(axis.majorTicks[0].label1.get_fontsize()))
    for text, size in sizes.items():
        text.set_fontsize(_smaller(size))


def _legends_below(figure: Figure) -> float:
    """Move the legends that a narrow figure has no room for. Return the inches that they need."""
    size, height = _smaller(mpl.rcParams["legend.fontsize"]), 0.0
    for ax in figure.axes:
        if legend := ax.get_legend():
            handles, labels = _entries(legend)
            if max(map(len, labels), default=0) > 12:
                below = 0.5, -0.3
                ax.legend(handles, labels, loc="upper center", bbox_to_anchor=below, fontsize=size)
                height += 0.16 * len(labels)
    legends, figure.legends = figure.legends, []
    for handles, labels in map(_entries, legends):
        columns = 1 if max(map(len, labels), default=0) > 20 else 2
        figure.legend(handles, labels, loc="outside lower center", ncols=columns, fontsize=size)
        height += 0.16 * len(labels) / columns
    return height


def narrow(wide: Figure, columns: int = 1) -> Figure:
    """A copy that is as wide as one of a paper's two columns, with its panels one below another."""
    figure = deepcopy(wide)
    figure.set_layout_engine("constrained")
    _inset_colour_bars(figure)
    panels = _panels(figure)
    _label_each({place: ax for place, (ax, *_) in panels.items()})
    rows = max(1, -(-len(panels) // columns))
    grid = figure.add_gridspec(rows, columns)
    for index, axes in enumerate(panels.values()):
        for ax in axes:
            ax.set_subplotspec(grid[index])
            if "$" not in (title := ax.get_title()):  # a formula must not be broken
                ax.title.set_text(textwrap.fill(title, TITLE_CHARACTERS // columns))
    _shrink_text(figure)
    height = PANEL_INCHES * rows / columns if rows > 1 else SHRINK * (wide.get_figheight() - 0.3)
    figure.set_size_inches(COLUMN_INCHES, height + _legends_below(figure))
    return figure


def _for_a_page(wide: Figure, tall: Figure) -> Figure:
    """A narrow figure with its panels made lower, or put two abreast, to fit a page's height."""
    figure = narrow(wide, 2) if len(_panels(tall)) > MOST_ROWS else tall
    figure.set_figheight(min(figure.get_figheight(), TALLEST_INCHES))
    return figure


def figure_files(figure: Figure, *, for_site: bool, for_phones: bool) -> dict[str, str]:
    """A figure's files by suffix: a PNG and, for the site, the downloads and a phone's picture."""
    with laid_out(figure):
        kinds = ("png", "pdf", "svg") if for_site else ("png",)
        files = {f".{kind}": encoded(figure, kind) for kind in kinds}
    if not for_site:
        return files
    with laid_out(tall := narrow(figure), NARROW_DPI):
        if for_phones:
            files["-narrow.png"] = encoded(tall, "png", NARROW_DPI)
        if tall.get_figheight() <= TALLEST_INCHES:
            return files | {"-column.pdf": encoded(tall, "pdf")}
    with laid_out(_for_a_page(figure, tall), NARROW_DPI) as column:
        return files | {"-column.pdf": encoded(column, "pdf")}
