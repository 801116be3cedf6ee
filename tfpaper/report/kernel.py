"""What a chapter needs inside its kernel: its parameters as they were set, and its runs."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

from IPython.core.getipython import get_ipython
from IPython.core.pylabtools import select_figure_formats
from IPython.display import clear_output

from tfpaper import locations, plans
from tfpaper.plans import costs
from tfpaper.plans.notebooks import assignments
from tfpaper.plans.plan import Plan, Planned
from tfpaper.report.results import Runs
from tfpaper.runs import gpus, queue, workers
from tfpaper.runs.loop import Loop
from tfpaper.runs.progress import Progress
from tfpaper.runs.recipe import Inputs
from tfpaper.runs.record import Record
from tfpaper.runs.spec import Spec
from tfpaper.runs.stored import StoredRuns

PAPERMILLS_HEADING = "# Parameters\n"


def is_plain_build() -> bool:
    """Whether this is a plain build, which shows the published runs and trains none."""
    return os.environ.get(locations.AS_PUBLISHED) == "1"


def for_site() -> bool:
    """Whether a command of ours runs this kernel, and will make a page of it."""
    return locations.AS_PUBLISHED in os.environ


def show_figures_inline() -> None:
    """Let a cell that ends in a figure show it. Only pyplot would see to that, and we use none."""
    if shell := get_ipython():
        select_figure_formats(shell, {"png"})


def _assigned(source: str) -> set[str]:
    with suppress(SyntaxError):
        return set(assignments(source))
    return set()


def _parameter_names(executed: Iterable[str]) -> tuple[set[str], set[str]]:
    """The names set by the last parameters cell to run, and by papermill's cell right after it."""
    in_cell, injected, before = set[str](), set[str](), set[str]()
    for source in executed:
        names = _assigned(source)
        if source.startswith(PAPERMILLS_HEADING) and before is in_cell and names != in_cell:
            injected = names
        elif {"profile", "device"} <= names:  # every chapter has these two
            in_cell, injected = names, set()
        before = names
    return in_cell, injected


def read_plan(chapter: str, namespace: Mapping[str, Any]) -> Plan:
    """The plan for a notebook's variables.

    A misspelt parameter is just one more variable, so the cells that have run are searched too.
    """
    in_cell, injected = _parameter_names(namespace.get("In", ()))
    in_cell |= set(plans.plan_type(chapter).rules())
    given = {name: value for name, value in namespace.items() if name in injected}
    cell = {name: value for name, value in namespace.items() if name in in_cell}
    return plans.make_plan(chapter, given, cell, published=is_plain_build())


def as_published(chapter: str) -> Runs:
    """Those of the book's own runs of a chapter that are published, and not stale."""
    book = StoredRuns(lambda _: None, cache=False)
    planned = plans.make_plan(chapter, {}, {}, published=True).runs()
    return Runs([(run, record) for run in planned if (record := book.find(run.spec))])


def gather(plan: Plan, notify: Callable[[str], None], only: Iterable[Planned] = ()) -> Runs:
    """A plan's runs, or `only` some: computed live, found in a store, or trained in turn."""
    planned = list(only or plan.runs())
    required = [run.spec for run in planned if not run.optional]
    asked_for = {spec.key for spec in required}
    stored = StoredRuns(
        notify,
        cache=not plan.as_published,
        published=plan.profile == "paper",
        parent=os.environ.get(locations.COMMAND, ""),
    )
    if not plan.as_published:
        wanted = queue.missing([spec for spec in required if not spec.live], stored)
        plans.check_memory([*wanted, *(spec for spec in required if spec.live)])
        if wanted:
            if long := costs.warning(
                sum(costs.seconds(wanted, stored).values()), None if only else plan
            ):
                print(long, flush=True)
            progress = Progress(wanted, print)
            queue.train(wanted, stored, [workers.compute], progress, device=plan.device)
            if get_ipython():
                clear_output()

    def find(spec: Spec) -> Record | None:
        if spec.live:
            device = gpus.devices_for(spec, plan.device)[0]
            return Loop(spec, Inputs(), device).advance()
        return stored.find(spec) if spec.key in asked_for else stored.find_optional(spec)

    found = {spec.key: find(spec) for spec in queue.in_order(run.spec for run in planned)}
    pairs = [(run, found[run.spec.key]) for run in planned]
    return Runs([(run, record) for run, record in pairs if record or not run.optional])
