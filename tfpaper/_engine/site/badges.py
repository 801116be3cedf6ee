"""A verdict on a page: its coloured label, its row in a table, and its box in a chapter."""

import re
from collections.abc import Sequence
from typing import Any

from tfpaper import locations, markdown
from tfpaper._engine import entries
from tfpaper.markdown import directive

TONES = {
    "reproduced": "good",
    "holds": "good",
    "partly": "mixed",
    "holds after repair": "mixed",
    "vacuous here": "mixed",
    "not reproduced": "bad",
    "fails as printed": "bad",
}


def tone(entry: dict[str, Any]) -> str:
    """The class that gives a verdict its colour."""
    return TONES.get(entry["verdict"], "open")


def _classes(entry: dict[str, Any]) -> str:
    return tone(entry) + (" provisional" if entries.provisional(entry) else "")


def badge(entry: dict[str, Any], count: int | None = None) -> str:
    """A verdict as a coloured label, perhaps with the number of claims that have it."""
    word = entries.word(entry)
    if count is not None:
        word = f"{count} {word if count == 1 else re.sub(r'^(hold|fail)s', lambda m: m[1], word)}"
    return f'<span class="verdict {_classes(entry)}">{word}</span>'


def glossed(basis: str) -> str:
    """A claim's `basis` with links to what its terms mean, in a book whose scoreboard says."""
    book = locations.book()
    page = book / "book" / "scoreboard.md"
    listed = "book/scoreboard" in (book / "_toc.yml").read_text("utf-8") and page.is_file()
    if not (listed and "## How sure is a verdict?" in page.read_text("utf-8")):
        return basis
    return re.sub(
        r"support(?= \d+%)|±", r"[\g<0>](/book/scoreboard.md#how-sure-is-a-verdict)", basis
    )


def link(entry: dict[str, Any]) -> str:
    """A claim's id, as a link to its box."""
    return f"[{entry['id']}](#claim-{entry['id'].lower()})"


def headline(entry: dict[str, Any]) -> str:
    """A claim and its verdict, in one line."""
    return f"{link(entry)} {markdown.prose(entry['statement'])} {badge(entry)}"


def fold(claim: dict[str, Any]) -> str:
    """All that a claim's verdict rests on, one click away."""
    return directive("dropdown", f"How {claim['entry']['id']} was judged", glossed(claim["basis"]))


def box(claim: dict[str, Any]) -> str:
    """A claim's box in its chapter."""
    entry = claim["entry"]
    options = {"class": f"claim {_classes(entry)}", "name": f"claim-{entry['id'].lower()}"}
    source = "Our claim" if entry["ours"] else f"Claim ({markdown.prose(entry['source'])})"
    said = f"**{source}.** {markdown.prose(entry['statement'])}", f"**Found.** {claim['body']}"
    title = f"{entry['id']}: {entries.word(entry)}"
    return directive("admonition", title, "\n\n".join([*said, fold(claim)]), options)


def table(claims: Sequence[dict[str, Any]], *, home: bool) -> str:
    """What a paper says beside what we got. In a claim's `home`, its row has an anchor and a fold.

    A table of Markdown has no cell that spans its columns, so the tags are written out.
    """

    def tags(html: str) -> str:
        return directive("raw", "html", html)

    header = "<th>The paper says</th><th>We got</th><th>Verdict</th>"
    parts = [tags(f'<table class="verdicts"><thead><tr>{header}</tr></thead>')]
    for claim in claims:
        entry = claim["entry"]
        statement, name = markdown.prose(entry["statement"]), f"claim-{entry['id'].lower()}"
        parts += [
            tags("<tbody><tr><td>"),
            directive("container", "claim", statement, {"name": name}) if home else statement,
            tags("</td><td>"),
            claim["body"],
            tags("</td><td>"),
            badge(entry) if home else f"[{badge(entry)}](#{name})",
            *([tags('</td></tr><tr><td colspan="3">'), fold(claim)] if home else []),
            tags("</td></tr></tbody>"),
        ]
    return "\n\n".join([*parts, tags("</table>")])
