"""Whatever a call returns is what it would return with an empty cache."""

import os
import random
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import ROOT, edit
from own_code import error, forget_own_modules, from_nothing, row, sampler, trained
from small import small_book

import tfpaper
from tfpaper.runs import importing, sources


def test_an_installed_package_that_a_parameter_names_is_followed_under_a_live_kernel(monkeypatch):
    site = Path("venv/site-packages").absolute()
    sampler("T", "from .sizes import T\nREADS = []", site / "theirs/__init__.py", late=True)
    (site / "theirs/sizes.py").write_text("T = 1")
    monkeypatch.syspath_prepend(site)
    first = error(distribution="theirs:draw")
    (site / "theirs/sizes.py").write_text("T = 2")
    second = error(distribution="theirs:draw")
    assert first != second == from_nothing(lambda: error(distribution="theirs:draw"))


@pytest.mark.parametrize("where", ["target", "."])
def test_another_distribution_is_no_part_of_a_run_whatever_its_folder(where, monkeypatch):
    sampler("1", "import vendored", "project/mine.py")
    (target := Path("project", where).absolute()).mkdir(exist_ok=True)
    (target / "vendored.py").write_text("VERSION = 1")
    (target / "vendored-1.dist-info").mkdir()
    (target / "vendored-1.dist-info/RECORD").write_text("vendored.py,,\n")
    monkeypatch.chdir("project")
    monkeypatch.syspath_prepend(target)
    importing.imported("mine")
    assert set(sources.closure("mine")) == {"mine"}
    del sys.modules["vendored"]


@pytest.mark.processes
def test_published_runs_stay_current_with_a_dependency_in_another_folder(tmp_path):
    import pydantic

    (target := tmp_path / "target").mkdir()
    (target / "pydantic").symlink_to(Path(pydantic.__file__).parent)
    code = "import pydantic, tfpaper; print(pydantic.__file__); tfpaper.results('sparse/cifar')"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (target, ROOT)))}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert done.returncode == 0 and b"target" in done.stdout and not done.stderr, done.stderr


def test_a_patch_that_no_file_shows_is_seen_by_the_replay(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(tfpaper.pca.data.SAMPLERS, "spiked", tfpaper.pca.data.heavy_tailed)
        patched = error(distribution="spiked")
    assert (
        patched
        != error(distribution="spiked")
        == from_nothing(lambda: error(distribution="spiked"))
    )


@contextmanager
def doubles():
    torch.set_default_dtype(torch.float64)
    try:
        yield
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize(
    "setting", [lambda: torch.autocast("cpu"), torch.no_grad, torch.inference_mode, doubles]
)
def test_the_settings_around_a_call_do_not_reach_its_run(setting):
    with setting():
        inside = row().error
    assert inside == row().error == from_nothing(lambda: row().error)


def test_the_global_generators_are_seeded_for_a_run_and_given_back(capsys):
    sampler(
        "np.random.rand() + random.random() + float(torch.rand(1))",
        "import random, torch\nREADS = []",
    )
    states = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    first = error()
    assert states[:2] == (random.getstate(), np.random.get_state()[1].tolist())
    assert states[2] == torch.get_rng_state().tolist()
    random.random(), np.random.rand(), torch.rand(1), capsys.readouterr()
    assert error() == first and not trained(capsys) and from_nothing(error) == first


def test_code_that_never_repeats_gives_a_new_run_each_time():
    sampler("1 + np.random.default_rng().random()")
    assert error() != error()


def test_stored_numbers_are_read_by_key_whatever_became_of_their_code(capsys):
    sampler("1")
    first = row(distribution="mine:draw")
    assert tfpaper.metrics(first.key).stale.tolist() == [False]
    sampler("2")
    found = tfpaper.metrics([first.key]).iloc[0]
    assert found.stale and found.error == first.error and tfpaper.curves(first.key).stale.all()
    Path("mine.py").unlink()
    forget_own_modules(), capsys.readouterr()
    assert len(curves := tfpaper.curves(first.key)) == 6 and curves.stale.isna().all()
    with pytest.raises(ValueError, match="code that is absent: there is no module mine") as caught:
        tfpaper.load(first.key)
    assert "stale" not in (str(caught.value) + capsys.readouterr().err).lower()


def test_a_co_author_with_the_same_files_elsewhere_trains_nothing(monkeypatch, capsys, tmp_path):
    top = "READS = ['a.csv', 'b.csv']\nT = np.loadtxt(pathlib.Path(__file__).parent / 'a.csv')"
    sampler("T * np.loadtxt('b.csv')", top, "ours/mine.py")
    monkeypatch.chdir("ours")
    Path("a.csv").write_text("2"), Path("b.csv").write_text("3")
    first = error()
    forget_own_modules(), sys.path.remove(str(Path.cwd())), capsys.readouterr()
    monkeypatch.chdir(Path.cwd().rename(tmp_path / "theirs"))
    shutil.copytree(tmp_path / "cache/runs", tmp_path / "their-cache/runs")
    monkeypatch.setenv("TFPAPER_CACHE", str(tmp_path / "their-cache"))
    assert error() == first and not trained(capsys)


def test_a_page_finds_the_table_that_its_command_read(tmp_path, monkeypatch, capsys):
    sampler("np.loadtxt('table.csv')", "READS = ['table.csv']")
    Path("table.csv").write_text("2")
    first = error()
    monkeypatch.setenv("_TFPAPER_CALLER", str(tmp_path))  # a kernel works in its chapter's folder
    monkeypatch.chdir(ROOT / "book/pca")
    importing.forget({"mine"}), capsys.readouterr()
    assert error() == first and not trained(capsys)


@pytest.mark.parametrize(("name", "value"), [("TAIL", 3), ("tail", lambda: 3)])
def test_a_run_under_a_patch_is_not_served_without_it(name, value):
    sampler("TAIL * tail()", "READS = []\nTAIL = 1\ndef tail(): return 1", late=True)
    setattr(importing.imported("mine"), name, value)
    patched = error()
    forget_own_modules()
    assert patched != error() == from_nothing(error)


def test_an_upgrade_that_changes_a_metric_trains_the_run_again(monkeypatch):
    monkeypatch.setenv("TFPAPER_BOOK", str(book := small_book()))
    score = "__import__('sklearn.metrics').metrics.max_error([3], self.w)"
    edit(book / "book/line_plan.py", "abs(self.w[0] - 3)", score)
    before = tfpaper.results("line", rates=0.05, seeds=0).error[0]
    monkeypatch.setattr("sklearn.metrics.max_error", lambda *_: 7.0)
    assert before != tfpaper.results("line", rates=0.05, seeds=0).error[0] == 7


def test_a_function_of_a_notebook_is_never_reused(monkeypatch, capsys):
    def scaled(gain):
        def optimiser(parameters, rate):
            return torch.optim.SGD(parameters, gain * rate)

        monkeypatch.setattr(sys.modules["__main__"], "opt", optimiser, raising=False)
        return row(optimiser="__main__:opt").error

    assert scaled(1) != scaled(0.1) == from_nothing(lambda: scaled(0.1))
    assert "has no file, so its runs are not reused" in capsys.readouterr().err


def test_a_module_of_the_book_that_the_reader_holds_outlives_an_edit_to_theirs(real_data):
    importing.imported("tfpaper.book.pca.on_images")
    for scale in ("1", "2"):
        sampler(scale)
        error()
    small = {"panels": "eigenvectors", "datasets": "mnist", "width": 8, "steps": 2, "n_test": 8}
    assert set(tfpaper.results("pca/real-data", seeds=0, **small).status) == {"finished"}


def test_a_short_run_is_made_once_for_all_seeds(monkeypatch):
    row(seeds="0-3")
    recipe, calls = importing.imported("tfpaper.book.pca.supervised").SupervisedRecipe, []
    usual = recipe.for_short_run
    monkeypatch.setattr(recipe, "for_short_run", lambda spec: calls.append(spec) or usual(spec))
    row(seeds="0-3")
    assert len(calls) == 1
