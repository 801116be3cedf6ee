"""What CI runs, with stand-ins for the commands that it calls, and the pins that conda gets."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from conftest import ROOT

STAND_IN = """#!/bin/bash
said="${0##*/} ${*%%/*}"
echo "$said |" $(ls "$TFPAPER_DATA" 2>/dev/null) >>calls
[[ -z $BROKEN || $said != "$BROKEN"* ]]
"""


def ci(*steps, data=("MNIST", "FashionMNIST", "cifar10"), broken=""):
    """The exit code of .ci/run, and each command that it gave, with the data sets that it saw."""
    shutil.copytree(ROOT / ".ci", ".ci", dirs_exist_ok=True)
    for folder in (".venv/bin", *(f"data/{name}" for name in data)):
        Path(folder).mkdir(parents=True, exist_ok=True)
    for name in ("make", "python", "tfpaper", "pytest", "pdflatex", "browser"):
        Path(".venv/bin", name).write_text(STAND_IN)
        Path(".venv/bin", name).chmod(0o755)
    Path("calls").write_text("")
    path = f"{Path('.venv/bin').resolve()}:{os.environ['PATH']}"
    settings = {"PATH": path, "CHROMIUM": "browser", "FIREFOX": "browser", "BROKEN": broken}
    done = subprocess.run([".ci/run", *steps], env=os.environ | settings, capture_output=True)
    calls = (line.split(" |") for line in Path("calls").read_text().splitlines())
    return done.returncode, {command.strip(): seen.split() for command, seen in calls}


def test_the_workflow_runs_the_steps_of_the_whole_check():
    jobs = yaml.safe_load((ROOT / ".github/workflows/book.yml").read_text())["jobs"]
    assert {"run": ".ci/run ${{ matrix.step }}"} in jobs["check"]["steps"]
    assert {"run": ".ci/run quick"} in jobs["quick"]["steps"]
    apart = {}
    for step in (*jobs["check"]["strategy"]["matrix"]["step"], "quick"):
        apart |= ci(step)[1]
    assert ci() == (0, apart)
    assert (
        apart["make test-all"] == ["FashionMNIST", "MNIST"]
        and apart["python tests build --pdf"] == []
    )
    assert "tfpaper verify --no-skip" in apart and "tfpaper data cifar10" not in apart


def test_without_the_jpeg_folders_it_fetches_the_archive_and_allows_skips():
    code, calls = ci(data=("MNIST", "FashionMNIST"))
    assert code == 0 and {"tfpaper verify", "tfpaper data cifar10"} <= set(calls)


@pytest.mark.parametrize(
    "broken",
    [
        "make install",
        "make test-all",
        "pytest",
        "tfpaper verify",
        "python tests",
        "tfpaper build --profile",
    ],
)
def test_a_failure_of_any_step_fails_the_check(broken):
    assert ci(broken=broken)[0] == 1


def test_conda_gets_every_pin_but_those_of_torch():
    pins = (ROOT / "constraints.txt").read_text().splitlines()
    assert (ROOT / "constraints-conda.txt").read_text().splitlines() == [
        line for line in pins if not line.startswith("torch")
    ], "grep -v ^torch constraints.txt > constraints-conda.txt"
    assert "- -c constraints-conda.txt" in (ROOT / "environment.yml").read_text()


def test_the_workflow_that_publishes_has_no_schedule_to_be_switched_off_for():
    files = (yaml.safe_load(path.read_text()) for path in ROOT.glob(".github/workflows/*.yml"))
    scheduled = [list(flow["jobs"]) for flow in files if "schedule" in flow[True]]  # YAML's "on"
    assert scheduled == [["retrain"]]


def test_a_clone_with_autocrlf_keeps_its_scripts_runnable():
    Path("origin/.ci").mkdir(parents=True)
    for name in (".gitattributes", ".ci/run", "Makefile"):
        shutil.copy(ROOT / name, Path("origin", name))
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@b", "-c", "core.autocrlf=true"]
    for words in ("init", "add .", "commit -m a", "clone . ../clone"):
        subprocess.run([*git, *words.split()], cwd="origin", check=True, capture_output=True)
    assert b"\r" not in Path("clone/.ci/run").read_bytes() + Path("clone/Makefile").read_bytes()
