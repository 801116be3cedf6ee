"""`make test-gpu`: each recipe beside the CPU, its speed, and the quick book on CUDA.

With --rehearse it takes the same steps on the CPU, briefly, and so says nothing about a GPU.
"""

import math
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import click
import numpy as np

from tfpaper import markdown, plans
from tfpaper._engine.commands import notify
from tfpaper.errors import TfpaperError
from tfpaper.runs import gpus, machine, workers
from tfpaper.runs.progress import duration
from tfpaper.runs.recipe import Inputs
from tfpaper.runs.record import Record
from tfpaper.runs.replay import replay
from tfpaper.runs.spec import Spec
from tfpaper.runs.stored import StoredRuns, with_weights


def published(book: StoredRuns) -> dict[Spec, Record]:
    """The book's recorded runs."""
    records = filter(None, map(book.published.get, book.published.keys()))
    return {plans.stored_spec(record.spec): record for record in records}


def families(specs: list[Spec]) -> list[list[Spec]]:
    """Runs of one kind whose steps cost about the same, with the cheapest families first."""
    groups = defaultdict(list)
    for spec in sorted(specs, key=lambda spec: spec.seconds / spec.total_steps):
        groups[spec.kind, round(math.log10(spec.seconds / spec.total_steps))].append(spec)
    return list(groups.values())


def inputs(spec: Spec, book: StoredRuns) -> Inputs:
    """What a run reads. Random pixels stand in for images, so no data set is needed."""
    rng, arrays = np.random.default_rng(0), {}
    if spec.dataset:
        shapes = {"pixels": (1000, 28, 28), "train": (1000, 3, 32, 32), "test": (1000, 3, 32, 32)}
        arrays = {name: rng.integers(256, size=to, dtype=np.uint8) for name, to in shapes.items()}
    return with_weights(Inputs(arrays), spec, book.find(spec.needs) if spec.needs else None)


def advance(work: workers.Slice, record: Record, worker: workers.Worker, steps: int) -> Record:
    """The first steps of a run that has begun, one slice each."""
    while record.status == "running" and record.step < steps:
        record = worker(replace(work, record=record))
    return record


def has_speed(spec: Spec) -> bool:
    """Whether there is a second step to time. An evaluation or an untrained control has none."""
    return spec.total_steps > 1


def speed(work: workers.Slice, begun: Record, crew: list[workers.Worker], seconds: float) -> float:
    """Steps a second, summed over workers that all go on from `begun` at once.

    The clock starts when each has taken a step, so it leaves out the making of model and data.
    """
    work = replace(work, record=begun)

    def timed(worker: workers.Worker) -> float:
        later = worker(replace(work, seconds=seconds))
        elapsed = later.provenance["seconds"] - begun.provenance["seconds"]
        return (later.step - begun.step) / max(elapsed, 1e-3)

    with ThreadPoolExecutor(len(crew)) as threads:
        list(threads.map(lambda worker: worker(work), crew))
        return sum(threads.map(timed, crew))


def measure(device: str, jobs: list[int], seconds: float, brief: bool) -> tuple[list[str], int]:
    """The report on the recipes, and how many of them disagree with the CPU."""
    book = StoredRuns(notify, cache=False)
    records = published(book)
    rows, failures, estimate = [], 0, 0.0
    for spec in (spec for spec in records if spec.cpu_only or not has_speed(spec)):
        estimate += records[spec].provenance["seconds"] / machine.cores()
    chosen = families([spec for spec in records if not spec.cpu_only])
    if brief:
        chosen = [chosen[0], next(family for family in chosen if not has_speed(family[0]))]
    largest = max(spec.memory for family in chosen for spec in family)
    seats = [] if device == "cpu" else gpus.seats(device, largest, max(jobs))
    jobs = sorted({min(count, len(seats) or count) for count in jobs})
    with workers.local(max(jobs), seats) as crew:
        for family in chosen:
            usable = [
                spec for spec in family if not spec.needs or not book.lacks_weights(spec.needs)
            ]
            if not usable:
                continue
            spec = usable[len(usable) // 2]
            work = workers.Slice(spec, book.origin(spec), inputs(spec, book), None, 0, device)
            begun = crew[0](work)
            differences = replay(advance(work, begun, crew[0], spec.replayed), spec, work.inputs)
            failures += bool(differences)
            speeds = [
                speed(work, begun, crew[:n], seconds) if has_speed(spec) else None for n in jobs
            ]
            if has_speed(spec):
                estimate += sum(one.total_steps for one in family) / max(filter(None, speeds))
            rows.append([spec.key, str(len(family)), "; ".join(differences) or "agrees"])
            rows[-1] += map(markdown.cell, speeds)
            notify(" | ".join(rows[-1]))
    header = ["Run", "Runs like it", "Beside the CPU", *(f"Steps/s, {n} at once" for n in jobs)]
    return [
        markdown.table(header, rows),
        f"At the best of these speeds, and with {machine.cores()} cores for the runs that keep to "
        f"the CPU, training the book again would take about {duration(estimate)}. This "
        "leaves out start-up, and scoring the models.",
    ], failures


def quick_book(device: str, chapter: str | None) -> tuple[str, bool]:
    """The report on the quick book, or on one chapter of it, and whether it was built."""
    started = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        words = ["run", chapter] if chapter else ["build"]
        words += ["--profile", "quick", "--device", device, "--out", f"{folder}/out"]
        environment = os.environ | {"TFPAPER_CACHE": f"{folder}/cache"}
        done = subprocess.run([sys.executable, "-m", "tfpaper", *words], env=environment)
    outcome = "FAILED after" if done.returncode else "was built in"
    return (
        f"The quick book {outcome} {duration(time.perf_counter() - started)}.",
        not done.returncode,
    )


@click.command()
@click.option("--rehearse", is_flag=True, help="Take the same steps on the CPU, briefly.")
@click.option("--whole", is_flag=True, help="In a rehearsal, leave out no recipe and no chapter.")
@click.option("--out", default="_build/gpu-report.md", type=click.Path(path_type=Path))
def main(rehearse: bool, whole: bool, out: Path) -> None:
    """Check the GPU, and write a report."""
    started, device, brief = (
        time.perf_counter(),
        "cpu" if rehearse else "cuda",
        rehearse and not whole,
    )
    try:
        hardware = machine.describe(gpus.devices(device)[0])["hardware"]
    except TfpaperError as error:
        raise click.ClickException(f"this check needs a GPU: {error}") from error
    jobs, seconds = ([1, 2], 0.1) if rehearse else ([1, 4, 16], 1.0)
    report, failures = measure(device, jobs, seconds, brief)
    out.parent.mkdir(parents=True, exist_ok=True)
    title = f"# {'A rehearsal on ' if rehearse else ''}{hardware}"
    out.write_text("\n\n".join([title, *report]), "utf-8")  # lest a slow build lose it
    sentence, built = quick_book(device, "pca/proof" if brief else None)
    total = f"The whole check took {duration(time.perf_counter() - started)}.\n"
    out.write_text(text := "\n\n".join([title, *report, sentence, total]), "utf-8")
    click.echo(text)
    if failures or not built:
        raise click.ClickException(f"the check failed: see {out}")


if __name__ == "__main__":
    main()
