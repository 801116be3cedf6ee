"""The built transformer's parameters, and claims PT1 and PT2."""

from typing import Annotated

import pandas as pd

from tfpaper.markdown import number
from tfpaper.plans.parameters import Count, Seeds, Several, whole
from tfpaper.plans.plan import Plan
from tfpaper.report.claims import WEAKER, Finding, Gauge, checked, claim


class ConstructionPlan(Plan):
    """Theorem 3.1's transformer. All is computed live."""

    quick = {"heads": [8, 32, 128], "matrices": 3}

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
    "the built model is within {limit} of eigh on every test matrix",
)
def PT1(errors: pd.DataFrame, *, limit: float = 1e-9) -> Finding:
    worst = float(errors.error.max(skipna=False))
    return Finding(
        checked(worst < limit),
        f"Over {len(errors)} matrices, no vector is off by more than {number(worst)}.",
        {"largest_error": worst, "matrices": len(errors)},
        gauges=[Gauge("error", worst, "<", limit)],
    )


@claim(
    "Theorem 3.1",
    "pca-depth",
    "That transformer needs only 2τ + 4k + 1 layers.",
    "in the model built from power steps, raising τ by one adds at most {stated} layers "
    "(after repair: at most {stated}k, as in the 2kτ + 4k + 1 layers of the paper's own "
    "construction)",
    repair=f"{WEAKER}: 2kτ + 4k + 1 layers",
)
def PT2(depths: pd.DataFrame, k: int, *, stated: int = 2) -> Finding:
    too_deep = depths.tau[depths.squaring > depths.stated]
    enough = depths.tau[depths.tau > max(too_deep, default=0)]
    last, per_step = depths.iloc[-1], float((depths.power.diff() / depths.tau.diff()).max())
    return Finding(
        checked(per_step <= stated, per_step <= stated * k),
        f"At k = {k}, each further power step adds {number(per_step)} layers, where the "
        f"theorem counts {stated}.",
        {
            **last.to_dict(),
            "k": k,
            "layers_per_step": per_step,
            "squaring_suffices_from": enough.min(),
        },
        gauges=[Gauge("layers for each step", per_step, "≤", stated, stated * k)],
    )
