"""`tfpaper accept`: a person's word that an edit changes no result, checked as far as it can be."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import NamedTuple

import click

from tfpaper import locations, plans
from tfpaper._engine.commands import notify, training
from tfpaper._engine.commands.records import Replayer, replaying, source_of
from tfpaper.errors import MissingDataError, ParameterError, TfpaperError
from tfpaper.plans import notebooks
from tfpaper.runs import acceptance, reads, short_runs
from tfpaper.runs.recipe import Inputs
from tfpaper.runs.record import Record
from tfpaper.runs.short_runs import Numbers
from tfpaper.runs.spec import Spec, digest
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


def _groups(stored: StoredRuns) -> Iterator[list[Run]]:
    """The stored runs that today's code could make, by their kind and that code."""
    groups = defaultdict(list)
    for store in (stored.published, stored.runs, stored.checkpoints):
        for key in store.keys():  # noqa: SIM118
            for record in stored.versions(store, key).values():
                with suppress(TfpaperError):
                    spec = plans.stored_spec(record.spec)
                    read = record.provenance.get("reads", {})
                    if not any(reads.changed(spec, read, allow_absent=store is stored.published)):
                        groups[spec.kind, stored.fingerprint(spec)].append(Run(store, record, spec))
    yield from groups.values()


def _cheapest(runs: list[Run], stored: StoredRuns) -> Iterator[Run]:
    """The cheapest run that can be trained again here, and that of other variants in turn."""
    spent, variants = list[float](), set()
    for run in sorted(runs, key=lambda run: run.record.provenance["seconds"]):
        fields, seconds = run.spec.model_dump(exclude={"seed"}), run.record.provenance["seconds"]
        variant = tuple(x if isinstance(x, str) else bool(x) for x in fields.values())
        if run.record.status != "finished" or run.record.provenance.get("patched"):
            continue
        if seconds > LONGEST_SECONDS or (spent and sum(spent[1:]) + seconds > FURTHER_SECONDS):
            return
        if variant not in variants and run.record.provenance["device"] == "cpu":
            with suppress(MissingDataError):
                _inputs(run, stored)
                variants.add(variant)
                spent.append(seconds)
                yield run


def _inputs(run: Run, stored: StoredRuns) -> Inputs:
    return with_weights(stored.data(run.spec), run.spec, source_of(stored, run.record, run.spec))


class Trial(NamedTuple):
    """A short run: what it gave before the edit, if that is known, and what it gives now."""

    name: str
    before: Numbers | None
    now: Numbers


class _Comparer:
    """Short runs under today's code, each computed once."""

    def __init__(self, stored: StoredRuns) -> None:
        self.stored, self.now = stored, dict[str, Numbers]()

    def trial(self, short: Spec, code: Collection[str]) -> Trial:
        """A tiny run, beside what it gave under some earlier `code`."""
        if short.key not in self.now:
            self.now[short.key] = short_runs.tiny(short)
        return Trial(short.key, short_runs.noted(short.key, code), self.now[short.key])

    def trials(self, runs: list[Run], code: Collection[str]) -> Iterator[Trial]:
        """The tiny runs that stand for some runs and, where none does, the cheapest of those."""
        uncovered = []
        for short, alike in _by_short(runs).items():
            if trial := short and self.trial(short, code):
                yield trial
            uncovered += [run for run in alike if not (trial and trial.before) or run.spec.plugins]
        for run in _cheapest(uncovered, self.stored):
            read = run.record.provenance.get("reads")
            if (name := run.spec.key + (f"@{digest(read)[:8]}" if read else "")) not in self.now:
                self.now[name] = short_runs.again(run.record, run.spec, _inputs(run, self.stored))
            before = short_runs.noted(name, code) or short_runs.numbers(run.record)
            yield Trial(name, before, self.now[name])


def _by_short(runs: list[Run]) -> dict[Spec | None, list[Run]]:
    found = defaultdict(list)
    for run in runs:
        found[run.spec.short].append(run)
    return found


def _faults(trials: list[Trial]) -> list[str]:
    found = {x.name: short_runs.compared(x.before, x.now) for x in trials if x.before}
    return [f"{key}, from start to end: {'; '.join(x[:3])}" for key, x in found.items() if x]


def _accept(runs: list[Run], old: str, comparer: _Comparer, replay_all: Replayer) -> bool:
    """Check the runs that the `old` code stands for, and accept all or none."""
    spec, stored, outcomes = runs[0].spec, comparer.stored, Counter[str]()
    code = {heir for x in {run.source for run in runs} for heir in stored.history.heirs(spec, x)}
    faults = _faults(trials := list(comparer.trials(runs, code)))
    replays = replay_all([] if faults else [(run.record, run.spec) for run in runs])
    for run, (outcome, detail) in zip(runs, replays, strict=False):
        outcomes[outcome] += 1
        if outcome == "failed":
            faults.append(f"{run.spec.key}: {detail}")
    what, published = f"{len(runs)} runs of {spec.kind}", runs[0].store is stored.published
    passed = _settle(what, spec, old, trials, faults, stored, published=published)
    if passed:
        lacking = f", but for {outcomes['skipped']} with no data" if outcomes["skipped"] else ""
        click.echo(f"    replayed: the first steps of each{lacking}")
    return passed


def _settle(
    what: str,
    spec: Spec,
    old: str,
    trials: list[Trial],
    faults: list[str],
    stored: StoredRuns,
    *,
    published: bool,
) -> bool:
    """Refuse an edit, or note its pair with the short runs for the next one to be compared with."""
    today = stored.fingerprint(spec)
    click.echo(f"{'refused' if faults else 'accepted'} {what}, from {old} to {today}")
    for fault in faults:
        click.echo(f"    {fault}")
    if not faults:
        stored.history.accept(spec, old, today, published=published)
        for trial in trials:
            short_runs.note(trial.name, today, trial.now, published=published)
        whole = ", ".join(trial.name for trial in trials if trial.before)
        click.echo(f"    compared from start to end: {whole or 'none, for lack of a short run'}")
    return not faults


def _earlier_code(stale: list[Run], stored: StoredRuns) -> set[str]:
    """That of the published runs, and the last with which this book trained before today's."""
    history, spec = stored.history, stale[0].spec
    today, had = stored.fingerprint(spec), history.had(spec)
    own = (had[: had.index(today)] if today in had else had)[-1:]
    own += [run.source for run in stale if run.store is stored.published]
    # Code that was accepted for other code has been this book's too.
    ends = {end for pair in history.pairs(spec) for end in (pair.old, pair.new)}
    own += [run.source for run in stale if run.source in ends]
    return set(own) - history.heirs(spec, today)


def _last_heir(source: str, spec: Spec, stored: StoredRuns) -> str:
    """The latest code that runs are good for. A pair from there carries all earlier ones along."""
    heirs, order = stored.history.heirs(spec, source), stored.history.pairs(spec)
    ends = [pair.new for pair in order if pair.new in heirs and pair.kind == spec.kind]
    return ends[-1] if ends and ("+" in ends[-1]) == ("+" in source) else source


def _accept_live(stored: StoredRuns, comparer: _Comparer) -> Iterator[bool]:
    """Carry on the pairs of the kinds that chapters compute live, whose runs only readers store."""
    recorded = {key.rpartition("-")[0] for key in stored.published.keys()}  # noqa: SIM118
    last = {pair.kind: pair.new for pair in acceptance.read(stored.published.root)}
    if not (kinds := last.keys() - recorded - {""}):
        return
    options, shorts = training.Options(as_published=True), defaultdict(set)
    for plan in training.plan_chapters(notebooks.chapters(locations.book()), options).values():
        for spec in (run.spec for run in (plan.runs() if plan else ())):
            if spec.kind in kinds and spec.live and spec.short:
                shorts[spec.kind].add(spec.short)
    for kind, (spec, *others) in shorts.items():
        old, today = last[kind], stored.fingerprint(spec)
        if old not in stored.history.heirs(spec, today):
            trials = [comparer.trial(short, [old]) for short in (spec, *others)]
            what, faults = f"the runs of {kind}", _faults(trials)
            yield _settle(what, spec, old, trials, faults, stored, published=True)


def _stale(runs: list[Run], stored: StoredRuns) -> list[Run]:
    """Those of which their store has no version that is good for today's code."""
    current = {(run.store, run.spec) for run in runs if stored.same_code(run.record, run.spec)}
    return [run for run in runs if (run.store, run.spec) not in current]


def accept(named: Collection[str]) -> None:
    """Accept the runs of this book's code before the last edit, or of the `named` fingerprints."""
    stored, outcomes = StoredRuns(notify), []
    groups, comparer = list(_groups(stored)), _Comparer(stored)
    if unknown := set(named) - {run.source for runs in groups for run in runs}:
        raise ParameterError(f"no stored run has the fingerprint {min(unknown)}")
    waiting = list(filter(None, (_stale(runs, stored) for runs in groups)))
    with replaying(stored, [run.spec for stale in waiting for run in stale]) as replay_all:
        for stale in waiting:
            spec, sources = stale[0].spec, {run.source for run in stale}
            chosen = sources & set(named) if named else _earlier_code(stale, stored)
            for old in sorted({_last_heir(source, spec, stored) for source in chosen}):
                led_there = {x for x in sources if old in stored.history.heirs(spec, x)}
                if covered := [run for run in _stale(stale, stored) if run.source in led_there]:
                    outcomes.append(_accept(covered, old, comparer, replay_all))
    left = {run.source for stale in waiting for run in _stale(stale, stored)}
    outcomes += [] if named else _accept_live(stored, comparer)
    if not all(outcomes):
        raise TfpaperError(
            "the edit changes the results of some runs, so they must train again. If they come "
            "from another processor and its round-off is the cause, undo the edit, give "
            "`tfpaper accept`, and redo it."
        )
    if left:
        others = " ".join(sorted(left))
        click.echo(f"Runs of older, later or another book's code stay stale unless named: {others}")
    elif not outcomes:
        click.echo("No stored run is stale. Noting short runs here, for after the next edit.")
    if not outcomes:
        _note_on_this_machine(groups, stored, comparer)


def _note_on_this_machine(groups: list[list[Run]], stored: StoredRuns, comparer: _Comparer) -> None:
    for runs in groups:
        today = stored.fingerprint(runs[0].spec)
        current = [run for run in runs if stored.same_code(run.record, run.spec)]
        for name, _, now in comparer.trials(current, [today]):
            short_runs.note(name, today, now, published=False)
