"""Figures 6 and 7: their parameters, their runs, and claims P12 and P13."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Literal

from tfpaper.arrays import Array
from tfpaper.errors import ParameterError
from tfpaper.plans.parameters import Count, Several
from tfpaper.plans.plan import Planned, labelled
from tfpaper.report.claims import Finding, claim, graded, not_tested, summary, weighed
from tfpaper.report.estimates import estimate
from tfpaper.report.results import Runs

from .controls import BY_COSINE, CONSTANT, UNTRAINED
from .settings import ALL_READINGS, Samples, Training
from .trends import COSINE_MARGIN
from .tuning import VOTERS, on_further_seeds

# The paper gives Figure 7 no rate. These were chosen by `tuning.rates_tried`, as a test confirms.
TUNED_RATES = {30: {"relu": 1e-3, "softmax": 3e-4}, 50: {"relu": 3e-4, "softmax": 1e-3}}
SEEDS = range(1, 9)  # that judge Figure 7
UNSCALED_SEEDS = {"eigenvectors": range(8), "eigenvalues": range(3)}  # at N = 5
PLAIN_D = 10  # at which layer norm is taken out


class ReluSoftmaxPlan(Training):
    """Figures 6 and 7, and Remark 1."""

    more_seeds = (1, 2)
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
        compared = list(self._compared())
        vectors = [run for run in compared if run.labels["panel"] == "eigenvectors"]
        yield from on_further_seeds(self, [*vectors, *self.at_each_rate(vectors, "rates")], SEEDS)
        yield from (run for run in compared if run not in vectors)
        yield from () if self.changed else self._unscaled()
        for norm in (True, False):
            runs = self.by_dimension(
                "eigenvectors", "eigenvectors", self.N, (PLAIN_D,), layer_norm=norm
            )
            named = labelled(runs, norm="yes" if norm else "no")
            yield from on_further_seeds(self, self.at_each_rate(named, "layer-norm"), VOTERS)

    def _unscaled(self) -> Iterator[Planned]:
        for target, seeds in UNSCALED_SEEDS.items():
            for D, attention, seed in product(self.dims, ("relu", "softmax"), seeds):
                spec = self.spec(
                    target, 5, D, 1, seed, attention=attention, **ALL_READINGS["unscaled"]
                )
                labels = {"panel": "unscaled", "target": target, "D": D, "attention": attention}
                yield Planned(spec, labels, optional=True)

    def _compared(self) -> Iterator[Planned]:
        kinds, seeds = ("relu", "softmax"), self.each_seed()
        for panel, D, attention, seed in product(self.panels, self.dims, kinds, seeds):
            spec = self.spec(panel, self.N, D, 1, seed, attention=attention)
            run = Planned(spec, {"panel": panel, "D": D, "attention": attention}, seeds[seed])
            if panel == "eigenvectors":
                nearest = min(TUNED_RATES, key=lambda size: abs(size - spec.D))
                rate = self.rate or TUNED_RATES[nearest][attention]
                run = replace(run, spec=spec.model_copy(update={"rate": rate}))
            yield run


def _test_losses(runs: Runs) -> list[Array]:
    kinds = "relu", "softmax"
    return [runs.where(attention=kind).rising("D").by_seed("test_loss", "D") for kind in kinds]


@claim(
    "Figure 7",
    "pca-figure-7",
    "ReLU attention does better than softmax.",
    "its test loss is lower at both D (partly: at one); a mean lead below {margin} is a tie",
    controls=CONSTANT | UNTRAINED,
)
def P12(runs: Runs, *, margin: float = COSINE_MARGIN) -> Finding:
    relu, softmax = _test_losses(runs)
    gauge = estimate("lead of ReLU in the cosine", (softmax - relu).mean(1), ">", 0, margin=margin)
    return weighed(
        lambda lead: graded((lead > 0).all(), (lead > 0).any()),
        softmax - relu,
        text=f"On average over the sizes, ReLU's cosine less softmax's is {gauge}.",
        measured=summary("relu", relu) | summary("softmax", softmax),
        rows=runs.rising("D").named("D"),
        gauges=[gauge],
    )


@claim(
    "Figure 7",
    "pca-figure-7",
    "The lead of ReLU over softmax widens with D.",
    "ReLU leads at the smallest D, and by more at the largest; a lead below {margin} is a tie",
    controls=CONSTANT | UNTRAINED,
)
def P13(runs: Runs, *, margin: float = COSINE_MARGIN) -> Finding:
    sizes, (relu, softmax) = sorted(runs.by("D")), _test_losses(runs)
    if len(sizes) < 2:
        return not_tested("it needs two values of D")
    leads = softmax - relu
    first = estimate(f"lead of ReLU at D = {sizes[0]}", leads[:, 0], ">", 0, margin=margin)
    last = estimate(f"lead of ReLU at D = {sizes[-1]}", leads[:, -1], ">", 0)
    return weighed(
        lambda lead: graded(lead[-1] > lead[0] > 0, False),
        leads,
        text=f"ReLU's cosine less softmax's is {first} at D = {sizes[0]}, and "
        f"{last} at D = {sizes[-1]}.",
        measured=summary("gap", leads),
        rows=runs.rising("D").named("D"),
        gauges=[first, estimate("growth of ReLU's lead", leads[:, -1] - leads[:, 0], ">", 0)],
    )
