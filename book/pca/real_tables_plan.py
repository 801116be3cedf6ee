"""PCA on real tables: its parameters, its runs, and claim B2."""

from collections.abc import Iterable, Iterator
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd

from tfpaper.errors import ParameterError
from tfpaper.pca.learners import Solver, Tied
from tfpaper.plans.parameters import Count, Positive, Seeds, Several, real, whole
from tfpaper.plans.plan import Plan, Planned
from tfpaper.report.claims import UNSURE, Control, Finding, claim, graded, weighed
from tfpaper.report.estimates import SHARE, estimate
from tfpaper.report.results import Runs
from tfpaper.runs.record import Record
from tfpaper.streams import stream

from .cubic_rule import cubing_block
from .spectra_runs import Spectra, real_tables

SCRIPT = Path(__file__).with_name("tied.js")  # the model, as the page runs it
TRAINED, RANDOM, ONES = "trained", "untrained, random weights", "untrained, all weights 1"
CUBING = "plain cubing"
SOLVED = 0.99  # the |cos| from which a vector counts as found
Ratio = Annotated[float, real(0, 0.999999)]


class RealTablesPlan(Plan):
    """Two designs of the tied model, trained on spectra."""

    quick = {"steps": 20, "loop_steps": 200, "seeds": [0], "n_test": 32, "untrained": 2}
    compared = {
        "score": "test_loss",
        "control": ("a block that changes nothing", "unchanged_loss"),
        "parameters": {"panels": "looped"},
    }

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
    untrained: Count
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


def blocks(looped: Runs, untrained: int) -> dict[tuple[str, int], Tied]:
    """The trained blocks, and blocks of their shape with no training, by kind and seed."""
    spec, solvers = looped.spec, zip(looped.seeds, looped.models(), strict=True)
    found = {(TRAINED, seed): solver.block for seed, solver in solvers}
    for seed in range(untrained):
        found[RANDOM, seed] = Tied(1, spec.layers, spec.heads, spec.width)
        found[RANDOM, seed].initialise(stream(seed, "weights"))
    found[ONES, 0] = Tied(1, spec.layers, spec.heads, spec.width).requires_grad_(False)
    for weight in found[ONES, 0].parameters():
        weight.fill_(1)
    return found | {(CUBING, 0): cubing_block(spec.layers)}


def on_tables(tried: dict[tuple[str, int], Tied], passes: Iterable[int]) -> pd.DataFrame:
    """The lowest |cos| among the top four vectors, for each block, real table and loop."""
    rows = []
    for (name, X), count in product(real_tables().items(), passes):
        square = np.linalg.qr(X, "r")  # it has the same right singular vectors
        exact = np.linalg.svd(square)[2][:4]
        for (kind, seed), block in tried.items():
            cosines = np.abs((Solver(block, count, 4)(square).numpy() * exact).sum(1))
            rows.append((kind, seed, count, name, cosines.min()))
    return pd.DataFrame(rows, columns=["block", "seed", "passes", "table", "lowest"])


def tables_solved(scores: pd.DataFrame, enough: float = SOLVED) -> pd.Series:
    """How many tables each block solves, by its kind, the passes and its seed."""
    solved = (scores.lowest >= enough).rename("solved")
    return solved.groupby([scores.block, scores.passes, scores.seed]).sum()


def _as_if_trained(kind: str) -> Control:
    """The best block of another kind in the place of the trained ones."""

    def control(looped: Runs, scores: pd.DataFrame) -> tuple[Runs, pd.DataFrame]:
        own = scores[(scores.block == kind) & (scores.passes == 1)]
        best = own[own.seed == own.groupby("seed").lowest.median().idxmax()]
        return looped, pd.concat([scores[scores.block != TRAINED], best.assign(block=TRAINED)])

    return control


@claim(
    "Beyond the paper",
    "pca-tables-passes",
    "A small transformer that trains only on synthetic data finds the top four eigenvectors of "
    "real tables, when a fixed loop runs it once for each vector.",
    "after one pass, each of the top four vectors has |cos| of at least {enough} on all ten tables "
    "(partly: on eight)",
    caveat="The loop is built in, and so is the step that removes each vector from the data.",
    easy="Little of this is due to training, because a model that was never trained can do as "
    "well in the same loop.",
    success=True,
    controls={
        "the best random block": _as_if_trained(RANDOM),
        "the block of ones": _as_if_trained(ONES),
        "plain cubing": _as_if_trained(CUBING),
    },
)
def B2(looped: Runs, scores: pd.DataFrame, *, enough: float = SOLVED) -> Finding:
    trained = scores[(scores.block == TRAINED) & (scores.passes == 1)]
    lowest = trained.pivot(index="seed", columns="table", values="lowest").to_numpy()
    solved = tables_solved(scores, enough)
    passes = sorted(set(scores.passes))
    worst = solved[TRAINED].groupby("passes").min().tolist()
    best = {kind: solved[kind].groupby("passes").max().tolist() for kind in (RANDOM, ONES, CUBING)}
    count = (
        f"It finds all four vectors on {(lowest.mean(0) >= enough).sum()} of our 10 test tables. "
        f"A vector counts as found when its cosine with the true one is at least {enough}."
    )
    return weighed(
        lambda cosine: graded(cosine.min() >= enough, (cosine >= enough).sum() >= 8),
        lowest,
        text=f"In one pass, the worst of the trained blocks solves {worst[0]} of the 10 tables. "
        f"A block of the same depth, set by hand to cube the singular values, solves "
        f"{best[CUBING][0]}.",
        answer=dict.fromkeys(("reproduced", "partly", "not reproduced"), count)
        | {
            UNSURE: "It finds all four vectors on at least 8 of our 10 test tables. Our runs vary "
            "too much to say whether it does so on all ten."
        },
        measured={
            "tables_solved_by_the_worst_trained_block": worst,
            "by_the_best_untrained_random_block": best[RANDOM],
            "by_the_untrained_block_of_ones": best[ONES],
            "by_plain_cubing": best[CUBING],
            "lowest_cosine_in_one_pass": lowest.min(),
            "parameters": looped.mean("parameters"),
        },
        rows=[f"passes = {count}" for count in passes],
        gauges=[estimate("lowest |cos| on a table", lowest, "≥", enough, within=SHARE)],
    )
