"""A claim judged again: on the data of the authors' script, or with other choices of ours."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from tfpaper.report.claims import MERIT, Claim, Finding
from tfpaper.report.results import Runs

Evidence = Mapping[str, Sequence[Runs]]  # by the words that open a sentence about it
SCRIPT = "With the training data of the authors' script"
READINGS = {
    "literal": "With the paper's formulas read to the letter",
    "lower-rate": "At the lower of the paper's two learning rates",
}
TUNED = "At tuned learning rates"


def _spans(runs: Runs, sizes: Iterable[int]) -> bool:
    """Whether runs have the smallest and the largest of these D, and if there is one, a third."""
    wanted, own = set(sizes), set(runs.complete().by("D"))
    return bool(own) and {min(wanted), max(wanted)} <= own and len(own) >= min(3, len(wanted))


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


def _fairly(ours: Finding, theirs: Mapping[str, Finding], awaited: bool) -> Finding:
    """A claim is not reproduced only if it fails under the authors' own choices too."""
    if ours.verdict != "not reproduced":
        return ours
    if not theirs:
        answer = (
            f"{ours.answer} We call that a failure only if it also happens on the data of the "
            "authors' script, and those runs are not in yet."
        )
        return replace(ours, verdict="pending", support=None, answer=answer) if awaited else ours
    merit = MERIT | {"not reproduced": -1}  # an open verdict lies between failing and passing
    where = max(theirs, key=lambda x: merit.get(theirs[x].verdict, 0))
    verdict, sentence = {
        "reproduced": (
            "partly",
            f"{where} the claim does hold, so the verdict turns on how the data are made.",
        ),
        "partly": (
            "partly",
            f"{where} the claim holds in part, so the verdict turns on how the data are made.",
        ),
        "not reproduced": (ours.verdict, "The claim fails on the data of the authors' script too."),
    }.get(
        theirs[where].verdict,
        ("inconclusive", f"{where} we cannot rule out that the claim holds, at least in part."),
    )
    support = ours.support if verdict == ours.verdict else theirs[where].support
    return replace(ours, verdict=verdict, support=support, answer=f"{ours.answer} {sentence}")


def heard(
    judged: Claim,
    script: Evidence,
    others: Evidence | None = None,
    remark: str = "",
    *,
    awaited: bool = False,
) -> Callable[[Finding], Finding]:
    """The review of a finding, with a note on each other verdict. Only the `script` can move it.

    If the script's runs are `awaited`, as they are in the book itself, a failure waits for them.
    """

    def review(ours: Finding) -> Finding:
        found = {k: judged(*x) for k, x in {**script, **(others or {})}.items() if all(x)}
        found = {where: x for where, x in found.items() if x.verdict != "not tested"}
        notes = (f"{where}, the verdict is “{x.verdict}”. {x.text}" for where, x in found.items())
        ours = _fairly(ours, {where: found[where] for where in script if where in found}, awaited)
        return replace(ours, answer=f"{ours.answer} {remark}".rstrip()).noting(*notes)

    return review


def across_dimensions(
    judged: Claim, own: Runs, readings: Runs, best: Runs, remark: str = ""
) -> Callable[[Finding], Finding]:
    """`heard`, for a claim on the dimension, with all other runs that span its sizes."""

    def spanning(runs: Mapping[str, Runs]) -> Evidence:
        return {where: [x] for where, x in runs.items() if own and _spans(x, own.by("D"))}

    others = {where: readings.where(reading=name) for name, where in READINGS.items()}
    script = spanning({SCRIPT: readings.where(reading="unscaled")})
    return heard(judged, script, spanning(others | {TUNED: best}), remark)
