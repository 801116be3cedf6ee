"""Runs as data: a chapter's runs as a table, and a run's trained model."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, cast

import pandas as pd

from tfpaper import locations, plans
from tfpaper._engine.commands import notify, training
from tfpaper.errors import ParameterError, TfpaperError
from tfpaper.plans import grids, notebooks
from tfpaper.plans.plan import Plan, Planned
from tfpaper.runs import queue
from tfpaper.runs.pins import pinned, seed_globals
from tfpaper.runs.recipe import recipe_of
from tfpaper.runs.record import Record
from tfpaper.runs.sources import MissingCodeError
from tfpaper.runs.spec import Spec
from tfpaper.runs.stored import StoredRuns


def _plan(chapter: str, given: Mapping[str, Any], options: training.Options) -> Plan:
    name = notebooks.chapter_name(chapter, locations.book())
    plan = training.plan_chapters([name], options, given)[name]
    if plan is None or not any(plan.runs()):
        raise ParameterError(f"{name} has no runs: its notebook computes all that it shows")
    return plan


def _rows(
    runs: Sequence[Planned], records: Mapping[str, Record | None]
) -> Iterator[dict[str, Any]]:
    """A run that serves several panels has their labels joined."""
    labels: dict[Spec, dict[str, dict[Any, None]]] = {}
    named = {run.spec for run in runs if not run.spare}
    for run in (run for run in runs if not (run.spare and run.spec in named)):
        own = labels.setdefault(run.spec, {})
        for name, value in run.labels.items():
            own.setdefault(name, {})[value] = None
    for spec, own in labels.items():
        if record := records[spec.key]:
            joined = {
                name: next(iter(values)) if len(values) == 1 else ", ".join(map(str, values))
                for name, values in own.items()
            }
            state = {"status": record.status, "loads": _loads(spec, record, records)}
            yield (
                {"key": spec.key, **joined, "kind": spec.kind, **spec.model_dump()}
                | state
                | record.metrics
            )


def _loads(spec: Spec, record: Record, records: Mapping[str, Record | None]) -> bool:
    """Whether `load` can give the run's model."""
    if spec.needs and not spec.trains and (source := records.get(spec.needs.key)):
        return _loads(spec.needs, source, records)
    return record.status == "finished" and bool(record.weights)


def _point(plan: Plan, names: Iterable[str]) -> dict[str, Any]:
    """The values that were varied, in their types. A list of one value stands as that value."""
    values = {name: getattr(plan, name) for name in names}
    return {k: v[0] if isinstance(v, tuple) and len(v) == 1 else v for k, v in values.items()}


def _shown(plan: Plan, published: Collection[str]) -> list[Planned]:
    """The runs that a plan asks for, and such optional ones of its panels as are published."""
    panels = getattr(plan, "panels", None) if plan.changed else None
    return [
        run
        for run in plan.runs()
        if not run.optional
        or (run.spec.key in published and (not panels or run.labels.get("panel") in panels))
    ]


def _table(
    grid: Mapping[Plan, list[Planned]],
    varied: Collection[str],
    records: Mapping[str, Record | None],
) -> pd.DataFrame:
    """A row for each run at each point. A run's own value, where it differs, is in `run.NAME`."""
    rows = [(_point(plan, varied), row) for plan in grid for row in _rows(grid[plan], records)]
    table, points = pd.json_normalize([row for _, row in rows]), [point for point, _ in rows]
    for name in varied:
        values = [point[name] for point in points]
        if name in table and table[name].tolist() == values:
            continue
        table = table.rename(columns={name: f"run.{name}"})
        table.insert(1, name, pd.Series(values))
    return table


def over_grid(
    chapter: str,
    given: Mapping[str, Any],
    varied: Mapping[str, Iterable[Any]],
    options: training.Options,
) -> pd.DataFrame:
    """The runs at each point of a grid of parameters. Those that are not stored are trained."""
    points = grids.points(varied, given)
    grid = [_plan(chapter, {**given, **point}, options) for point in points]
    stored = StoredRuns(notify, published=all(plan.profile == "paper" for plan in grid))
    published = set(stored.published.keys() if stored.published in stored.stores else ())
    shown = {plan: _shown(plan, published) for plan in grid}
    runs = [run for own in shown.values() for run in own]
    if options.dry_run:
        names = (", ".join(f"{k} = {x}" for k, x in point.items()) for point in points)
        training.prepare(dict(zip(names, grid, strict=True)), options)
        return pd.DataFrame()
    records: dict[str, Record | None] = {run.spec.key: None for run in runs}
    if not options.fresh and all(plan.scale == "paper" for plan in grid):
        book = StoredRuns(notify, cache=False)  # the book's own runs are read as a build reads them
        known = [run.spec for run in runs if not book.origin(run.spec).silent]
        records |= {spec.key: book.find(spec) for spec in known}
    wanted = queue.in_order(run.spec for run in runs if not (run.optional or records[run.spec.key]))
    if options.scheduler is None:
        plans.check_memory(wanted)
    training.train(wanted, stored, options, grid[0].device, None if varied else grid[0])
    records |= {run.spec.key: stored.find(run.spec) for run in runs if not records[run.spec.key]}
    if lost := [spec.key for spec in wanted if not records[spec.key]]:
        raise TfpaperError(f"{lost[0]} was changed or removed meanwhile. Give the command again.")
    return _table(shown, varied, records)


def results(chapter: str, /, **parameters: Any) -> pd.DataFrame:
    """One row for each run of a chapter, with its key, labels, whole spec and final metrics.

    `loads` says whether `load` can give its model. A spec within a spec has columns such as
    `source.k`, and a run that serves two panels has both names, joined by a comma.
    Runs that are not stored are trained now, one after another, and kept in the cache.
    """
    return over_grid(chapter, parameters, {}, training.Options(jobs=1))


def sweep(chapter: str, /, vary: Mapping[str, Iterable[Any]], **parameters: Any) -> pd.DataFrame:
    """`results` at each point of a grid, as in `vary={"eta": [0.1, 0.5]}`.

    A varied parameter has a column. Where a run's own field of that name differs, it is `run.NAME`.
    """
    return over_grid(chapter, parameters, vary, training.Options(jobs=1))


def _found(key: str) -> tuple[StoredRuns, Spec, Record]:
    """The newest record of a key to which there is no objection."""
    stored = StoredRuns(lambda _: None)
    try:
        found = stored.by_key(key, spec := plans.spec_of(key))
    except MissingCodeError as error:
        raise MissingCodeError(f"{key} needs code that is absent: {error}.") from error
    if isinstance(found, Record):
        return stored, spec, found
    if not spec.live:
        raise ParameterError(f"Stale: {key}: {found}.")
    training.train([spec], stored, training.Options(jobs=1), "cpu")
    return stored, spec, cast(Record, stored.find(spec))


def _as_stored(keys: str | Iterable[str]) -> Iterator[tuple[Record, dict[str, Any]]]:
    """Each run's record whatever the code at hand, with its `key` and whether it is `stale`."""
    for key in dict.fromkeys([keys] if isinstance(keys, str) else keys):
        try:
            stored, spec, record = _found(key)
            yield record, {"key": key, "stale": pd.NA if stored.origin(spec).silent else False}
        except (TfpaperError, OSError) as error:
            if not (newest := plans.newest(key)):
                raise
            notify(f"{error} Its numbers are given as they were stored.")
            unknown = isinstance(error, MissingCodeError)
            yield newest, {"key": key, "stale": pd.NA if unknown else True}


def metrics(keys: str | Iterable[str]) -> pd.DataFrame:
    """Stored runs by key: a row for each, with its final metrics. It trains nothing again.

    `stale` is true if today's code or files differ. It is missing if that cannot be told, because
    the run's code is absent or has no `READS`.
    """
    rows = [mark | {"status": run.status} | run.metrics for run, mark in _as_stored(keys)]
    return pd.DataFrame(rows).astype({"stale": "boolean"})


def curves(keys: str | Iterable[str]) -> pd.DataFrame:
    """Learning curves: a row for each run's `key` and sampled `step`, and a column for each curve.

    `batch_loss` is the mean training loss since the row before, and `stale` is as in `metrics`.
    The steps of a run with a `start` count on from that run's.
    """
    frames = [record.table(*record.curves).assign(**mark) for record, mark in _as_stored(keys)]
    return pd.concat(frames, ignore_index=True).astype({"stale": "boolean"})


def held_out(key: str) -> Any:
    """The examples on which a run was scored, as `(X, labels)`, for a metric of your own."""
    stored, spec, record = _found(key)
    recipe_type, data = recipe_of(spec), stored.data(spec)
    with pinned(spec):
        (recipe := recipe_type(spec, data, "cpu")).recall(record.arrays)
        seed_globals(spec, "evaluate")
        return recipe.held_out()


def load(key: str) -> Any:
    """The trained model of a run in the cache or in the book, on the CPU and ready to call.

    Only small models are published with their weights. For the others, and for a stale run, the
    error says what to do.
    """
    stored, spec, record = _found(key)
    if record.status != "finished":
        raise ParameterError(f"{key} {record.status}, so it has no trained model")
    if record.weights:
        with pinned(spec):
            return recipe_of(spec).trained_model(spec, record.weights)
    if spec.needs and not spec.trains:
        return load(spec.needs.key)
    if stored.where(spec, by_key=True) is stored.runs:
        raise ParameterError(f"{key} is a simulation that keeps results, and no model")
    raise ParameterError(
        f"{key} was published without weights. If it trains a model, "
        f"`tfpaper verify --full {key}` trains it again, into your cache."
    )
