"""Executing a chapter with papermill, in a kernel of this very environment."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tfpaper import locations
from tfpaper.errors import TfpaperError
from tfpaper.plans import notebooks

KERNEL = "tfpaper-build"  # a kernel called python3 may belong to another environment
LONGEST_SOCKET_PATH = 100


def _environment(scratch: Path, *, published_only: bool) -> dict[str, str]:
    spec = scratch / "kernels" / KERNEL / "kernel.json"
    spec.parent.mkdir(parents=True)
    argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    spec.write_text(json.dumps({"argv": argv, "display_name": KERNEL, "language": "python"}))
    return {
        # Chapters run side by side, and their matrices are small.
        **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
        **os.environ,
        "JUPYTER_PATH": str(scratch),
        locations.PUBLISHED_ONLY: str(int(published_only)),
    }


def _transport(scratch: Path) -> dict[str, str]:
    """Sockets in the kernel's own folder, where possible.

    TCP ports are chosen some time before the kernel binds them, so two kernels that start
    together can be given the same one.
    """
    stem = scratch / "socket"
    usable = os.name == "posix" and len(bytes(stem)) < LONGEST_SOCKET_PATH
    return {"transport": "ipc", "ip": str(stem)} if usable else {}


def _traceback(notebook: dict[str, Any]) -> str | None:
    for cell in notebook["cells"]:
        for output in cell.get("outputs", []):
            if output["output_type"] == "error":
                return re.sub(r"\x1b\[[\d;]*m", "", "\n".join(output["traceback"]))
    return None


def execute(
    name: str, source: Path, parameters: Mapping[str, Any], *, published_only: bool
) -> tuple[dict[str, Any], float]:
    """The executed notebook and its seconds. One that raises, or shows nothing, is an error."""
    kernelspec = notebooks.load(source)["metadata"].get("kernelspec")
    started = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        (scratch / "parameters.json").write_text(json.dumps(parameters))
        script = (
            "import json, pathlib, sys, papermill, traitlets.config\n"
            "source, scratch, kernel = sys.argv[1], pathlib.Path(sys.argv[2]), sys.argv[3]\n"
            "parameters = json.loads((scratch / 'parameters.json').read_text())\n"
            "config = traitlets.config.Config({'KernelManager': json.loads(sys.argv[4])})\n"
            "papermill.execute_notebook(source, scratch / 'out.ipynb', parameters, "
            "kernel_name=kernel, language='python', progress_bar=False, start_timeout=180, "
            "request_save_on_cell_execute=False, config=config)"
        )
        done = subprocess.run(
            [
                sys.executable,
                "-c",
                script,
                source,
                scratch,
                KERNEL,
                json.dumps(_transport(scratch)),
            ],
            env=_environment(scratch, published_only=published_only),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        result = scratch / "out.ipynb"
        notebook = notebooks.load(result) if result.exists() else {"cells": []}
    if done.returncode or _traceback(notebook):
        raise TfpaperError(f"chapter {name} failed:\n{_traceback(notebook) or done.stderr}")
    if not any(cell.get("outputs") for cell in notebook["cells"]):
        raise TfpaperError(f"chapter {name} failed: it ran, but has no outputs")
    notebook["metadata"].pop("papermill", None)  # it holds this machine's paths
    if kernelspec:
        notebook["metadata"]["kernelspec"] = kernelspec
    return notebook, time.perf_counter() - started
