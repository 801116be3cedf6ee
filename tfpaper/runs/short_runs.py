"""Short runs from start to end, noted before an edit so that they can be compared after it."""

import json
import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
from filelock import FileLock

from tfpaper import locations
from tfpaper._engine import files
from tfpaper.runs.loop import train
from tfpaper.runs.pins import pinned
from tfpaper.runs.recipe import Inputs, recipe_of
from tfpaper.runs.record import Record, strict_json
from tfpaper.runs.replay import LOSS_TOLERANCE, differences
from tfpaper.runs.spec import Spec

FILE = "short-runs.json"
Numbers = dict[str, float]


def numbers(record: Record) -> Numbers:
    """Each metric but timings, and for each curve and array a mean that weighs every place."""
    found = {"steps": float(record.step), **record.metrics}
    series = {f"the array {name}": array for name, array in record.arrays.items()}
    for name in record.curves:
        series[f"the steps of {name}"], series[f"the curve {name}"] = record.curve(name)
    for name, array in series.items():
        values = np.nan_to_num(np.ravel(array).astype(np.float64), nan=0, posinf=1, neginf=-1)
        weights = np.linspace(1, 2, len(values)) * np.where(values < 0, -0.5, 1)
        found[name] = float(values @ weights) / max(1, len(values))
    return {name: float(f"{x:.8g}") for name, x in found.items() if not name.endswith("seconds")}


def tiny(short: Spec) -> Numbers:
    """What today's code gives for a spec's `short` run: nothing, if it cannot be that small."""
    with suppress(Exception), pinned(short):
        train(recipe_of(short).for_short_run(short), record := Record(short.described()))
        return numbers(record)
    return {}


def again(stored: Record, spec: Spec, inputs: Inputs) -> Numbers:
    """What today's code gives for a stored run, trained in full."""
    with pinned(spec):
        (recipe := recipe_of(spec)(spec, inputs, "cpu")).recall(stored.arrays)
        train(recipe, record := Record(spec.described()))
    return numbers(record)


def compared(before: Mapping[str, float], now: Mapping[str, float]) -> list[str]:
    """A line for each number that differs, has gone or is new."""
    new = [f"{name} is new" for name in now if name not in before]
    return differences(before, now, LOSS_TOLERANCE, slack=1e-6) + new


def _read(folder: Path) -> dict[str, dict[str, float | None]]:
    return files.read_json(folder / FILE, dict)


def noted(name: str, fingerprints: Iterable[str], *, cache: bool = True) -> Numbers | None:
    """What a run gave under any of this code: on this machine if possible, or else as published."""
    folders = [locations.cache()] * cache + [locations.published(), locations.installed_records()]
    for entries in map(_read, folders):
        for fingerprint in sorted(fingerprints):
            if found := entries.get(f"{name} {fingerprint}"):
                return {k: math.nan if x is None else x for k, x in found.items()}
    return None


def note(name: str, fingerprint: str, found: Numbers, *, published: bool) -> None:
    """Keep a run's numbers: with the book, in place of earlier code's, or in the cache."""
    folder = locations.published() if published else locations.cache()
    with FileLock(locations.cache() / "locks" / FILE):
        entries = {k: v for k, v in _read(folder).items() if not (published and name in k)}
        entries[f"{name} {fingerprint}"] = strict_json(found)
        lines = (f"{json.dumps(k)}: {json.dumps(entries[k])}" for k in sorted(entries))
        files.replace(folder / FILE, "{\n" + ",\n".join(lines) + "\n}\n")
