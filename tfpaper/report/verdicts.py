"""A judged claim as an entry of claims.json, and in the words that a chapter shows."""

from typing import Any

from tfpaper import locations, markdown
from tfpaper._engine import entries
from tfpaper._engine.outline import outline, series
from tfpaper.report.claims import Claim, Finding
from tfpaper.report.results import Runs
from tfpaper.runs.record import strict_json

NAMED = 3  # of the settings that a rerun leaves out
LEFT_OUT = "This run leaves out"


def published(claim_id: str) -> dict[str, Any] | None:
    """The published entry of a claim, if it has one."""
    return next((e for e in entries.read(locations.published()) if e["id"] == claim_id), None)


def _left_out(settings: list[str], before: list[str]) -> list[str]:
    """A note on the published settings that a rerun does not have."""
    if not (absent := [setting for setting in before if setting not in settings]):
        return []
    named = "; ".join(absent[:NAMED] + ["…"] * (len(absent) > NAMED))
    return [f"{LEFT_OUT} {len(absent)} of the {len(before)} published settings ({named})."]


def entry(
    claim: Claim, found: Finding, chapter: str, scale: str, runs: Runs, *, rerun: bool
) -> dict[str, Any]:
    """The claim's line in claims.json."""
    settings = [*filter(None, dict.fromkeys(run.setting for run, _ in runs.pairs))] or [*found.rows]
    before = published(claim.id) if rerun and found.measured else None
    return {
        "id": claim.id,
        "paper": chapter.partition("/")[0],
        "ours": series(claim.id) == outline(locations.book()).ours,
        "source": claim.source,
        "statement": claim.statement,
        "criterion": claim.criterion,
        "measured": strict_json(found.measured),
        "rows": list(found.rows),
        "settings": settings,
        "verdict": found.verdict,
        "answer": found.answer or found.text,
        "estimate": strict_json(found.gauges[0].entry()) if found.gauges else None,
        "notes": [*_left_out(settings, (before or {}).get("settings", [])), *found.notes],
        "controls": dict(found.controls),
        "support": found.support,
        "seeds": found.measured.get("seeds"),
        "scale": scale,
        "chapter": chapter,
    }


def told(own: dict[str, Any], text: str, *, rerun: bool) -> tuple[str, str]:
    """What is shown beside a verdict, and what is folded away."""
    shown = [markdown.prose(own["answer"])]
    folded = [markdown.prose(text)] * (not own["answer"].startswith(text)) + [entries.basis(own)]
    if rerun and (before := published(own["id"])):
        shown.append(f"**Published verdict:** {entries.word(before)}.")
        shown += [markdown.prose(note) for note in own["notes"] if note.startswith(LEFT_OUT)]
        folded += ["**The published measurements:**", entries.measurements(before)]
    return "\n\n".join(shown), "\n\n".join(folded)
