"""Checking a stored run against today's code."""

import math
from collections.abc import Mapping, Sequence

from tfpaper.runs import machine
from tfpaper.runs.recipe import Inputs, Recipe, recipe_of
from tfpaper.runs.record import Record
from tfpaper.runs.spec import Spec

LOSS_TOLERANCE = 1e-4
LONG_TOLERANCE = 1e-8
METRIC_TOLERANCE = 2e-3  # one test example in a thousand may change sides


def differences(
    stored: Mapping[str, float], now: Mapping[str, float], tolerance: float, slack: float = 1e-7
) -> list[str]:
    """A line for each stored number that is now missing, or differs by more than `tolerance`."""
    found = []
    for name, before in stored.items():
        if (after := now.get(name)) is None:
            found.append(f"{name} is no longer computed")
        elif (math.isfinite(before) or math.isfinite(after)) and not math.isclose(
            before, after, rel_tol=tolerance, abs_tol=slack
        ):
            found.append(f"{name} was {before:.7g} and is now {after:.7g}")
    return found


def _numbered(label: str, values: Sequence[float | None]) -> dict[str, float]:
    return {f"{label} {i}": value for i, value in enumerate(values, 1) if value is not None}


def _without_data(record: Record, spec: Spec, recipe_type: type[Recipe]) -> list[str]:
    now = recipe_type.reference_outputs(spec)
    unsure = {index for index, value in enumerate(now) if value is None}
    stored = [None if index in unsure else value for index, value in enumerate(record.probe)]
    label = "reference output"
    found = differences(_numbered(label, stored), _numbered(label, now), LOSS_TOLERANCE)
    ends = recipe_type.tiny_run_ends(spec)
    before = record.provenance.get("long_probe", recipe_type.tiny_run_ends_in_0_1)
    compared = {name: before[name] for name in ends if name in before}
    return found + differences(compared, ends, LONG_TOLERANCE, slack=0)


def replay(record: Record, spec: Spec, inputs: Inputs | None) -> list[str]:
    """How today's code disagrees with a record. With no `inputs`, it checks tiny models."""
    import torch

    if inputs is not None and inputs.fingerprint != record.provenance["data"]:
        return ["it was made from other data or weights than those at hand"]
    with machine.repeatable():
        recipe_type = recipe_of(spec)
        if (found := _without_data(record, spec, recipe_type)) or inputs is None:
            return found
        recipe, stored = recipe_type(spec, inputs, "cpu"), record.first_losses[: spec.replayed]
        recipe.recall(record.arrays)
        torch.manual_seed(0)
        losses = [float(recipe.step(t)) for t in range(len(stored))]
        unused = torch.Generator().manual_seed(torch.initial_seed()).get_state()
        if record.provenance["device"] != "cpu" and not torch.get_rng_state().equal(unused):
            stored = []  # the steps drew numbers, as dropout does, and each device has its own
        found = differences(
            _numbered("loss", stored), _numbered("loss", losses), LOSS_TOLERANCE, spec.slack
        )
        if found or record.status != "finished" or not record.weights:
            return found
        recipe.load(record.weights)
        return differences(record.metrics, recipe.evaluate()[0], METRIC_TOLERANCE, spec.slack)
