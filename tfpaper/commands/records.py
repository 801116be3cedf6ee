"""Publishing runs with the book, and verifying those that are published."""

import math
import tempfile
from dataclasses import replace
from pathlib import Path

import click

from tfpaper import locations, plans
from tfpaper.commands import notify, training
from tfpaper.errors import MissingDataError, ParameterError, TfpaperError
from tfpaper.plans import notebooks
from tfpaper.recipes import recipes
from tfpaper.runs.record import Record
from tfpaper.runs.replay import replay
from tfpaper.runs.spec import Spec
from tfpaper.runs.store import Store
from tfpaper.runs.stored import StoredRuns

PUBLISHED_BYTES = 20e6


def publish_runs() -> None:
    """Copy the book's finished runs from the cache. A published run that still holds is kept."""
    planned = training.plan_chapters(notebooks.chapters(locations.book()), training.Options())
    runs = [run for plan in planned.values() if plan for run in plan.runs(published_only=True)]
    stored, store = training.stored_runs(), Store(locations.published())
    used = sum(path.stat().st_size for path in store.root.rglob("*") if path.is_file())
    published = set(store.keys())
    for spec in {run.spec.key: run.spec for run in runs}.values():
        if not (run := stored.unpublished(spec)):
            continue
        run = run if spec.publish_weights else replace(run, weights={})
        used += sum(array.nbytes for array in (*run.weights.values(), *run.arrays.values()))
        if used > PUBLISHED_BYTES:
            raise TfpaperError(f"{spec.key} would take the published records over 20 MB")
        store.put(run)
        published.add(spec.key)
        click.echo(f"published {spec.key}")
    needed = {run.spec.key for run in runs if not run.optional and not run.spec.live}
    click.echo(
        f"{len(needed & published)} of the book's {len(needed)} recorded runs are published."
    )
    for key in sorted(published - {run.spec.key for run in runs}):
        click.echo(f"No chapter uses {key}.")


def _open(store: Store, key: str) -> tuple[Record, Spec]:
    record = store.get(key)
    assert record is not None
    return record, plans.stored_spec(record.spec)


def _check(record: Record, spec: Spec, stored: StoredRuns) -> tuple[str, str]:
    """A record's outcome, and what was checked or why not. One that fails raises."""
    checked = "checksum, first losses" + ", final metrics" * bool(record.weights)
    inputs, result = None, ("passed", checked)
    try:
        if spec.needs and not spec.needs.publish_weights:
            if not record.provenance["data"].startswith(f"{stored.data(spec).fingerprint}+"):
                raise TfpaperError("it was made from other data than those at hand")
            result = "passed", "checksum, tiny models, data; its model is not published"
        else:
            inputs = stored.inputs(spec)
    except MissingDataError as error:
        result = "skipped", str(error)
    if found := replay(record, spec, stored.recipes, inputs):
        raise TfpaperError("; ".join(found[:3]))
    return result


def verify(*, allow_skips: bool) -> None:
    """Check each published record's checksum, first losses and, given weights, final metrics."""
    store = Store(locations.published())
    scratch = tempfile.TemporaryDirectory()  # in place of the user's cache, which has no say here
    stored = StoredRuns(Path(scratch.name), store.root, recipes(), notify)
    counts = {"passed": 0, "failed": 0, "skipped": 0}
    for key in (keys := store.keys()):
        try:
            record, spec = _open(store, key)
            outcome, detail = _check(record, spec, stored)
        except TfpaperError as error:
            outcome, detail = "failed", str(error)
        counts[outcome] += 1
        click.echo(f"{outcome:8}{key}: {detail}")
    scratch.cleanup()
    click.echo("verify: " + ", ".join(f"{count} {outcome}" for outcome, count in counts.items()))
    if not keys:
        raise TfpaperError(f"there are no records to verify in {store.root}")
    if counts["failed"]:
        raise TfpaperError("some published runs do not match today's code")
    if counts["skipped"] and not allow_skips:
        raise TfpaperError("some runs were skipped for lack of their data")


def verify_in_full(name: str, device: str) -> None:
    """Retrain one published run, named by the start of its key, and compare the end results."""
    store, stored = Store(locations.published()), training.stored_runs()
    keys = store.keys()
    matches = [key for key in keys if key.startswith(name)]
    if len(matches) != 1:
        raise ParameterError(
            f"{name!r} names {len(matches)} published runs. Choose one of: "
            + ", ".join(matches or keys)
        )
    before, spec = _open(store, matches[0])
    training.train([spec], stored, training.Options(fresh=True, jobs=1), device)
    after = stored.runs.get(spec.key)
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
