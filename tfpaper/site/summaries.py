"""The tables that sum up all chapters. A page asks for one with a comment: <!-- scoreboard -->."""

import platform
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from tfpaper import markdown
from tfpaper.runs import machine
from tfpaper.runs.progress import duration
from tfpaper.site.pages import Page, badge, headline, link

PAPERS = {"pca": "The PCA paper", "sparse": "The group-sparse paper"}
BEYOND = "B"  # the series of claims that are the book's own
PACKAGES = ("tfpaper", "torch", "torchvision", "numpy", "jupyter-book", "papermill")


def claims_of(pages: Sequence[Page]) -> list[dict[str, Any]]:
    """The pages' claims: by paper, experiments before theorems, then by number."""

    def order(claim: dict[str, Any]) -> tuple[str, bool, str, int]:
        entry = claim["entry"]
        series = entry["id"].rstrip("0123456789")
        return entry["paper"], series == BEYOND, series, int(entry["id"].removeprefix(series) or 0)

    return sorted((claim for page in pages for claim in page.claims), key=order)


def tally(entries: Sequence[dict[str, Any]]) -> str:
    """How many claims got each verdict."""
    counts = Counter(entry["verdict"] for entry in entries)
    return markdown.listing(f"*{name}* ({count})" for name, count in counts.most_common())


def _scoreboard(claims: Sequence[dict[str, Any]]) -> Iterator[str]:
    for paper, heading in PAPERS.items():
        rows = []
        for claim in (claim for claim in claims if claim["entry"]["paper"] == paper):
            entry = claim["entry"]
            numbers = "; ".join(
                f"{name.replace('_', ' ')} = {markdown.number(value)}"
                for name, value in entry["measured"].items()
                if name != "seeds"
            )
            rows.append(
                [
                    link(entry),
                    f"{markdown.prose(entry['statement'])} "
                    f"([{entry['source']}](#{claim['anchor']}))"
                    f"<br><small>**Criterion:** {markdown.prose(entry['criterion'])}."
                    f"<br>**Measured:** {numbers or 'nothing yet'}.</small>",
                    f"{badge(entry)}<br><small>scale: {entry['scale']}"
                    f"<br>{markdown.backing(entry)}</small>",
                ]
            )
        if rows:
            yield f"## {heading}\n\n{markdown.table(['', 'Claim', 'Verdict'], rows)}"


def _status(pages: Sequence[Page]) -> str:
    built = f"Built on {datetime.now(UTC):%Y-%m-%d} on {machine.processor()}"
    built += f", from commit `{commit}`." if (commit := machine.commit()) else "."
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
    tables = markdown.table(header, times), markdown.table(["Package", "Version"], versions)
    return "\n\n".join([built, *tables])


def fill(text: str, pages: Sequence[Page]) -> str:
    """A Markdown page with its comments replaced by this build's results."""
    claims = claims_of(pages)
    parts = {"scoreboard": "\n\n".join(_scoreboard(claims)), "status": _status(pages)}
    of_papers = [c["entry"] for c in claims if not c["entry"]["id"].startswith(BEYOND)]
    for paper in PAPERS:
        entries = [e for e in of_papers if e["paper"] == paper]
        parts[f"tally {paper}"] = f"Its claims: {tally(entries)}." if entries else ""
    for claim in claims:
        found = f"{headline(claim['entry'])} {markdown.prose(claim['finding'])}"
        parts[f"finding {claim['entry']['id']}"] = found
    for name, part in parts.items():
        text = text.replace(f"<!-- {name} -->", part)
    return text


def readme_findings(entries: Sequence[dict[str, Any]]) -> str:
    """The README's list of verdicts, between the two comments that mark its place."""
    rows = [
        [entry["id"], *map(markdown.prose, [entry["statement"], markdown.verdict(entry)])]
        for entry in entries
        if entry["verdict"] != "pending"
    ]
    parts = ["<!-- findings -->", markdown.table(["", "Claim", "Verdict"], rows)]
    if pending := [entry["id"] for entry in entries if entry["verdict"] == "pending"]:
        parts.append(f"Pending until their runs are published: {markdown.listing(pending)}.")
    return "\n\n".join([*parts, "<!-- end of findings -->"])
