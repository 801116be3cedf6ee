"""Controls that any experiment can have. Each rewrites a claim's evidence, to be judged again."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from tfpaper.errors import ParameterError
from tfpaper.report.claims import Control
from tfpaper.report.results import Runs
from tfpaper.runs.record import Record


def altered(changes: Callable[[Record], dict[str, Any]]) -> Control:
    """Each record with other `metrics`, `curves` or `arrays`."""
    return lambda *groups: [
        Runs([(run, replace(record, **changes(record))) for run, record in runs.finished()])
        for runs in groups
    ]


def scores_of(record: Record, *controls: str) -> Iterator[tuple[str, float]]:
    """The controls' metrics in the order of their names, with `trace/error` given as `error`."""
    for name, value in sorted(record.metrics.items()):
        control, _, metric = name.partition("/")
        if control in controls:
            yield metric, value


def stored(control: str) -> Control:
    """The results stored under a control's name in place of the model's: `zero/risk` as `risk`."""

    def changes(record: Record) -> dict[str, Any]:
        changed, prefix = {}, f"{control}/"
        for kind in ("metrics", "curves", "arrays"):
            every = getattr(record, kind)
            if own := {k.removeprefix(prefix): x for k, x in every.items() if k.startswith(prefix)}:
                changed[kind] = every | own
        if not changed:
            raise ParameterError(
                f"nothing is stored as {prefix}NAME in {record.key}, whose metrics are "
                f"{', '.join(sorted(record.metrics))}"
            )
        return changed

    return altered(changes)


def stopped_at(step: int) -> Control:
    """Each run as if it had stopped at this step, or at the next one where it was measured."""

    def changes(record: Record) -> dict[str, Any]:
        metrics, curves = dict(record.metrics), {}
        for name in record.curves:
            steps, values = record.curve(name)
            metrics[name] = record.reading(name, step)
            curves[name] = {"step": steps, "value": np.where(steps < step, values, metrics[name])}
        return {"metrics": metrics, "curves": curves}

    return altered(changes)


def swapped(label: str, one: Any, other: Any) -> Control:
    """The runs with two values of a label exchanged, so that a control takes the model's place."""

    def swap(labels: dict[str, Any]) -> dict[str, Any]:
        return {
            k: {one: other, other: one}.get(v, v) if k == label else v for k, v in labels.items()
        }

    return lambda runs: [Runs([(replace(p, labels=swap(p.labels)), r) for p, r in runs.pairs])]
