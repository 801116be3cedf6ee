"""Figures 6 and 7: their parameters, their runs, and claims P12 and P13."""

from collections.abc import Iterator
from itertools import product
from typing import Literal

from tfpaper.arrays import Array
from tfpaper.markdown import number
from tfpaper.plans.parameters import Count, Several
from tfpaper.plans.plan import Planned
from tfpaper.report.claims import Finding, Gauge, claim, graded, not_tested, summary, weighed
from tfpaper.report.results import Runs

from .shared import RATES, Samples, Training


class ReluSoftmaxPlan(Training):
    """Figures 6 and 7."""

    more_seeds = (1, 2)

    panels: Several[Literal["eigenvectors", "eigenvalues"]]
    N: Samples
    dims: Several[Count]

    def runs(self) -> Iterator[Planned]:
        kinds, seeds = ("relu", "softmax"), self.each_seed()
        for panel, D, attention, seed in product(self.panels, self.dims, kinds, seeds):
            spec = self.spec(panel, self.N, D, 1, seed, attention=attention)
            yield Planned(spec, {"panel": panel, "D": D, "attention": attention}, seeds[seed])
            for rate in RATES if panel == "eigenvectors" and not self.rate else ():
                labels = {"panel": "rates", "D": D, "attention": attention, "rate": rate}
                yield Planned(spec.model_copy(update={"rate": rate}), labels, optional=True)


def _test_losses(runs: Runs) -> list[Array]:
    kinds = "relu", "softmax"
    return [runs.where(attention=kind).rising("D").by_seed("test_loss", "D") for kind in kinds]


@claim(
    "Figure 7",
    "pca-figure-7",
    "ReLU attention does better than softmax.",
    "its test loss is lower at both D (partly: at one)",
)
def P12(runs: Runs) -> Finding:
    sizes, (relu, softmax) = sorted(runs.by("D")), _test_losses(runs)
    return weighed(
        lambda gap: graded((gap > 0).all(), (gap > 0).any()),
        softmax - relu,
        text=f"At D = {sizes[0]} the test loss is {number(relu.mean(0)[0])} with ReLU, and "
        f"{number(softmax.mean(0)[0])} with softmax.",
        measured={"D": sizes, **summary("relu", relu), **summary("softmax", softmax)},
        gauges=[Gauge("lead of ReLU", (softmax - relu).mean(0), ">", 0)],
    )


@claim(
    "Figure 7",
    "pca-figure-7",
    "The lead of ReLU over softmax widens with D.",
    "softmax's loss less ReLU's is larger at the largest D than at the smallest",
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
        measured={"D": sizes, **summary("gap", gaps)},
        gauges=[Gauge("growth of the lead", gaps.mean(0)[-1] - gaps.mean(0)[0], ">", 0)],
    )
