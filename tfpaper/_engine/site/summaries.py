"""What a Markdown page takes from the chapters. It asks with a comment: <!-- scoreboard -->."""

import platform
import re
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from tfpaper import locations, markdown
from tfpaper._engine import entries
from tfpaper._engine.outline import Outline, series
from tfpaper._engine.site import badges
from tfpaper._engine.site.pages import Page, picture
from tfpaper._engine.site.scoreboard import scoreboard
from tfpaper.errors import TfpaperError
from tfpaper.runs import gpus, machine
from tfpaper.runs.progress import duration

# As in "M1 is partly", "M1 error at D = 5" or "M1 error | .2f".
QUOTE = re.compile(r"(?<!`)<!-- ([A-Z]+\d+) (.+?)(?: \| (\S+))? -->")
PART = re.compile(r"(?<!`)<!-- (appendix|exhibit|verdicts) of (\S+) -->")
PACKAGES = ("tfpaper", "torch", "torchvision", "numpy", "jupyter-book", "papermill")


def claims_of(pages: Sequence[Page], outline: Outline) -> list[dict[str, Any]]:
    """The pages' claims: by paper, experiments before theorems, then by number."""

    def order(claim: dict[str, Any]) -> tuple[bool, str, bool, str, int]:
        paper, letters = claim["entry"]["paper"], series(claim["entry"]["id"])
        place = int(claim["entry"]["id"].removeprefix(letters) or 0)
        return paper not in outline.papers, paper, letters == outline.ours, letters, place

    return sorted((claim for page in pages for claim in page.claims), key=order)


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


def _quoted(comment: re.Match[str], claims: Sequence[dict[str, Any]], page: str) -> str:
    """A number of the published runs, or nothing for a statement of a verdict that still holds."""
    name, rest, form = comment.groups()
    checked = {claim["entry"]["id"]: claim["entry"] for claim in claims if claim["checked"]}
    folders = locations.published(), locations.installed_records()  # the later wins
    known = {entry["id"]: entry for folder in folders for entry in entries.read(folder)} | checked
    if name not in known:
        return comment[0]
    if rest.startswith("is "):
        if name in checked and not (now := entries.verdict(known[name])).startswith(rest[3:]):
            raise TfpaperError(f"{page} must be rewritten: it says that {name} {rest}, not {now}")
        return ""
    measure, _, row = rest.partition(" at ")
    try:
        value = known[name]["measured"][measure]
        value = value[known[name]["rows"].index(row)] if row else value
        return markdown.signed(format(value, form)) if form else markdown.number(value)
    except (KeyError, TypeError, ValueError):
        raise TfpaperError(f"{page} quotes {rest!r}, which {name} does not measure") from None


def _part(comment: re.Match[str], pages: Sequence[Page], page: str) -> str:
    """A chapter's appendix, an exhibit, or the verdicts that rest on one. Or nothing, if absent."""
    kind, name = comment.groups()
    if kind == "appendix":
        return "".join(own.appendix for own in pages if own.name == name)
    if kind == "verdicts":
        claims = [x for own in pages for x in own.claims if x["anchor"] in name.split(",")]
        return badges.table([x for x in claims if not x["entry"]["ours"]], home=False)
    shown = next((own.exhibits[name] for own in pages if name in own.exhibits), {"body": ""})
    body = (
        markdown.directive("raw", "html", picture(name, shown["alt"], page))
        if "alt" in shown
        else shown["body"]
    )
    return markdown.directive("container", "exhibit", body) if body else ""


def fill(text: str, name: str, pages: Sequence[Page], outline: Outline) -> str:
    """A Markdown page with its comments replaced by this build's results."""
    claims = claims_of(pages, outline)
    parts = {"scoreboard": "\n\n".join(scoreboard(claims, outline)), "status": _status(pages)}
    for comment, part in parts.items():
        text = text.replace(f"<!-- {comment} -->", part)
    text = PART.sub(lambda comment: _part(comment, pages, name), text)
    return QUOTE.sub(lambda comment: _quoted(comment, claims, name), text)


def readme_findings(claims: Sequence[dict[str, Any]], outline: Outline) -> str:
    """The README's list of verdicts, between the two comments that mark its place."""
    main = [entry for name in outline.main for entry in claims if entry["id"] == name]
    rows = [
        [outline.papers.get(x["paper"], ""), markdown.prose(x["statement"]), entries.word(x)]
        for x in main
        if x["verdict"] != "pending"
    ]
    parts = ["<!-- findings -->", markdown.table(["Paper", "It says", "Verdict"], rows)]
    if pending := [entry["id"] for entry in claims if entry["verdict"] == "pending"]:
        parts.append(f"Pending until their runs are published: {markdown.listing(pending)}.")
    return "\n\n".join([*parts, "<!-- end of findings -->"])
