"""The parameters of the chapter on the power method."""

from typing import Annotated

from tfpaper.plans.parameters import Count, Seeds, Several, real, whole
from tfpaper.plans.plan import Plan


class PowerMethodPlan(Plan):
    """Algorithm 1. All is computed live."""

    compared = "pca/eigenvectors"

    d: Annotated[int, whole(2, 64)]
    k: Count
    ratios: Several[Annotated[float, real(0, 0.9999)]]
    tau: Annotated[int, whole(1, 2000)]
    seeds: Seeds

    def check(self) -> None:
        self.at_most("k", self.d, "the rank, d")
