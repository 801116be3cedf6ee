"""The claims on dimension, which three chapters judge: P3, P5 and P6."""

from typing import cast

from tfpaper.report.claims import Finding, claim, graded, summary, weighed
from tfpaper.report.estimates import COSINE, estimate
from tfpaper.report.results import Runs
from tfpaper.runs.recipe import Inputs

from .controls import EASY_TREND, FOR_VALUES, FOR_VECTORS
from .supervised import Supervised, SupervisedRecipe
from .trends import criterion, trend

SEEDS_OF_P3 = range(11)  # its runs either stay level with the trace or do not, so it needs many


@claim(
    "Figure 2",
    "pca-figure-2",
    "The error on the top eigenvalue grows with the dimension of the data.",
    criterion("error", "D", 1),
    controls=FOR_VALUES,
    easy=EASY_TREND,
)
def P3(runs: Runs) -> Finding:
    ends = "from {first:.1%} in {small} dimensions to {last:.1%} in {large}"
    answers = {
        "reproduced": f"The same, on average over our runs. The error goes {ends}.",
        "not reproduced": f"We find no such growth. The error goes {ends}.",
    }
    return trend(runs, "D", "error", 1, answers)


@claim(
    "Figure 3",
    "pca-figure-3",
    "The model finds the top direction less well in more dimensions.",
    criterion("cosine", "D", -1),
    controls=FOR_VECTORS,
    easy="A simple guess gets worse too.",
)
def P5(runs: Runs) -> Finding:
    ends = "from {first:.2f} in {small} dimensions to {last:.2f} in {large}"
    answers = {
        "reproduced": f"The same. Its cosine with the true direction goes {ends}.",
        "not reproduced": f"We find no such fall. Its cosine with the true direction goes {ends}.",
    }
    return trend(runs, "D", "cosine", -1, answers)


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
    "In few dimensions, the cosine with the true direction is close to 1.",
    "the signed cosine is at least {enough} at D = 5 (partly: at least {partly})",
    success=True,
    controls=FOR_VECTORS,
)
def P6(at_five: Runs, *, enough: float = 0.95, partly: float = 0.9) -> Finding:
    signed = at_five.by_seed("cosine")
    unsigned, longest = at_five.mean("abs_cosine"), at_five.mean("longest/abs_cosine")
    by_rule = 2 * usual_sign(at_five) - 1
    gauge = estimate("signed cosine at D = 5", signed, "≥", enough, partly, within=COSINE)
    short = (
        f"It is {signed.mean():.2f} in five dimensions. If an answer that points the opposite way "
        f"counts as right, as it does in PCA, the cosine is {unsigned:.2f}."
    )
    return weighed(
        lambda cosine: graded(cosine >= enough, cosine >= partly),
        signed,
        text=f"The signed cosine is {gauge} at D = 5, and {unsigned:.2f} without its sign; an "
        f"exact solver with one simple rule for signs scores {by_rule:.2f}.",
        answer={
            "reproduced": f"The same. It is {signed.mean():.2f} in five dimensions.",
            "partly": short,
            "not reproduced": short,
        },
        measured=summary("cosine", signed)
        | {"abs_cosine": unsigned, "longest_sample": longest, "exact_solver": by_rule},
        gauges=[gauge],
    )
