"""Figures 6 and 7: their parameters, their runs, and claims P12 and P13."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import product
from typing import Any, Literal

from tfpaper.arrays import Array
from tfpaper.errors import ParameterError
from tfpaper.markdown import signed
from tfpaper.plans.parameters import Count, Several
from tfpaper.plans.plan import Planned, labelled
from tfpaper.report.claims import Finding, claim, graded, not_tested, summary, weighed
from tfpaper.report.estimates import estimate
from tfpaper.report.results import Runs
from tfpaper.runs.record import Record

from .controls import BY_COSINE, CONSTANT, UNTRAINED
from .settings import Samples, Training
from .trends import COSINE_MARGIN
from .tuning import CHOOSER, VOTERS, on_further_seeds

KINDS = "relu", "softmax"
SEEDS = {"eigenvectors": range(8), "eigenvalues": range(3)}  # of Figures 7 and 6
EARLY_STEPS = 4000
CHECKED_N, CHECKED_SEEDS = 10, range(1, 9)  # the checks have the data of Figure 3
PLAIN_D = 10  # at which layer norm is taken out


class ReluSoftmaxPlan(Training):
    """Figures 6 and 7, and Remark 1."""

    compared = BY_COSINE | {
        "parameters": {"panels": "eigenvectors", "dims": 30},
        "labels": {"attention": "relu"},
    }

    panels: Several[Literal["eigenvectors", "eigenvalues"]]
    N: Samples
    dims: Several[Count]

    def check(self) -> None:
        if self.model != "gpt2":
            raise ParameterError(
                f"this chapter changes the attention of gpt2, and would train {self.model} twice "
                "over. Try it in pca/eigenvectors."
            )
        super().check()

    def runs(self) -> Iterator[Planned]:
        for panel in self.panels:
            runs = self._compared(panel, self.N, self.seeds)
            yield from on_further_seeds(self, runs, SEEDS[panel])
        yield from () if self.changed else self._checks()

    def _compared(
        self, target: str, N: int, seeds: Several[int], **changes: Any
    ) -> Iterator[Planned]:
        for D, attention, seed in product(self.dims, KINDS, seeds):
            spec = self.spec(target, N, D, 1, seed, attention=attention, **changes)
            yield Planned(spec, {"panel": target, "D": D, "attention": attention})

    def _checks(self) -> Iterator[Planned]:
        """Stored runs at each learning rate: of both kinds, and with and without layer norm."""
        target, ours = "eigenvectors", {"distribution": "gaussian"}
        compared = self._compared(target, CHECKED_N, (CHOOSER,), **ours)
        yield from on_further_seeds(self, self.at_each_rate(compared, "rates"), CHECKED_SEEDS)
        for norm in (True, False):
            runs = self.by_dimension(target, target, CHECKED_N, (PLAIN_D,), layer_norm=norm, **ours)
            named = labelled(runs, norm="yes" if norm else "no")
            yield from on_further_seeds(self, self.at_each_rate(named, "layer-norm"), VOTERS)


def early_loss(record: Record) -> float:
    """The mean training loss of the first steps."""
    steps, losses = record.curve("batch_loss")
    return float(losses[steps <= max(EARLY_STEPS, steps[0])].mean())


def leads(runs: Runs, loss: str | Callable[[Record], float] = "test_loss") -> Array:
    """Softmax's loss less ReLU's, (seeds, D). It is ReLU's lead in the cosine."""
    relu, softmax = (runs.where(attention=x).rising("D").by_seed(loss, "D") for x in KINDS)
    return softmax - relu


def _at_the_end_or_early(
    runs: Runs, judge: Callable[[Array, str], Finding], answers: Mapping[str, str]
) -> Finding:
    """A claim holds in full if it holds at the end, and in part if it holds early in training."""
    tables = leads(runs), leads(runs, early_loss)
    end, early = map(judge, tables, ("at the end", "early in training"))
    if "reproduced" in (end.verdict, early.verdict):
        verdict, decisive = (
            ("reproduced", end) if end.verdict == "reproduced" else ("partly", early)
        )
    else:
        decisive = early if early.verdict == "inconclusive" else end
        verdict = decisive.verdict
    return replace(
        decisive,
        verdict=verdict,
        text=f"{end.text} {early.text}",
        answer=answers.get(verdict, decisive.answer),
        measured=summary("lead_at_the_end", tables[0]) | summary("early_lead", tables[1]),
        rows=runs.rising("D").named("D"),
        gauges=[*end.gauges, *early.gauges],
    )


WHEN = f"at the end (partly: in the mean loss of the first {EARLY_STEPS:,} steps)"
PILOT = "A pilot on other seeds suggested the weaker test, which we fixed before these runs."


@claim(
    "Figure 7",
    "pca-figure-7",
    "ReLU attention learns the top direction better than softmax attention.",
    f"its loss is lower at both D, {WHEN}; a mean lead below {{margin}} is a tie",
    controls=CONSTANT | UNTRAINED,
    caveat=PILOT,
)
def P12(runs: Runs, *, margin: float = COSINE_MARGIN) -> Finding:
    def judge(lead: Array, when: str) -> Finding:
        gauge = estimate(f"lead of ReLU {when}", lead.mean(1), ">", 0, margin=margin)
        text = f"On average over the sizes, the {gauge.label} is {gauge}."
        return weighed(
            lambda x: graded((x > 0).all(), False), lead, text=text, measured={}, gauges=[gauge]
        )

    relu, softmax = (1 - runs.where(attention=kind).mean("test_loss") for kind in KINDS)
    early = leads(runs, early_loss).mean()
    ends = f"ReLU ends with a cosine of {relu:.2f}, and softmax with {softmax:.2f}."
    answers = {
        "reproduced": f"The same. {ends}",
        "partly": f"ReLU learns faster at first, when its cosine is higher by "
        f"{early:.2f}. But we find no lasting lead. {ends}",
        "not reproduced": f"We find no lead, either early in training or at its end. {ends}",
        "inconclusive": "We cannot tell, for our runs differ too much from one another. Early "
        f"in training, ReLU's lead in the cosine is {signed(f'{early:z.2f}')}. {ends}",
    }
    return _at_the_end_or_early(runs, judge, answers)


@claim(
    "Figure 7",
    "pca-figure-7",
    "The lead of ReLU over softmax is larger in more dimensions.",
    f"ReLU leads at the smallest D, and by more at the largest, {WHEN}; a lead below {{margin}} "
    "is a tie",
    controls=CONSTANT | UNTRAINED,
    caveat=PILOT,
)
def P13(runs: Runs, *, margin: float = COSINE_MARGIN) -> Finding:
    if len(sizes := sorted(runs.by("D"))) < 2:
        return not_tested("it needs two values of D")

    def judge(lead: Array, when: str) -> Finding:
        first = estimate(
            f"lead of ReLU at D = {sizes[0]}, {when},", lead[:, 0], ">", 0, margin=margin
        )
        growth = estimate(f"growth of that lead, {when},", lead[:, -1] - lead[:, 0], ">", 0)
        return weighed(
            lambda x: graded(x[-1] > x[0] > 0, False),
            lead,
            text=f"The {first.label} is {first}, and at D = {sizes[-1]} it is {growth} more.",
            measured={},
            gauges=[first, growth],
        )

    def by_size(lead: Array) -> str:
        first, last = (signed(f"{x:z.2f}") for x in lead.mean(0)[[0, -1]])
        return f"{first} in {sizes[0]} dimensions and {last} in {sizes[-1]}"

    end, early = by_size(leads(runs)), by_size(leads(runs, early_loss))
    answers = {
        "reproduced": f"The same. ReLU's lead in the cosine is {end}.",
        "partly": f"This holds early in training, when ReLU's lead in the cosine is {early}. We "
        "cannot show it at the end.",
        "not reproduced": f"We find no lead that widens. At the end, ReLU's cosine less softmax's "
        f"is {end}.",
        "inconclusive": "We cannot tell, for our runs differ too much from one another. Early "
        f"in training, ReLU's lead in the cosine is {early}.",
    }
    return _at_the_end_or_early(runs, judge, answers)
