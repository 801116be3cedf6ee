"""What training will cost, and what would cost less."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from statistics import median
from typing import Any

from tfpaper.plans.parameters import as_options
from tfpaper.plans.plan import Plan
from tfpaper.runs.progress import duration
from tfpaper.runs.spec import Spec
from tfpaper.runs.store import Store
from tfpaper.runs.stored import StoredRuns

LONG_SECONDS = 900


def _likeness(spec: Spec) -> tuple[object, ...]:
    """What runs of one cost have in common, whatever their seeds and rates."""
    return spec.kind, spec.seconds, spec.import_paths


def _measured(store: Store, kinds: Iterable[type[Spec]]) -> dict[tuple[object, ...], float]:
    times = defaultdict(list)
    for kind in kinds:
        for fields, seconds in store.times(kind.kind):
            with suppress(ValueError):  # another release or book may have other fields
                times[_likeness(kind.model_validate(fields))].append(seconds)
    return {likeness: median(own) for likeness, own in times.items()}


def seconds(specs: Sequence[Spec], stored: StoredRuns) -> dict[Spec, float]:
    """Each run's time on one core: that of like runs in the cache or the book, or an estimate."""
    kinds = set(map(type, specs))
    measured = _measured(stored.published, kinds)
    if stored.uses_cache:
        measured |= _measured(stored.runs, kinds)
    return {spec: measured.get(_likeness(spec), spec.seconds) for spec in specs}


def warning(total: float, plan: Plan | None) -> str:
    """What to say before long training, with the `compare` command for the same change."""
    if total <= LONG_SECONDS:
        return ""
    said = f"This training takes about {duration(total)} on one core."
    if not (plan and isinstance(plan.compared, dict)):
        return said
    of_the_setting = {"panels", "seeds", *plan.compared.get("parameters", {})}
    changes = {
        name: value
        for name, (_, value) in plan.changed.items()
        if name not in of_the_setting and not (isinstance(value, tuple) and len(value) > 1)
    }
    command = comparing(plan.chapter, changes)
    return f"{said} To try the change on one setting first:\n    {command}" if changes else said


def comparing(chapter: str, changes: Mapping[str, Any]) -> str:
    """The command that compares some changes with the book's setting."""
    return shlex.join(["tfpaper", "compare", chapter, *as_options(changes)])
