"""A claim: what a paper says, the criterion set for it, and the code that judges it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from string import Formatter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tfpaper.markdown import listing, number, signed
from tfpaper.report.estimates import Gauge, left_open, settling
from tfpaper.report.results import Runs
from tfpaper.report.uncertainty import ENOUGH, Array, graded_draws

LEARNED = 0.95  # the largest share of a blind guess's loss that counts as having learned
UNSURE = "at least partly"  # an answer's key, where the seeds cannot say if it holds in full
MERIT = {"reproduced": 2, "holds": 2, "partly": 1}

# Given a claim's evidence, it returns what that would be with something dull in the model's place.
Control = Callable[..., Sequence[Any]]


@dataclass(frozen=True)
class Finding:
    """A verdict, the words that report it, and the numbers behind both.

    `answer` stands beside the verdict. `text` is the full account, and is folded away with the
    `notes`, which are whole sentences. `rows` names the items of each list in `measured`.
    `controls` has each control's verdict.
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
    answer: str | Mapping[str, str] = "",
) -> Finding:
    """The finding of an experiment: the strongest verdict that 95% of the draws support.

    `grade` takes the mean over seeds of each table. The first of the `gauges` is the claim's
    estimate, and if it shows a tie, the claim of a difference is not reproduced. `answer` is true
    whatever the verdict, or else has an entry for each.
    """
    if any(np.isnan(table).any() for table in by_seed):
        return not_tested("the model has no value for what it measures")
    outcome, support = _supported(grade, by_seed, gauges[0] if gauges else None)
    verdict, notes = "partly" if outcome == UNSURE else outcome, []
    if isinstance(answer, str):
        answer = dict.fromkeys(("reproduced", "partly", "not reproduced"), answer)
    said = answer.get(outcome) or answer.get(verdict)
    if outcome == UNSURE:
        notes.append("It may hold in full, but the seeds vary too much for us to be sure.")
    if verdict == "inconclusive":
        said, notes = said or left_open(gauges), [settling(gauges)]
    found = Finding(verdict, text, measured, support, gauges=gauges, rows=rows, answer=said or text)
    return found.noting(*notes)


def _supported(
    grade: Callable[..., str], by_seed: Sequence[Array], gauge: Gauge | None
) -> tuple[str, float | None]:
    """The strongest outcome that the seeds bear out, with its support if there are several."""
    of_means = grade(*(table.mean(0) for table in by_seed))
    if min(map(len, by_seed)) < 2:
        return "not reproduced" if gauge and gauge.short_of_margin else of_means, None
    shares = Counter(graded_draws(grade, *by_seed))
    in_part = shares["reproduced"] + shares["partly"]
    if shares["not reproduced"] >= ENOUGH:
        return "not reproduced", round(shares["not reproduced"], 3)
    if gauge and gauge.tied:
        return "not reproduced", round(gauge.below_tie, 3)
    if in_part < ENOUGH or (gauge and gauge.short_of_margin):
        return "inconclusive", round(shares[of_means], 3)
    if shares[of_means] >= ENOUGH:
        return of_means, round(shares[of_means], 3)
    return UNSURE, round(in_part, 3)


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

    `caveat` is a sentence on a limit of its check. `easy` is one that ends the answer if a control
    does as well as the model, or None if the answer shows that already.
    `success` marks a claim that training succeeds, as against a trend or a comparison.
    """

    id: str
    source: str
    anchor: str
    statement: str
    criterion: str
    judge: Callable[..., Finding]
    caveat: str = ""
    easy: str | None = ""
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
        found = found.noting(self.caveat)
        if not groups:
            return found
        measured = {**found.measured, "seeds": min(len(group.seeds) for group in groups)}
        runs, found = Runs.among(groups), replace(found, measured=measured)
        found = _if_stand_in(runs, _if_idle(runs, found, success=self.success))
        return found if found.verdict == "not tested" else self._controlled(found, evidence)

    def _controlled(self, found: Finding, evidence: Sequence[Any]) -> Finding:
        """Judge each control as the model was judged, and say so if any does as well."""
        verdicts = {name: self.judge(*c(*evidence)).verdict for name, c in self.controls.items()}
        found, merit = replace(found, controls=verdicts), MERIT.get(found.verdict, np.inf)
        passing = [name for name, own in verdicts.items() if MERIT.get(own, 0) >= merit]
        if not passing or self.easy is None:
            return found
        usual = f"This test says little, because a control passes it too: {listing(passing)}."
        return replace(found, answer=f"{found.answer or found.text} {self.easy or usual}")


def _if_idle(runs: Runs, found: Finding, *, success: bool) -> Finding:
    """A model that learned nothing refutes a success. If none learned, nothing can be compared."""
    learned = _learned(runs)
    if not (idle := [setting for setting in learned if not learned[setting]]):
        return found
    some = any(learned.values())
    said = (
        f"The model learned nothing at {listing(idle)}." if some else "No model learned anything."
    )
    if some and not success:
        return found.noting(said)
    verdict = "not reproduced" if success else "not tested"
    return replace(found, verdict=verdict, support=None, notes=(), answer=said)


def _if_stand_in(runs: Runs, found: Finding) -> Finding:
    """A smaller model can support a claim that was made for a larger one, but not refute it."""
    if runs.reduced and found.verdict == "not reproduced":
        said = "A small model misses it, but the claim is about the large one."
        return replace(found, verdict="not tested", answer=said, support=None)
    return found.noting("A smaller model stands in for the paper's.") if runs.reduced else found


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
