"""A chapter's runs as tidy tables."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tfpaper.errors import ParameterError
from tfpaper.plans.plan import Planned
from tfpaper.runs.recipe import recipe_of
from tfpaper.runs.record import Record, by_rank


@dataclass(frozen=True)
class Runs:
    """Planned runs, each with its record, or with None if it has not been run yet."""

    pairs: Sequence[tuple[Planned, Record | None]]

    @classmethod
    def among(cls, evidence: Iterable[Any]) -> "Runs":
        """All the runs in the evidence for a claim, which may hold other things too."""
        return cls([pair for item in evidence if isinstance(item, cls) for pair in item.pairs])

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

    def complete(self) -> "Runs":
        """The runs of those seeds that have every setting, so that settings can be compared."""
        settings = [(run.spec.seed, repr(run.labels)) for run, _ in self.finished()]
        every = {setting for _, setting in settings}
        whole = [s for s in self.seeds if all((s, setting) in settings for setting in every)]
        return self.where(seed=whole)

    def named(self, label: str) -> list[str]:
        """The groups of `by` in words, such as "D = 5"."""
        return [x if isinstance(x, str) else f"{label} = {x}" for x in self.by(label)]

    def __add__(self, other: "Runs") -> "Runs":
        return Runs([*self.pairs, *other.pairs])

    def __bool__(self) -> bool:
        return any(self.finished())

    @property
    def records(self) -> list[Record]:
        """Each record once, finished or diverged."""
        return list({run.spec.key: r for run, r in self.pairs if r is not None}.values())

    @property
    def seeds(self) -> list[int]:
        """The seeds of the finished runs."""
        return sorted({run.spec.seed for run, _ in self.finished()})

    @property
    def reduced(self) -> bool:
        """Whether a smaller model stands in for the paper's in any of the runs."""
        return any(run.labels.get("reduced") for run, _ in self.pairs)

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
        self._known("metrics", metric)
        return float(np.mean([record.metrics[metric] for _, record in self.finished()]))

    def by_seed(self, read: str | Callable[[Record], Any], *labels: str) -> NDArray[np.float64]:
        """A metric, or what `read` takes from a record, with an axis for seeds and each label."""
        if labels:
            groups = self.by(labels[0]).values()
            return np.stack([group.by_seed(read, *labels[1:]) for group in groups], 1)
        records = [r for _, r in sorted(self.finished(), key=lambda pair: pair[0].spec.seed)]
        return np.array([read(r) if callable(read) else r.metrics[read] for r in records], float)

    def by_rank(self, metric: str) -> NDArray[np.float64]:
        """A metric that is numbered from 1, as in "error_1", with axes for seeds and ranks."""
        return self.by_seed(lambda record: by_rank(record.metrics, metric))

    def per_rank(self) -> pd.DataFrame:
        """One row per finished run and rank, with a column for each numbered metric."""
        frames = []
        for run, record in self.finished():
            names = (name.removesuffix("_1") for name in record.metrics if name.endswith("_1"))
            columns = {name: by_rank(record.metrics, name) for name in names}
            ranks = range(1, 1 + max(map(len, columns.values())))
            labels = {"run": record.key, **run.labels, "seed": run.spec.seed, "rank": ranks}
            frames.append(pd.DataFrame(labels | columns))
        return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()

    def rising(self, label: str) -> "Runs":
        """The same runs, in rising order of a label."""
        return Runs(sorted(self.pairs, key=lambda pair: pair[0].labels[label]))

    def _known(self, kind: str, *names: str) -> None:
        """Refuse a name that none of the finished runs has among its curves, metrics or arrays."""
        if not self:
            raise ParameterError(f"there are no {kind}: no finished run has the labels asked for")
        known = {name for _, record in self.finished() for name in getattr(record, kind)}
        if unknown := [name for name in names if name not in known]:
            raise ParameterError(
                f"{unknown[0]!r} is not among these runs' {kind}: {', '.join(sorted(known))}"
            )

    def curves(self, *names: str) -> pd.DataFrame:
        """One row per finished run and sampled step, with a column for each named curve."""
        self._known("curves", *names)
        frames = []
        for run, record in self.finished():
            frame = record.table(*names)
            frames.append(frame.assign(run=record.key, seed=run.spec.seed, **run.labels))
        return pd.concat(frames, ignore_index=True)

    def mean_curve(self, name: str) -> pd.Series:
        """A curve averaged over the finished runs, indexed by step."""
        return self.curves(name).groupby("step")[name].mean()

    def models(self) -> list[Any]:
        """The trained models of the finished runs that have kept their weights."""
        kept = [(run.spec, record.weights) for run, record in self.finished() if record.weights]
        return [recipe_of(spec).trained_model(spec, weights) for spec, weights in kept]

    def array(self, name: str) -> NDArray[np.float64]:
        """A stored array, stacked over the finished runs."""
        self._known("arrays", name)
        return np.stack([record.arrays[name] for _, record in self.finished()]).astype(np.float64)
