"""The dimension panels under each reading of the paper."""

from collections.abc import Iterator
from itertools import product
from typing import Literal

from tfpaper.plans.parameters import Count, Several
from tfpaper.plans.plan import Planned

from .dimension import SEEDS_OF_P3
from .settings import ALL_READINGS, Samples, Training
from .tuning import on_further_seeds


class ReadingsPlan(Training):
    """The dimension panels of Figures 2 and 3, under each reading of the paper.

    With no parameter set, the other readings are shown so far as they are stored.
    """

    quick = Training.quick | {"dims": [5, 10, 20]}
    compared = "pca/eigenvectors"

    panels: Several[Literal["eigenvalues", "eigenvectors"]]
    readings: Several[Literal["ours", "literal", "lower-rate", "unscaled"]]
    N: Samples
    dims: Several[Count]

    def runs(self) -> Iterator[Planned]:
        asked = self.profile == "quick" or bool(self.given.keys() - {"profile", "device"})
        for panel, reading in product(self.panels, self.readings):
            for run in self.by_dimension(panel, panel, self.N, self.dims, **ALL_READINGS[reading]):
                needed = asked or (reading == "ours" and run.spec.seed == self.seeds[0])
                named = Planned(run.spec, {**run.labels, "reading": reading}, not needed)
                judged = (panel, reading) == ("eigenvalues", "ours")
                yield from on_further_seeds(self, [named], SEEDS_OF_P3 if judged else ())
