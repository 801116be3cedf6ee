"""The dimension panels under each reading of the paper, and whether the reading matters."""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import Literal

from tfpaper import markdown
from tfpaper.plans.parameters import Count, Several
from tfpaper.plans.plan import Planned
from tfpaper.report.claims import Finding

from .shared import ALL_READINGS, Samples, Training


class ReadingsPlan(Training):
    """The dimension panels of Figures 2 and 3, under each reading of the paper.

    With no parameter set, the other readings are shown so far as they are stored.
    """

    quick = Training.quick | {"dims": [5, 10, 20]}

    panels: Several[Literal["eigenvalues", "eigenvectors"]]
    readings: Several[Literal["ours", "literal", "lower-rate"]]
    N: Samples
    dims: Several[Count]

    def runs(self) -> Iterator[Planned]:
        asked = self.profile == "quick" or bool(self.given.keys() - {"profile", "device"})
        for panel, reading in product(self.panels, self.readings):
            for run in self.by_dimension(panel, panel, self.N, self.dims, **ALL_READINGS[reading]):
                needed = asked or (reading == "ours" and run.spec.seed == self.seeds[0])
                yield Planned(run.spec, {**run.labels, "reading": reading}, not needed)


def dependence(findings: Mapping[str, Finding]) -> str:
    """Whether the reading matters. Only verdicts that their seeds support can show that it does."""
    if len(findings) < 2:
        return "has not been run under two readings, so we cannot say"
    each = markdown.listing(
        f"*{found.verdict}* under `{name}`"
        + (f" ({backing})" if (backing := _backing(found)) else "")
        for name, found in findings.items()
    )
    supported = {found.verdict for found in findings.values() if found.support is not None}
    if len(supported - {"inconclusive"}) > 1:
        return f"depends on the reading: it is {each}"
    if len({found.verdict for found in findings.values()}) > 1:
        return f"is {each}. The difference may be that of the seeds, and not of the readings"
    return f"gets the same verdict each time: {each}"


def _backing(found: Finding) -> str:
    return markdown.backing({"seeds": found.measured.get("seeds"), "support": found.support})
