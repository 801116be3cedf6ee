"""The machine that a run uses: its cores, its arithmetic, and what a record says of it."""

import os
import platform
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import psutil

from tfpaper import __version__, locations
from tfpaper.runs import gpus


def cores() -> int:
    """How many cores this process may use, within its container's quota and its Slurm job."""
    from joblib import cpu_count

    granted = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE", "")
    return max(1, min(cpu_count(), int(granted))) if granted.isdecimal() else cpu_count()


def memory() -> int:
    """The machine's memory in bytes, or the limit of its container or of `ulimit -v` if lower."""
    total = int(psutil.virtual_memory().total)
    with suppress(OSError, ValueError):
        total = min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    with suppress(AttributeError):  # only Linux and FreeBSD tell
        if (limit := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            total = min(total, limit)
    return total


@contextmanager
def _full_precision() -> Iterator[None]:
    """Multiply in float32, though the user or NVIDIA's containers may have asked for TF32."""
    import torch

    cudnn, mkldnn = cast(Any, torch.backends.cudnn), cast(Any, torch.backends.mkldnn)
    backends = torch.backends.cuda.matmul, cudnn.conv, cudnn.rnn, mkldnn.matmul, mkldnn.conv
    with ExitStack() as undo:
        for backend in backends:
            undo.callback(setattr, backend, "fp32_precision", backend.fp32_precision)
        # torch has an older switch too, which cannot be read once the two disagree.
        with suppress(RuntimeError):
            undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        torch.set_float32_matmul_precision("highest")
        for backend in backends:
            backend.fp32_precision = "ieee"
        yield


@contextmanager
def repeatable() -> Iterator[None]:
    """Compute in full float32 and on one thread, whatever the settings and the number of cores.

    Denormal numbers are flushed too: a saturated softmax makes them, and they are slow.
    """
    import torch
    from threadpoolctl import threadpool_limits

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        with threadpool_limits(1), _full_precision():
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)


@cache
def commit() -> str | None:
    """The checkout's commit, ending in "-dirty" if the code differs from it."""
    root = locations.PACKAGE.parent
    if not (root / ".git").exists():
        return None

    def git(*words: str) -> str:
        return subprocess.check_output(
            ["git", "-C", root, *words], text=True, stderr=subprocess.DEVNULL
        ).strip()

    try:
        dirty = git("status", "--porcelain", "--", locations.PACKAGE.name, "book/*.py")
        return git("rev-parse", "HEAD") + ("-dirty" if dirty else "")
    except (OSError, subprocess.CalledProcessError):
        return None


def processor() -> str:
    """The CPU's name."""
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


@cache
def lapack() -> str:
    """The library behind NumPy's `eigh`, on which some results depend."""
    import numpy
    from threadpoolctl import threadpool_info

    name: str = numpy.show_config("dicts")["Build Dependencies"]["lapack"]["name"]
    if name == "lapack":  # conda builds against the interface, and picks the library on install
        name = next((x["internal_api"] for x in threadpool_info() if x["user_api"] == "blas"), name)
    return next((known for known in ("openblas", "mkl") if known in name), name)


def describe(device: str) -> dict[str, Any]:
    """The part of a record's provenance that concerns code and hardware."""
    import numpy
    import torch

    kind = device.partition(":")[0]
    return {
        "commit": commit(),
        "device": kind,
        "hardware": processor() if kind in ("cpu", "mps") else gpus.name(device),
        "lapack": lapack(),
        "versions": {
            "tfpaper": __version__,
            "python": platform.python_version(),
            "torch": str(torch.__version__),
            "numpy": numpy.__version__,
        },
    }


def where(provenance: dict[str, Any]) -> str:
    """The devices that a run used, with their names."""
    return f"{provenance['device']} ({provenance['hardware']})"
