"""Planning chapters and training what they lack: the first two stages of run, build and train."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import click

from tfpaper import locations, plans
from tfpaper._engine.commands import notify
from tfpaper.errors import ParameterError
from tfpaper.plans import notebooks
from tfpaper.plans.plan import Plan
from tfpaper.runs import gpus, machine, progress, queue, workers
from tfpaper.runs.spec import Spec
from tfpaper.runs.stored import StoredRuns

LIVE = "computed live"
PROCESS_BYTES = 6e8  # an interpreter with torch loaded


@dataclass(frozen=True)
class Options:
    """The flags that run, build and train share. None leaves the choice to the chapter."""

    profile: str | None = None
    device: str | None = None
    fresh: bool = False
    jobs: int | None = None
    scheduler: str | None = None
    dry_run: bool = False
    as_published: bool = False  # a plain build shows the published runs, and trains none


def plan_chapters(
    names: Iterable[str], options: Options, given: Mapping[str, Any] | None = None
) -> dict[str, Plan | None]:
    """Validate each chapter's parameters. A chapter that the user added has no plan."""
    paths, given = notebooks.chapters(locations.book()), given or {}
    flags = {name: value for name in ("profile", "device") if (value := getattr(options, name))}
    planned: dict[str, Plan | None] = dict.fromkeys(names)
    for name in planned:
        if plans.has_plan(name):
            cell = {key: line.value for key, line in notebooks.defaults(paths[name]).items()}
            notebooks.check_names(given, cell)  # at once, for the plan imports torch
            values = {**given, **flags}
            planned[name] = plans.make_plan(name, values, cell, published=options.as_published)
        elif given:
            raise ParameterError(f"{name} has no plan, so it takes no parameters")
    return planned


def prepare(planned: Mapping[str, Plan | None], options: Options) -> None:
    """Train the recorded runs that the plans lack or, in a dry run, list them."""
    chosen = [plan for plan in planned.values() if plan]
    runs = [run for plan in chosen for run in plan.runs()]
    at_paper_scale = all(plan.profile == "paper" for plan in chosen)
    stored = StoredRuns(notify, cache=not options.as_published, published=at_paper_scale)
    shown = stored.published.keys() if at_paper_scale and options.fresh else []
    specs = queue.in_order(run.spec for run in runs if not run.optional or run.spec.key in shown)
    device = chosen[0].device if chosen else options.device or "auto"
    if options.scheduler is None and not options.as_published:
        plans.check_memory(specs)
    if options.dry_run:
        _list_runs(specs, stored, options)
        return
    if device in ("cuda", "mps") and options.scheduler is None:
        gpus.devices(device)
    if options.as_published:
        for spec in specs:
            stored.find(spec)  # to say which are stale
    else:
        train([spec for spec in specs if not spec.live], stored, options, device)


def train(specs: list[Spec], stored: StoredRuns, options: Options, device: str) -> None:
    """Train the runs that are not stored, on the workers that the options ask for."""
    if not specs:
        return
    notify(f"Looking for {len(specs)} recorded runs.")
    wanted = queue.missing(specs, stored, fresh=options.fresh)
    cost = progress.duration(sum(spec.seconds for spec in wanted))
    plan = f"{len(wanted)} to train (about {cost} on one core)" if wanted else "none to train"
    notify(f"{len(set(specs) - set(wanted))} stored, {plan}.")
    if not wanted:
        return
    if not options.scheduler and device == "auto" and (why := gpus.survey()[1]):
        notify(f"A GPU is left unused: {why}")
    with progress.on_stderr(wanted) as report:
        for share, pool in _crews(wanted, options, device):
            with pool as crew:
                queue.train(share, stored, crew, report, device=device, fresh=options.fresh)


def _crews(
    specs: list[Spec], options: Options, device: str
) -> Iterator[tuple[list[Spec], AbstractContextManager[list[workers.Worker]]]]:
    """Runs with their workers. Where a GPU holds few at once, those for the CPU get their own."""
    if options.scheduler:
        yield specs, workers.cluster(options.scheduler, options.jobs, notify)
        return
    on_gpu = [spec for spec in specs if gpus.devices_for(spec, device) != ["cpu"]]
    needed = {spec.needs.key for spec in on_gpu if spec.needs}
    first = [spec for spec in specs if spec in on_gpu or spec.key in needed]
    jobs = jobs_for(specs, options.jobs)
    seats = gpus.seats(device, max(spec.memory for spec in on_gpu), jobs) if on_gpu else []
    if not on_gpu or len(seats) == jobs:
        yield specs, workers.local(jobs, seats)
        return
    notify(f"The GPUs have room for {len(seats)} of these runs at once.")
    yield first, workers.local(len(seats), seats)
    if rest := [spec for spec in specs if spec not in first]:
        yield rest, workers.local(jobs_for(rest, options.jobs))


def jobs_for(specs: list[Spec], asked: int | None) -> int:
    """How many of these runs to compute at once."""
    fit = max(1, int(machine.memory() // (PROCESS_BYTES + max(spec.memory for spec in specs))))
    if fit < (jobs := min(asked or machine.cores(), len(specs))):
        notify(f"Memory allows {fit} of these runs at once.")
    return min(jobs, fit)


def _state(spec: Spec, stored: StoredRuns, options: Options, again: bool) -> tuple[str, float]:
    """What would become of a run, and the seconds that it would cost. It changes nothing."""
    if spec.live:
        return LIVE, spec.seconds
    if not (options.fresh or again) and (found := stored.where(spec)):
        return "stored in the cache" if found is stored.runs else "stored with the book", 0
    if options.as_published:
        return "not yet run", 0
    if checkpoint := stored.usable(stored.checkpoints, spec):
        return "would resume", spec.seconds * (1 - checkpoint.step / spec.total_steps)
    return "would train", spec.seconds


def _list_runs(specs: list[Spec], stored: StoredRuns, options: Options) -> None:
    costs, live = list[float](), list[float]()
    sources = (spec.needs for spec in specs if spec.needs and not stored.where(spec))
    again = [] if options.as_published else list(filter(stored.lacks_weights, sources))
    for spec in queue.in_order([*again, *specs]):
        state, seconds = _state(spec, stored, options, spec in again or spec.needs in again)
        if seconds:
            (live if state == LIVE else costs).append(seconds)
        cost = f"about {progress.duration(seconds)}, {spec.memory / 1e9:.1f} GB" if seconds else ""
        click.echo(f"{spec.key:30} seed {spec.seed:<3} {state:21} {cost}".rstrip())
    total = progress.duration(sum(costs) + sum(live))
    computed = f", and {len(live)} be computed live" if live else ""
    click.echo(
        f"{len(costs)} of {len(specs)} runs would train{computed}: about {total} on one core."
    )
