"""Telling the user how far training is: a bar in a terminal, and sparse lines elsewhere."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from tfpaper.runs.record import Record
from tfpaper.runs.spec import Spec

LINE_SECONDS = 60


def duration(seconds: float) -> str:
    """A time as people say it.

    >>> duration(0.42), duration(12.3), duration(400), duration(9000)
    ('0.4 s', '12 s', '7 min', '2.5 h')
    """
    if seconds < 10:
        return f"{max(seconds, 0.1) if seconds else 0:.1f} s"
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


class Progress:
    """Counts work in estimated seconds, and corrects the estimate by the pace so far."""

    def __init__(
        self,
        specs: Sequence[Spec],
        say: Callable[[str], None],
        show: Callable[[float, str], None] | None = None,
    ) -> None:
        self.say, self.show = say, show
        self.total, self.runs = sum(spec.seconds for spec in specs), len(specs)
        self.done: dict[str, float] = {}
        self.held: set[str] = set()
        self.ended, self.worked = 0, 0.0
        self.started = self.last_line = time.monotonic()
        self.lock = threading.Lock()

    def held_elsewhere(self, spec: Spec) -> None:
        """Another command is training this run."""
        if spec.key not in self.held:
            self.held.add(spec.key)
            self.say(f"{spec.key} is in the hands of another command")

    def unbroken(self, spec: Spec) -> None:
        """A checkpoint would miss part of this run's state."""
        self.say(
            f"{spec.key} keeps state that a checkpoint misses, such as a count of steps in a plain "
            "attribute. So it trains in one go, and starts again if it is stopped."
        )

    def found(self, spec: Spec, record: Record) -> None:
        """Part or all of a run was already done."""
        with self.lock:
            self._count(spec, record)
        if record.status == "running":
            self.say(f"{spec.key} resumes from step {record.step:,} of {spec.total_steps:,}")

    def trained(self, spec: Spec, record: Record) -> None:
        """A slice has been computed and saved."""
        with self.lock:
            self.worked += self._count(spec, record)
            now, done = time.monotonic(), sum(self.done.values())
            left = max(self.total - done, 0) * (now - self.started) / self.worked
            state = f"{self.ended} of {self.runs} runs, about {duration(left)} left"
            if record.status != "running":
                took = duration(record.provenance["seconds"])
                self.say(f"{spec.key} {record.status} at step {record.step:,} in {took} ({state})")
                self.last_line = now
            if self.show:
                self.show(done / self.total, state)
            elif now - self.last_line > LINE_SECONDS:
                self.say(f"{done / self.total:.0%} done: {state}")
                self.last_line = now

    def _count(self, spec: Spec, record: Record) -> float:
        running = record.status == "running"
        self.ended += not running
        before = self.done.get(spec.key, 0.0)
        self.done[spec.key] = spec.seconds * (record.step / spec.total_steps if running else 1)
        return self.done[spec.key] - before


@contextmanager
def on_stderr(specs: Sequence[Spec]) -> Iterator[Progress]:
    """Progress for the command line."""
    from rich import progress as bars
    from rich.console import Console

    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    if not (console.file.isatty() and console.is_interactive):
        yield Progress(specs, console.print)
        return
    columns = bars.BarColumn(), bars.TaskProgressColumn(), bars.TimeElapsedColumn()
    with bars.Progress(*columns, "{task.description}", console=console, transient=True) as bar:
        task = bar.add_task("starting", total=1)

        def show(share: float, state: str) -> None:
            bar.update(task, completed=share, description=state)

        yield Progress(specs, console.print, show)
