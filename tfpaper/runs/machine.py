"""The machine that a run uses: its cores, its arithmetic, and what a record says of it."""

import math
import os
import platform
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, cast

import psutil

from tfpaper import __version__, locations
from tfpaper.runs import gpus

CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def _limits(controller: str, name: str) -> Iterator[list[int]]:
    """The numbers in one file of this process's cgroup, and of each cgroup above it.

    Version 2 names no controller. Slurm and systemd set their limits below the root.
    """
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else []:
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            for group in (own, *own.parents):
                with suppress(OSError, ValueError):  # no such file, or "max"
                    text = (CGROUPS / controllers / group / name).read_text()
                    yield [int(word) for word in text.split()]


def _from_slurm(name: str) -> int:
    """One of a job's numbers, or 0 if it has none."""
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdecimal() else 0


def cores() -> int:
    """How many cores this process may use, within its cgroups' quotas and its Slurm job."""
    from joblib import cpu_count

    quotas = [math.ceil(quota / period) for quota, period in _limits("", "cpu.max")]
    granted = _from_slurm("CPUS_PER_TASK") or _from_slurm("CPUS_ON_NODE")
    return min(limit for limit in (cpu_count(), granted, *quotas) if limit)


def memory() -> int:
    """The machine's memory in bytes, or the least limit of its cgroups, Slurm and `ulimit -v`."""
    limits = [int(psutil.virtual_memory().total)]
    limits += chain(*_limits("", "memory.max"), *_limits("memory", "memory.limit_in_bytes"))
    by_core = _from_slurm("MEM_PER_CPU") * _from_slurm("CPUS_ON_NODE")
    limits.append(2**20 * (_from_slurm("MEM_PER_NODE") or by_core))
    with suppress(AttributeError):  # only Linux and FreeBSD tell
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    return min(limit for limit in limits if limit > 0)


@contextmanager
def _full_precision() -> Iterator[None]:
    """Multiply in float32 though the user or a container asked for TF32, and sum in float32."""
    import torch

    backends = cast(Any, torch.backends)
    matmul, cudnn, mkldnn = backends.cuda.matmul, backends.cudnn, backends.mkldnn
    # Each may inherit from one before it, which is cleared first so that its own value is read.
    switches = backends, cudnn, matmul, cudnn.conv, cudnn.rnn, mkldnn.matmul, mkldnn.conv
    with ExitStack() as undo, ExitStack() as undo_first:
        # torch has older switches too. They overwrite the new, and cannot be read if they disagree.
        with suppress(RuntimeError):
            usual = torch.get_float32_matmul_precision()
            undo_first.callback(torch.set_float32_matmul_precision, usual)
        with suppress(RuntimeError):
            undo_first.callback(setattr, cudnn, "allow_tf32", cudnn.allow_tf32)
        for switch in switches:
            undo.callback(setattr, switch, "fp32_precision", switch.fp32_precision)
            switch.fp32_precision = "none"
        torch.set_float32_matmul_precision("highest")
        cudnn.allow_tf32 = False
        for kind in ("bf16", "fp16"):
            name = f"allow_{kind}_reduced_precision_reduction"
            undo.callback(setattr, matmul, name, getattr(matmul, name))
            setattr(matmul, name, False)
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
