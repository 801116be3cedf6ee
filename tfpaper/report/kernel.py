"""What a chapter needs inside its kernel: its parameters as they were set, and its runs."""

import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from IPython.core.getipython import get_ipython
from IPython.core.pylabtools import select_figure_formats
from IPython.display import clear_output

from tfpaper import locations, plans
from tfpaper.plans.notebooks import assignments
from tfpaper.plans.plan import Plan
from tfpaper.recipes import recipes
from tfpaper.report.results import Runs
from tfpaper.runs import machine, queue, workers
from tfpaper.runs.loop import Loop
from tfpaper.runs.progress import Progress
from tfpaper.runs.recipe import Inputs
from tfpaper.runs.record import Record
from tfpaper.runs.spec import Spec
from tfpaper.runs.store import Store
from tfpaper.runs.stored import StoredRuns

PAPERMILLS_CELL = re.compile(r"# Parameters(\n(\w+ = .+|[ \])}].*))+")


def published_only() -> bool:
    """Whether this is a plain build, which shows the published runs and trains none."""
    return os.environ.get(locations.PUBLISHED_ONLY) == "1"


def for_site() -> bool:
    """Whether a command of ours runs this kernel, and will make a page of it."""
    return locations.PUBLISHED_ONLY in os.environ


def show_figures_inline() -> None:
    """Let a cell that ends in a figure show it. Only pyplot would see to that, and we use none."""
    if shell := get_ipython():
        select_figure_formats(shell, {"png"})


def read_plan(chapter: str, namespace: Mapping[str, Any]) -> Plan:
    """The plan for a notebook's variables.

    A misspelt parameter is just one more variable, so the cells that have run are searched for
    the names that the parameters cell, and the cell that papermill adds after it, have set.
    """
    known, cell, injected = plans.plan_type(chapter).rules(), set[str](), set[str]()
    follows_cell = False
    for source in namespace.get("In", ()):
        names = set[str]()
        with suppress(SyntaxError):
            names = set(assignments(source))
        if follows_cell and names != cell and PAPERMILLS_CELL.fullmatch(source.rstrip()):
            injected, follows_cell = names, False
        elif follows_cell := {"profile", "device"} <= names:
            cell, injected = names, set()

    def values(names: set[str]) -> dict[str, Any]:
        return {name: value for name, value in namespace.items() if name in names}

    return plans.make_plan(chapter, values(injected), values(cell | set(known)))


def as_published(chapter: str) -> Runs:
    """Those of the book's own runs of a chapter that are published."""
    store, planned = Store(locations.published()), plans.make_plan(chapter, {}, {})
    pairs = [(run, store.get(run.spec.key)) for run in planned.runs(published_only=True)]
    return Runs([(run, record) for run, record in pairs if record])


def gather(plan: Plan, notify: Callable[[str], None]) -> Runs:
    """A plan's runs: computed live, found in a store, or trained one after another."""
    planned = list(plan.runs(published_only=published_only()))
    required = [run.spec for run in planned if not run.optional]
    published = locations.published() if plan.profile == "paper" else None
    stored = StoredRuns(locations.cache(), published, recipes(), notify)
    if not published_only():
        wanted = queue.missing([spec for spec in required if not spec.live], stored)
        plans.check_memory([*wanted, *(spec for spec in required if spec.live)])
        if wanted:
            progress = Progress(wanted, print)
            queue.train(wanted, stored, [workers.compute], progress, device=plan.device)
            clear_output()

    def find(spec: Spec) -> Record | None:
        if spec.live:
            return Loop(spec, recipes(), Inputs(), machine.devices(plan.device)[0]).advance()
        if published_only():
            return Store(locations.published()).get(spec.key)
        return stored.find(spec)

    found = {spec.key: find(spec) for spec in queue.in_order(run.spec for run in planned)}
    pairs = [(run, found[run.spec.key]) for run in planned]
    return Runs([(run, record) for run, record in pairs if record or not run.optional])
