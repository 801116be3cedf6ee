"""The GPU's path on a simulated device, which cannot be taken out of a process again."""

import os
import re
import subprocess
import sys

import nbformat
import pytest
from conftest import ROOT

from tfpaper.plans import notebooks

CHAPTERS = notebooks.chapters(ROOT)
LIVE = [name for name, path in CHAPTERS.items() if "chapter.device" in path.read_text()]


def simulated(*words, **environment):
    settings = {"PYTHONPATH": str(ROOT / "tests/simulated"), "OMP_NUM_THREADS": "1", **environment}
    command = [sys.executable, *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | settings)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_recipes_on_the_device():
    tests = ROOT / "tests/simulated/on_the_device.py"
    words = "-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider", tests
    assert " passed" in simulated(*words, TORCH_ALLOW_TF32_CUBLAS_OVERRIDE="1")


@pytest.mark.parametrize("name", LIVE)
def test_a_chapter_s_own_loops_run_on_the_device(name):
    """The simulation is slow, so loops are cut to five steps and the page ends with its last."""
    notebook = nbformat.read(CHAPTERS[name], 4)
    last = max(i for i, cell in enumerate(notebook.cells) if "chapter.device" in cell.source)
    del notebook.cells[last + 1 :]
    for cell in notebook.cells:
        if "chapter.device" in cell.source:
            cell.source = re.sub(r"range\((\d\d+|before)\)", "range(5)", cell.source)
    check = "import second_device\nassert second_device._events, 'nothing used the device'"
    notebook.cells.append(nbformat.v4.new_code_cell(check))
    nbformat.write(notebook, "in.ipynb")
    simulated(
        "-m", "papermill", "in.ipynb", "out.ipynb", "-p", "device", "cuda", "-p", "profile", "quick"
    )
