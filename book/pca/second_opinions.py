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


def in_words(found: Finding) -> str:
    """A verdict with its estimate, and a warning if it is less firm than it sounds."""
    if not found.gauges:
        return found.verdict
    gauge = found.gauges[0]
    if gauge.interval is None:
        return f"{found.verdict}, on one seed: {gauge}"
    narrow = found.verdict == "reproduced" and gauge.spans_threshold
    return f"{found.verdict}{', on a one-sided test' * narrow}: {gauge}"


def dissent(
    judged: Claim, runs: Runs, others: Runs, best: Runs
) -> Callable[[Finding], Iterator[str]]:
    """The notes for a finding, where other readings or the `best` rates give another verdict."""

    def notes(ours: Finding) -> Iterator[str]:
        readings = under_readings(judged, runs.by("D"), others)
        findings = {f"the {name} reading gives": found for name, found in readings.items()}
        if not findings:
            yield "tested under our reading alone"
        if best.by("D").keys() == runs.by("D").keys():
            findings["tuned rates give"] = judged(best)
        for source, found in findings.items():
            if found.verdict != ours.verdict:
                yield f"{source} {in_words(found)}"

    return notes
