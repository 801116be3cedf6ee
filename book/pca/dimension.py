"""The claims on dimension, which three chapters judge: P3, P5 and P6."""

from tfpaper.markdown import number
from tfpaper.report.claims import (
    Finding,
    Gauge,
    claim,
    graded,
    summary,
    weighed,
)
from tfpaper.report.results import Runs

from .controls import FOR_VALUES, FOR_VECTORS
from .trends import FALLING, RISING, trend


@claim(
    "Figure 2", "pca-figure-2", "The eigenvalue error grows with D.", RISING, controls=FOR_VALUES
)
def P3(runs: Runs) -> Finding:
    return trend(runs, "D", "error", 1)


@claim(
    "Figure 3",
    "pca-figure-3",
    "The signed cosine of the top eigenvector falls as D grows.",
    FALLING,
    controls=FOR_VECTORS,
)
def P5(runs: Runs) -> Finding:
    return trend(runs, "D", "cosine", -1)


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
    found = weighed(
        lambda cosine: graded(cosine >= enough, cosine >= partly),
        signed,
        text=f"At D = 5 the signed cosine is {number(signed.mean())}, and {number(unsigned)} if "
        "the sign is ignored.",
        measured={**summary("cosine", signed), "abs_cosine": unsigned, "longest_sample": longest},
        gauges=[Gauge("signed cosine", signed.mean(), "≥", enough, partly)],
    )
    if signed.mean() < partly <= unsigned:
        return found.noting(f"without the sign, the cosine is {unsigned:.2f}")
    return found
