"""The parameters of the chapter on Theorem 2.2's proof."""

from typing import Annotated

from tfpaper.plans.parameters import Seeds, real, whole
from tfpaper.plans.plan import Plan


class SparseProofPlan(Plan):
    """The steps of Theorem 2.2's proof. All is computed live."""

    compared = "sparse/selection"

    D: Annotated[int, whole(3, 2**14)]
    eta: Annotated[float, real(0, 100)]
    sigma: Annotated[float, real(0, 1)]
    seeds: Seeds
