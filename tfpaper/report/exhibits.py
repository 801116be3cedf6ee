"""A notebook's outputs. Each reads well in Jupyter, and its metadata holds what the site needs."""

from typing import Any

import pandas as pd
from IPython.display import display
from matplotlib.figure import Figure

from tfpaper import markdown
from tfpaper.report import exports, kernel, tables
from tfpaper.report.results import Runs
from tfpaper.runs.record import Record, strict_json


def show(text: str, kind: str, /, **details: Any) -> None:
    """Markdown, of a kind that `site.pages` knows."""
    metadata = {"tfpaper": strict_json({"kind": kind, **details})}
    display({"text/markdown": text}, metadata=metadata, raw=True)


def drawing(html: str) -> None:
    """A diagram, whose caption comes next."""
    display({"text/html": html}, metadata={"tfpaper": {"kind": "drawing"}}, raw=True)


def picture(figure: Figure, alt: str, moving: str | None = None) -> None:
    """A figure, or in its place the HTML of its `moving` form. Its `exhibit` comes next."""
    files = exports.figure_files(figure, for_site=kernel.for_site(), for_phones=not moving)
    data = {"image/png": files.pop(".png"), **({"text/html": moving} if moving else {})}
    ours = {"kind": "picture", "files": files}
    display(data, metadata={"tfpaper": ours, "image/png": {"width": 760, "alt": alt}}, raw=True)


def table_forms(frame: pd.DataFrame) -> dict[str, str]:
    """The parts of a table's `exhibit`."""
    header, *rows = lines = tables.as_text(frame)
    top, *body = ([*map(markdown.literal, line)] for line in lines)
    return {"body": markdown.table(top, body), "tex": tables.latex(header, rows)}


def _for_download(record: Record) -> dict[str, Any]:
    fields = record.shared().as_json().items()
    return {"key": record.key, **{k: v for k, v in fields if k not in ("curves", "short")}}


def exhibit(anchor: str, runs: Runs | None, numbers: pd.DataFrame, /, **parts: str) -> None:
    """A `caption`, a `stamp` and a `command`, with the downloads. A picture also needs `alt`."""
    command = markdown.block(parts["command"], "bash")
    show(
        "\n\n".join([parts["caption"], parts.get("body", ""), parts["stamp"], command]),
        "exhibit",
        anchor=anchor,
        csv=tables.csv(numbers),
        runs=[_for_download(record) for record in (runs.records if runs is not None else [])],
        **parts,
    )
