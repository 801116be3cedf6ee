"""Claims B2 and B3: the book's own questions about real tables and rival methods."""

import numpy as np

from tfpaper.markdown import number
from tfpaper.report.claims import Finding, Gauge, claim, graded, summary, weighed
from tfpaper.report.results import Runs
from tfpaper.report.uncertainty import Array
from tfpaper.runs.record import Record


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
    "each of the top four vectors has |cos| of at least 0.99 on all ten tables (partly: on eight)",
    caveat="its loop and its deflation are built in",
)
def B2(looped: Runs) -> Finding:
    def worst(metric: str, vectors: int, pick: np.ufunc) -> Array:
        return looped.by_seed(
            lambda r: list(map(pick.reduce, by_table(r, metric, vectors).values()))
        )

    four, eight = (worst("abs_cosine", count, np.minimum) for count in (4, 8))
    errors = worst("value_error", 8, np.maximum)
    return weighed(
        lambda cosine: graded(cosine.min() >= 0.99, (cosine >= 0.99).sum() >= 8),
        four,
        text=f"Over all tables and seeds, the worst of eight vectors has |cos| {eight.min():.6f}, "
        f"and no eigenvalue is off by more than a relative {number(errors.max())}.",
        measured={
            **summary("worst_of_four", four),
            "worst_of_eight": eight.min(),
            "largest_value_error": errors.max(),
            "parameters": looped.mean("parameters"),
        },
        gauges=[Gauge("|cos|", four.mean(0), "≥", 0.99)],
    )


@claim(
    "Beyond the paper",
    "sparse-lasso-accuracy",
    "From scratch, attention classifies group-sparse data better than the group lasso.",
    "its test accuracy is above that of the lasso, plain or refitted, in every synthetic setting "
    "(partly: on average)",
)
def B3(runs: Runs) -> Finding:
    once = Runs(list({run.spec.key: (run, record) for run, record in runs.pairs}.values()))

    def table(metric: str) -> Array:
        return np.hstack([own.by_seed(metric, "value") for own in once.by("panel").values()])

    names = "attention", "lasso", "refitted lasso"
    own, plain, refitted = (table(f"{name}/accuracy") for name in names)

    def grade(a: Array, b: Array, c: Array) -> str:
        return graded(bool((a > np.maximum(b, c)).all()), a.mean() > max(b.mean(), c.mean()))

    lead = own.mean(0) - np.maximum(plain.mean(0), refitted.mean(0))
    found = weighed(
        grade,
        own,
        plain,
        refitted,
        text=f"Attention's mean accuracy is {own.mean():.3f}. The lasso has {plain.mean():.3f}, "
        f"and {refitted.mean():.3f} once it is refitted on the group that it chose.",
        measured={
            **summary("attention", own),
            **summary("lasso", plain),
            **summary("refitted_lasso", refitted),
            "share_found": [table(f"{name}/found").mean() for name in names],
        },
        gauges=[Gauge("lead in accuracy", lead, ">", 0)],
    )
    return found.noting(
        "a refitted lasso wins; on average attention beats the plain one"
        * bool(lead.mean() < 0 < (own - plain).mean())
    )
