"""PCA on real tables: its parameters, its runs, and claim B2."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np

from tfpaper.arrays import Array
from tfpaper.errors import ParameterError
from tfpaper.markdown import number
from tfpaper.plans.parameters import Count, Positive, Seeds, Several, real, whole
from tfpaper.plans.plan import Plan, Planned
from tfpaper.report.claims import Finding, Gauge, claim, graded, summary, weighed
from tfpaper.report.results import Runs
from tfpaper.runs.record import Record

from .spectra import Spectra

SCRIPT = Path(__file__).with_name("tied.js")  # the model, as the page runs it
Ratio = Annotated[float, real(0, 0.999999)]


class RealTablesPlan(Plan):
    """Two designs of the tied model, trained on spectra."""

    quick = {"steps": 20, "loop_steps": 200, "seeds": [0], "n_test": 32}

    panels: Several[Literal["one-pass", "looped"]]
    layers: Count
    heads: Count
    channels: Count
    rank: Annotated[int, whole(4, 4096)]
    steepest: Ratio
    closest: Ratio
    steps: Count
    rate: Positive
    loop_layers: Count
    loop_heads: Count
    loop_channels: Count
    loop_rank: Annotated[int, whole(4, 4096)]
    loop_closest: Ratio
    loop_steps: Count
    loop_rate: Positive
    passes: Annotated[int, whole(1, 100)]
    batch_size: Count
    n_test: Annotated[int, whole(1, 10_000)]
    seeds: Seeds

    def check(self) -> None:
        if self.steepest >= min(self.closest, self.loop_closest):
            raise ParameterError("steepest must be below closest and loop_closest")

    def runs(self) -> Iterator[Planned]:
        designs: dict[str, tuple[str, dict[str, Any]]] = {
            "one-pass": ("", {"k": 4, "unscaled": self.heads // 2}),
            "looped": ("loop_", {"k": 8, "train_passes": 2, "passes": self.passes}),
        }
        for design, seed in product(self.panels, self.seeds):
            prefix, fixed = designs[design]
            names = "layers", "heads", "rank", "closest", "steps", "rate"
            spec = Spectra(
                seed=seed,
                design=design,
                width=getattr(self, f"{prefix}channels"),
                steepest=self.steepest,
                batch_size=self.batch_size,
                **{name: getattr(self, prefix + name) for name in names} | fixed,
            )
            yield Planned(spec, {"design": design})


def by_table(record: Record, metric: str, vectors: int) -> dict[str, list[float]]:
    """A metric of each real table's first vectors. A narrow table has fewer than were asked for."""
    found: dict[str, list[float]] = {}
    for name, value in record.metrics.items():
        table, _, rank = name.partition(f"/{metric}_")
        if rank and int(rank) <= vectors:
            found.setdefault(table, []).append(value)
    return found


@claim(
    "Beyond the paper",
    "pca-tables-scores",
    "A transformer trained on synthetic spectra alone does PCA on real tables.",
    "each of the top four vectors has |cos| of at least {enough} on all ten tables "
    "(partly: on eight)",
    caveat="its loop and its deflation are built in",
)
def B2(looped: Runs, *, enough: float = 0.99) -> Finding:
    def worst(metric: str, vectors: int, pick: np.ufunc) -> Array:
        return looped.by_seed(
            lambda r: list(map(pick.reduce, by_table(r, metric, vectors).values()))
        )

    four, eight = (worst("abs_cosine", count, np.minimum) for count in (4, 8))
    errors = worst("value_error", 8, np.maximum)
    return weighed(
        lambda cosine: graded(cosine.min() >= enough, (cosine >= enough).sum() >= 8),
        four,
        text=f"Over all tables and seeds, the worst of eight vectors has |cos| {eight.min():.6f}, "
        f"and no eigenvalue is off by more than a relative {number(errors.max())}.",
        measured={
            **summary("worst_of_four", four),
            "worst_of_eight": eight.min(),
            "largest_value_error": errors.max(),
            "parameters": looped.mean("parameters"),
        },
        gauges=[Gauge("|cos|", four.mean(0), "≥", enough)],
    )
