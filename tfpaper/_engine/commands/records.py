"""Publishing runs with the book, and verifying those that are published."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial

import click

from tfpaper import locations, plans
from tfpaper._engine.commands import notify, training
from tfpaper.errors import MissingDataError, ParameterError, TfpaperError
from tfpaper.plans import notebooks
from tfpaper.runs import origins, workers
from tfpaper.runs.acceptance import Pair
from tfpaper.runs.record import Record
from tfpaper.runs.replay import replay
from tfpaper.runs.spec import Spec
from tfpaper.runs.store import Store, size
from tfpaper.runs.stored import StoredRuns, weights_hash, with_weights

PUBLISHED_BYTES = 25e6
NAMED_UNUSED = 3
MANY_RUNS = 20  # fewer are replayed before new processes would have started
Outcome = tuple[str, str]  # passed, failed or skipped, and what was checked or why
Replayer = Callable[[list[tuple[Record, Spec]]], Iterator[Outcome]]


def _published_form(run: Record, spec: Spec, starts: set[str]) -> Record:
    if spec.key not in starts:
        run = replace(run, optimiser={})
        run = run if spec.publish_weights or spec.live else replace(run, weights={})
    return run.shared()


def _witnesses(specs: Collection[Spec]) -> list[Spec]:
    """One run of each kind that is only ever live, so that `accept` can check an edit to it."""
    recorded = {spec.kind for spec in specs if not spec.live}
    return [*{x.kind: x for x in reversed([*specs]) if x.kind not in recorded and x.short}.values()]


def publish_runs() -> None:
    """Copy the book's finished runs from the cache, where they are newer than the published."""
    options = training.Options(as_published=True, jobs=1)
    planned = training.plan_chapters(notebooks.chapters(locations.book()), options)
    runs = [run for plan in planned.values() if plan for run in plan.runs()]
    stored, book = StoredRuns(notify), StoredRuns(lambda _: None, cache=False)
    store, published, used = book.published, set(), size(book.published.root)
    specs = {run.spec.key: run.spec for run in runs}
    starts = {spec.needs.key for spec in specs.values() if spec.needs and spec.trains}
    training.train(witnesses := _witnesses(specs.values()), stored, options, "cpu")
    for spec in (x for x in specs.values() if not x.live or x in witnesses):
        shown, run = book.find(spec), stored.find(spec, by_key=True)
        if run and not (shown and shown.provenance["date"] >= run.provenance["date"]):
            run = _published_form(run, spec, starts)
            used += sum(x.nbytes for x in (run.weights | run.arrays | run.optimiser).values())
            if (used := used - size(store.root / spec.key)) > PUBLISHED_BYTES:
                raise TfpaperError(f"{spec.key} would take the published records over 25 MB")
            store.put(run)
            if not book.same_code(run, spec):  # it was accepted in the cache alone
                pair = Pair(run.provenance["source"], book.origin(spec).source, spec.kind)
                book.history.accept(pair, published=True)
            click.echo(f"published {spec.key}")
        published |= {spec.key} if shown or run else set()
    needed = {run.spec.key for run in runs if not run.optional and not run.spec.live}
    click.echo(
        f"{len(needed & published)} of the book's {len(needed)} recorded runs are published."
    )
    if unused := sorted(set(store.keys()) - specs.keys()):
        more = f" and {len(unused) - NAMED_UNUSED} more" * (len(unused) > NAMED_UNUSED)
        click.echo(f"No chapter uses {', '.join(unused[:NAMED_UNUSED])}{more} in {store.root}.")


def opened(store: Store, key: str) -> tuple[Record, Spec]:
    """A record that the store holds, and its spec."""
    record = store.get(key)
    assert record is not None
    return record, plans.stored_spec(record.spec)


def source_of(stored: StoredRuns, record: Record, spec: Spec) -> Record | None:
    """The record whose weights a run was made from, or else any of the run that it needs."""
    if not spec.needs:
        return None
    found = [x for store in stored.stores for x in stored.versions(store, spec.needs.key).values()]
    wanted = record.provenance["data"].partition("+")[2]
    return next((x for x in found if weights_hash(x, spec) == wanted), found[-1] if found else None)


def _replayed(stored: StoredRuns, record: Record, spec: Spec) -> Outcome:
    if found := stored.short_runs.differences(record, spec):
        return "failed", "; ".join(found[:3])
    source, checked = (
        source_of(stored, record, spec),
        "checksum" + ", short run" * bool(record.short),
    )
    try:
        origins.check_files(spec)
        data = stored.data(spec)
        if source and not source.weights:
            if not record.provenance["data"].startswith(f"{data.fingerprint}+"):
                return "failed", "it was made from other data than those at hand"
            return "passed", f"{checked}, data; its model is not published"
        found = replay(record, spec, with_weights(data, spec, source))
    except MissingDataError as error:
        return "skipped", str(error)
    checked += ", first losses" + ", final metrics" * bool(record.weights)
    return ("failed", "; ".join(found[:3])) if found else ("passed", checked)


def _guarded(stored: StoredRuns, run: tuple[Record, Spec]) -> Outcome:
    try:
        return _replayed(stored, *run)
    except TfpaperError as error:
        return "failed", str(error)


@cache
def _stores_of_a_worker(uses_cache: bool) -> StoredRuns:
    return StoredRuns(lambda _: None, cache=uses_cache)


def _in_a_worker(uses_cache: bool, run: tuple[Record, Spec]) -> Outcome:
    return _guarded(_stores_of_a_worker(uses_cache), run)


@contextmanager
def replaying(stored: StoredRuns, specs: list[Spec]) -> Iterator[Replayer]:
    """A function that replays records of these runs: on all cores, if they are many."""
    if len(specs) < MANY_RUNS or (jobs := training.jobs_for(specs, None)) == 1:
        yield lambda runs: map(partial(_guarded, stored), runs)
        return
    with workers.pools(["cpu"], jobs) as (pool,):
        yield lambda runs: pool.map(partial(_in_a_worker, stored.uses_cache), runs)


def verify(*, allow_skips: bool) -> None:
    """Check each published record's checksum, first losses and, given weights, final metrics."""
    book, counts = StoredRuns(notify, cache=False), Counter[str]()
    runs = []

    def report(key: str, outcome: str, detail: str) -> None:
        counts[outcome] += 1
        click.echo(f"{outcome:8}{key}: {detail}")

    for key in (keys := book.published.keys()):
        try:
            record, spec = opened(book.published, key)
            runs.append((record, spec, book.objection(record, spec)))
        except TfpaperError as error:
            report(key, "failed", str(error))
    with replaying(book, [spec for _, spec, _ in runs]) as replay_all:
        outcomes = replay_all([(record, spec) for record, spec, _ in runs])
        for (record, _, stale), outcome in zip(runs, outcomes, strict=True):
            report(
                record.key, *(("failed", stale) if stale and outcome[0] != "failed" else outcome)
            )
    totals = (f"{counts[outcome]} {outcome}" for outcome in ("passed", "failed", "skipped"))
    click.echo(f"verify: {', '.join(totals)}")
    if not keys:
        raise TfpaperError(f"there are no records to verify in {book.published.root}")
    if counts["failed"]:
        raise TfpaperError("some published runs do not match today's code")
    if counts["skipped"] and not allow_skips:
        raise TfpaperError("some runs were skipped for lack of their data")


def verify_in_full(name: str, device: str) -> None:
    """Retrain one published run, named by the start of its key, and compare the end results."""
    stored = StoredRuns(notify)
    store = stored.published
    keys = store.keys()
    matches = [key for key in keys if key.startswith(name)]
    if len(matches) != 1:
        raise ParameterError(
            f"{name!r} names {len(matches)} published runs. Choose one of: "
            + ", ".join(matches or keys)
        )
    before, spec = opened(store, matches[0])
    training.train([spec], stored, training.Options(fresh=True, jobs=1), device)
    after = stored.usable(stored.runs, spec)
    assert after is not None
    agree = before.status == after.status
    click.echo(f"status: {before.status}, now {after.status}")
    for metric, (relative, absolute) in spec.headline.items():
        if metric in before.metrics:
            old, new = before.metrics[metric], after.metrics.get(metric, math.nan)
            close = math.isclose(old, new, rel_tol=relative, abs_tol=absolute)
            click.echo(f"{metric}: {old:.6g}, now {new:.6g}{'' if close else '  DIFFERS'}")
            agree &= close
    if not agree:
        raise TfpaperError(f"{spec.key} did not end as it was published")
