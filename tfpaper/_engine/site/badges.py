"""A verdict on a page: its coloured label, its line in a list, and its box in a chapter."""

import re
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
    """A claim, its verdict and the caveats that must stay in sight, in one line."""
    said = f"{link(entry)} {markdown.prose(entry['statement'])} {badge(entry)}"
    return f"{said} {markdown.prose(entries.warnings(entry))}".rstrip()


def box(entry: dict[str, Any], body: str, basis: str) -> str:
    """A claim's box in its chapter, with its `basis` folded away."""
    options = {"class": f"claim {_classes(entry)}", "name": f"claim-{entry['id'].lower()}"}
    fold = directive("dropdown", f"How {entry['id']} was judged", glossed(basis))
    title = f"{entry['id']}: {entries.word(entry)}"
    return directive("admonition", title, f"{body}\n\n{fold}", options)
