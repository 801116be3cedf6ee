"""`compare`: its runs are a chapter's own, and its difference is a paired t-test's."""

import json
from pathlib import Path

import pandas as pd
import pytest
from conftest import ROOT, cli, edit
from scipy import stats
from small import page, small_book, words

import tfpaper
from tfpaper import plans
from tfpaper.plans import choices, notebooks
from tfpaper.runs.store import Store

CHAPTERS = notebooks.chapters(ROOT)
TRAINING = [name for name in CHAPTERS if isinstance(plans.plan_type(name).compared, dict)]


@pytest.fixture
def line(monkeypatch):
    monkeypatch.setenv("TFPAPER_BOOK", str(book := small_book()))
    return book / "book/line_plan.py"


def test_the_difference_is_paired_and_the_runs_are_those_of_a_rerun(line, capsys):
    found = tfpaper.compare("line", steps=10)
    capsys.readouterr()
    before, after = (tfpaper.results("line", rates=0.05, steps=n).error for n in (100, 10))
    assert capsys.readouterr().err.count("none to train") == 2
    expected = after.mean() - before.mean(), *stats.ttest_rel(after, before).confidence_interval()
    assert found.differences.iloc[0][["value", "low", "high"]].tolist() == pytest.approx(expected)
    assert found.answer.startswith("With steps = 10, the error is") and "close" not in found.answer
    assert found.table().Weights.tolist() == [1, 1] and found.table().Steps.tolist() == [100, 10]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_one_seed_a_tie_and_divergence_are_said(line):
    assert "too close to tell" in tfpaper.compare("line", steps=10, seeds=0).answer
    found = tfpaper.compare("line", vary={"rates": [0.5, 0.6, 1e9]})
    assert "too close to tell. With rates = 1000000000.0, 3 of the 3 runs diverged." in str(found)
    assert len(found.figure()[0].axes[0].lines) == 2 and len(found.table()) == 3


def test_a_long_run_is_read_at_the_last_step_of_the_short_ones(line):
    edit(line, '{"score": "error",', '{"score": "error", "shortened": {"steps": 7},')
    observe = "    def observe(self, t):\n        return self.evaluate()[0]\n\n"
    edit(line, "    def state(", f"{observe}    def state(")
    whole = tfpaper.results("line", rates=0.05, seeds=0).key[0]
    found = tfpaper.compare("line", rates=0.2)
    expected = [tfpaper.results("line", rates=rate, steps=7).error for rate in (0.05, 0.2)]
    assert found.scores.error.tolist() == pytest.approx(pd.concat(expected).tolist())
    assert found.scores.run[0] == whole and "the first 7 steps" in found.answer
    assert found.figure()[1].step.max() == 7


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ("pca/eigenvectors", "nothing to compare"),
        ("pca/eigenvectors -p rate 1e-3", "the same runs as the book's setting"),
        ("pca/eigenvectors -p depths 2", "starts from panels = dimension"),
        ("pca/eigenvectors -p dims 5,20", "gives these: D = 5; D = 20"),
        ("pca/eigenvectors -p rat 1", "Did you mean rate"),
        ("pca/eigenvectors --vary seeds 0,1", "cannot be varied"),
        ("pca/eigenvectors --vary layers 1-9", "at most 8"),
        ("pca/convergence -p rate 1", "Compare in pca/eigenvectors"),
    ],
)
def test_what_cannot_be_compared_is_refused_before_any_training(given, said, tmp_path):
    result = cli("compare", *given.split())
    assert result.exit_code == 2 and said in result.output and not list(tmp_path.glob("cache/runs"))


def test_a_plan_with_no_setting_is_told_the_line_to_add(line):
    edit(line, "compared =", "other =")
    assert "`compared = {" in cli("compare", "line", "-p", "steps", 3).output


@pytest.mark.parametrize("name", CHAPTERS)
def test_a_chapter_suggests_a_comparison_or_names_one_that_does(name):
    if name not in TRAINING:
        assert plans.plan_type(name).compared in TRAINING
        return
    asked = {}

    class Listener:
        def suggest(self, question, **changes):
            asked.update(changes)

    cells = (cell["source"] for cell in notebooks.load(CHAPTERS[name])["cells"])
    exec(next(cell for cell in cells if "chapter.suggest" in cell), {"chapter": Listener()})
    book, mine = choices.choices(name, asked, {})
    assert len(book.runs) == len(mine.runs) == 3
    how, first = choices.compared(name), book.runs[0].spec
    if record := Store(ROOT / "book/records").get(first.key):
        control = how["control"][1]
        assert how["score"] in record.metrics and (control in record.metrics or control > 0)


@pytest.mark.processes
def test_the_page_names_each_choice_and_has_its_downloads(tmp_path):
    layers = "nn.Flatten(), nn.Linear(N * D, k)"
    Path("mine.py").write_text(
        f"from torch import nn\ndef f(N, D, k): return nn.Sequential({layers})"
    )
    given = "--vary", "model", "gpt2,mine:f", "-p", "steps", 5, "-p", "n_test", 16, "--jobs", 1
    result = cli("compare", "pca/eigenvectors", *given, "--out", "out")
    assert result.exit_code == 0 and "With model = mine:f, the signed cosine" in result.output
    shown = page("out", "pca/eigenvectors-compared")
    assert "With model = mine:f" in words(shown.select_one(".answer"))
    assert shown.select("#costs tbody tr")[1].select("td")[3].text == str(50 * 10 + 10)
    assert "--vary model gpt2,mine:f" in shown.text and str(tmp_path) not in str(shown)
    assert "finished at step" not in shown.text  # the kernel trained nothing again
    assert len(json.loads(next(Path("out").rglob("compared-runs.json")).read_bytes())) == 6
