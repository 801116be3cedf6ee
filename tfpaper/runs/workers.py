"""Where slices of runs are computed: in this process, in child processes, or on a Dask cluster.

A worker gets a spec, its data and its last checkpoint, and returns the next checkpoint. It
stores nothing, so it needs no shared disk, and its death costs one slice.
"""

import logging
import multiprocessing
import os
import pickle
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial

from tfpaper.errors import OUT_OF_MEMORY, ShortOfMemoryError, TfpaperError, out_of_memory
from tfpaper.runs import gpus, importing
from tfpaper.runs.loop import Loop
from tfpaper.runs.origins import Origin
from tfpaper.runs.progress import duration
from tfpaper.runs.recipe import Inputs
from tfpaper.runs.record import Record
from tfpaper.runs.spec import Spec

WAIT_FOR_WORKERS_SECONDS = 600
POLL_SECONDS = 2


@dataclass(frozen=True)
class Slice:
    """A few seconds of one run."""

    spec: Spec
    origin: Origin
    inputs: Inputs
    record: Record | None
    seconds: float
    device: str
    command: str = ""


Worker = Callable[[Slice], Record]

_loops: dict[str, Loop] = {}  # the run in hand, so that its data are made once
_one_at_a_time = threading.Lock()  # thread limits are set for the whole process


def compute(work: Slice, slot: int = 0) -> Record:
    """Compute a slice in this process. `slot` spreads workers over the GPUs that it sees."""
    with _one_at_a_time:
        key, devices = work.spec.key, gpus.devices_for(work.spec, work.device)
        device, loop = devices[slot % len(devices)], _loops.get(key)
        if not (loop and work.record and (loop.origin, loop.device) == (work.origin, device)):
            _loops.clear()
            for name in work.origin.silent:
                importing.refresh(name, work.command)
            _loops[key] = Loop(work.spec, work.inputs, device)
        if _loops[key].origin != work.origin:
            raise TfpaperError(
                f"the code behind {key}, or a file that it reads, is not the one that this command "
                "began with: it has been edited since, or this worker has another copy. Run the "
                "command again."
            )
        try:
            record = _loops[key].advance(work.record, work.seconds)
        except (MemoryError, RuntimeError) as error:
            if out_of_memory(type(error).__name__, str(error)):
                _loops.clear()
                raise ShortOfMemoryError(f"{key} stopped on {device}: {OUT_OF_MEMORY}") from error
            raise
        if record.status != "running":
            _loops.clear()
        return record


def _compute_pickled(work: bytes, slot: int) -> Record:
    """A Dask scheduler opens what it passes on, and need not have the reader's code."""
    return compute(pickle.loads(work), slot)


def _begin(visible: str) -> None:
    os.environ[gpus.VISIBLE] = visible  # Adam would open a context on GPU 0, wherever it works
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=wait, daemon=True).start()


@contextmanager
def pools(seats: Sequence[str], size: int) -> Iterator[list[ProcessPoolExecutor]]:
    """For each device, a pool of child processes that see no other, and exit with this one."""
    others = set(multiprocessing.active_children())
    usual = os.environ.get("PYTHONSAFEPATH", "")
    os.environ["PYTHONSAFEPATH"] = "1"  # lest a new process import a stray random.py as it starts
    spawn = multiprocessing.get_context("spawn")
    made = [ProcessPoolExecutor(size, spawn, _begin, (gpus.alone(seat),)) for seat in seats]
    try:
        yield made
    finally:
        os.environ["PYTHONSAFEPATH"] = usual
        for child in set(multiprocessing.active_children()) - others:
            child.kill()
        for pool in made:
            pool.shutdown(cancel_futures=True)


@contextmanager
def local(jobs: int, seats: Sequence[str] = ()) -> Iterator[list[Worker]]:
    """One worker in this process, or several in child processes that exit with it.

    Those with `seats` on GPUs are always children, since a process holds its GPU until it ends.
    """
    if jobs == 1 and not seats:
        yield [compute]
        return

    def worker(slot: int, work: Slice) -> Record:
        try:
            return own[slot].submit(compute, work).result()
        except ShortOfMemoryError as error:
            if jobs == 1:
                raise
            raise ShortOfMemoryError(f"{error} Or take fewer than {jobs} --jobs.") from error
        except BrokenProcessPool as error:
            raise TfpaperError(
                f"the process that trained {work.spec.key} died, perhaps for lack of memory. "
                "The same command resumes from the last checkpoint; try fewer --jobs."
            ) from error

    with pools(seats or jobs * ["cpu"], 1) as own:
        yield [partial(worker, slot) for slot in range(jobs)]


@contextmanager
def cluster(
    address: str, jobs: int | None, notify: Callable[[str], None]
) -> Iterator[list[Worker]]:
    """Workers on a Dask cluster: `jobs` of them, or as many as it has when the command starts."""
    try:
        from distributed import Client, KilledWorker
        from distributed.client import ClosedClientError
    except ImportError as error:
        raise TfpaperError('--scheduler needs the extra "dask": pip install ".[dask]"') from error
    for logger in ("distributed", "distributed.client"):  # Dask gives each of the two a level
        logging.getLogger(logger).setLevel(logging.CRITICAL)  # they log what we report
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise TfpaperError(f"no Dask scheduler answers at {address}: {error}") from error

    waiting = threading.Lock()  # one thread waits for all

    def wait_for_a_worker(lack: str) -> None:
        with waiting:
            deadline = time.monotonic() + WAIT_FOR_WORKERS_SECONDS
            if not client.nthreads():
                notify(f"{lack} Waiting {duration(WAIT_FOR_WORKERS_SECONDS)} for one to join.")
            while not client.nthreads():
                if time.monotonic() > deadline:
                    raise TfpaperError(f"{lack} The same command goes on from any checkpoints.")
                time.sleep(0.2)

    def worker(slot: int, work: Slice) -> Record:
        try:
            present = sorted(client.nthreads())
            future = client.submit(
                partial(_compute_pickled, pickle.dumps(work), slot),
                key=f"{work.spec.key}-{os.urandom(8).hex()}",
                workers=[present[slot % len(present)]] if present else None,
                allow_other_workers=bool(present),
            )
            while not future.done():
                with suppress(TimeoutError):
                    future.exception(timeout=POLL_SECONDS)
                if not future.done():
                    wait_for_a_worker(f"All workers of the Dask scheduler at {address} have gone.")
            record: Record = future.result()
        except KilledWorker as error:
            raise TfpaperError(f"{work.spec.key} killed each worker that tried it") from error
        except (CancelledError, ClosedClientError, OSError, RuntimeError, AttributeError) as error:
            if client.status == "running" and not isinstance(error, CancelledError):
                raise  # the run's own error
            raise TfpaperError(
                f"the Dask scheduler at {address} went away. The same command resumes from the "
                "last checkpoints."
            ) from error
        return record

    with client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # checkpoints travel by design
        wait_for_a_worker(f"The Dask scheduler at {address} has no worker.")
        yield [partial(worker, slot) for slot in range(jobs or len(client.nthreads()))]
