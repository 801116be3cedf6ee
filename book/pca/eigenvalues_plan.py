"""Figure 2: its parameters, its runs, and claims P1 to P4."""

from collections.abc import Iterator
from functools import partial
from typing import Literal

import numpy as np

from tfpaper.markdown import number
from tfpaper.plans.parameters import Count, Several
from tfpaper.plans.plan import Planned, labelled
from tfpaper.report.claims import Finding, claim, graded, not_tested, summary, weighed
from tfpaper.report.estimates import estimate
from tfpaper.report.results import Runs

from .controls import FOR_VALUES, UNTRAINED
from .dimension import SEEDS_OF_P3
from .settings import READINGS, Attention, Samples, Training
from .trends import criterion, trend
from .tuning import VOTERS, on_further_seeds

FEWEST_N = 5  # the first column of Table 2, whose runs are the cheapest


class EigenvaluesPlan(Training):
    """Figure 2."""

    quick = Training.quick | {"dims": [5, 10, 20], "depths": [1, 2, 3], "literal_dims": [5]}
    more_seeds = (1, 2)
    compared = {
        "score": "error",
        "name": "relative squared error",
        "control": ("the best multiple of the trace", "trace/error"),
        "parameters": {"panels": "dimension", "N": FEWEST_N, "dims": 10},
    }

    panels: Several[Literal["ranks", "dimension", "depth", "literal"]]
    attention: Attention
    many_N: Samples
    many_D: Count
    k: Count
    N: Samples
    dims: Several[Count]
    depths: Several[Count]
    depth_k: Count
    literal_dims: Several[Count]

    def runs(self) -> Iterator[Planned]:
        target, many = "eigenvalues", (self.many_N, self.many_D)
        ranks = list(self.over("ranks", "k", [self.k], partial(self.by_rank, *many)))
        dimension = list(self.by_dimension("dimension", target, self.N, self.dims))
        tried = *self.at_each_rate(ranks, "rank-rates"), *self.at_each_rate(dimension, "rates")
        yield from on_further_seeds(self, ranks, VOTERS)
        yield from on_further_seeds(self, dimension, SEEDS_OF_P3)
        yield from on_further_seeds(self, tried, VOTERS)
        yield from self.at_other_N("fewest", target, FEWEST_N, 10)
        yield from self.by_depth("depth", target, (*many, self.depth_k), self.depths)
        for reading, changes in READINGS.items():
            runs = self.by_dimension("literal", target, self.N, self.literal_dims, **changes)
            yield from labelled(runs, reading=reading)
        yield from self.other_readings(target, self.N, self.dims)


@claim(
    "Figure 2",
    "pca-figure-2",
    "Each of ten eigenvalues is predicted with a relative squared error below 2%.",
    "all ten errors are below {limit} (partly: their mean is)",
    success=True,
    controls=FOR_VALUES,
)
def P1(runs: Runs, *, limit: float = 0.02) -> Finding:
    if runs.spec.k != 10:
        return not_tested("it is about ten eigenvalues")
    table = runs.by_rank("error")
    errors = table.mean(0)
    constant, trace = (runs.by_rank(f"{name}/error").mean(0) for name in ("constant", "trace"))
    mean = estimate("mean error", table.mean(1), "<", limit)
    names = [f"eigenvalue {rank}" for rank in range(1, 11)]
    worst = estimate("largest error", table, "<", limit, rows=names)
    return weighed(
        lambda error: graded(error.max() < limit, error.mean() < limit),
        table,
        text=f"The worst of the ten has an error of {number(max(errors))}. Their mean is "
        f"{number(np.mean(errors))}, where a multiple of the trace has "
        f"{number(np.mean(trace))}.",
        measured={**summary("error", table), "constant": constant, "trace": trace},
        answer=f"The mean error is {mean:.2%}, and that of the worst eigenvalue {worst:.1%}.",
        rows=names,
        gauges=[mean, worst],
    )


@claim(
    "Figure 2",
    "pca-figure-2",
    "Later eigenvalues have larger errors.",
    "the mean error of ranks 6 to 10 is above that of ranks 1 to 5",
    controls=FOR_VALUES,
)
def P2(runs: Runs) -> Finding:
    if runs.spec.k != 10:
        return not_tested("it is about ten eigenvalues")
    first, last = runs.by_rank("error").reshape(-1, 2, 5).mean(2).T
    return weighed(
        lambda rise: graded(rise > 0, False),
        last - first,
        text=f"The last five have a mean error of {number(last.mean())}, and the first five of "
        f"{number(first.mean())}.",
        measured=summary("ranks_1_to_5", first) | summary("ranks_6_to_10", last),
        gauges=[
            estimate("rise in the error from the first five to the last", last - first, ">", 0)
        ],
    )


@claim(
    "Figure 2",
    "pca-figure-2",
    "The eigenvalue error falls with depth.",
    criterion("error", "layers", -1),
    controls=FOR_VALUES | UNTRAINED,
)
def P4(runs: Runs) -> Finding:
    return trend(runs, "layers", "error", -1)
