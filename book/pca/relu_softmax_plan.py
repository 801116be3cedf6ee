"""Figures 6 and 7: their parameters, their runs, and claims P12 and P13."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Literal

from tfpaper.arrays import Array
from tfpaper.markdown import number
from tfpaper.plans.parameters import Count, Several
from tfpaper.plans.plan import Planned, labelled
from tfpaper.report.claims import Finding, Gauge, claim, graded, not_tested, summary, weighed
from tfpaper.report.results import Runs

from .controls import CONSTANT, UNTRAINED
from .settings import Samples, Training

# The paper gives Figure 7 no rate. These were chosen by `tuning.rates_tried`, as a test confirms.
TUNED_RATES = {30: {"relu": 1e-3, "softmax": 3e-4}, 50: {"relu": 3e-4, "softmax": 1e-3}}
PLAIN_D = 10  # at which layer norm is taken out


class ReluSoftmaxPlan(Training):
    """Figures 6 and 7, and Remark 1."""

    more_seeds = (1, 2)

    panels: Several[Literal["eigenvectors", "eigenvalues"]]
    N: Samples
    dims: Several[Count]

    def runs(self) -> Iterator[Planned]:
        kinds, seeds = ("relu", "softmax"), self.each_seed()
        for panel, D, attention, seed in product(self.panels, self.dims, kinds, seeds):
            spec = self.spec(panel, self.N, D, 1, seed, attention=attention)
            run = Planned(spec, {"panel": panel, "D": D, "attention": attention}, seeds[seed])
            if panel == "eigenvectors":
                nearest = min(TUNED_RATES, key=lambda size: abs(size - spec.D))
                rate = self.rate or TUNED_RATES[nearest][attention]
                run = replace(run, spec=spec.model_copy(update={"rate": rate}))
                yield from self.at_each_rate([run], "rates")
            yield run
        for norm in (True, False):
            runs = self.by_dimension(
                "eigenvectors", "eigenvectors", self.N, (PLAIN_D,), layer_norm=norm
            )
            named = labelled(runs, norm="yes" if norm else "no")
            yield from self.at_each_rate(named, "layer-norm")


def _test_losses(runs: Runs) -> list[Array]:
    kinds = "relu", "softmax"
    return [runs.where(attention=kind).rising("D").by_seed("test_loss", "D") for kind in kinds]


@claim(
    "Figure 7",
    "pca-figure-7",
    "ReLU attention does better than softmax.",
    "its test loss is lower at both D (partly: at one)",
    controls=CONSTANT | UNTRAINED,
)
def P12(runs: Runs) -> Finding:
    sizes, (relu, softmax) = sorted(runs.by("D")), _test_losses(runs)
    return weighed(
        lambda gap: graded((gap > 0).all(), (gap > 0).any()),
        softmax - relu,
        text=f"At D = {sizes[0]} the test loss is {number(relu.mean(0)[0])} with ReLU, and "
        f"{number(softmax.mean(0)[0])} with softmax.",
        measured=summary("relu", relu) | summary("softmax", softmax),
        rows=runs.rising("D").named("D"),
        gauges=[Gauge("lead of ReLU", (softmax - relu).mean(0), ">", 0)],
    )


@claim(
    "Figure 7",
    "pca-figure-7",
    "The lead of ReLU over softmax widens with D.",
    "softmax's loss less ReLU's is larger at the largest D than at the smallest",
    controls=CONSTANT | UNTRAINED,
)
def P13(runs: Runs) -> Finding:
    sizes, (relu, softmax) = sorted(runs.by("D")), _test_losses(runs)
    if len(sizes) < 2:
        return not_tested("it needs two values of D")
    gaps = softmax - relu
    return weighed(
        lambda gap: graded(gap[-1] > gap[0], False),
        gaps,
        text=f"ReLU leads by {number(gaps.mean(0)[0])} at D = {sizes[0]}, and by "
        f"{number(gaps.mean(0)[-1])} at D = {sizes[-1]}.",
        measured=summary("gap", gaps),
        rows=runs.rising("D").named("D"),
        gauges=[Gauge("growth of the lead", gaps.mean(0)[-1] - gaps.mean(0)[0], ">", 0)],
    )
