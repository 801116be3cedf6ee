"""A process that imports torch and Matplotlib once, and forks a fresh kernel for each chapter.

Those imports would otherwise be a quarter of a build. The process runs no chapter itself, so
none sees another's state. It ends when its input closes, and its kernels end with it.
"""

import gc
import json
import os
import runpy
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Protocol

import psutil

PRELOADED = """
    ipykernel.kernelapp ipykernel.debugger torch._dynamo scipy.optimize scipy.integrate
    sklearn.datasets fontTools.subset matplotlib.backends.backend_pdf
    matplotlib.backends.backend_svg tfpaper.pca tfpaper.sparse tfpaper.report
"""


class Kernel(psutil.Process):
    """A forked kernel, with as much of `Popen` as Jupyter uses."""

    stdin = stdout = stderr = None

    def poll(self) -> int | None:
        with suppress(psutil.NoSuchProcess):
            return None if self.status() != psutil.STATUS_ZOMBIE else 0
        return 0


class Fork(Protocol):
    def __call__(self, argv: list[str], cwd: Path, log: Path, env: Mapping[str, str]) -> Kernel: ...


@contextmanager
def server(scratch: Path, environment: Mapping[str, str]) -> Iterator[Fork]:
    """Start the process, and give a function with which any thread may ask it for a kernel."""
    turn = threading.Lock()
    process = subprocess.Popen(
        [sys.executable, "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        cwd=scratch,
        env=environment,
        start_new_session=True,
    )

    def fork(argv: list[str], cwd: Path, log: Path, env: Mapping[str, str]) -> Kernel:
        assert process.stdin
        assert process.stdout
        try:
            with turn:
                process.stdin.write(json.dumps([argv, str(cwd), str(log), env]).encode() + b"\n")
                return Kernel(int(process.stdout.readline()))
        except (OSError, ValueError, psutil.NoSuchProcess) as error:
            raise RuntimeError("no kernel could be started") from error

    with process:
        try:
            yield fork
        finally:
            process.kill()


def _serve() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever an import prints is no answer
    gc.disable()
    for module in PRELOADED.split():
        with suppress(Exception):  # a chapter that needs the module will say what is wrong
            import_module(module)
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that no kernel lingers as a zombie
    parent = str(os.getpid())
    for request in sys.stdin:
        if pid := os.fork():
            print(pid, file=answers, flush=True)
            continue
        argv, cwd, log, environment = json.loads(request)
        answers.close()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        for stream in (1, 2):
            os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), stream)
        os.chdir(cwd)
        os.environ.update(environment)
        sys.argv = ["ipykernel_launcher", *argv, f"--IPKernelApp.parent_handle={parent}"]
        runpy.run_module("ipykernel_launcher", run_name="__main__", alter_sys=True)
        return


if __name__ == "__main__":
    _serve()
