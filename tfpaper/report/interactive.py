"""Figures that respond, with no server and no network: a slider over frames, or a script."""

import base64
import html
import io
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from PIL import Image

from tfpaper import locations
from tfpaper.runs.record import strict_json

Frames = Iterable[tuple[Figure, str]]  # each frame with the words that describe it

_MOVE = (
    "const frames = this.closest('.slider').querySelectorAll('img');"
    "frames.forEach((frame, i) => frame.hidden = i != this.value);"
    "this.nextElementSibling.value = frames[this.value].dataset.label;"
)


def _small_png(figure: Figure) -> str:
    figure.savefig(raw := io.BytesIO(), format="png", dpi=130, pil_kwargs={"compress_level": 0})
    figure.set_layout_engine(None)  # so that the axes stay put from frame to frame
    few_colours = Image.open(raw).convert("RGB").quantize(64, Image.Quantize.FASTOCTREE)
    few_colours.save(buffer := io.BytesIO(), "png")
    return base64.b64encode(buffer.getvalue()).decode()


def slider(frames: Frames, name: str, alt: str) -> tuple[str, Figure]:
    """The HTML of a slider, and its last frame. Frames may redraw one figure."""
    images: list[str] = []
    labels: list[str] = []
    for figure, label in frames:
        labels.append(html.escape(label))
        images.append(
            f'<img src="data:image/png;base64,{_small_png(figure)}" data-label="{labels[-1]}" '
            f'alt="{html.escape(alt)} {labels[-1]}"{" hidden" if images else ""}>'
        )
    control = (
        f'<label>{html.escape(name)} <input type="range" min="0" max="{len(images) - 1}" value="0" '
        f'autocomplete="off" oninput="{_MOVE}"><output>{labels[0]}</output></label>'
    )
    return f'<div class="slider">{control}{"".join(images)}</div>', figure


def live(script: Path, data: dict[str, Any]) -> str:
    """The HTML of a figure that a script draws in the page from `data`, with drawing.js."""
    helpers = locations.installed_book() / "book" / "_static" / "drawing.js"
    code = "\n".join(path.read_text("utf-8") for path in (helpers, script))
    given = json.dumps(strict_json(data), separators=(",", ":")).replace("<", "\\u003c")
    root = f'[...document.querySelectorAll(".live-{script.stem}")].find((e) => !e.firstChild)'
    call = f"((root, data) => {{\n{code}}})({root}, {given});"
    return f'<div class="live live-{script.stem}"></div><script>{call}</script>'
