"""The scoreboard: each claim with a small plot of its measurements against its criterion."""

import html
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tfpaper import markdown
from tfpaper._engine import entries
from tfpaper._engine.outline import Outline, series
from tfpaper._engine.site.badges import badge, link
from tfpaper.markdown import directive, number

WIDTH = 220


def plot(gauge: dict[str, Any]) -> str:
    """The values as dots on a line, which is green where the criterion is met."""
    values = [value for value in gauge["values"] if value is not None]
    limits = [gauge["threshold"], *([] if gauge["weaker"] is None else [gauge["weaker"]])]
    at = np.array([*limits, *values], float)
    at = np.log(at) if at.min() > 0 and at.max() > 30 * at.min() else at
    at = 20 + (WIDTH - 40) * ((at - at.min()) / np.ptp(at) if np.ptp(at) else 0.5 + 0 * at)
    end, shapes = WIDTH if gauge["relation"] in ">≥" else 0, []
    for x, tone in reversed(list(zip(at[: len(limits)], ("met", "nearly"), strict=False))):
        shapes.append(f'<path class="{tone}" d="M{x:.1f} 8H{end}"/>')
    shapes.append(f'<path class="limit" d="M{at[0]:.1f} 0V16"/>')
    shapes += [f'<circle cx="{x:.1f}" cy="8" r="3.5"/>' for x in at[len(limits) :]]
    span = " to ".join(dict.fromkeys(map(number, sorted(values)[:1] + sorted(values)[-1:])))
    words = f"{gauge['label']}: {span or 'none'}; needs {gauge['relation']} {number(limits[0])}"
    return (
        f'<div class="gauge"><svg viewBox="0 0 {WIDTH} 16" aria-hidden="true">'
        f'<path d="M0 8H{WIDTH}"/>{"".join(shapes)}</svg>{html.escape(words)}</div>'
    )


def _row(claim: dict[str, Any]) -> str:
    entry = claim["entry"]
    details = [
        f"{markdown.prose(claim['finding'])} See [{entry['source']}](#{claim['anchor']}).",
        entries.basis(entry),
    ]
    parts = [
        f"{link(entry)} {markdown.prose(entry['statement'])}<br>{badge(entry)}",
        directive("raw", "html", f"<div>{''.join(map(plot, claim['gauges']))}</div>"),
        directive("dropdown", f"How {entry['id']} was judged", "\n\n".join(details)),
    ]
    return directive("container", "score", "\n\n".join(parts))


def scoreboard(claims: Sequence[dict[str, Any]], outline: Outline) -> Iterator[str]:
    """Its Markdown: by paper and series, and then the claims of a reader's own chapters."""
    headings: tuple[str, str | None] = "", None
    for claim in claims:
        paper, kind = "Other chapters", ""
        if claim["entry"]["paper"] in outline.papers:
            paper = outline.papers[claim["entry"]["paper"]]
            kind = outline.series.get(series(claim["entry"]["id"]), "Other claims")
        if paper != headings[0]:
            yield f"## {paper}"
        if kind and (paper, kind) != headings:
            yield f"### {kind}"
        headings = paper, kind
        yield _row(claim)
