"""A claim judged again, under other readings of the paper or at tuned rates."""

from collections.abc import Callable, Iterable, Iterator

from tfpaper.report.claims import (
    Claim,
    Finding,
)
from tfpaper.report.results import Runs


def _spans(runs: Runs, sizes: Iterable[int]) -> bool:
    """Whether runs have the smallest and the largest of these D, and if there is one, a third."""
    wanted, own = set(sizes), set(runs.complete().by("D"))
    return {min(wanted), max(wanted)} <= own and len(own) >= min(3, len(wanted))


def under_readings(judged: Claim, sizes: Iterable[int], others: Runs) -> dict[str, Finding]:
    """A claim's finding under each reading of the paper that has been run across these D."""
    return {
        name: judged(runs) for name, runs in others.by("reading").items() if _spans(runs, sizes)
    }


def outcome(found: Finding) -> str:
    """A verdict, and the way that it leans if it is inconclusive."""
    leanings = [note for note in found.notes if note.startswith("leans")]
    return " and ".join([found.verdict, *leanings])


def in_words(found: Finding) -> str:
    """The `outcome`, with a warning if it rests on a single seed."""
    return outcome(found) + (", on one seed" if found.measured.get("seeds") == 1 else "")


def dissent(
    judged: Claim, runs: Runs, others: Runs, best: Runs
) -> Callable[[Finding], Iterator[str]]:
    """The notes for a finding, where other readings or the `best` rates give another outcome."""

    def notes(ours: Finding) -> Iterator[str]:
        readings = under_readings(judged, runs.by("D"), others)
        findings = {f"the {name} reading gives": found for name, found in readings.items()}
        if not findings:
            yield "tested under our reading alone"
        if best.by("D").keys() == runs.by("D").keys():
            findings["tuned rates give"] = judged(best)
        for source, found in findings.items():
            if outcome(found) != outcome(ours):
                yield f"{source}: {in_words(found)}"

    return notes
