"""The built transformer's parameters, and claims PT1 and PT2."""

from typing import Annotated

import pandas as pd

from tfpaper.markdown import number
from tfpaper.plans.parameters import Count, Seeds, Several, whole
from tfpaper.plans.plan import Plan
from tfpaper.report.claims import Finding, checked, claim


class ConstructionPlan(Plan):
    """Theorem 3.1's transformer. All is computed live."""

    quick = {"heads": [8, 32, 128], "matrices": 3}
    compared = "pca/eigenvectors"

    d: Annotated[int, whole(2, 12)]
    k: Count
    tau: Annotated[int, whole(1, 20)]
    sizes: Several[Annotated[int, whole(5, 64)]]
    matrices: Annotated[int, whole(1, 1000)]
    heads: Several[Annotated[int, whole(1, 4096)]]
    seeds: Seeds

    def check(self) -> None:
        self.at_most("k", self.d, "the rank, d")


@claim(
    "Theorem 3.1",
    "pca-construction-accuracy",
    "A transformer exists whose forward pass returns the top eigenvectors.",
    "with nothing to rescale its input, the built model is within {limit} of eigh on every test "
    "matrix in its range",
    caveat="in float64, for eigenvalues from 1e-12 to 1e6",
)
def PT1(errors: pd.DataFrame, *, limit: float = 1e-9) -> Finding:
    worst = float(errors.error.max(skipna=False))
    return Finding(
        checked(worst < limit),
        f"Over {len(errors)} matrices, no vector is off by more than {number(worst)}.",
        {"largest_error": worst, "matrices": len(errors)},
        answer=f"With weights written by hand, one forward pass comes within {number(worst)} of "
        f"the exact eigenvectors on all {len(errors)} test matrices.",
    )


@claim(
    "Theorem 3.1",
    "pca-depth",
    "That transformer needs only 2τ + 4k + 1 layers.",
    "at the largest τ, which is what the theorem needs for a small error, one of the built models "
    "takes τ power steps in that many layers (after repair: in k times as many)",
)
def PT2(depths: pd.DataFrame, k: int) -> Finding:
    least = depths[["power", "squaring"]].min(axis=1)
    enough = depths.tau[depths.tau > max(depths.tau[least > depths.stated], default=0)]
    last = depths.iloc[-1]
    found = Finding(
        checked(least.iloc[-1] <= last.stated, least.iloc[-1] <= k * last.stated),
        f"At k = {k} and τ = {last.tau:,} the theorem allows {last.stated:,} layers. Squaring "
        f"takes {last.squaring:,}, and single power steps take {last.power:,}.",
        {
            **{f"{name}_layers": last[name] for name in ("stated", "power", "squaring")},
            "tau": last.tau,
            "k": k,
            "squaring_suffices_from": enough.min(),
        },
        answer=f"For {last.tau:,} power steps the theorem allows {last.stated:,} layers; repeating "
        f"the step takes {last.power:,}, and squaring the matrix takes {last.squaring:,}.",
    )
    if last.power > last.stated >= last.squaring:
        return found.noting(f"by squaring, from τ = {enough.min()}; the proof's model is deeper")
    return found
