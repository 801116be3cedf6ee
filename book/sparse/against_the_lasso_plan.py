"""Attention against the group lasso: its parameters, its runs, and claims B3 and B10."""

from collections.abc import Iterator
from itertools import product
from typing import Annotated, Any, Literal

import numpy as np

from tfpaper.arrays import Array
from tfpaper.plans.parameters import Count, Seeds, Several, real, whole
from tfpaper.plans.plan import Plan, Planned
from tfpaper.report.claims import UNSURE, Finding, claim, graded, summary, weighed
from tfpaper.report.controls import altered
from tfpaper.report.estimates import Gauge, estimate
from tfpaper.report.results import Runs
from tfpaper.runs.record import Record

from .contest import METHODS, ORACLE, Contest

Examples = Annotated[int, whole(8)]
Groups = Annotated[int, whole(2)]


class LassoPlan(Plan):
    """One size is varied at a time, about a common setting."""

    quick = {"ns": [50], "Ds": [4], "ds": [2], "correlations": [0.5], "trials": 1, "seeds": [0]}
    compared = {
        "score": "attention/accuracy",
        "name": "accuracy of attention",
        "control": ("the group lasso", "lasso/accuracy"),
        "parameters": {"panels": "n", "ns": 200},
        "curve": "",
    }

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
                settings: dict[str, Any] = {
                    "seed": seed,
                    "trials": self.trials,
                    "n_test": self.n_test,
                }
                settings["methods"] = [*METHODS] if panel == "table" else [*METHODS, ORACLE]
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
EASY = "This says little, because a model that attends to all groups alike could do as well."
STRONG = ("relaxed lasso", "adaptive lasso")


def accuracies(runs: Runs, method: str) -> Array:
    """A method's test accuracy, (seeds, settings)."""
    return once(runs).by_seed(f"{method}/accuracy", "setting")


def mean_lead(runs: Runs, rival: str, margin: float | None = None) -> Gauge:
    """How far attention is ahead of a rival on the same trials, over all settings."""
    leads = accuracies(runs, "attention") - accuracies(runs, rival)
    return estimate(f"mean lead over the {rival}", leads.mean(1), ">", 0, margin=margin)


@claim(
    "Beyond the paper",
    "sparse-lasso-accuracy",
    "When one group of inputs decides the label, attention classifies better than the plain group "
    "lasso, a logistic regression that selects groups.",
    "its test accuracy is higher in every synthetic setting (partly: on average); a mean lead "
    "that is surely below {margin} counts as none",
    easy=EASY,
    controls=UNIFORM,
)
def B3(runs: Runs, *, margin: float = 0.005) -> Finding:
    own, other, plain = (accuracies(runs, x) for x in ("attention", "lasso", "plain descent"))
    leads, lead, rows = own - other, mean_lead(runs, "lasso", margin), once(runs).named("setting")
    ahead = int((leads.mean(0) > 0).sum())
    count = f"{ahead} of the {len(rows)} settings"
    means = (
        f"Its mean accuracy is {own.mean():.3f}, against the lasso's {other.mean():.3f}. That is "
        f"with an optimiser that we made for it, and the paper's method gives {plain.mean():.3f}."
    )
    answer = {
        "reproduced": f"Attention is ahead in every setting. {means}",
        "partly": f"Attention is ahead in {count}, where a yes needs all of them. {means}",
        UNSURE: f"Attention is ahead in {count}, but our trials vary too much to say whether it "
        f"really leads in all. {means}",
        "not reproduced": f"Attention lacks the mean lead of {margin} that would count. {means}",
    }
    return weighed(
        lambda found: graded((found > 0).all(), found.mean() > 0),
        leads,
        text=f"Attention's mean lead over the plain lasso, with its 95% interval, is {lead}.",
        answer=answer,
        measured={
            "attention": own.mean(0),
            "rival": other.mean(0),
            **summary("lead", leads),
            "settings_ahead": ahead,
            "mean_of_attention": own.mean(),
            "mean_of_rival": other.mean(),
            "mean_of_plain_descent": plain.mean(),
        },
        rows=rows,
        gauges=[lead, estimate("lead over the lasso", leads, ">", 0, rows=rows)],
    )


@claim(
    "Beyond the paper",
    "sparse-lasso-accuracy",
    "Attention classifies better than two standard refinements of the group lasso, the relaxed and "
    "the adaptive lasso. Like attention, they are not told how many groups matter.",
    "over the synthetic settings, its mean test accuracy is higher than that of each, by at least "
    "{margin} (partly: than that of one)",
    easy=EASY,
    controls=UNIFORM,
)
def B10(runs: Runs, *, margin: float = 0.005) -> Finding:
    own = accuracies(runs, "attention").mean(1)
    others = np.stack([accuracies(runs, rival).mean(1) for rival in STRONG], 1)
    leads = own[:, None] - others
    relaxed, adaptive = (mean_lead(runs, rival) for rival in STRONG)
    return weighed(
        lambda found: graded(found.min() >= margin, found.max() >= margin),
        leads,
        text=f"Attention's mean lead, with its 95% interval, is {relaxed} over the relaxed lasso "
        f"and {adaptive} over the adaptive lasso.",
        answer=f"Attention's mean accuracy is {own.mean():.3f}. The relaxed lasso reaches "
        f"{others[:, 0].mean():.3f}, and the adaptive lasso {others[:, 1].mean():.3f}. For a yes, "
        f"attention must lead both by {margin}.",
        measured={
            "rival": others.mean(0),
            **summary("lead", leads),
            "mean_of_attention": own.mean(),
            "mean_if_told_one_group": accuracies(runs, "refitted lasso").mean(),
        },
        rows=STRONG,
        gauges=[estimate("mean lead", leads, "≥", margin, rows=STRONG)],
    )
