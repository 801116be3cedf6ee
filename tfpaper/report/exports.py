"""A figure in the forms that a reader takes away, and laid out for a phone or a paper's column."""

import base64
import io
import re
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
from matplotlib.legend import Legend
from matplotlib.text import Text
from matplotlib.transforms import blended_transform_factory

DPI, NARROW_DPI = 170, 210
COLUMN_INCHES, PANEL_INCHES = 3.25, 2.0
TALLEST_INCHES = 8.0  # what leaves room for a caption on a page
LOWEST_PLOT, LOWEST_HEAT_MAP = 1.3, 1.6  # in inches, with the title and the labels
MARGIN_INCHES = 0.2  # what a legend leaves free of a figure's width
SHORT_LABEL, LONG_LABEL = 12, 42  # the characters that fit within a panel, and across a column
MOST_LAYOUTS = 4
BELOW: Any = "outside lower center"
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


def _break_line(text: Text) -> bool:
    """Break a text's longest line near its middle, outside formulas. Say whether it could."""
    whole = text.get_text()
    line = max(whole.split("\n"), key=len)
    ends = [word.end() for word in re.finditer(r"(?:\$.*?\$|\S)+", line)][:-1]
    if ends:
        end = min(ends, key=lambda end: abs(2 * end - len(line)))
        text.set_text(whole.replace(line, f"{line[:end]}\n{line[end:].lstrip()}"))
    return bool(ends)


def _break_long_labels(figure: Figure) -> bool:
    """A layout gives room to a label's thickness, but not to its length. Say whether any broke."""
    long = []
    for place, axes in _panels(figure).items():
        share = figure.bbox.width / place.get_gridspec().ncols
        left, right = share * place.colspan.start, share * place.colspan.stop
        for ax in axes:
            middle = ax.bbox.intervalx.mean()
            room = max(ax.bbox.width, 2 * min(middle - left, right - middle))
            long += [x for x in (ax.title, ax.xaxis.label) if x.get_window_extent().width > room]
            if ax.yaxis.label.get_window_extent().height > ax.bbox.height + 0.1 * figure.dpi:
                long.append(ax.yaxis.label)
    return bool(list(filter(_break_line, long)))


def _legend_like(old: Legend, owner: Axes | Figure, size: float, **place: Any) -> Legend:
    """A legend with another's entries, in the fewest rows that the figure's width allows."""
    labels = [text.get_text() for text in old.get_texts()]
    figure: Any = owner.get_figure(root=True)
    if figure.get_figwidth() == COLUMN_INCHES:
        labels = [x if "$" in x or "\n" in x else textwrap.fill(x, LONG_LABEL) for x in labels]
    place |= {"title": old.get_title().get_text(), "fontsize": size, "title_fontsize": size}
    handles: list[Any] = old.legend_handles
    if isinstance(owner, Figure):
        owner.legends.remove(old)  # in a copy, `old.remove` would look in the original's list
    else:
        old.remove()
    for columns in sorted({-(-len(labels) // rows) for rows in range(1, len(labels))})[::-1]:
        new = owner.legend(handles, labels, ncols=columns, **place)
        if new.get_window_extent().width / figure.dpi <= figure.get_figwidth() - MARGIN_INCHES:
            return new
        new.remove()
    return owner.legend(handles, labels, **place)


def _sticks_out(legend: Legend) -> bool:
    box = legend.figure.bbox
    return not all(box.contains(*corner) for corner in legend.get_window_extent().get_points())


def _needs_another_layout(figure: Figure) -> bool:
    """Mend what a layout left crowded. Say whether that, or a legend out of place, needs another.

    A legend that hangs from a panel moves as the panel is resized, and so settles only by steps.
    """
    turned = figure.get_figwidth() == COLUMN_INCHES and _turn_crowded_ticks(figure)
    legends = filter(None, (ax.get_legend() for ax in figure.axes))
    return _break_long_labels(figure) or turned or any(map(_sticks_out, legends))


@contextmanager
def laid_out(figure: Figure, dpi: float = DPI) -> Iterator[Figure]:
    """Lay a figure out for all its saves. While it has a layout engine, each draws it twice."""
    engine, usual = figure.get_layout_engine(), figure.dpi
    FigureCanvasAgg(figure)  # it keeps its renderer, and with that the sizes of all texts
    figure.set_dpi(dpi)
    try:
        if engine:
            for legend in list(figure.legends):
                if legend.get_window_extent().width > figure.bbox.width:
                    _legend_like(legend, figure, legend.prop.get_size(), loc=BELOW)
            engine.execute(figure)
            for _ in range(MOST_LAYOUTS - 1):
                if not _needs_another_layout(figure):
                    break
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
        ax.set_ylabel(ax.get_ylabel() or row[0].get_ylabel(), visible=True)  # seaborn hides some
        ax.set_xlabel(ax.get_xlabel() or column[-1].get_xlabel(), visible=True)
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


def _rows(panels: dict[SubplotSpec, list[Axes]], *, paired: bool) -> list[list[SubplotSpec]]:
    """Each panel in a row of its own, or paired with a later one.

    A legend or a colour bar leaves no room for a second panel. As it would then part the two of a
    pair, only panels that stood side by side are paired in such a figure.
    """
    alone = {
        x for x, axes in panels.items() if any(ax.get_legend() or ax.child_axes for ax in axes)
    }
    rows: list[list[SubplotSpec]] = []
    waiting: dict[int, list[SubplotSpec]] = {}
    for place in panels:
        line = place.rowspan.start if alone else 0
        if not paired or place in alone:
            rows.append([place])
        elif row := waiting.pop(line, None):
            row.append(place)
        else:
            rows.append(waiting.setdefault(line, [place]))
    return rows


def _long_legends(axes: list[Axes]) -> list[Legend]:
    """Those that a narrow panel has no room for."""
    legends = filter(None, (ax.get_legend() for ax in axes))
    return [x for x in legends if any(len(text.get_text()) > SHORT_LABEL for text in x.get_texts())]


def _stack(figure: Figure, rows: list[list[list[Axes]]]) -> float:
    """Place rows of panels, and the legends below them. Return the inches that the legends need.

    A panel's legend hangs from a flat row of its own, so that the layout keeps it clear of labels.
    """
    size = _smaller(mpl.rcParams["legend.fontsize"])
    legends = [_legend_like(old, figure, size, loc=BELOW) for old in list(figure.legends)]
    below = [_long_legends([ax for axes in row for ax in axes]) for row in rows]
    heights = [height for own in below for height in (1, *[1e-3] * len(own))]
    grid = figure.add_gridspec(len(heights), max(map(len, rows)), height_ratios=heights)
    lines = iter(range(len(heights)))
    for row, own in zip(rows, below, strict=True):
        line = next(lines)
        for column, axes in enumerate(row):
            for ax in axes:
                ax.set_subplotspec(grid[line, column] if len(row) > 1 else grid[line, :])
        for old in own:
            (flat := figure.add_subplot(grid[next(lines), :])).set_axis_off()
            middle = blended_transform_factory(figure.transFigure, flat.transAxes)
            place = {"bbox_to_anchor": (0.5, 0), "bbox_transform": middle, "borderaxespad": 0}
            legends.append(_legend_like(old, flat, size, loc="upper center", **place))
    return sum(legend.get_window_extent().height / figure.dpi + 0.1 for legend in legends)


def narrow(wide: Figure, *, paired: bool = False) -> Figure:
    """A copy that is as wide as one of a paper's two columns, with its panels one below another."""
    figure = deepcopy(wide)
    FigureCanvasAgg(figure)
    figure.set_layout_engine("constrained")
    figure.set_figwidth(COLUMN_INCHES)
    _inset_colour_bars(figure)
    panels = _panels(figure)
    _label_each({place: ax for place, (ax, *_) in panels.items()})
    _shrink_text(figure)
    rows = [[panels[place] for place in row] for row in _rows(panels, paired=paired)] or [[[]]]
    height = PANEL_INCHES * len(rows) if len(rows) > 1 else SHRINK * (wide.get_figheight() - 0.3)
    figure.set_figheight(height + _stack(figure, rows))
    return figure


def _for_a_page(wide: Figure, tall: Figure) -> Figure:
    """A narrow figure with its panels made lower to fit a page, and paired if that is too low."""
    panels = [ax for ax, *_ in _panels(wide).values() if ax.get_label() != "<colorbar>"]
    lowest = LOWEST_PLOT if all(ax.get_aspect() == "auto" for ax in panels) else LOWEST_HEAT_MAP
    left = PANEL_INCHES - (tall.get_figheight() - TALLEST_INCHES) / len(panels)
    figure = tall if left >= lowest else narrow(wide, paired=True)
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
