"""Working through a list of runs: what is missing, who trains it, and when it is saved."""

import threading
import time
from collections import deque
from collections.abc import Iterable, Sequence
from queue import SimpleQueue

from filelock import Timeout

from tfpaper.runs.progress import Progress
from tfpaper.runs.spec import Spec
from tfpaper.runs.stored import Checkout, StoredRuns
from tfpaper.runs.workers import Slice, Worker

FIRST_SLICE_SECONDS = 1.0  # so that progress, or a full disk, shows at once
SLICE_SECONDS = 10.0
SAVED_BYTES_A_SECOND = 1e6  # a large model is saved less often, so that saving stays cheap


def in_order(specs: Iterable[Spec]) -> list[Spec]:
    """Each run once, with seed 0 of everything before seed 1 of anything."""
    return sorted({spec.key: spec for spec in specs}.values(), key=lambda spec: spec.seed)


def missing(specs: Iterable[Spec], stored: StoredRuns, *, fresh: bool = False) -> list[Spec]:
    """The runs that must train, with any that they start from whose weights are not stored.

    Their code and data are read now, so that a fault shows before any training does.
    """
    wanted: dict[str, Spec] = {}

    def restarted(spec: Spec) -> bool:
        return spec.needs is not None and spec.needs.key in wanted

    def look_for(spec: Spec, *, fresh: bool, by_key: bool = False) -> None:
        if spec.key in wanted:
            return
        if fresh or restarted(spec) or not stored.find(spec, wait=False, by_key=by_key):
            if spec.needs:
                look_for(spec.needs, fresh=stored.lacks_weights(spec.needs), by_key=spec.trains)
            stored.prepare(spec)
            wanted[spec.key] = spec

    for spec in (ordered := in_order(specs)):
        look_for(spec, fresh=fresh)
    for spec in filter(restarted, ordered):  # a later run may have restarted an earlier's source
        look_for(spec, fresh=True)
    return list(wanted.values())


def train(
    specs: Sequence[Spec],
    stored: StoredRuns,
    workers: Sequence[Worker],
    progress: Progress,
    *,
    device: str,
    fresh: bool = False,
) -> None:
    """Train runs to their ends, from their checkpoints. Commands that share a cache share out."""
    waiting = deque(specs)
    unfinished = {spec.key for spec in specs}
    stopped = threading.Event()

    def finish(spec: Spec, run: Checkout, worker: Worker) -> None:
        if record := run.record:
            progress.found(spec, record)
        seconds = FIRST_SLICE_SECONDS
        while not stopped.is_set() and (record is None or record.status == "running"):
            origin = stored.origin(spec)
            record = worker(
                Slice(spec, origin, run.inputs, record, seconds, device, stored.command)
            )
            if record.provenance.get("resumes") is False and record.status == "running":
                progress.unbroken(spec)
                continue
            run.save(record)
            progress.trained(spec, record)
            size = sum(array.nbytes for array in record.weights.values())
            seconds = min(2 * seconds, max(SLICE_SECONDS, size / SAVED_BYTES_A_SECOND))

    def serve(worker: Worker) -> None:
        while not stopped.is_set():
            try:
                spec = waiting.popleft()
            except IndexError:
                return
            try:
                if spec.needs is None or spec.needs.key not in unfinished:
                    with stored.checked_out(spec, fresh=fresh) as run:
                        finish(spec, run, worker)
                    unfinished.discard(spec.key)
                    continue
            except Timeout:
                progress.held_elsewhere(spec)
            waiting.append(spec)
            time.sleep(0.2)

    if len(workers) == 1:
        serve(workers[0])
        return

    outcomes: SimpleQueue[BaseException | None] = SimpleQueue()

    def guarded(worker: Worker) -> None:
        try:
            serve(worker)
        except BaseException as error:
            outcomes.put(error)
        else:
            outcomes.put(None)

    for worker in workers:
        threading.Thread(target=guarded, args=[worker], daemon=True).start()
    try:
        for _ in workers:
            while outcomes.empty():
                time.sleep(0.1)  # on Windows, Ctrl-C would not interrupt `get`
            if error := outcomes.get():
                raise error
    finally:
        stopped.set()
