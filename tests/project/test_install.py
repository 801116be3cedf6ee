"""Real installs outside the checkout. They fetch packages, and take some minutes each."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from conftest import REAL_DATA, ROOT

pytestmark = pytest.mark.install


def call(*words, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def verdicts(path):
    return {claim["id"]: claim["verdict"] for claim in json.loads(path.read_bytes())}


def builds_the_book(tfpaper, out):
    with_data = os.environ | {"TFPAPER_DATA": str(REAL_DATA)}
    assert " 0 failed" in call(*tfpaper, "verify", env=with_data)
    call(*tfpaper, "build", "--out", out)
    assert verdicts(out / "html/claims.json") == verdicts(ROOT / "book/records/claims.json")
    assert "Group 3 gets" in call(*tfpaper, "run", "sparse/selection", "-p", "j_star", 3)


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    call(sys.executable, "-m", "venv", folder)
    yield folder / "bin"
    shutil.rmtree(folder)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_carries_the_book(environment, source, tmp_path):
    if source == "wheel":
        call(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", ROOT)
        (target,) = tmp_path.glob("dist/*.whl")
    else:
        target = f"git+{ROOT.as_uri()}"
    call(environment / "pip", "uninstall", "-y", "tfpaper")
    call(environment / "pip", "install", "-c", ROOT / "constraints.txt", target)
    builds_the_book([environment / "tfpaper"], tmp_path / "site")

    call(environment / "tfpaper", "copy", "mine")
    chapter = tmp_path / "mine/book/sparse/selection.ipynb"
    chapter.write_text(chapter.read_text().replace("j_star = 2 ", "j_star = 1 "))
    assert "Group 1 gets" in call(
        environment / "tfpaper", "--book", "mine", "run", "sparse/selection"
    )


def test_the_conda_environment_builds_the_book(tmp_path):
    if not (tool := next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)):
        pytest.skip("needs conda, mamba or micromamba")
    prefix, clone = tmp_path / "env", tmp_path / "clone"
    call("git", "clone", ROOT, clone)
    call(tool, "env", "create", "-y", "-p", prefix, "-f", "environment.yml", cwd=clone)
    builds_the_book([tool, "run", "-p", prefix, "tfpaper"], tmp_path / "site")
    shutil.rmtree(prefix)
