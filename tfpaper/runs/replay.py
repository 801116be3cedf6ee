"""Checking a stored run against today's code: by a short run, its first losses and its metrics."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np

from tfpaper.runs.loop import train
from tfpaper.runs.pins import pinned, seed_globals
from tfpaper.runs.recipe import Inputs, recipe_of
from tfpaper.runs.record import Record
from tfpaper.runs.spec import Spec

SHORT_TOLERANCE = 1e-7
LOSS_TOLERANCE = 1e-4
METRIC_TOLERANCE = 2e-3  # one test example in a thousand may change sides
Numbers = dict[str, float]


def differences(
    stored: Mapping[str, float], now: Mapping[str, float], tolerance: float, slack: float
) -> list[str]:
    """A line for each stored number, but for timings, that is now missing or differs."""
    found = []
    for name, before in stored.items():
        if (after := now.get(name)) is None:
            found.append(f"{name} is no longer computed")
        elif name.endswith("seconds") or not (math.isfinite(before) or math.isfinite(after)):
            continue
        elif not math.isclose(before, after, rel_tol=tolerance, abs_tol=slack):
            found.append(f"{name} was {before:.9g} and is now {after:.9g}")
    return found


def compared(before: Numbers, now: Numbers, tolerance: float) -> list[str]:
    """A line for each number of two `outcome`s that differs, has gone or is new."""
    new = [f"{name} is new" for name in now if name not in before]
    return differences(before, now, tolerance, tolerance / 100) + new


def outcome(record: Record) -> Numbers:
    """Each metric but timings, and for each curve and array a mean that weighs every place."""
    found = {"steps": float(record.step), **record.metrics}
    series = {f"the array {name}": array for name, array in record.arrays.items()}
    for name in record.curves:
        series[f"the steps of {name}"], series[f"the curve {name}"] = record.curve(name)
    for name, array in series.items():
        values = np.nan_to_num(np.ravel(array).astype(np.float64), nan=0, posinf=1, neginf=-1)
        weights = np.linspace(1, 2, len(values)) * np.where(values < 0, -0.5, 1)
        found[name] = float(values @ weights) / max(1, len(values))
    return {name: float(f"{x:.10g}") for name, x in found.items() if not name.endswith("seconds")}


class ShortRuns:
    """The outcomes of short runs under today's code. Many runs share one, computed once."""

    def __init__(self) -> None:
        self._known: dict[str, Numbers] = {}

    def of(self, spec: Spec) -> Numbers:
        """What a run's record holds as `short`."""
        if (short := spec.short) is None:
            return {}
        if short.key not in self._known:
            found: Numbers = {}  # a reader's edit may not work at so small a size
            with suppress(Exception), pinned(short, exact=True):
                train(recipe_of(short).for_short_run(short), record := Record(short.described()))
                found = outcome(record)
            self._known[short.key] = found  # only now, since other threads read it
        return self._known[short.key]

    def differences(self, record: Record, spec: Spec) -> list[str]:
        """How today's short run disagrees with the one in a record, if it holds one."""
        found = compared(record.short, self.of(spec), SHORT_TOLERANCE) if record.short else []
        return [f"in its short run, {line}" for line in found]


def _numbered(losses: Sequence[float]) -> Numbers:
    return {f"loss {index}": loss for index, loss in enumerate(losses, 1)}


def replay(record: Record, spec: Spec, inputs: Inputs, *, final_metrics: bool = True) -> list[str]:
    """How today's code disagrees with a record's first losses and, given weights, its metrics."""
    import torch

    if inputs.fingerprint != record.provenance["data"]:
        return ["it was made from other data or weights than those at hand"]
    recipe_type, stored, losses = recipe_of(spec), record.first_losses[: spec.replayed], []
    with pinned(spec):
        (recipe := recipe_type(spec, inputs, "cpu")).recall(record.arrays)
        for t in range(len(stored)):
            seed_globals(spec, spec.earlier_steps + t)
            losses.append(float(recipe.replayed_loss(t)))
        unused = torch.Generator().manual_seed(torch.initial_seed()).get_state()
        if record.provenance["device"] != "cpu" and not torch.get_rng_state().equal(unused):
            stored = []  # the steps drew numbers, as dropout does, and each device has its own
        found = differences(_numbered(stored), _numbered(losses), LOSS_TOLERANCE, spec.slack)
        if not found and final_metrics and record.status == "finished" and record.weights:
            recipe.load(record.weights)
            seed_globals(spec, "evaluate")
            found = differences(record.metrics, recipe.evaluate()[0], METRIC_TOLERANCE, spec.slack)
    return found
