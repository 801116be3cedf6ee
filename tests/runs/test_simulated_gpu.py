"""The GPU's path on a simulated device, which cannot be taken out of a process again."""

import os
import subprocess
import sys

import nbformat
import pytest
from conftest import ROOT
from simulated.first_steps import first_steps

from tfpaper.plans import notebooks

CHAPTERS = notebooks.chapters(ROOT)


def simulated(*words, **environment):
    settings = {"PYTHONPATH": str(ROOT / "tests/simulated"), "OMP_NUM_THREADS": "1", **environment}
    command = [sys.executable, *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | settings)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.processes
def test_the_recipes_on_the_device():
    tests = ROOT / "tests/simulated/on_the_device.py"
    words = "-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider", tests
    assert " passed" in simulated(*words, TORCH_ALLOW_TF32_CUBLAS_OVERRIDE="1")


@pytest.mark.processes
def test_papermill_sends_a_chapter_s_loops_to_the_device():
    notebook = first_steps(CHAPTERS["sparse/selection"])
    check = "import second_device\nassert second_device._events, 'nothing used the device'"
    notebook.cells.append(nbformat.v4.new_code_cell(check))
    nbformat.write(notebook, "in.ipynb")
    simulated(
        "-m", "papermill", "in.ipynb", "out.ipynb", "-p", "device", "cuda", "-p", "profile", "quick"
    )
