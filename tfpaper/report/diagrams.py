"""Models and data sets as diagrams: steps in a row, which wraps on a narrow screen."""

import html
from collections.abc import Container
from itertools import pairwise

import numpy as np

CELL = 11
STYLE = """<style>
.flow { display: flex; flex-wrap: wrap; align-items: center; justify-content: center;
  gap: .6em .4em; font-size: .82em; line-height: 1.3; margin: .6em 0; text-align: center; }
.flow .step { max-width: 6.8em; min-width: min-content; }
.flow .step > * { display: block; margin: auto; }
.flow .box { border: 1.5px solid #0173b2; border-radius: .4em; padding: .4em;
  background: #0173b222; }
.flow .fixed { border-color: #888; background: #8882; }
.flow .group { border: 1.5px dashed #888; border-radius: .6em; padding: .3em .5em; }
.flow .flow { font-size: 1em; margin: .2em 0; }
</style>"""


def _labels(name: str, detail: str) -> str:
    return f"<b>{html.escape(name)}</b><span>{html.escape(detail)}</span>"


def matrix(name: str, detail: str, rows: int, columns: int, marked: Container[int] = ()) -> str:
    """An array of numbers, with some of its rows picked out in orange."""
    shades = np.random.default_rng([rows, columns]).uniform(0.25, 0.9, (rows, columns))
    cells = "".join(
        f'<rect x="{CELL * j}" y="{CELL * i}" width="{CELL - 1}" height="{CELL - 1}" '
        f'fill="{"#de8f05" if i in marked else "#8a96a3"}" opacity="{shade:.1f}"/>'
        for (i, j), shade in np.ndenumerate(shades)
    )
    picture = (
        f'<svg width="{CELL * columns}" height="{CELL * rows}" aria-hidden="true">{cells}</svg>'
    )
    return f'<div class="step">{picture}{_labels(name, detail)}</div>'


def box(name: str, detail: str = "", *, fixed: bool = False) -> str:
    """An operation: blue if it has weights, and grey if it is `fixed`."""
    return f'<div class="step box{" fixed" if fixed else ""}">{_labels(name, detail)}</div>'


def flow(*steps: str) -> str:
    """Steps joined by arrows. A single character between two steps stands in for the arrow."""
    parts = [steps[0]]
    for before, step in pairwise(steps):
        if len(before) > 1 and len(step) > 1:
            parts.append("<span>→</span>")
        parts.append(step)
    return f'<div class="flow">{"".join(parts)}</div>'


def repeated(how_often: str, *steps: str) -> str:
    """Steps in a dashed frame."""
    return f'<div class="group">{flow(*steps)}<i>{html.escape(how_often)}</i></div>'
