"""Planning chapters and training what they lack: the first two stages of run, build and train."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

import click

from tfpaper import locations, plans
from tfpaper._engine.commands import listing, notify
from tfpaper.errors import ParameterError, TfpaperError
from tfpaper.plans import costs, notebooks
from tfpaper.plans.plan import Plan
from tfpaper.runs import gpus, machine, progress, queue, workers
from tfpaper.runs.spec import Spec
from tfpaper.runs.stored import StoredRuns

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
    yes: bool = True  # or else a terminal is asked before long training
    as_published: bool = False  # a plain build shows the published runs, and trains none
    command: str = field(default_factory=lambda: uuid4().hex)  # it marks the runs that it trains

    @property
    def parameters(self) -> dict[str, str]:
        """Those of the flags that set a chapter's parameters."""
        return {name: value for name in ("profile", "device") if (value := getattr(self, name))}


def plan_chapters(
    names: Iterable[str], options: Options, given: Mapping[str, Any] | None = None
) -> dict[str, Plan | None]:
    """Validate each chapter's parameters. A chapter that the user added has no plan."""
    paths, given = notebooks.chapters(locations.book()), given or {}
    planned: dict[str, Plan | None] = dict.fromkeys(names)
    for name in planned:
        if plans.has_plan(name):
            cell = {key: line.value for key, line in notebooks.defaults(paths[name]).items()}
            notebooks.check_names(given, cell)  # at once, for the plan imports torch
            values = {**given, **options.parameters}
            planned[name] = plans.make_plan(name, values, cell, published=options.as_published)
        elif given:
            raise ParameterError(f"{name} has no plan, so it takes no parameters")
    return planned


def prepare(planned: Mapping[str, Plan | None], options: Options) -> None:
    """Train the recorded runs that the plans lack or, in a dry run, list them."""
    chosen = [plan for plan in planned.values() if plan]
    runs = {name: list(plan.runs()) for name, plan in planned.items() if plan}
    at_paper_scale = all(plan.profile == "paper" for plan in chosen)
    stored = StoredRuns(
        notify, cache=not options.as_published, published=at_paper_scale, command=options.command
    )
    shown = stored.published.keys() if at_paper_scale and options.fresh else []
    asked = {
        name: [run for run in own if not run.optional or run.spec.key in shown]
        for name, own in runs.items()
    }
    specs = queue.in_order(run.spec for own in asked.values() for run in own)
    device = chosen[0].device if chosen else options.device or "auto"
    if options.scheduler is None and not options.as_published:
        plans.check_memory(specs)
    if options.dry_run:
        listing.list_runs(asked, stored, fresh=options.fresh)
        return
    if device in ("cuda", "mps") and options.scheduler is None:
        gpus.devices(device)
    if options.as_published:
        _refuse_stale([x.spec for own in runs.values() for x in own if not x.spec.live], stored)
    else:
        alone = chosen[0] if len(chosen) == 1 else None
        train([spec for spec in specs if not spec.live], stored, options, device, alone)


def _refuse_stale(specs: list[Spec], book: StoredRuns) -> None:
    """A build would leave such a run out, and its claims pending."""
    causes = {}
    for spec in queue.in_order(specs):
        for record in book.versions(book.published, spec.key).values():
            if why := book.objection(record, spec):
                causes[spec.key] = why
    if causes:
        key, why = next(iter(causes.items()))
        others = f", as are {len(causes) - 1} more" if len(causes) > 1 else ""
        raise TfpaperError(
            f"the published run {key} is stale{others}: {why}. To replace them, give "
            "`tfpaper train` and then `tfpaper publish`."
        )


def train(
    specs: list[Spec], stored: StoredRuns, options: Options, device: str, plan: Plan | None = None
) -> None:
    """Train the runs that are not stored, on the workers that the options ask for."""
    if not specs:
        return
    notify(f"Looking for {len(specs)} recorded runs.")
    wanted = queue.missing(specs, stored, fresh=options.fresh)
    notify(f"{len(set(specs) - set(wanted))} stored, {len(wanted) or 'none'} to train.")
    if not wanted:
        return
    if long := costs.warning(sum(costs.seconds(wanted, stored).values()), plan):
        notify(long)
        at_a_terminal = sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()
        if at_a_terminal and not options.yes:
            click.confirm("Train it all?", abort=True, err=True)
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
