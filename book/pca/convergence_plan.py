"""Figure 5, which shows runs of Figures 2 and 3, and claims P14 to P16."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

import numpy as np

from tfpaper.plans.parameters import Count, Several
from tfpaper.plans.plan import Planned, labelled
from tfpaper.report.claims import Finding, claim, graded, not_tested, weighed
from tfpaper.report.estimates import Relation, estimate
from tfpaper.report.results import Runs

from .controls import EASY_TREND, FOR_BOTH
from .dimension import SEEDS_OF_P3
from .settings import Attention, Samples, Training
from .trends import slopes
from .tuning import late_loss, on_further_seeds


class ConvergencePlan(Training):
    """Figure 5: the loss curves of runs from Figures 2 and 3."""

    quick = Training.quick | {"dims": [5, 10, 20], "depths": [1, 2, 3], "value_depths": [1, 2, 3]}
    more_seeds = (1, 2)
    compared = "pca/eigenvectors"

    panels: Several[Literal["value-dimension", "value-depth", "dimension", "depth", "count"]]
    attention: Attention
    N: Samples
    D: Count
    dims: Several[Count]
    many_N: Samples
    many_D: Count
    depth_k: Count
    value_depths: Several[Count]
    depth_N: Samples
    depths: Several[Count]
    ks: Several[Count]

    def runs(self) -> Iterator[Planned]:
        N, D, many = self.N, self.D, (self.many_N, self.many_D, self.depth_k)
        values = self.by_dimension("value-dimension", "eigenvalues", N, self.dims)
        yield from on_further_seeds(self, values, SEEDS_OF_P3)
        yield from self.by_depth("value-depth", "eigenvalues", many, self.value_depths)
        yield from self.by_dimension("dimension", "eigenvectors", N, self.dims)
        yield from self.by_depth("depth", "eigenvectors", (self.depth_N, D, 1), self.depths)
        for changes, labels in self.sizes():
            yield from labelled(self.by_count("count", N, D, self.ks, **changes), **labels)


def _ordered(
    tasks: Mapping[str, Runs], label: str, direction: int, answers: Mapping[str, str]
) -> Finding:
    """Whether each task's last loss rises with a label (direction 1) or falls (-1).

    `answers` may name the `small` and the `large` size, and a task's `first` and `last` loss.
    """
    if any(len(runs.by(label)) < 2 for runs in tasks.values()):
        return not_tested(f"it needs two values of {label}")
    tables, gauges, measured = [], [], dict[str, float]()
    for name, runs in tasks.items():
        sizes, losses = sorted(runs.by(label)), runs.rising(label).by_seed(late_loss, label)
        tables.append(slopes(sizes, np.log(losses)))
        title = f"factor on the loss for {name}, for each doubling of {label}"
        relation: Relation = ">" if direction > 0 else "<"
        gauges.append(estimate(title, tables[-1], relation, 1, logarithm=True))
        first, last = losses.mean(0)[[0, -1]]
        measured |= {f"{name}_first": first, f"{name}_last": last}

    def grade(*own: float) -> str:
        met = direction * np.array(own) > 0
        return graded(met.all(), met.any())

    ends = {"first": first, "last": last, "small": sizes[0], "large": sizes[-1]}
    return weighed(
        grade,
        *tables,
        text=" ".join(f"The {gauge.label}, is {gauge}." for gauge in gauges),
        answer={verdict: answer.format(**ends) for verdict, answer in answers.items()},
        measured=measured,
        gauges=gauges,
    )


def _in_both_tasks(values: Runs, vectors: Runs, label: str, direction: int, ends: str) -> Finding:
    answers = {
        "reproduced": f"The same, for eigenvalues and for directions. {ends}",
        "partly": f"We can show it for only one of the two tasks. {ends}",
        "not reproduced": f"We find no such order. {ends}",
    }
    return _ordered({"eigenvalues": values, "eigenvectors": vectors}, label, direction, answers)


def _criterion(label: str, way: str) -> str:
    return f"a line through the logarithm of the last 1,000 steps' loss {way} with that of {label}"


BOTH = " for eigenvalues and for eigenvectors (partly: for one of them)"
SAME_RUNS = (
    "These are the runs of Figures 2 and 3, so this is no independent evidence. We set this "
    "criterion after we had seen them."
)
DETAILS: dict[str, Any] = {"controls": FOR_BOTH, "caveat": SAME_RUNS, "easy": EASY_TREND}


@claim(
    "Figure 5",
    "pca-figure-5",
    "The training loss ends lower when the data have fewer dimensions.",
    _criterion("D", "rises") + BOTH,
    **DETAILS,
)
def P14(values: Runs, vectors: Runs) -> Finding:
    ends = (
        "For the top direction, the loss is {first:.2f} in {small} dimensions and {last:.2f} in "
        "{large}."
    )
    return _in_both_tasks(values, vectors, "D", 1, ends)


@claim(
    "Figure 5",
    "pca-figure-5",
    "The training loss ends lower when the model has more layers.",
    _criterion("layers", "falls") + BOTH,
    **DETAILS,
)
def P15(values: Runs, vectors: Runs) -> Finding:
    ends = (
        "For the top direction, the loss goes from {first:.3f} to {last:.3f} as the layers go from "
        "{small} to {large}."
    )
    return _in_both_tasks(values, vectors, "layers", -1, ends)


@claim(
    "Figure 5",
    "pca-figure-5",
    "The training loss ends higher when more directions are asked for.",
    _criterion("k", "rises"),
    **DETAILS,
)
def P16(count: Runs) -> Finding:
    ends = "From {small} to {large} directions, the loss goes from {first:.2f} to {last:.2f}."
    answers = {"reproduced": f"The same. {ends}", "not reproduced": f"It does not. {ends}"}
    return _ordered({"eigenvectors": count}, "k", 1, answers)
