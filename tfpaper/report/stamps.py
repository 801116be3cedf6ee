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


def _seeds_in_a_setting(runs: Runs) -> tuple[list[int], str]:
    """The seeds behind a figure, and how many each setting has, as in "3" or "3 to 11"."""
    stored = {(repr(run.labels), run.spec.seed) for run, record in runs.pairs if record is not None}
    counts = Counter(labels for labels, _ in stored).values()
    each = dict.fromkeys(map(str, (min(counts, default=0), max(counts, default=0))))
    return sorted({seed for _, seed in stored}), " to ".join(each)


def _seeds(runs: Runs) -> str:
    seeds, each = _seeds_in_a_setting(runs)
    return _named(seeds) if each == str(len(seeds)) else f"{_named(seeds)} ({each} in each setting)"


def line(plan: Plan, runs: Runs | None) -> str:
    """What a page shows of a stamp until its fold is opened."""
    each = str(len(getattr(plan, "seeds", ()))) if runs is None else _seeds_in_a_setting(runs)[1]
    recorded = runs is not None and any(not run.spec.live for run, _ in runs.pairs)
    parts = [
        f"{scale(plan, runs).capitalize()} scale",
        *([] if each == "0" else ["1 seed" if each == "1" else f"{each} seeds"]),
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
