"""Figures that respond, with no server and no network: a slider over frames, or a script."""

import base64
import html
import io
import json
from collections.abc import Iterable
from importlib.resources import files
from typing import Any

from matplotlib.figure import Figure
from PIL import Image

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
            f'alt="{html.escape(alt)} {labels[-1]}"{" hidden" * bool(images)}>'
        )
    control = (
        f'<label>{html.escape(name)} <input type="range" min="0" max="{len(images) - 1}" value="0" '
        f'autocomplete="off" oninput="{_MOVE}"><output>{labels[0]}</output></label>'
    )
    return f'<div class="slider">{control}{"".join(images)}</div>', figure


def live(script: str, data: dict[str, Any]) -> str:
    """The HTML of a figure that one of the package's scripts draws in the page, from `data`."""
    folder = files(__package__) / "scripts"
    code = "\n".join((folder / f"{name}.js").read_text("utf-8") for name in ("drawing", script))
    given = json.dumps(strict_json(data), separators=(",", ":")).replace("<", "\\u003c")
    root = f'[...document.querySelectorAll(".live-{script}")].find((e) => !e.firstChild)'
    call = f"((root, data) => {{\n{code}}})({root}, {given});"
    return f'<div class="live live-{script}"></div><script>{call}</script>'
