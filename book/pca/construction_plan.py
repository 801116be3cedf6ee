"""The built transformer's parameters, and claims PT1 and PT2."""

from typing import Annotated

import pandas as pd

from tfpaper.markdown import number, rounded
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
    "With the right weights, a transformer returns the top eigenvectors of its data in one "
    "forward pass.",
    "with nothing to rescale its input, the built model is within {limit} of eigh on every test "
    "matrix in its range",
    caveat="The weights are our own, on the paper's plan, because we could not read its matrices "
    "reliably in our scanned copy.",
)
def PT1(errors: pd.DataFrame, *, limit: float = 1e-9) -> Finding:
    worst = float(errors.error.max(skipna=False))
    return Finding(
        checked(worst < limit),
        f"Over {len(errors)} matrices, no vector is off by more than {number(worst)}.",
        {"largest_error": worst, "matrices": len(errors)},
        answer=f"We wrote a transformer's weights by hand, and ran it on {len(errors)} matrices. "
        f"Its largest error is {rounded(worst)}, and anything below {number(limit)} passes. It "
        "needs double precision, and eigenvalues between 1e-12 and 1e6.",
    )


@claim(
    "Theorem 3.1",
    "pca-depth",
    "A transformer needs only 2τ + 4k + 1 layers to find k eigenvectors, with τ steps of the "
    "power method for each.",
    "at the largest τ, which is what the theorem needs for a small error, one of the built models "
    "takes τ power steps in that many layers (after repair: in k times as many)",
)
def PT2(depths: pd.DataFrame, k: int) -> Finding:
    least = depths[["power", "squaring"]].min(axis=1)
    enough = depths.tau[depths.tau > max(depths.tau[least > depths.stated], default=0)]
    last, fewest = depths.iloc[-1], least.iloc[-1]
    verdict = checked(fewest <= last.stated, fewest <= k * last.stated)
    allowed = f"For k = {k} and τ = {last.tau:,}, the theorem allows {last.stated:,} layers."
    answers = {
        "holds": f"{allowed} Taking the steps one by one, as the paper's proof does, our model "
        f"needs {last.power:,}. With our own shortcut, which is to square the matrix repeatedly, "
        f"it needs {last.squaring:,}.",
        "holds after repair": f"{allowed} Our shallowest model needs {fewest:,}. That gives only "
        "a weaker result, which allows k times as many layers.",
        "fails as printed": f"{allowed} Our shallowest model needs {fewest:,}, which is more than "
        "k times as many.",
    }
    found = Finding(
        verdict,
        f"{allowed} Squaring takes {last.squaring:,}, and single power steps take {last.power:,}.",
        {
            **{f"{name}_layers": last[name] for name in ("stated", "power", "squaring")},
            "tau": last.tau,
            "k": k,
            "squaring_suffices_from": enough.min(),
        },
        answer=answers[verdict],
    )
    if last.power > last.stated >= last.squaring:
        return found.noting(f"Squaring meets the stated depth only from τ = {enough.min()} on.")
    return found
