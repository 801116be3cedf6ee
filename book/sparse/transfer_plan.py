"""Figure 3 and Theorem 3.2: their parameters, their runs, and claims S5 and ST7."""

from collections.abc import Iterator
from itertools import product
from typing import Annotated, Literal, get_args

import numpy as np
import pandas as pd

from tfpaper.markdown import number
from tfpaper.plans.parameters import Count, Each, NonNegative, Positive, Seeds, Several, real, whole
from tfpaper.plans.plan import Planned
from tfpaper.report.claims import (
    Finding,
    Gauge,
    checked,
    claim,
    graded,
    not_tested,
    slope,
    summary,
    weighed,
)
from tfpaper.report.controls import swapped
from tfpaper.report.results import Runs

from .descent import Selection
from .new_task import Transfer
from .sample_size import Learner, SampleSize
from .settings import Descending


class TransferPlan(Descending):
    """Figure 3 and Theorem 3.2. The first parameters describe the pretraining, as in Figure 1."""

    quick = {"steps": 60, "seeds": [0, 1], "samples": 60, "sizes": [2, 4], "limit": 64}

    n: Each[Count]
    d: Each[Count]
    D: Each[Annotated[int, whole(2)]]
    j_star: Count
    sigma: Positive
    eta: Positive
    steps: Count
    n_test: Count
    seeds: Seeds
    new_j_star: Count | None
    new_sigma: Positive
    margin: NonNegative
    new_eta: Positive
    samples: Count
    panels: Several[Literal["transfer", "sample-size"]]
    sizes: Several[Annotated[int, whole(2, 64)]]
    size_seeds: Count
    target: Annotated[float, real(0, 0.4)]
    limit: Annotated[int, whole(2, 20_000)]

    def check(self) -> None:
        self.settings = self.side_by_side("n", "d", "D")
        self.at_most("j_star", min(self.D), "the smallest D")
        if self.new_j_star:
            self.at_most("new_j_star", min(self.D), "the smallest D")

    def runs(self) -> Iterator[Planned]:
        if "transfer" in self.panels:
            yield from self._transfer()
        if "sample-size" in self.panels:
            for learner, seed in product(get_args(Learner), self.seeds[: self.size_seeds]):
                spec = SampleSize(
                    seed=seed,
                    learner=learner,
                    sizes=tuple((size, size) for size in sorted(self.sizes)),
                    sigma=self.new_sigma,
                    margin=self.margin,
                    target=self.target,
                    limit=self.limit,
                    n_test=self.n_test,
                )
                yield Planned(spec, {"panel": "sample-size", "learner": learner})

    def _transfer(self) -> Iterator[Planned]:
        common = {name: getattr(self, name) for name in ("j_star", "sigma", "eta", "n_test")}
        common |= self.own()
        for (n, d, D), seed, pretrained in product(self.settings, self.seeds, (True, False)):
            source = Selection(seed=seed, n=n, d=d, D=D, batch_size=n, epochs=self.steps, **common)
            spec = Transfer(
                seed=seed,
                source=self.started(source) if pretrained else source,
                pretrained=pretrained,
                j_star=self.new_j_star or self.j_star,
                sigma=self.new_sigma,
                margin=self.margin,
                eta=self.new_eta,
                n=self.samples,
                n_test=self.n_test,
            )
            start = "pretrained W" if pretrained else "W = 0"
            setting = f"n = {n}, d = {d}, D = {D}"
            yield Planned(spec, {"setting": setting, "panel": "transfer", "start": start})


@claim(
    "Figure 3",
    "sparse-figure-3",
    "After pretraining, test accuracy on a new task reaches 1.",
    "the final test accuracy is at least {enough} (partly: at least {partly})",
    success=True,
    controls={"no pretraining": swapped("start", "pretrained W", "W = 0")},
)
def S5(runs: Runs, *, enough: float = 0.99, partly: float = 0.95) -> Finding:
    own, control = (
        runs.where(start=start).by_seed("test_accuracy", "setting")
        for start in ("pretrained W", "W = 0")
    )
    return weighed(
        lambda accuracy: graded(accuracy.min() >= enough, accuracy.min() >= partly),
        own,
        text=f"After {runs.spec.n:,} examples the accuracy is {number(own.mean(0).min())} or more. "
        f"Without pretraining it is at most {number(control.mean(0).max())}.",
        measured={**summary("test_accuracy", own), "from_zero": control.mean(0)},
        rows=runs.named("setting"),
        gauges=[Gauge("accuracy", own.mean(0), "≥", enough, partly)],
    )


def sample_sizes(runs: Runs) -> pd.DataFrame:
    """One row per learner, seed and size. A learner that ran out of examples needs infinity."""
    frames = []
    for run, record in runs.finished():
        d, D = np.array(record.spec["sizes"]).T
        labels = {"run": record.key, "learner": run.labels["learner"], "seed": run.spec.seed}
        frames.append(pd.DataFrame({**labels, "d": d, "D": D, "size": d + D, **record.arrays}))
    return pd.concat(frames, ignore_index=True)


@claim(
    "Theorem 3.2",
    "sparse-sample-size",
    "After pretraining, the examples needed grow as d + D, where a linear model needs dD.",
    "at the theorem's step size and d = D, the examples needed grow with an exponent in d + D "
    "below {between} for the pretrained model, and above {between} for logistic regression",
    caveat="these sizes are outside the theorem's regime",
)
def ST7(runs: Runs, *, between: float = 1.5) -> Finding:
    needed = sample_sizes(runs).groupby(["learner", "size"])[["theorem", "tuned"]].median()
    own, linear = needed.theorem["pretrained"], needed.theorem["logistic"]
    reached = linear[np.isfinite(linear)]
    if len(reached) < 2 or not np.isfinite(own).all() or own.min() <= 1:
        return not_tested("it needs two sizes at which both models reach the target")
    exponents = slope(own.index, own), slope(reached.index, reached)
    return Finding(
        checked(exponents[0] < between < exponents[1]),
        f"The examples needed grow with an exponent of {number(exponents[0])} after "
        f"pretraining, and of {number(exponents[1])} for logistic regression.",
        {
            "pretrained": own.tolist(),
            "logistic": linear.tolist(),
            "exponent": exponents[0],
            "logistic_exponent": exponents[1],
        },
        rows=[f"d + D = {size}" for size in own.index],
        gauges=[
            Gauge("exponent", exponents[0], "<", between),
            Gauge("for the linear model", exponents[1], ">", between),
        ],
    )
