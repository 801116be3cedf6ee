"""The scoreboard: a tally, what fell short, and then a row for each claim."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from tfpaper import markdown
from tfpaper._engine import entries
from tfpaper._engine.outline import Outline, series
from tfpaper._engine.site import badges, gauges
from tfpaper.markdown import directive

ORDER = ("good", "mixed", "bad", "open")
SHORT_OF_IT = {  # a heading for each kind of verdict that the top of the page lists
    "What failed": ("not reproduced", "fails as printed"),
    "What was repaired": ("holds after repair",),
    "What held in part": ("partly", "vacuous here"),
    "What is still open": ("inconclusive",),
}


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


def _brief(entry: dict[str, Any]) -> str:
    """A claim that fell short, in one line."""
    remarks = ["ours"] * entry["ours"] + ["provisional"] * entries.provisional(entry)
    named = badges.link(entry) + (f" ({', '.join(remarks)})" if remarks else "")
    said = markdown.prose(entry["statement"]), markdown.prose(entry["answer"])
    return f'- {named} <span class="said">“{said[0]}”</span> {said[1]}'


def _row(claim: dict[str, Any]) -> str:
    entry = claim["entry"]
    found = [claim["finding"]] * (claim["finding"] != entry["answer"])
    found += [entries.sentence(n) for n in entry["notes"] if not n.startswith(entries.IN_SIGHT)]
    source = f"See [{markdown.prose(entry['source'])}](#{claim['anchor']})."
    details = [
        f"{markdown.prose(' '.join(found))} {source}".lstrip(),
        badges.glossed(entries.basis(entry)),
    ]
    told = markdown.prose(f"{entry['answer']} {entries.warnings(entry)}".rstrip())
    parts = [
        f"{badges.link(entry)} {markdown.prose(entry['statement'])} {badges.badge(entry)}<br>"
        f'<span class="told">{told}</span>',
        directive("raw", "html", f"<div>{''.join(map(gauges.plot, claim['gauges']))}</div>"),
        directive("dropdown", f"How {entry['id']} was judged", "\n\n".join(details)),
    ]
    return directive("container", "score", "\n\n".join(parts))


def scoreboard(claims: Sequence[dict[str, Any]], outline: Outline) -> Iterator[str]:
    """Its Markdown. The papers' claims come before the book's own."""
    claims = sorted(claims, key=lambda claim: claim["entry"]["ours"])
    groups = defaultdict(list)
    for claim in claims:
        groups[_heading(claim["entry"], outline)].append(claim)
    tallies = (f"- **{name}** {_tally([c['entry'] for c in own])}" for name, own in groups.items())
    if claims:
        yield directive("container", "tally", "\n".join(tallies))
    for heading, verdicts in SHORT_OF_IT.items():
        if short := [_brief(c["entry"]) for c in claims if c["entry"]["verdict"] in verdicts]:
            yield f"## {heading}"
            yield directive("container", "short", "\n".join(short))
    for heading, own in groups.items():
        yield f"## {heading}" if outline.papers else "## Claim by claim"
        yield from map(_row, own)
