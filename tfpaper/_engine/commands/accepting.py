"""`tfpaper accept`: a person's word that an edit changes no result, checked as far as it can be."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import NamedTuple

import click

from tfpaper import plans
from tfpaper._engine.commands import notify
from tfpaper._engine.commands.records import Replayer, replaying, source_of
from tfpaper.errors import MissingDataError, ParameterError, TfpaperError
from tfpaper.runs import origins
from tfpaper.runs.acceptance import Pair
from tfpaper.runs.loop import train
from tfpaper.runs.pins import pinned
from tfpaper.runs.recipe import Inputs, recipe_of
from tfpaper.runs.record import Record
from tfpaper.runs.replay import LOSS_TOLERANCE, compared, outcome
from tfpaper.runs.spec import Spec
from tfpaper.runs.store import Store
from tfpaper.runs.stored import StoredRuns, with_weights

LONGEST_SECONDS = 60  # of the cheapest stored run of a kind, if it is to be trained again
FURTHER_SECONDS = 15  # for the cheapest of its other variants, all together


class Run(NamedTuple):
    """A stored run."""

    store: Store
    record: Record
    spec: Spec

    @property
    def source(self) -> str:
        """The fingerprint of the code that made it."""
        return str(self.record.provenance["source"])


def _groups(stored: StoredRuns) -> list[list[Run]]:
    """The stored runs that today's code could make from today's files, by kind and that code."""
    groups = defaultdict(list)
    for store in (stored.published, stored.runs, stored.checkpoints):
        for key in store.keys():  # noqa: SIM118
            for record in stored.versions(store, key).values():
                with suppress(TfpaperError):
                    spec = plans.stored_spec(record.spec)
                    if stored.same_files(record, spec, published=store is stored.published):
                        groups[spec.kind, stored.origin(spec).source].append(
                            Run(store, record, spec)
                        )
    return list(groups.values())


def _stale(runs: list[Run], stored: StoredRuns) -> list[Run]:
    """Those of which their store has no version that is good for today's code."""
    current = {(run.store, run.spec) for run in runs if stored.same_code(run.record, run.spec)}
    return [run for run in runs if (run.store, run.spec) not in current]


def _earlier_code(runs: list[Run], stored: StoredRuns) -> set[str]:
    """That of the published runs, and the last with which this project trained before today's."""
    spec = runs[0].spec
    today, here = stored.origin(spec).source, origins.project(spec)
    own = [run for run in runs if run.record.provenance.get("project") == here]
    had = [run.source for run in sorted(own, key=lambda run: run.record.provenance["date"])]
    earlier = (had[: had.index(today)] if today in had else had)[-1:]
    earlier += [run.source for run in runs if run.store is stored.published]
    return set(earlier) - stored.history.heirs(spec.kind, today)


def _last_heir(source: str, kind: str, stored: StoredRuns) -> str:
    """The latest code that runs are good for. A pair from there carries all earlier ones along."""
    heirs = stored.history.heirs(kind, source)
    ends = [pair.new for pair in stored.history.pairs if pair.new in heirs and pair.kind == kind]
    return ends[-1] if ends and ("+" in ends[-1]) == ("+" in source) else source


def _cheapest(runs: list[Run], stored: StoredRuns) -> Iterator[tuple[Run, Inputs]]:
    """The cheapest run that can be trained again here, and that of other variants in turn."""
    spent, variants = list[float](), set()
    for run in sorted(runs, key=lambda run: run.record.provenance["seconds"]):
        fields, seconds = run.spec.model_dump(exclude={"seed"}), run.record.provenance["seconds"]
        variant = tuple(x if isinstance(x, str) else bool(x) for x in fields.values())
        if seconds > LONGEST_SECONDS or (spent and sum(spent[1:]) + seconds > FURTHER_SECONDS):
            return
        repeats = run.record.status == "finished" and run.record.provenance["device"] == "cpu"
        if repeats and variant not in variants:
            with suppress(MissingDataError):
                source = source_of(stored, run.record, run.spec)
                yield run, with_weights(stored.data(run.spec), run.spec, source)
                variants.add(variant)
                spent.append(seconds)


def _from_start_to_end(runs: list[Run], stored: StoredRuns) -> dict[str, list[str]]:
    """The differences in each short run and, for code that none covers, in the cheapest runs."""
    found: dict[str, list[str]] = {}
    for _, record, spec in runs:
        if record.short and spec.short and not found.get(spec.short.key):
            found[spec.short.key] = stored.short_runs.differences(record, spec)
    uncovered = [
        run
        for run in runs
        if run.spec.plugins or not (run.spec.short and run.spec.short.key in found)
    ]
    for (_, before, spec), inputs in _cheapest(uncovered, stored):
        with pinned(spec):
            (recipe := recipe_of(spec)(spec, inputs, "cpu")).recall(before.arrays)
            train(recipe, now := Record(spec.described()))
        found[spec.key] = compared(outcome(before), outcome(now), LOSS_TOLERANCE)
    return found


def _accept(runs: list[Run], old: str, stored: StoredRuns, replay_all: Replayer) -> bool:
    """Check the runs that the `old` code stands for, and accept all or none."""
    spec, outcomes, whole = runs[0].spec, Counter[str](), _from_start_to_end(runs, stored)
    faults = [f"{key}, from start to end: {'; '.join(x[:3])}" for key, x in whole.items() if x]
    replays = replay_all([] if faults else [(run.record, run.spec) for run in runs])
    for run, (result, detail) in zip(runs, replays, strict=False):
        outcomes[result] += 1
        if result == "failed":
            faults.append(f"{run.spec.key}: {detail}")
    pair = Pair(old, stored.origin(spec).source, spec.kind)
    word = "refused" if faults else "accepted"
    click.echo(f"{word} {len(runs)} runs of {spec.kind}, from {old} to {pair.new}")
    for fault in faults:
        click.echo(f"    {fault}")
    if not faults:
        stored.history.accept(pair, published=runs[0].store is stored.published)
        lacking = f", but for {outcomes['skipped']} with no data" if outcomes["skipped"] else ""
        click.echo(f"    compared from start to end: {', '.join(whole) or 'none is short enough'}")
        click.echo(f"    replayed: the first steps of each{lacking}")
    return not faults


def accept(named: Collection[str]) -> None:
    """Accept the runs of this project's code before the last edit, or of the `named` code."""
    stored, passed, tried = StoredRuns(notify), [], set[str]()
    groups = _groups(stored)
    if unknown := set(named) - {run.source for runs in groups for run in runs}:
        raise ParameterError(f"no stored run has the fingerprint {min(unknown)} and today's files")
    waiting = [runs for runs in groups if _stale(runs, stored)]
    with replaying(
        stored, [run.spec for runs in waiting for run in _stale(runs, stored)]
    ) as replay:
        for runs in waiting:
            kind, sources = runs[0].spec.kind, {run.source for run in _stale(runs, stored)}
            chosen = sources & (set(named) or _earlier_code(runs, stored))
            for old in sorted({_last_heir(source, kind, stored) for source in chosen}):
                led_there = {x for x in sources if old in stored.history.heirs(kind, x)}
                if covered := [run for run in _stale(runs, stored) if run.source in led_there]:
                    passed.append(_accept(covered, old, stored, replay))
                    tried |= led_there
    if left := sorted({run.source for runs in waiting for run in _stale(runs, stored)} - tried):
        click.echo(
            "Runs of older, later or another project's code stay stale. To keep those too: "
            f"tfpaper accept {' '.join(left)}"
        )
    elif not passed:
        click.echo("No stored run is stale.")
    if not all(passed):
        raise TfpaperError("the edit changes the results of some runs, so they must train again")
