"""Figure 5, which shows runs of Figures 2 and 3."""

from collections.abc import Iterator
from typing import Literal

from tfpaper.plans.parameters import Count, Several
from tfpaper.plans.plan import Planned, labelled

from .settings import Attention, Samples, Training


class ConvergencePlan(Training):
    """Figure 5: the loss curves of runs from Figures 2 and 3."""

    quick = Training.quick | {"dims": [5, 10, 20], "depths": [1, 2, 3], "value_depths": [1, 2, 3]}
    compared = "pca/eigenvectors"

    panels: Several[Literal["value-dimension", "value-depth", "dimension", "depth", "count"]]
    attention: Attention
    N: Samples
    D: Count
    dims: Several[Count]
    many_N: Samples
    many_D: Count
    depth_k: Count
    value_depths: Several[Count]
    depth_N: Samples
    depths: Several[Count]
    ks: Several[Count]

    def runs(self) -> Iterator[Planned]:
        N, D, many = self.N, self.D, (self.many_N, self.many_D, self.depth_k)
        yield from self.by_dimension("value-dimension", "eigenvalues", N, self.dims)
        yield from self.by_depth("value-depth", "eigenvalues", many, self.value_depths)
        yield from self.by_dimension("dimension", "eigenvectors", N, self.dims)
        yield from self.by_depth("depth", "eigenvectors", (self.depth_N, D, 1), self.depths)
        for changes, labels in self.sizes():
            yield from labelled(self.by_count("count", N, D, self.ks, **changes), **labels)
