"""The training loop. It takes a record and returns a later one, and touches no file.

A long run is a chain of such slices, so one mechanism serves checkpoints, local workers and
clusters alike. Where the slices are cut has no effect on the result.
"""

import math
import time
from copy import deepcopy
from dataclasses import replace
from datetime import UTC, datetime
from typing import SupportsFloat

from tfpaper.runs import machine, sources
from tfpaper.runs.recipe import Inputs, Recipe, recipe_of
from tfpaper.runs.record import Record
from tfpaper.runs.spec import Spec

FIRST_LOSSES = 10
UNREAD_LOSSES = 100  # reading a loss waits for the GPU, so they are read in bulk


class Loop:
    """One run on one device. It keeps the run's data between slices."""

    def __init__(self, spec: Spec, inputs: Inputs, device: str) -> None:
        self.spec, self.inputs = spec, inputs
        self.recipe_type, self.source = recipe_of(spec), sources.fingerprint(*spec.modules)
        self.device = device
        self.recipe: Recipe | None = None

    def advance(self, record: Record | None = None, seconds: float = math.inf) -> Record:
        """Train from `record`, or from the start, until the run ends or the time is up."""
        from tfpaper.runs.torch_recipes import checkpoint, resume

        self.recipe_type.check_continuation(self.spec, (record or self.inputs).provenance)
        # A CPU run is charged for its own thread, so other work on the machine does not count.
        clock = time.thread_time if self.device == "cpu" else time.perf_counter
        with machine.repeatable():
            started, deadline = clock(), time.perf_counter() + seconds
            if self.recipe is None or record is None:
                self.recipe = self.recipe_type(self.spec, self.inputs, self.device)
            recipe = self.recipe
            if record is None:
                probe = [math.nan if x is None else x for x in recipe.reference_outputs(self.spec)]
                ends = {"long_probe": recipe.tiny_run_ends(self.spec)}
                record = Record(self.spec.described(), probe=probe, provenance=ends)
                _sample(record, recipe.observe(0))
            else:
                resume(recipe, record.weights)
                record = deepcopy(replace(record, weights={}))
            self._train(recipe, record, deadline)
            record.weights = checkpoint(recipe) if record.status == "running" else recipe.weights()
            if record.status == "finished":
                record.metrics, record.arrays = recipe.evaluate()
                if not all(map(math.isfinite, _losses(record.metrics))):
                    record.status = "diverged"
            if record.status != "running":
                record.arrays = record.arrays | recipe.choices()
            spent = clock() - started
        here = machine.describe(self.device)
        for name in ("device", "hardware"):  # a run may have moved between its slices
            earlier = record.provenance.get(name, here[name]).split(" + ")
            here[name] = " + ".join(dict.fromkeys([*earlier, here[name]]))
        record.provenance |= {
            **here,
            "source": self.source,
            "data": self.inputs.fingerprint,
            "seconds": round(record.provenance.get("seconds", 0) + spent, 3),
            "date": datetime.now(UTC).isoformat(timespec="seconds"),
        }
        return record

    def _train(self, recipe: Recipe, record: Record, deadline: float) -> None:
        marks, total_steps = self.spec.marks, self.spec.total_steps
        # Until the run ends, `metrics` carries the sum of the losses since the last mark.
        total, count = record.metrics.get("sum", 0.0), record.metrics.get("count", 0)
        unread: list[SupportsFloat] = []
        while record.status == "running":
            unread.append(recipe.step(record.step))
            record.step += 1
            due, late = record.step in marks, time.perf_counter() > deadline
            if not (due or late or len(unread) == UNREAD_LOSSES or record.step == total_steps):
                continue
            for offset, loss in enumerate(map(float, unread), record.step - len(unread) + 1):
                total, count = total + loss, count + 1
                if offset <= FIRST_LOSSES:
                    record.first_losses.append(loss)
                if not math.isfinite(loss):
                    record.status, record.step, record.metrics = "diverged", offset, {}
                    return
            unread.clear()
            if due:
                _sample(record, {"batch_loss": total / count, **recipe.observe(record.step)})
                total, count = 0.0, 0
            if record.step == total_steps:
                record.status = "finished"
            elif late:
                break
        record.metrics = {"sum": total, "count": count}


def _losses(metrics: dict[str, float]) -> list[float]:
    return [value for name, value in metrics.items() if name.endswith("loss")]


def _sample(record: Record, values: dict[str, float]) -> None:
    for name, value in values.items():
        curve = record.curves.setdefault(name, {"step": [], "value": []})
        curve["step"].append(record.step)
        curve["value"].append(float(f"{value:.7g}"))
