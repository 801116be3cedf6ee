"""`tfpaper accept`: a person's word that an edit changes no result, checked as far as it can be."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

import click

from tfpaper import locations
from tfpaper._engine.commands import notify
from tfpaper._engine.commands.records import opened, replayed
from tfpaper.errors import ParameterError, TfpaperError
from tfpaper.runs import acceptance
from tfpaper.runs.record import Record
from tfpaper.runs.spec import Spec
from tfpaper.runs.store import Store
from tfpaper.runs.stored import StoredRuns


class Run(NamedTuple):
    """A stored run, with the fingerprint of the code that made it."""

    store: Store
    record: Record
    spec: Spec
    source: str


def _by_todays_code(stored: StoredRuns) -> dict[str, list[Run]]:
    """Each stored run that today's code can still be asked for, under that code's fingerprint."""
    groups = defaultdict(list)
    for store in (stored.published, stored.runs, stored.checkpoints):
        for key in store.keys():  # noqa: SIM118
            with suppress(TfpaperError):
                record, spec = opened(store, key)
                if not spec.reachable:
                    continue
                run = Run(store, record, spec, record.provenance["source"])
                groups[stored.fingerprint(spec)].append(run)
    return groups


def _latest(runs: list[Run], stored: StoredRuns) -> set[str]:
    """The code behind the newest run in the book, and in the cache. Older code may truly differ."""
    by_age = sorted(runs, key=lambda run: run.record.provenance["date"])
    return set({run.store is stored.published: run.source for run in by_age}.values())


def _accept(runs: list[Run], today: str, stored: StoredRuns) -> bool:
    """Replay runs that are held to come from the same code, and accept all or none."""
    passed = True
    for run in runs:
        outcome, detail = replayed(stored, run.store, run.record, run.spec)
        click.echo(f"{outcome:8}{run.spec.key}: {detail}")
        passed &= outcome != "failed"
    if passed:
        for run in runs:  # the published come first, so that the book gets the pair if it needs it
            if not stored.same_code(run.record, run.spec):
                stored.accept(run.store, run.source, today)
    click.echo(f"{'accepted' if passed else 'refused'} {len(runs)} runs for {today}")
    return passed


def _extend_to_library(runs: list[Run]) -> None:
    """Once all of the installed book's runs hold, so does the library for records of 0.1."""
    book, library = StoredRuns(notify, cache=False), acceptance.whole_library()
    own = [run for run in runs if run.store.root == book.published.root]
    if own and all(book.same_code(run.record, run.spec) for run in own):
        oldest = min(own, key=lambda run: run.record.provenance["date"]).source
        if library not in acceptance.equivalents(oldest, book.pairs):
            book.accept(book.published, oldest, library)


def accept(named: Collection[str]) -> None:
    """Accept the runs of the code before the last edit, or of the `named` fingerprints."""
    stored, outcomes, left = StoredRuns(notify), [], set()
    groups = _by_todays_code(stored)
    everything = [run for runs in groups.values() for run in runs]
    if unknown := set(named) - {run.source for run in everything}:
        raise ParameterError(f"no stored run has the fingerprint {min(unknown)}")
    for today, runs in groups.items():
        wanted = named or _latest(runs, stored)
        for old in sorted(wanted):
            alike = acceptance.equivalents(old, stored.pairs)
            stale = [run for run in runs if not stored.same_code(run.record, run.spec)]
            if chosen := [run for run in stale if run.source in alike]:
                outcomes.append(_accept(chosen, today, stored))
        left |= {run.source for run in runs if not stored.same_code(run.record, run.spec)}
    if locations.book() == locations.installed_book():
        _extend_to_library(everything)
    if not all(outcomes):
        raise TfpaperError("the edit changes the results of some runs, so they must train again")
    if left:
        click.echo(f"Runs of earlier code stay stale, unless you name it: {' '.join(sorted(left))}")
    elif not outcomes:
        click.echo("No stored run is stale.")
