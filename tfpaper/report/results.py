"""A chapter's runs as tidy tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tfpaper.plans.plan import Planned
from tfpaper.runs.record import Record


@dataclass(frozen=True)
class Runs:
    """Planned runs, each with its record, or with None if it has not been run yet."""

    pairs: Sequence[tuple[Planned, Record | None]]

    def where(self, **labels: Any) -> "Runs":
        """The runs with these labels. A list stands for any of its items."""

        def matches(run: Planned) -> bool:
            own = {**run.labels, "seed": run.spec.seed}
            return all(
                own.get(name) in (value if isinstance(value, list) else [value])
                for name, value in labels.items()
            )

        return Runs([pair for pair in self.pairs if matches(pair[0])])

    def by(self, label: str) -> dict[Any, "Runs"]:
        """The finished runs, grouped by one label, in the plan's order."""
        values = dict.fromkeys(run.labels[label] for run, _ in self.finished())
        return {value: self.where(**{label: value}) for value in values}

    def finished(self) -> Iterator[tuple[Planned, Record]]:
        """The runs that reached their last step."""
        return ((run, r) for run, r in self.pairs if r is not None and r.status == "finished")

    def __add__(self, other: "Runs") -> "Runs":
        return Runs([*self.pairs, *other.pairs])

    def __bool__(self) -> bool:
        return any(self.finished())

    @property
    def records(self) -> list[Record]:
        """Each record once, finished or diverged."""
        return list({run.spec.key: r for run, r in self.pairs if r is not None}.values())

    @property
    def missing(self) -> int:
        """How many runs are still to be published."""
        return len({run.spec.key for run, record in self.pairs if record is None})

    @property
    def diverged(self) -> list[Record]:
        """The runs whose loss stopped being a number."""
        return [record for record in self.records if record.status == "diverged"]

    @property
    def spec(self) -> Any:
        """The first run's spec, for the settings that all share."""
        return self.pairs[0][0].spec

    def metrics(self) -> pd.DataFrame:
        """One row per finished run: its key, labels, seed and final metrics."""
        return pd.DataFrame(
            {"run": r.key, **run.labels, "seed": run.spec.seed, **r.metrics}
            for run, r in self.finished()
        )

    def mean(self, metric: str) -> float:
        """A final metric, averaged over the finished runs."""
        return float(np.mean([record.metrics[metric] for _, record in self.finished()]))

    def curves(self, *names: str) -> pd.DataFrame:
        """One row per finished run and sampled step, with a column for each named curve."""
        frames = []
        for run, record in self.finished():
            series = {name: pd.Series(*record.curve(name)[::-1]) for name in names}
            frame = pd.DataFrame(series).sort_index().rename_axis("step").reset_index()
            frames.append(frame.assign(run=record.key, seed=run.spec.seed, **run.labels))
        return pd.concat(frames, ignore_index=True)

    def mean_curve(self, name: str) -> pd.Series:
        """A curve averaged over the finished runs, indexed by step."""
        return self.curves(name).groupby("step")[name].mean()

    def array(self, name: str) -> NDArray[np.float64]:
        """A stored array, stacked over the finished runs."""
        return np.stack([record.arrays[name] for _, record in self.finished()]).astype(np.float64)
