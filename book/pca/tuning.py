"""The one rule by which a learning rate is tuned, and which seeds then judge the result."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from tfpaper.plans.plan import Plan, Planned
from tfpaper.report.results import Runs
from tfpaper.runs.record import Record

RATES = (1e-4, 3e-4, 1e-3, 5e-3)  # among which a rate is tuned
CHOOSER = 0  # the seed that picks each rate
VOTERS = (1, 2, 3)  # and those that judge the result


def late_loss(record: Record) -> float:
    """The mean training loss of the last 1,000 steps, by which a rate is judged."""
    steps, losses = record.curve("batch_loss")
    return losses[steps > steps[-1] - 1000].mean() if record.status == "finished" else np.inf


def _setting(run: Planned) -> str:
    return ", ".join(f"{k} = {v}" for k, v in run.labels.items() if k not in ("panel", "rate"))


def rates_tried(tried: Runs) -> pd.DataFrame:
    """The choosing seed's late loss at each rate, and the best rate once its neighbours are in."""
    rows: dict[str, dict[Any, float]] = defaultdict(dict)
    for run, record in tried.where(seed=CHOOSER).pairs:
        rows[_setting(run)][run.labels["rate"]] = late_loss(record) if record else np.nan
    for losses in rows.values():
        best = RATES.index(min(losses, key=losses.__getitem__))
        if set(RATES[max(best - 1, 0) : best + 2]) <= losses.keys():
            losses["Chosen"] = RATES[best]
    return pd.DataFrame(rows, index=[*RATES, "Chosen"]).T.rename_axis("Setting")


def voting(runs: Runs) -> Runs:
    """The runs of the seeds that chose nothing. With no other, the chooser stands alone."""
    return runs.where(seed=[seed for seed in runs.seeds if seed != CHOOSER]) or runs


def tuned(tried: Runs) -> Runs:
    """The voting runs at the chosen rate, in each setting that has one."""
    chosen = rates_tried(tried).Chosen
    pairs = [(p, r) for p, r in tried.pairs if chosen.get(_setting(p)) == p.labels["rate"]]
    return voting(Runs(pairs))


def on_further_seeds(
    plan: Plan, runs: Iterable[Planned], seeds: Iterable[int]
) -> Iterator[Planned]:
    """Some runs and, unless the reader chose the seeds, the same on these where published."""
    own = plan.each_seed()
    further = [] if "seeds" in plan.given or plan.profile == "quick" else sorted({*seeds} - {*own})
    runs = list(runs)
    yield from runs
    for seed, run in product(further, runs):
        if run.spec.seed == min(own):
            yield replace(run, spec=run.spec.model_copy(update={"seed": seed}), optional=True)
