"""The training loop. It takes a record and returns a later one, and touches no file.

A long run is a chain of such slices, so one mechanism serves checkpoints, local workers and
clusters alike. Where the slices are cut has no effect on the result.
"""

import math
import time
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, SupportsFloat

from tfpaper.errors import TfpaperError
from tfpaper.runs import machine
from tfpaper.runs.origins import origin
from tfpaper.runs.pins import pinned, seed_globals
from tfpaper.runs.recipe import Inputs, Recipe, Sweep, recipe_of
from tfpaper.runs.record import Record, as_bytes
from tfpaper.runs.spec import Spec

FIRST_LOSSES = 10
UNREAD_LOSSES = 100  # reading a loss waits for the GPU, so they are read in bulk


class Loop:
    """One run on one device. It keeps the run's data between slices."""

    def __init__(self, spec: Spec, inputs: Inputs, device: str) -> None:
        self.spec, self.inputs, self.device = spec, inputs, device
        self.origin, self.recipe_type = origin(spec), recipe_of(spec)
        self.recipe: Recipe | None = None

    def advance(self, record: Record | None = None, seconds: float = math.inf) -> Record:
        """Train from `record`, or from the start, until the run ends or the time is up.

        A run that a checkpoint would not resume exactly starts again, and goes on to its end.
        """
        spec = self.spec
        self.recipe_type.check_continuation(spec, (record or self.inputs).provenance)
        # A CPU run is charged for its own thread, so other work on the machine does not count.
        clock = time.thread_time if self.device == "cpu" else time.perf_counter
        with pinned(spec, self.device):
            if record and not self._resumes(record):
                record, seconds = None, math.inf
            started, deadline = clock(), time.perf_counter() + seconds
            record = self._resumed(record) if record else self._begun()
            assert self.recipe is not None
            train(self.recipe, record, deadline)
            spent = clock() - started
            if record.status == "running":
                self._keep_state(record)
        record.provenance |= self._provenance(record.provenance, spent)
        return record

    def _fresh(self, device: str) -> Recipe:
        seed_globals(self.spec, "start", device)
        return self.recipe_type(self.spec, self.inputs, device)

    def _begun(self) -> Record:
        self.recipe = self._fresh(self.device)
        return Record(self.spec.described())

    def _resumed(self, record: Record) -> Record:
        from tfpaper.runs.checkpoints import resume

        self.recipe = self.recipe or self._fresh(self.device)
        resume(self.recipe, record.weights)
        return deepcopy(replace(record, weights={}))

    def _resumes(self, record: Record) -> bool:
        """It is tried once for each run. A sweep's steps are independent, and may be long."""
        from tfpaper.runs.checkpoints import resumes_exactly

        if "resumes" not in record.provenance:
            record.provenance["resumes"] = issubclass(self.recipe_type, Sweep)
            if not record.provenance["resumes"]:
                self.recipe = None  # to make room
                exact = resumes_exactly(self.spec, lambda: self._fresh("cpu"))
                record.provenance["resumes"] = exact
        return bool(record.provenance["resumes"])

    def _keep_state(self, record: Record) -> None:
        from tfpaper.runs.checkpoints import checkpoint

        assert self.recipe is not None
        if "resumes" not in record.provenance:
            as_bytes(self.recipe.weights())  # if that fails, it had better be before the training
        try:
            record.weights = checkpoint(self.recipe)
        except (TfpaperError, TypeError, ValueError):
            record.provenance["resumes"] = False
        self._resumes(record)

    def _provenance(self, before: dict[str, Any], spent: float) -> dict[str, Any]:
        here = machine.describe(self.device)
        for name in ("device", "hardware"):  # a run may have moved between its slices
            earlier = before.get(name, here[name]).split(" + ")
            here[name] = " + ".join(dict.fromkeys([*earlier, here[name]]))
        if self.origin.reads and origin(self.spec).reads != self.origin.reads:
            raise TfpaperError(
                f"{self.spec.key} cannot go on: a file in READS has changed since it began. "
                "If the run writes that file, take it out of the list. Give the command again."
            )
        return here | {
            "source": self.origin.source,
            "reads": self.origin.reads,
            "data": self.inputs.fingerprint,
            "earlier_steps": self.spec.earlier_steps,
            "seconds": round(before.get("seconds", 0) + spent, 3),
            "date": datetime.now(UTC).isoformat(timespec="milliseconds"),
        }


def train(recipe: Recipe, record: Record, deadline: float = math.inf) -> None:
    """Take a record on, in place, until the deadline or to its final metrics."""
    from tfpaper.runs.checkpoints import optimiser_state

    if record.step == 0:
        seed_globals(recipe.spec, "observe", recipe.device)
        _sample(record, recipe.observe(0))
    _steps(recipe, record, deadline)
    if record.status == "running":
        return
    record.weights = recipe.weights()
    if record.status == "finished":
        with suppress(TfpaperError, TypeError):  # a later run can do without
            record.optimiser = optimiser_state(recipe)
        seed_globals(recipe.spec, "evaluate", recipe.device)
        record.metrics, record.arrays = recipe.evaluate()
        if not all(map(math.isfinite, _losses(record.metrics))):
            record.status = "diverged"
    record.arrays = record.arrays | recipe.choices()


def _steps(recipe: Recipe, record: Record, deadline: float) -> None:
    spec = recipe.spec
    marks, total_steps, earlier = spec.marks, spec.total_steps, spec.earlier_steps
    # Until the run ends, `metrics` carries the sum of the losses since the last mark.
    total, count = record.metrics.get("sum", 0.0), record.metrics.get("count", 0)
    unread: list[SupportsFloat] = []
    while record.status == "running":
        seed_globals(spec, earlier + record.step, recipe.device)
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
