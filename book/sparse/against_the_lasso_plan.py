"""Attention against the group lasso: its parameters, its runs, and claim B3."""

from collections.abc import Iterator
from itertools import product
from typing import Annotated, Literal

import numpy as np

from tfpaper.arrays import Array
from tfpaper.plans.parameters import Count, Seeds, Several, real, whole
from tfpaper.plans.plan import Plan, Planned
from tfpaper.report.claims import Finding, Gauge, claim, graded, summary, weighed
from tfpaper.report.results import Runs

from .contest import Contest

Examples = Annotated[int, whole(8)]
Groups = Annotated[int, whole(2)]


class LassoPlan(Plan):
    """One size is varied at a time, about a common setting."""

    quick = {"ns": [50], "Ds": [4], "ds": [2], "correlations": [0.5], "trials": 1, "seeds": [0]}

    panels: Several[Literal["n", "D", "d", "correlation", "table"]]
    n: Examples
    D: Groups
    d: Count
    ns: Several[Examples]
    Ds: Several[Groups]
    ds: Several[Count]
    correlations: Several[Annotated[float, real(0, 0.999, closed=True)]]
    table_n: Annotated[int, whole(20, 360)]
    trials: Count
    n_test: Count
    seeds: Seeds

    def runs(self) -> Iterator[Planned]:
        common = {"data": "gaussian", "n": self.n, "D": self.D, "d": self.d, "correlation": 0.0}
        table = {"data": "breast-cancer", "n": self.table_n, "D": 10, "d": 3}
        varied = {"n": self.ns, "D": self.Ds, "d": self.ds, "correlation": self.correlations}
        for panel in self.panels:
            for value, seed in product(varied.get(panel, [self.table_n]), self.seeds):
                own = (
                    table | {"n_test": 569 - 3 * value // 2} if panel == "table" else {panel: value}
                )
                settings = {"seed": seed, "trials": self.trials, "n_test": self.n_test}
                spec = Contest.model_validate(settings | common | own)
                yield Planned(spec, {"panel": panel, "value": value})


@claim(
    "Beyond the paper",
    "sparse-lasso-accuracy",
    "From scratch, attention classifies group-sparse data better than the group lasso.",
    "its test accuracy is above that of the lasso, plain or refitted, in every synthetic setting "
    "(partly: on average)",
)
def B3(runs: Runs) -> Finding:
    once = Runs(list({run.spec.key: (run, record) for run, record in runs.pairs}.values()))

    def table(metric: str) -> Array:
        return np.hstack([own.by_seed(metric, "value") for own in once.by("panel").values()])

    names = "attention", "lasso", "refitted lasso"
    own, plain, refitted = (table(f"{name}/accuracy") for name in names)

    def grade(a: Array, b: Array, c: Array) -> str:
        return graded(bool((a > np.maximum(b, c)).all()), a.mean() > max(b.mean(), c.mean()))

    lead = own.mean(0) - np.maximum(plain.mean(0), refitted.mean(0))
    found = weighed(
        grade,
        own,
        plain,
        refitted,
        text=f"Attention's mean accuracy is {own.mean():.3f}. The lasso has {plain.mean():.3f}, "
        f"and {refitted.mean():.3f} once it is refitted on the group that it chose.",
        measured={
            **summary("attention", own),
            **summary("lasso", plain),
            **summary("refitted_lasso", refitted),
            "share_found": [table(f"{name}/found").mean() for name in names],
        },
        gauges=[Gauge("lead in accuracy", lead, ">", 0)],
    )
    if lead.mean() < 0 < (own - plain).mean():
        return found.noting("a refitted lasso wins; on average attention beats the plain one")
    return found
