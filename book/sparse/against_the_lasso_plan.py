"""Attention against the group lasso: its parameters, its runs, and claims B3 and B10."""

from collections.abc import Iterator
from itertools import product
from typing import Annotated, Any, Literal

import numpy as np

from tfpaper.plans.parameters import Count, Seeds, Several, real, whole
from tfpaper.plans.plan import Plan, Planned
from tfpaper.report.claims import Finding, Gauge, claim, graded, summary, weighed
from tfpaper.report.controls import altered
from tfpaper.report.results import Runs
from tfpaper.runs.record import Record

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


def once(runs: Runs) -> Runs:
    """The runs under the names of their settings. One that several panels share is kept once."""
    pairs: dict[str, tuple[Planned, Record | None]] = {}
    for run, record in runs.pairs:
        sizes = dict(run.spec)
        setting = "n = {n}, D = {D}, d = {d}, ρ = {correlation:g}".format(**sizes)
        pairs.setdefault(run.spec.key, (Planned(run.spec, {"setting": setting}), record))
    return Runs(list(pairs.values()))


def _without_selection(record: Record) -> dict[str, Any]:
    """The best accuracy under uniform attention: that of the sign of the sum of all groups."""
    D, rho = record.spec["D"], record.spec["correlation"]
    accuracy = 1 / 2 + np.arcsin(np.sqrt((1 + (D - 1) * rho) / D)) / np.pi
    return {"metrics": record.metrics | {"attention/accuracy": accuracy}}


UNIFORM = {"uniform attention at its best": altered(_without_selection)}
AHEAD = "its test accuracy is higher in every synthetic setting (partly: on average)"


def _against(rival: str, runs: Runs) -> Finding:
    settings, methods = once(runs), ("attention", rival, "plain descent")
    own, other, plain = (settings.by_seed(f"{name}/accuracy", "setting") for name in methods)
    leads = own - other
    ahead = int((leads.mean(0) > 0).sum())
    return weighed(
        lambda lead: graded((lead > 0).all(), lead.mean() > 0),
        leads,
        text=f"Attention is ahead in {ahead} of {leads.shape[1]} settings. Its mean accuracy is "
        f"{own.mean():.3f}, and its rival's {other.mean():.3f}.",
        measured={
            "attention": own.mean(0),
            "rival": other.mean(0),
            **summary("lead", leads),
            "settings_ahead": ahead,
            "mean_of_attention": own.mean(),
            "mean_of_rival": other.mean(),
            "mean_of_plain_descent": plain.mean(),
        },
        rows=settings.named("setting"),
        gauges=[Gauge("lead in accuracy", leads.mean(0), ">", 0)],
    )


@claim(
    "Beyond the paper",
    "sparse-lasso-accuracy",
    "From scratch, attention classifies group-sparse data better than the group lasso.",
    AHEAD,
    caveat="with our optimiser",
    controls=UNIFORM,
)
def B3(runs: Runs) -> Finding:
    return _against("lasso", runs)


@claim(
    "Beyond the paper",
    "sparse-lasso-accuracy",
    "Attention also beats a lasso that is told that one group matters, and is refitted on it.",
    AHEAD,
    controls=UNIFORM,
)
def B10(runs: Runs) -> Finding:
    return _against("refitted lasso", runs)
