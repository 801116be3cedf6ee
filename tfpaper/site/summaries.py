"""The tables that sum up all chapters. A page asks for one with a comment: <!-- scoreboard -->."""

import platform
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from tfpaper import markdown
from tfpaper.runs import gpus, machine
from tfpaper.runs.progress import duration
from tfpaper.site.pages import Page, headline, link
from tfpaper.site.scoreboard import Outline, scoreboard, series

HELD = ("reproduced", "holds")
FAILED = ("not reproduced", "fails as printed")
OUTCOMES = {
    "Held:": HELD,
    "Held after a repair:": ("holds after repair",),
    "Held in part:": ("partly", "vacuous here"),
    "Did not hold in our runs:": FAILED,
    "Still open:": ("inconclusive", "not tested", "pending"),
}
PACKAGES = ("tfpaper", "torch", "torchvision", "numpy", "jupyter-book", "papermill")


def claims_of(pages: Sequence[Page], outline: Outline) -> list[dict[str, Any]]:
    """The pages' claims: by paper, experiments before theorems, then by number."""

    def order(claim: dict[str, Any]) -> tuple[bool, str, bool, str, int]:
        paper, letters = claim["entry"]["paper"], series(claim["entry"])
        place = int(claim["entry"]["id"].removeprefix(letters) or 0)
        return paper not in outline.papers, paper, letters == outline.ours, letters, place

    return sorted((claim for page in pages for claim in page.claims), key=order)


def _named(entry: dict[str, Any]) -> str:
    return (
        f"{link(entry)}†" if markdown.caveats(entry) and entry["verdict"] in HELD else link(entry)
    )


def _overview(entries: Sequence[dict[str, Any]], outline: Outline) -> str:
    """A paper's claims by outcome. The main ones and those that failed are stated in full."""
    lines = []
    for outcome, verdicts in OUTCOMES.items():
        own = [entry for entry in entries if entry["verdict"] in verdicts]
        stated = [
            e for e in own if verdicts == FAILED or (verdicts == HELD and e["id"] in outline.main)
        ]
        said = [f"{_named(e)} {markdown.prose(e['statement'])}" for e in stated]
        if verdicts == FAILED:
            said = list(map(headline, stated))
        if others := " ".join(_named(entry) for entry in own if entry not in stated):
            said.append(f"Also {others}" if stated else others)
        if own:
            lines.append(f"**{outcome}** {'<br>'.join(said)}")
    return "\n\n".join(lines)


def _status(pages: Sequence[Page]) -> str:
    hardware = markdown.listing([machine.processor(), *map(gpus.name, gpus.survey()[0])])
    built = f"Built on {datetime.now(UTC):%Y-%m-%d} on {hardware}"
    built += f", from commit `{commit}`." if (commit := machine.commit()) else "."
    runs = {key: run for page in pages for key, run in page.runs.items()}
    places = Counter(machine.where(run["provenance"]) for run in runs.values())
    made = [[markdown.literal(place), str(count)] for place, count in places.most_common()]
    versions = [["Python", platform.python_version()], *([p, version(p)] for p in PACKAGES)]
    times = [
        [
            f"[{page.name}](/book/{page.name}.ipynb)",
            duration(page.seconds),
            str(len(page.runs)),
            duration(sum(run["provenance"]["seconds"] for run in page.runs.values())),
        ]
        for page in pages
    ]
    header = ["Chapter", "Notebook time", "Runs shown", "Their compute time"]
    tables = [
        markdown.table(header, times),
        markdown.table(["The runs were made on", "Runs"], made),
        markdown.table(["Package", "Version"], versions),
    ]
    return "\n\n".join([built, *tables])


def fill(text: str, pages: Sequence[Page], outline: Outline) -> str:
    """A Markdown page with its comments replaced by this build's results."""
    claims = claims_of(pages, outline)
    parts = {"scoreboard": "\n\n".join(scoreboard(claims, outline)), "status": _status(pages)}
    of_papers = [c["entry"] for c in claims if series(c["entry"]) != outline.ours]
    for paper in outline.papers:
        entries = [e for e in of_papers if e["paper"] == paper]
        parts[f"overview {paper}"] = _overview(entries, outline)
    for claim in claims:
        parts[f"headline {claim['entry']['id']}"] = headline(claim["entry"])
        found = f"{headline(claim['entry'])}<br>{markdown.prose(claim['finding'])}"
        parts[f"finding {claim['entry']['id']}"] = found
    for name, part in parts.items():
        text = text.replace(f"<!-- {name} -->", part)
    return text


def readme_findings(entries: Sequence[dict[str, Any]], outline: Outline) -> str:
    """The README's list of verdicts, between the two comments that mark its place."""
    rows = [
        [entry["id"], *map(markdown.prose, [entry["statement"], markdown.verdict(entry)])]
        for entry in entries
        if entry["verdict"] != "pending"
        and (
            entry["id"] in outline.main
            or series(entry) == outline.ours
            or entry["verdict"] in FAILED
        )
    ]
    parts = ["<!-- findings -->", markdown.table(["", "Claim", "Verdict"], rows)]
    if pending := [entry["id"] for entry in entries if entry["verdict"] == "pending"]:
        parts.append(f"Pending until their runs are published: {markdown.listing(pending)}.")
    return "\n\n".join([*parts, "<!-- end of findings -->"])
