"""A group that moves: its parameters, its runs, and claims B20 and B21."""

from collections.abc import Iterator
from itertools import product
from typing import Annotated, Any, Literal

import numpy as np

from tfpaper.arrays import Array
from tfpaper.plans.parameters import Count, NonNegative, Seeds, Several, whole
from tfpaper.plans.plan import Plan, Planned
from tfpaper.report.claims import UNSURE, Control, Finding, claim, graded, summary, weighed
from tfpaper.report.controls import altered
from tfpaper.report.estimates import estimate
from tfpaper.report.results import Runs

from .moving_runs import Moving
from .other_tasks import OtherTask

ATTENTION, BY_HAND = "one query", "by hand"
WITHOUT = ("linear", "lasso", "MLP", "set network")
FIGURE_1 = {"n": 500, "batch_size": 500, "d": 4, "D": 6, "j_star": 2, "sigma": 0.25}
ETA = 0.5
COMMON_SEEDS = range(10, 50)  # attention gets stuck on a rare seed, so the claims need many
TASKS = {  # the distribution, where the tags go, and into how many steps each is divided
    "The paper's task": ("gaussian", "stacked", 1),
    "Two groups carry the label": ("two-groups", "stacked", 1),
    "Tags added to the groups": ("gaussian", "added", 1),
    "The same, at a lower rate": ("gaussian", "added", 5),
}
TwoOrMore = Annotated[int, whole(2)]


class MovingPlan(Plan):
    """One size is varied at a time, about a common setting."""

    quick = {"ns": [25], "Ds": [4], "shifts": [2], "steps": 8, "epochs": 20, "seeds": [0]}
    compared = {
        "score": f"{ATTENTION}/accuracy",
        "name": "accuracy of attention",
        "control": ("the rule made by hand", f"{BY_HAND}/accuracy"),
        "parameters": {"panels": "common"},
        "curve": "",
    }

    panels: Several[Literal["common", "n", "D", "shift", "tasks"]]
    n: TwoOrMore
    D: TwoOrMore
    d: TwoOrMore
    shift: NonNegative
    ns: Several[TwoOrMore]
    Ds: Several[TwoOrMore]
    shifts: Several[NonNegative]
    steps: Count
    epochs: Count
    n_test: Count
    seeds: Seeds

    def _other_tasks(self) -> Iterator[Planned]:
        for seed, (task, (distribution, tags, parts)) in product(self.seeds, TASKS.items()):
            own: dict[str, Any] = {"distribution": distribution, "tags": tags, **FIGURE_1}
            own |= {"eta": ETA / parts, "epochs": self.epochs * parts, "n_test": self.n_test}
            yield Planned(OtherTask(seed=seed, **own), {"panel": "tasks", "setting": task})

    def runs(self) -> Iterator[Planned]:
        common = {name: getattr(self, name) for name in ("n", "D", "d", "shift", "steps", "n_test")}
        varied = {"n": self.ns, "D": self.Ds, "shift": self.shifts}
        if "common" in self.panels:
            for seed in COMMON_SEEDS if self.scale == "paper" else self.seeds:
                yield Planned(Moving(seed=seed, **common), {"panel": "common"})
        for panel, seed in product(self.panels, self.seeds):
            for value in varied.get(panel, ()):
                spec = Moving.model_validate({**common, panel: value, "seed": seed})
                yield Planned(spec, {"panel": panel, panel: value})
        if "tasks" in self.panels:
            yield from self._other_tasks()


def _in_its_place(method: str) -> Control:
    own, other = f"{ATTENTION}/accuracy", f"{method}/accuracy"
    return altered(lambda record: {"metrics": record.metrics | {own: record.metrics[other]}})


def accuracies(runs: Runs, *methods: str) -> Array:
    """(seeds, methods), at one setting."""
    return np.stack([runs.by_seed(f"{method}/accuracy") for method in methods], 1)


@claim(
    "Beyond the paper",
    "sparse-moving-accuracy",
    "When the group that decides the label differs from example to example, attention learns more "
    "from few examples than models without attention do.",
    "in the common setting, one query is more accurate than a linear model, the lasso, an MLP and "
    "a set network (partly: than the first three); a lead below {margin} is a tie",
    caveat="The attention here is a small model with one query, and not the paper's layer.",
    controls={"a linear model": _in_its_place("linear")},
)
def B20(common: Runs, *, margin: float = 0.02) -> Finding:
    own, others = accuracies(common, ATTENTION), accuracies(common, *WITHOUT)
    leads, best = own - others, others.mean(0).argmax()
    *simple, sets = others.mean(0)
    said = (
        f"From {common.spec.n:,} examples, a simple form of attention reaches an accuracy of "
        f"{own.mean():.2f}, where linear models and an MLP reach at most {max(simple):.2f}."
    )
    rival = f"The set network, which max-pools over the groups, reaches {sets:.2f}."
    return weighed(
        lambda lead: graded(lead.min() >= margin, lead[:-1].min() >= margin),
        leads,
        text=f"Of the trained models without attention, the best is the {WITHOUT[best]}, at "
        f"{others[:, best].mean():.2f}.",
        answer={
            "reproduced": f"{said} {rival} Each lead is at least {margin:g}, as the claim needs.",
            UNSURE: f"{said} {rival} The claim needs attention to lead that network by "
            f"{margin:g}, and our runs cannot tell whether it does.",
            "partly": f"{said} {rival} The claim needs attention to lead that network by "
            f"{margin:g}, and it does not.",
            "not reproduced": f"{said} The claim needs a lead of {margin:g}.",
        },
        measured={"attention": own.mean(), "rival": others.mean(0), **summary("lead", leads)},
        rows=WITHOUT,
        gauges=[estimate("lead of attention", leads, "≥", margin, rows=WITHOUT)],
    )


@claim(
    "Beyond the paper",
    "sparse-moving-accuracy",
    "When the group that decides the label differs from example to example, attention beats a "
    "rule that we made by hand for that task.",
    "in the common setting, one query is more accurate than the rule by at least {margin}",
    caveat="The rule draws on our knowledge of how the task was made, and attention does not.",
    controls={"a linear model": _in_its_place("linear")},
)
def B21(common: Runs, *, margin: float = 0.02) -> Finding:
    own, rule = accuracies(common, ATTENTION, BY_HAND).T
    lead = estimate("lead of attention", own - rule, "≥", margin)
    return weighed(
        lambda found: graded(found >= margin, False),
        own - rule,
        text=f"Attention's accuracy minus the rule's is {lead}.",
        answer=f"Attention reaches an accuracy of {own.mean():.2f}, and our rule reaches "
        f"{rule.mean():.2f}. The claim needs attention to be ahead by at least {margin:g}.",
        measured={"attention": own.mean(), "by_hand": rule.mean(), **summary("lead", own - rule)},
        gauges=[lead],
    )
