"""Lists what a reader could not read in a figure. It looks on while the figure is saved."""

from contextlib import contextmanager
from itertools import combinations
from unittest.mock import patch

from matplotlib.axes import Axes
from matplotlib.legend import Legend
from matplotlib.text import Text
from matplotlib.transforms import Bbox

SLACK_POINTS = 1  # a text's box is larger than its ink
SMALLEST_POINTS, NARROWEST_MM, LOWEST_MM, TALLEST_INCHES = 7, 22, 12, 8


def is_heat_map(ax):
    cells = (drawn.get_array() for drawn in (*ax.images, *ax.collections))
    return any(array is not None and array.ndim == 2 for array in cells)


def sizes(panels, per_mm):
    for number, ax in enumerate(panels, 1):
        width, height = ax.bbox.size / per_mm
        if is_heat_map(ax) and width < NARROWEST_MM:
            yield f"the heat map of panel {number} is {width:.0f} mm wide"
        elif not ax.images and not is_heat_map(ax) and height < LOWEST_MM:
            yield f"panel {number} is {height:.0f} mm high"


def faults(figure, texts, renderer):
    """The faults of a figure that `renderer` has just drawn, with these texts."""
    slack = SLACK_POINTS * figure.dpi / 72
    panels = [ax for ax in figure.axes if ax.get_visible() and ax.get_label() != "<colorbar>"]
    legends = [legend for legend in figure.findobj(Legend) if legend.get_visible()]
    own = {ax: set(ax.findobj(lambda x: isinstance(x, Text | Legend))) for ax in panels}
    inside = {text for legend in legends for text in legend.findobj(Text)}
    boxes = {x: Text.get_window_extent(x, renderer) for x in texts if x not in inside}
    boxes |= {legend: legend.get_window_extent(renderer) for legend in legends}

    def name(x):
        if isinstance(x, Legend):
            return f"the legend of {x.get_texts()[0].get_text()!r}" if x.get_texts() else "a legend"
        return f"panel {panels.index(x) + 1}" if isinstance(x, Axes) else repr(x.get_text())

    def overlap(one, other):
        shared = Bbox.intersection(one, other)
        return shared is not None and min(shared.size) > 2 * slack

    for (one, box), (other, its) in combinations(boxes.items(), 2):
        if overlap(box, its):
            yield f"{name(one)} overlaps {name(other)}"
    for one, box in boxes.items():
        if not all(figure.bbox.padded(slack).contains(*corner) for corner in box.get_points()):
            yield f"{name(one)} is clipped"
        covered = [ax for ax in panels if overlap(box, ax.bbox)]
        if covered and not any(one in own[ax] for ax in covered):
            yield f"{name(one)} lies over {name(covered[0])}"
    yield from sizes([ax for ax in panels if ax.axison], figure.dpi / 25.4)


def too_small_or_tall(figure, texts):
    """The faults that only a figure for a paper's column can have."""
    for text in texts:
        if text.get_fontsize() < SMALLEST_POINTS:
            yield f"{text.get_text()!r} has {text.get_fontsize():g} points"
    if figure.get_figheight() > TALLEST_INCHES:
        yield f"it is {figure.get_figheight():.1f} inches high"


@contextmanager
def watching(figure, *, column):
    """Gives a list, to which each drawing of the figure adds its faults."""
    found, texts, draw = [], [], Text.draw

    def noted(text, renderer):
        draw(text, renderer)
        if text.get_visible() and text.get_text().strip():
            texts.append(text)

    def drawn(event):
        found.extend(faults(figure, texts, event.renderer))
        found.extend(too_small_or_tall(figure, texts) if column else ())
        texts.clear()

    listener = figure.canvas.mpl_connect("draw_event", drawn)
    try:
        with patch.object(Text, "draw", noted):
            yield found
    finally:
        figure.canvas.mpl_disconnect(listener)
