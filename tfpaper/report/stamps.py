"""The words that say where a figure came from, and how to make it again."""

import shlex
from collections import Counter
from collections.abc import Sequence
from typing import Any

from tfpaper.markdown import listing
from tfpaper.plans.parameters import as_options
from tfpaper.plans.plan import Plan
from tfpaper.report.results import Runs
from tfpaper.runs import machine
from tfpaper.runs.progress import duration


def rerun_command(chapter: str, plan: Plan, *, fresh: bool) -> str:
    """The shell command that computes a chapter again with these parameters."""
    words = ["tfpaper", "run", chapter, *as_options({k: x for k, (_, x) in plan.changed.items()})]
    if plan.profile == "quick":
        words += ["--profile", "quick"]
    if fresh:
        words.append("--fresh")
    return shlex.join(words)


def scale(plan: Plan, runs: Runs | None) -> str:
    """The plan's scale, or "reduced" where a smaller model stands in for the paper's."""
    return "reduced" if runs is not None and runs.reduced and plan.scale == "paper" else plan.scale


def _named(seeds: Sequence[int]) -> str:
    if len(seeds) > 5 and list(seeds) == list(range(seeds[0], seeds[-1] + 1)):
        return f"seeds {seeds[0]} to {seeds[-1]}"
    return f"{'seeds' if len(seeds) > 1 else 'seed'} {listing(map(str, seeds))}"


def _seeds(runs: Runs) -> str:
    """The seeds behind a figure, and how many each setting has if some do not have them all."""
    stored = {(repr(run.labels), run.spec.seed) for run, record in runs.pairs if record is not None}
    seeds, counts = sorted({seed for _, seed in stored}), Counter(labels for labels, _ in stored)
    if (fewest := min(counts.values(), default=0)) == len(seeds):
        return _named(seeds)
    most = max(counts.values())
    each = f"{fewest} to {most}" if fewest < most else most
    return f"{_named(seeds)} ({each} in each setting)"


def line(plan: Plan, runs: Runs | None) -> str:
    """What a page shows of a stamp until its fold is opened."""
    seeds = len(getattr(plan, "seeds", ()) if runs is None else runs.seeds)
    recorded = runs is not None and any(not run.spec.live for run, _ in runs.pairs)
    parts = [
        f"{scale(plan, runs).capitalize()} scale",
        *([f"{seeds} {'seeds' if seeds > 1 else 'seed'}"] if seeds else []),
        "recorded runs" if recorded else "computed live",
    ]
    return " · ".join(parts)


def _device(provenance: dict[str, Any]) -> str:
    """A GPU by its name. A processor's name is left to the record."""
    return "cpu" if provenance["device"] == "cpu" else machine.where(provenance)


def stamp(plan: Plan, runs: Runs | None, live_seconds: float) -> str:
    """Scale, seeds, steps, device and compute time, and whether it is live or recorded."""
    parts = [f"Scale: **{scale(plan, runs)}**"]
    if runs is None:
        seeds = getattr(plan, "seeds", ())
        parts += [_named(seeds)] if seeds else []
        return " · ".join([*parts, "cpu", duration(live_seconds), "live"])
    records = runs.records
    steps = sorted({count for run, _ in runs.pairs if (count := run.spec.training_steps)})
    where = sorted({_device(record.provenance) for record in records})
    kinds = {"live" if run.spec.live else "recorded" for run, _ in runs.pairs}
    stored = {run.spec.key: (run.spec, record) for run, record in runs.pairs if record is not None}
    remarks = Counter(
        remark for spec, record in stored.values() for remark in spec.remarks(record.provenance)
    )
    parts += [
        _seeds(runs),
        *([f"{listing(f'{count:,}' for count in steps)} steps"] if steps else []),
        *sorted({run.spec.dataset for run, _ in runs.pairs if run.spec.dataset}),
        *(
            remark if count == len(records) else f"{remark} in {count} of {len(records)} runs"
            for remark, count in sorted(remarks.items())
        ),
        listing(where),
        f"{duration(sum(record.provenance['seconds'] for record in records))} of compute",
        listing(sorted(kinds)),
    ]
    return " · ".join(parts)
