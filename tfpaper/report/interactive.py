"""Figures as bytes: one picture, or a slider over frames that needs no server and no network."""

import base64
import html
import io
from collections.abc import Iterable

from matplotlib.figure import Figure
from PIL import Image

Frames = Iterable[tuple[Figure, str]]  # each frame with the words that describe it

_MOVE = (
    "const frames = this.closest('.slider').querySelectorAll('img');"
    "frames.forEach((frame, i) => frame.hidden = i != this.value);"
    "this.nextElementSibling.value = frames[this.value].dataset.label;"
)


def png(figure: Figure) -> str:
    """A figure as a PNG in base 64."""
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=170, metadata={"Software": None})
    return base64.b64encode(buffer.getvalue()).decode()


def _small_png(figure: Figure) -> str:
    figure.savefig(raw := io.BytesIO(), format="png", dpi=110, pil_kwargs={"compress_level": 0})
    figure.set_layout_engine("none")  # so that the axes stay put from frame to frame
    few_colours = Image.open(raw).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE)
    few_colours.save(buffer := io.BytesIO(), "png")
    return base64.b64encode(buffer.getvalue()).decode()


def slider(frames: Frames, name: str, alt: str) -> tuple[str, str]:
    """The HTML of a slider, and its last frame as a picture. Frames may redraw one figure."""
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
    return f'<div class="slider">{control}{"".join(images)}</div>', png(figure)
