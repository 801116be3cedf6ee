"""`tfpaper cache`: what the cache holds, and removing the runs that are stale."""

from collections import Counter
from contextlib import suppress

import click
from filelock import Timeout

from tfpaper import plans
from tfpaper._engine.commands import notify
from tfpaper.errors import TfpaperError
from tfpaper.runs import origins
from tfpaper.runs.record import Record
from tfpaper.runs.store import size
from tfpaper.runs.stored import StoredRuns

CURRENT, STALE, FOREIGN = "current", "stale", "of another project or release"


def _state(record: Record, stored: StoredRuns) -> str:
    """A run of other code may be current in the folder where it was trained."""
    with suppress(TfpaperError):
        spec = plans.stored_spec(record.spec)
        if not stored.change(record, spec, published=False):
            return CURRENT
        if record.provenance.get("project") == origins.project(spec):
            return STALE
    return FOREIGN


def survey(*, remove_stale: bool) -> None:
    """Count the cache's runs and checkpoints by their state."""
    stored, counts, sizes = StoredRuns(lambda _: None), Counter[str](), Counter[str]()
    for store in (stored.runs, stored.checkpoints):
        for key in store.keys():  # noqa: SIM118
            for name, record in stored.versions(store, key).items():
                state, taken = _state(record, stored), size(store.root / name)
                if remove_stale and state == STALE:
                    with (
                        suppress(Timeout),
                        stored.lock(plans.stored_spec(record.spec), blocking=False),
                    ):
                        store.remove(name)
                        state = "removed"
                counts[state] += 1
                sizes[state] += taken
    click.echo(f"{stored.cache} holds {size(stored.cache) / 1e6:,.1f} MB.")
    for state, count in sorted(counts.items()):
        click.echo(f"{count:7,} runs {sizes[state] / 1e6:10,.1f} MB  {state}")
    if counts[STALE]:
        notify("`tfpaper cache --remove-stale` deletes the stale ones.")
