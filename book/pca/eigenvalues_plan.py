"""Figure 2: its parameters, its runs, and claims P1 to P4."""

from collections.abc import Iterator
from functools import partial
from typing import Literal

from tfpaper.plans.parameters import Count, Several
from tfpaper.plans.plan import Planned, labelled
from tfpaper.report.claims import UNSURE, Finding, claim, graded, not_tested, summary, weighed
from tfpaper.report.estimates import estimate
from tfpaper.report.results import Runs

from .controls import EASY_TREND, FOR_VALUES, UNTRAINED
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
        yield from (ranks := list(on_further_seeds(self, ranks, VOTERS)))
        yield from self.as_in_the_script(ranks, "script")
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
    "The model predicts each of the top ten eigenvalues with an error below 2%.",
    "all ten relative squared errors are below {limit} (partly: their mean is)",
    success=True,
    controls=FOR_VALUES,
    easy="It is also an easy test: a guess from the data's total variance passes it, or nearly.",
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
        text=f"The mean error is {mean:.2%}, and that of the worst eigenvalue {worst:.1%}.",
        measured={**summary("error", table), "constant": constant, "trace": trace},
        answer={
            "reproduced": f"The same. The largest of the ten errors is {errors.max():.1%}.",
            UNSURE: f"The largest of the ten errors came out at {errors.max():.1%}, which is too "
            f"close to {limit:.0%} for our {len(table)} runs to be sure of it.",
            "partly": f"The ten errors average {errors.mean():.1%}, but the largest is "
            f"{errors.max():.1%}.",
            "not reproduced": f"Even the mean of the ten errors is {errors.mean():.1%}.",
        },
        rows=names,
        gauges=[mean, worst],
    )


@claim(
    "Figure 2",
    "pca-figure-2",
    "The later, smaller eigenvalues have larger errors.",
    "the mean error of ranks 6 to 10 is above that of ranks 1 to 5",
    controls=FOR_VALUES,
    easy=EASY_TREND,
)
def P2(runs: Runs) -> Finding:
    if runs.spec.k != 10:
        return not_tested("it is about ten eigenvalues")
    first, last = runs.by_rank("error").reshape(-1, 2, 5).mean(2).T
    rise = estimate("rise in the error from the first five to the last", last - first, ">", 0)
    both = (
        f"The last five have an error of {last.mean():.1%}, and the first five of "
        f"{first.mean():.1%}."
    )
    return weighed(
        lambda more: graded(more > 0, False),
        last - first,
        text=f"The mean error of the last five exceeds that of the first five by {rise:.2%}.",
        answer={"reproduced": f"The same. {both}", "not reproduced": f"They do not. {both}"},
        measured=summary("ranks_1_to_5", first) | summary("ranks_6_to_10", last),
        gauges=[rise],
    )


@claim(
    "Figure 2",
    "pca-figure-2",
    "A model with more layers predicts the eigenvalues better.",
    criterion("error", "layers", -1),
    controls=FOR_VALUES | UNTRAINED,
)
def P4(runs: Runs) -> Finding:
    ends = "from {first:.2%} to {last:.2%} as the layers go from {small} to {large}"
    answers = {
        "reproduced": f"The same. The error falls {ends}.",
        "not reproduced": f"We find no such gain. The error goes {ends}.",
    }
    return trend(runs, "layers", "error", -1, answers)
