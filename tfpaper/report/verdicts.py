"""A judged claim as an entry of claims.json, and as the box that a chapter shows."""

from typing import Any

from tfpaper import entries, locations, markdown
from tfpaper.report.claims import Claim, Finding
from tfpaper.runs.record import strict_json


def entry(claim: Claim, found: Finding, chapter: str, scale: str) -> dict[str, Any]:
    """The claim's line in claims.json."""
    return {
        "id": claim.id,
        "paper": chapter.partition("/")[0],
        "source": claim.source,
        "statement": claim.statement,
        "criterion": claim.criterion,
        "measured": strict_json(found.measured),
        "rows": list(found.rows),
        "verdict": found.verdict,
        "notes": list(found.notes),
        "controls": dict(found.controls),
        "support": found.support,
        "seeds": found.measured.get("seeds"),
        "scale": scale,
        "chapter": chapter,
    }


def box(own: dict[str, Any], text: str, *, rerun: bool, quiet: bool) -> tuple[str, str]:
    """What the box shows, and what it folds away. It is `quiet` where prose tells of the runs."""
    shown = [f"**Claim ({own['source']}).** {markdown.prose(own['statement'])}"]
    found = [f"**Found.** {markdown.prose(text)}"]
    shown += [] if quiet else found
    folded = [*(found if quiet else []), entries.basis(own)]
    for before in entries.read(locations.published()) if rerun else ():
        if before["id"] == own["id"]:
            verdicts = [markdown.prose(entries.verdict(one)) for one in (own, before)]
            shown.append(markdown.table(["This run", "Published"], [verdicts]))
            folded += ["**The published measurements:**", entries.measurements(before)]
    return "\n\n".join(shown), "\n\n".join(folded)
