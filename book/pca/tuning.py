"""The one rule by which a learning rate is tuned."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from tfpaper.plans.plan import Planned
from tfpaper.report.results import Runs
from tfpaper.runs.record import Record

RATES = (1e-4, 3e-4, 1e-3, 5e-3)  # among which a rate is tuned


def late_loss(record: Record) -> float:
    """The mean training loss of the last 1,000 steps, by which a rate is judged."""
    steps, losses = record.curve("batch_loss")
    return losses[steps > steps[-1] - 1000].mean() if record.status == "finished" else np.inf


def _setting(run: Planned) -> str:
    return ", ".join(f"{k} = {v}" for k, v in run.labels.items() if k not in ("panel", "rate"))


def rates_tried(tried: Runs) -> pd.DataFrame:
    """The first seed's late loss at each rate, and the best rate once its neighbours are in."""
    rows: dict[str, dict[Any, float]] = defaultdict(dict)
    for run, record in tried.where(seed=0).pairs:
        rows[_setting(run)][run.labels["rate"]] = late_loss(record) if record else np.nan
    for losses in rows.values():
        best = RATES.index(min(losses, key=losses.__getitem__))
        if set(RATES[max(best - 1, 0) : best + 2]) <= losses.keys():
            losses["Chosen"] = RATES[best]
    return pd.DataFrame(rows, index=[*RATES, "Chosen"]).T.rename_axis("Setting")


def tuned(tried: Runs) -> Runs:
    """The runs at the chosen rate, in each setting that has one."""
    chosen = rates_tried(tried).Chosen
    return Runs([(p, r) for p, r in tried.pairs if chosen.get(_setting(p)) == p.labels["rate"]])
