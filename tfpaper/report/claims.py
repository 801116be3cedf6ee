"""A claim: what a paper says, the criterion set for it, and the code that judges it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from string import Formatter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tfpaper._engine.entries import AT_LEAST, CONTROL_PASSES, IDLE, STAND_IN, sentence
from tfpaper.markdown import listing, number, signed
from tfpaper.report.estimates import Gauge, left_open
from tfpaper.report.results import Runs
from tfpaper.report.uncertainty import ENOUGH, Array, graded_draws

LEARNED = 0.95  # the largest share of a blind guess's loss that counts as having learned
SLIP, HYPOTHESIS, WEAKER = (
    "a slip of the pen or the scan",
    "a missing hypothesis",
    "a weaker result",
)
MERIT = {"reproduced": 2, "holds": 2, "partly": 1}

# Given a claim's evidence, it returns what that would be with something dull in the model's place.
Control = Callable[..., Sequence[Any]]


@dataclass(frozen=True)
class Finding:
    """A verdict, the sentence that reports it, and the numbers behind both.

    `notes` are caveats of a few words. A chapter shows them all, and the scoreboard folds most.
    `rows` names the items of each list in `measured`. `controls` has each control's verdict.
    `answer` is one plain sentence with the claim's number, for where `text` is longer.
    """

    verdict: str
    text: str
    measured: dict[str, Any] = field(default_factory=dict)
    support: float | None = None
    notes: tuple[str, ...] = ()
    gauges: Sequence[Gauge] = ()
    rows: Sequence[str] = ()
    controls: Mapping[str, str] = field(default_factory=dict)
    answer: str = ""

    def noting(self, *notes: str) -> "Finding":
        """The same finding with further caveats."""
        return replace(self, notes=(*self.notes, *filter(None, notes)))


def graded(holds: bool, weaker: bool) -> str:
    """The verdict on an experiment, from its criterion and the weaker one."""
    return "reproduced" if holds else "partly" if weaker else "not reproduced"


def weighed(
    grade: Callable[..., str],
    *by_seed: Array,
    text: str,
    measured: dict[str, Any],
    gauges: Sequence[Gauge] = (),
    rows: Sequence[str] = (),
    answer: str = "",
) -> Finding:
    """The finding of an experiment: the strongest verdict that 95% of the draws support.

    `grade` takes the mean over seeds of each table. The first of the `gauges` is the claim's
    estimate, and if it shows a tie, the claim of a difference is not reproduced.
    """
    if any(np.isnan(table).any() for table in by_seed):
        return not_tested("the model has no value for what it measures")
    of_means = grade(*(table.mean(0) for table in by_seed))
    found = Finding(of_means, text, measured, gauges=gauges, rows=rows, answer=answer or text)
    if min(map(len, by_seed)) < 2:
        return found
    shares = Counter(graded_draws(grade, *by_seed))

    def concluded(verdict: str, *counted: str) -> Finding:
        return replace(found, verdict=verdict, support=round(sum(shares[x] for x in counted), 3))

    if gauges and gauges[0].tied and shares["not reproduced"] < ENOUGH:
        tie = replace(found, verdict="not reproduced", support=round(gauges[0].below_tie, 3))
        return tie.noting(f"a gain that reaches the margin, {number(gauges[0].tie)}, is ruled out")
    if shares[of_means] >= ENOUGH:
        return concluded(of_means, of_means)
    if shares["reproduced"] + shares["partly"] >= ENOUGH:
        return concluded("partly", "reproduced", "partly").noting(f"{AT_LEAST} in full")
    found = concluded("inconclusive", of_means)
    if shares["partly"] + shares["not reproduced"] >= ENOUGH:
        found = found.noting("it holds in part at most")
    return replace(found, answer=left_open(gauges) or found.answer)


def checked(as_printed: bool, repaired: bool = False) -> str:
    """The verdict on a theorem, from its check as printed and its check after a repair."""
    return "holds" if as_printed else "holds after repair" if repaired else "fails as printed"


def slope(x: ArrayLike, y: ArrayLike) -> float:
    """The exponent p in the best fit of y = c x^p.

    >>> round(slope([1, 4, 16], [3, 6, 12]), 9)
    0.5
    """
    return float(np.polyfit(np.log(np.asarray(x, float)), np.log(np.asarray(y, float)), 1)[0])


def not_tested(why: str) -> Finding:
    """The finding of a rerun that leaves out what a claim needs."""
    return Finding("not tested", f"These settings cannot test it: {why}.")


def summary(name: str, by_seed: Array) -> dict[str, Any]:
    """The mean over seeds and, given several, their standard deviation."""
    spread = {f"{name}_sd": by_seed.std(0, ddof=1).tolist()} if len(by_seed) > 1 else {}
    return {name: by_seed.mean(0).tolist(), **spread}


def _learned(runs: Runs) -> dict[str, bool]:
    """For each setting, whether the model's mean loss is clearly below that of a blind guess."""
    shares: dict[str, list[float]] = defaultdict(list)
    for run, record in runs.finished():
        if (share := run.spec.share_of_blind_loss(record.metrics)) is not None:
            shares[run.setting] += [share]
    return {setting: bool(np.mean(own) < LEARNED) for setting, own in shares.items()}


@dataclass(frozen=True)
class Claim:
    """`criterion` gives the weaker criterion in brackets. `anchor` is the figure it rests on.

    `repair` is the kind of fault that a theorem's repair mends, and `caveat` a limit of its check.
    `success` marks a claim that training succeeds, as against a trend or a comparison.
    """

    id: str
    source: str
    anchor: str
    statement: str
    criterion: str
    judge: Callable[..., Finding]
    repair: str = ""
    caveat: str = ""
    success: bool = False
    controls: Mapping[str, Control] = field(default_factory=dict, hash=False)

    def __call__(self, *evidence: Any) -> Finding:
        """Judge the claim on the seeds that have all their runs, if those can bear a verdict."""
        runs = Runs.among(evidence)
        if runs.missing:
            return Finding("pending", f"It still needs {runs.missing} of its runs.")
        if runs.diverged:
            count = len(runs.diverged)
            return Finding("not tested", f"{count} of its runs diverged.", {"diverged": count})
        evidence = tuple(item.complete() if isinstance(item, Runs) else item for item in evidence)
        groups = [item for item in evidence if isinstance(item, Runs)]
        if not all(groups):
            return not_tested("they leave out the runs that it needs")
        found = self.judge(*evidence)
        if not found.measured:
            return found
        if found.verdict == "holds after repair":
            found = found.noting(self.repair)
        found = found.noting(self.caveat)
        if not groups:
            return found
        measured = {**found.measured, "seeds": min(len(group.seeds) for group in groups)}
        runs, found = Runs.among(groups), replace(found, measured=measured)
        found = _if_stand_in(runs, _if_idle(runs, found, success=self.success))
        return found if found.verdict == "not tested" else self._controlled(found, evidence)

    def _controlled(self, found: Finding, evidence: Sequence[Any]) -> Finding:
        """Judge each control as the model was judged, and note any that does as well."""
        verdicts = {name: self.judge(*c(*evidence)).verdict for name, c in self.controls.items()}
        for verdict, words in (("reproduced", ""), ("partly", " in part")):
            passing = [name for name, own in verdicts.items() if MERIT.get(own) == MERIT[verdict]]
            if passing and MERIT[verdict] >= MERIT.get(found.verdict, 0):
                found = found.noting(f"{CONTROL_PASSES}{words}: {listing(passing)}")
        return replace(found, controls=verdicts)


def _if_idle(runs: Runs, found: Finding, *, success: bool) -> Finding:
    """A model that learned nothing refutes a success. If none learned, nothing can be compared."""
    learned = _learned(runs)
    if not (idle := [setting for setting in learned if not learned[setting]]):
        return found
    some = any(learned.values())
    note = f"{IDLE} at {listing(idle)}" if some else "no model learned anything"
    if some and not success:
        return found.noting(note)
    verdict = "not reproduced" if success else "not tested"
    return replace(found, verdict=verdict, support=None, notes=(note,), answer=sentence(note))


def _if_stand_in(runs: Runs, found: Finding) -> Finding:
    """A smaller model can support a claim that was made for a larger one, but not refute it."""
    if runs.reduced and found.verdict == "not reproduced":
        text = f"{found.text} The small model misses it, but the claim is about the large one."
        found = replace(found, verdict="not tested", text=text, answer=text, support=None)
    return found.noting(STAND_IN) if runs.reduced else found


class _Thresholds(Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        return signed(format(value, format_spec)) if format_spec else number(value)


def claim(
    source: str, anchor: str, statement: str, criterion: str, **details: Any
) -> Callable[[Callable[..., Finding]], Claim]:
    """Make a function into the claim whose id is the function's name.

    Its keyword-only arguments are its thresholds, which `criterion` names in braces.
    """

    def make(judge: Callable[..., Finding]) -> Claim:
        thresholds = judge.__kwdefaults__
        text = _Thresholds().format(criterion, **thresholds) if thresholds else criterion
        return Claim(judge.__name__, source, anchor, statement, text, judge, **details)

    return make
