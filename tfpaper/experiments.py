"""Runs as data: a chapter's runs as a table, and a run's trained model."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any

import pandas as pd

from tfpaper import locations, plans
from tfpaper.commands import notify, training
from tfpaper.errors import ParameterError
from tfpaper.plans import notebooks
from tfpaper.plans.plan import Plan, Planned
from tfpaper.runs import queue
from tfpaper.runs.recipe import recipe_of
from tfpaper.runs.record import Record
from tfpaper.runs.spec import Spec
from tfpaper.runs.stored import StoredRuns


def _plan(chapter: str, given: Mapping[str, Any], options: training.Options) -> Plan:
    name = notebooks.chapter_name(chapter, locations.book())
    plan = training.plan_chapters([name], options, given)[name]
    if plan is None or not any(plan.runs()):
        raise ParameterError(f"{name} has no runs: its notebook computes all that it shows")
    return plan


def _rows(
    runs: Iterable[Planned], records: Mapping[str, Record | None]
) -> Iterable[dict[str, Any]]:
    """A run that serves several panels has their labels joined."""
    labels: dict[Spec, dict[str, list[Any]]] = {}
    for run in runs:
        for name, value in run.labels.items():
            labels.setdefault(run.spec, {}).setdefault(name, []).append(value)
        labels.setdefault(run.spec, {})
    for spec, own in labels.items():
        if record := records[spec.key]:
            distinct = {name: list(dict.fromkeys(values)) for name, values in own.items()}
            joined = {
                k: v[0] if len(v) == 1 else ", ".join(map(str, v)) for k, v in distinct.items()
            }
            described = {"kind": spec.kind, **spec.model_dump(), "status": record.status}
            yield {"key": spec.key, **joined, **described, **record.metrics}


def sweep(
    chapter: str,
    given: Mapping[str, Any],
    varied: Mapping[str, Sequence[Any]],
    options: training.Options,
) -> pd.DataFrame:
    """The runs at each point of a grid of parameters. Those that are not stored are trained."""
    points = [dict(zip(varied, values, strict=True)) for values in product(*varied.values())]
    grid = [_plan(chapter, {**given, **point}, options) for point in points]
    runs = [run for plan in grid for run in plan.runs()]
    stored = StoredRuns(notify, published=all(plan.profile == "paper" for plan in grid))
    if options.dry_run:
        training.prepare(dict(zip(map(str, points), grid, strict=True)), options)
        return pd.DataFrame()
    records: dict[str, Record | None] = {run.spec.key: None for run in runs}
    if not options.fresh and all(plan.scale == "paper" for plan in grid):
        book = StoredRuns(notify, cache=False)  # the book's own runs are read as a build reads them
        records = {run.spec.key: book.find(run.spec) for run in runs}
    wanted = queue.in_order(run.spec for run in runs if not (run.optional or records[run.spec.key]))
    if options.scheduler is None:
        plans.check_memory(wanted)
    training.train(wanted, stored, options, grid[0].device)
    records |= {run.spec.key: stored.find(run.spec) for run in runs if not records[run.spec.key]}
    table = pd.json_normalize(list(_rows(runs, records)))
    for name in (name for name in varied if name not in table):
        values = {run.spec.key: getattr(plan, name) for plan in grid for run in plan.runs()}
        single = {k: v[0] if isinstance(v, tuple) and len(v) == 1 else v for k, v in values.items()}
        table.insert(1, name, table.key.map(single))
    return table


def results(chapter: str, /, **parameters: Any) -> pd.DataFrame:
    """One row for each run of a chapter, with its key, labels, whole spec and final metrics.

    Runs that are not stored are trained now, one after another, and kept in the cache.
    """
    return sweep(chapter, parameters, {}, training.Options(jobs=1))


def _spec_of(key: str, stored: StoredRuns) -> Spec:
    """The run that a key names: a stored one, or one that a chapter computes live."""
    for store in stored.stores:
        if key in store.keys() and (record := store.get(key)):  # noqa: SIM118
            return plans.stored_spec(record.spec)
    for chapter in filter(plans.has_plan, notebooks.chapters(locations.book())):
        for run in plans.make_plan(chapter, {}, {}).runs():
            if run.spec.live and run.spec.key == key:
                return run.spec
    raise ParameterError(f"no stored run has the key {key!r}. `tfpaper.results` lists keys.")


def load(key: str) -> Any:
    """The trained model of a run in the cache or in the book, on the CPU and ready to call."""
    objections: list[str] = []
    stored = StoredRuns(objections.append)
    spec = _spec_of(key, stored)
    if spec.live and not stored.find(spec):
        training.train([spec], stored, training.Options(jobs=1), "cpu")
    if not (record := stored.find(spec)):
        raise ParameterError(" ".join(objections))
    if record.status != "finished":
        raise ParameterError(f"{key} {record.status}, so it has no trained model")
    if record.weights:
        return recipe_of(spec).trained_model(spec, record.weights)
    if spec.needs and not spec.trains:
        return load(spec.needs.key)
    if stored.usable(stored.runs, spec):
        raise ParameterError(f"{key} is a simulation that keeps results, and no model")
    raise ParameterError(
        f"{key} was published without weights. If it trains a model, "
        f"`tfpaper verify --full {key}` trains it again, into your cache."
    )
