"""The scoreboard: a tally, and then a row for each claim, by paper and exhibit."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from tfpaper import markdown
from tfpaper._engine import entries
from tfpaper._engine.outline import Outline, series
from tfpaper._engine.site import badges, gauges
from tfpaper.markdown import directive

ORDER = ("good", "mixed", "bad", "open")


def _heading(entry: dict[str, Any], outline: Outline) -> str:
    """The paper and the kind of a claim. Those of a reader's own chapters come under neither."""
    if entry["paper"] not in outline.papers:
        return "Other chapters" if outline.papers else "All claims"
    kind = outline.series.get(series(entry["id"]), "Other claims")
    return kind if entry["ours"] else f"{outline.papers[entry['paper']]}: {kind.lower()}"


def _tally(group: Sequence[dict[str, Any]]) -> str:
    """How many claims have each verdict, the best first."""
    ordered = sorted(group, key=lambda e: (ORDER.index(badges.tone(e)), entries.provisional(e)))
    counts, examples = Counter(map(entries.word, ordered)), {entries.word(e): e for e in ordered}
    return " ".join(badges.badge(examples[word], count) for word, count in counts.items())


def _row(claim: dict[str, Any]) -> str:
    entry = claim["entry"]
    told = markdown.prose(entry["answer"])
    if entry["verdict"] in ("partly", "not reproduced"):
        told += f"<br>**The bar that it missed:** {markdown.prose(entry['criterion'])}."
    parts = [
        f'{badges.headline(entry)}<br><span class="told">{told}</span>',
        directive("raw", "html", f"<div>{''.join(map(gauges.plot, claim['gauges']))}</div>"),
        badges.fold(claim),
    ]
    return directive("container", "score", "\n\n".join(parts))


def _by_source(claims: Sequence[dict[str, Any]], outline: Outline) -> Iterator[str]:
    """Rows under the exhibit or the theorem that they test. The book's own go by paper."""
    groups = defaultdict(list)
    for claim in claims:
        entry = claim["entry"]
        paper = outline.papers.get(entry["paper"], entry["source"])
        groups[paper if entry["ours"] else entry["source"]].append(claim)
    for source, own in groups.items():
        yield f"### {markdown.prose(source)}"
        yield from map(_row, own)


def scoreboard(claims: Sequence[dict[str, Any]], outline: Outline) -> Iterator[str]:
    """Its Markdown. The papers' claims come before the book's own."""
    claims = sorted(claims, key=lambda claim: claim["entry"]["ours"])
    groups = defaultdict(list)
    for claim in claims:
        groups[_heading(claim["entry"], outline)].append(claim)
    tallies = (f"- **{name}** {_tally([c['entry'] for c in own])}" for name, own in groups.items())
    if claims:
        yield directive("container", "tally", "\n".join(tallies))
    for heading, own in groups.items():
        yield f"## {heading}" if outline.papers else "## Claim by claim"
        yield from _by_source(own, outline)
