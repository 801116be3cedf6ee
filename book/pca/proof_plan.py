"""The parameters of the chapter on Theorem 3.1's proof."""

from typing import Annotated

from tfpaper.plans.parameters import Seeds, real
from tfpaper.plans.plan import Plan


class PcaProofPlan(Plan):
    """The steps of Theorem 3.1's proof. All is computed live."""

    compared = "pca/eigenvectors"

    eps0: Annotated[float, real(1e-4, 0.1, closed=True)]
    seeds: Seeds
