"""The claims on dimension, which three chapters judge: P3, P5 and P6."""

from typing import cast

from tfpaper.report.claims import (
    Finding,
    claim,
    graded,
    summary,
    weighed,
)
from tfpaper.report.estimates import COSINE, estimate
from tfpaper.report.results import Runs
from tfpaper.runs.recipe import Inputs

from .controls import FOR_VALUES, FOR_VECTORS
from .supervised import Supervised, SupervisedRecipe
from .trends import criterion, trend

SEEDS_OF_P3 = range(11)  # its runs either stay level with the trace or do not, so it needs many


@claim(
    "Figure 2",
    "pca-figure-2",
    "The eigenvalue error grows with D.",
    criterion("error", "D", 1),
    controls=FOR_VALUES,
)
def P3(runs: Runs) -> Finding:
    return trend(runs, "D", "error", 1)


@claim(
    "Figure 3",
    "pca-figure-3",
    "The signed cosine of the top eigenvector falls as D grows.",
    criterion("cosine", "D", -1),
    controls=FOR_VECTORS,
)
def P5(runs: Runs) -> Finding:
    return trend(runs, "D", "cosine", -1)


def usual_sign(runs: Runs) -> float:
    """The share of the first run's test labels whose first entry has the commoner sign."""
    run, record = next(runs.finished())
    recipe = SupervisedRecipe(cast(Supervised, run.spec), Inputs(), "cpu")
    recipe.recall(record.arrays)  # so that the labels get the signs that the model was taught
    negative = float((recipe.held_out()[1][:, 0, 0] < 0).mean())
    return max(negative, 1 - negative)


@claim(
    "Figure 3",
    "pca-figure-3",
    "The signed cosine is near 1 when D is small.",
    "it is at least {enough} at D = 5 (partly: at least {partly})",
    success=True,
    controls=FOR_VECTORS,
)
def P6(at_five: Runs, *, enough: float = 0.95, partly: float = 0.9) -> Finding:
    signed = at_five.by_seed("cosine")
    unsigned, longest = at_five.mean("abs_cosine"), at_five.mean("longest/abs_cosine")
    by_rule = 2 * usual_sign(at_five) - 1
    gauge = estimate("signed cosine at D = 5", signed, "≥", enough, partly, within=COSINE)
    return weighed(
        lambda cosine: graded(cosine >= enough, cosine >= partly),
        signed,
        text=f"The signed cosine is {gauge} at D = 5, and {unsigned:.2f} without its sign; an "
        f"exact solver with one simple rule for signs scores {by_rule:.2f}.",
        measured=summary("cosine", signed)
        | {"abs_cosine": unsigned, "longest_sample": longest, "exact_solver": by_rule},
        gauges=[gauge],
    )
