"""Executing a chapter with papermill, in a kernel of this very environment.

The kernel descends from this process, and ends by itself if this process dies.
"""

import logging
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tfpaper import errors, locations
from tfpaper.errors import TfpaperError
from tfpaper.plans import notebooks

LONGEST_SOCKET_PATH = 100
# torch and Matplotlib make millions of objects, which the collector would scan again and again.
FEWER_COLLECTIONS = "import atexit, gc; gc.set_threshold(100_000); atexit.register(gc.freeze)"


def _environment(scratch: Path, command: str, *, as_published: bool) -> dict[str, str]:
    """A kernel runs in its chapter's folder, so every path that it is given is absolute."""
    imports = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    return {
        # Chapters run side by side, and their matrices are small.
        **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
        **os.environ,
        **locations.as_environment(),
        locations.COMMAND: command,
        locations.AS_PUBLISHED: str(int(as_published)),
        "PYTHONPATH": os.pathsep.join(str(Path(path).absolute()) for path in imports),
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]),
        "PYTHONSAFEPATH": "",  # a chapter may import a module that lies beside it
        "IPYTHONDIR": str(scratch),  # not the user's history and start-up files
        "MPLBACKEND": "module://matplotlib_inline.backend_inline",
    }


def _manager(scratch: Path, **launch: Any) -> type:
    """The class that starts the kernel. A kernel called python3 may be another environment's."""
    from jupyter_client.kernelspec import KernelSpec
    from jupyter_client.manager import AsyncKernelManager

    argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    argv += [f"--IPKernelApp.exec_lines=exec({FEWER_COLLECTIONS!r}, {{}})"]

    class Manager(AsyncKernelManager):
        kernel_spec = KernelSpec(argv=argv, language="python")

        async def start_kernel(self, **usual: Any) -> None:  # type: ignore[override]
            # TCP ports are chosen some time before they are bound, so two kernels can collide.
            if os.name == "posix" and len(bytes(scratch / "socket")) < LONGEST_SOCKET_PATH:
                self.transport, self.ip = "ipc", str(scratch / "socket")
            await super().start_kernel(**usual | launch)

    return Manager


def _cause(name: str, message: str, traceback: list[str]) -> str:
    """Our own errors name their cause. Any other needs its traceback."""
    if name in vars(errors):
        return message
    if errors.out_of_memory(name, message):
        return errors.OUT_OF_MEMORY
    return "\n" + re.sub(r"\x1b\[[\d;]*m", "", "\n".join(traceback))


def _check_cells(name: str, notebook: dict[str, Any]) -> None:
    """Refuse an error that no tag expects. papermill would refuse any, but let `sys.exit` pass."""
    for number, cell in enumerate(notebook["cells"], 1):
        raised = [out for out in cell.get("outputs", []) if out["output_type"] == "error"]
        if raised and "raises-exception" not in cell["metadata"].get("tags", []):
            cause = _cause(raised[0]["ename"], raised[0]["evalue"], raised[0]["traceback"])
            if raised[0]["ename"] == "SystemExit":
                cause = f"cell {number} calls sys.exit({raised[0]['evalue']}), which ends it there"
            raise TfpaperError(f"chapter {name} failed: {cause}")
        if cell["metadata"]["papermill"]["exception"]:
            raise TfpaperError(f"chapter {name} failed: it stopped at cell {number}")
    if not any(cell.get("outputs") for cell in notebook["cells"]):
        raise TfpaperError(f"chapter {name} failed: it ran, but has no outputs")


def execute(
    name: str, source: Path, parameters: Mapping[str, Any], *, as_published: bool, command: str = ""
) -> tuple[dict[str, Any], float]:
    """The executed notebook and its seconds. One that raises, or shows nothing, is an error."""
    import nbformat
    import papermill
    from papermill.engines import NBClientEngine

    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    notebook, started = notebooks.load(source), time.perf_counter()
    kernelspec = notebook["metadata"].get("kernelspec")
    notebook = papermill.execute_notebook(
        nbformat.from_dict(notebook),  # as a path, it would be taken for a template
        None,
        {k: list(v) if isinstance(v, tuple) else v for k, v in parameters.items()},
        kernel_name="python3",
        language="python",
        prepare_only=True,
    )
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w+b") as log:
        launch = {"cwd": source.parent, "stdout": log, "stderr": subprocess.STDOUT}
        environment = _environment(Path(folder), command, as_published=as_published)
        environment |= {"CUDA_VISIBLE_DEVICES": ""} if parameters.get("device") == "cpu" else {}
        try:
            notebook = NBClientEngine.execute_notebook(
                notebook,
                "python3",
                progress_bar=False,
                start_timeout=180,
                coalesce_streams=True,  # so that a progress bar is one line
                kernel_manager_class=_manager(Path(folder), env=environment, **launch),
            )
        except RuntimeError as error:
            log.seek(0)
            last = b"".join(log.readlines()[-1:]).decode(errors="replace").strip()
            raise TfpaperError(
                f"chapter {name} failed: its kernel died or was killed, perhaps for lack of "
                f"memory ({error}). {last}"
            ) from error
    _check_cells(name, notebook)
    notebook["metadata"].pop("papermill", None)
    if kernelspec:
        notebook["metadata"]["kernelspec"] = kernelspec
    return notebook, time.perf_counter() - started
