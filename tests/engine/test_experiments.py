"""Runs as data, the public path of training, and an experiment of a reader's own."""

import json
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from bs4 import BeautifulSoup
from conftest import ROOT, cli, edit, finish, start
from small import guides_book
from tfpaper.book.pca.sign_free import SignFreeTrainer, sign_free_loss

import tfpaper
from tfpaper import pca, plans, sparse
from tfpaper.pca.learners import Tied, standardised
from tfpaper.plans import notebooks
from tfpaper.runs.store import Store
from tfpaper.streams import stream

MOMENTUM = """\
        loss, gradients = self.model.gradients(*self.batches[t])
        velocity = vars(self).setdefault("velocity", dict.fromkeys(gradients, 0))
        for name, weight in self.model.weights.items():
            velocity[name] = self.spec.momentum * velocity[name] + gradients[name]
            weight -= self.spec.eta * velocity[name]
        return loss
"""


@pytest.mark.processes
def test_importing_the_package_loads_nothing():
    code = "import sys, tfpaper; print({'numpy', 'pandas', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_the_books_runs_as_a_table_and_their_models():
    table = tfpaper.results("pca/eigenvalues")
    assert table.key.is_unique
    theirs = (table.reading == "unscaled") | (table.panel == "script")
    assert set(table[~theirs].distribution) == {"gaussian"}
    assert set(table[theirs].distribution) == {"unscaled"}
    assert "dimension, literal" in set(table.panel)
    for row in table.itertuples():
        record = json.loads((ROOT / "book/records" / row.key / "record.json").read_text())
        assert (row.error, row.D) == (record["metrics"]["error"], record["spec"]["D"])
    row = table[(table.panel == "ranks") & (table.seed == 0)].iloc[0]
    X = pca.gaussian(stream(0, "test"), row.n_test, row.N, row.D)
    labels = pca.eigenvalues(X, 10)
    errors = (1 - tfpaper.load(row.key)(X).numpy() / labels) ** 2
    assert errors.mean() == pytest.approx(row.error, rel=1e-3)
    with pytest.raises(ValueError, match=r"without weights.*verify --full"):
        tfpaper.load(table[table.panel == "depth"].key.iloc[0])
    with pytest.raises(ValueError, match="no stored run"):
        tfpaper.load("../records")
    with pytest.raises(ValueError, match="Did you mean dims"):
        tfpaper.results("pca/eigenvalues", dim=3)


def test_a_learner_a_test_on_images_and_a_live_run_load():
    table = tfpaper.results("pca/learning-pca")
    X = pca.gaussian(np.random.default_rng(0), 64, 10, 10)
    for key in table[table.panel.isin(["final", "images"])].key[:2]:
        assert pca.evaluate(tfpaper.load(key), X, pca.eigenvectors(X, 4))["abs_cosine"] > 0.97
    spec = next(plans.make_plan("sparse/selection", {}, {}).runs()).spec
    v_star = sparse.unit_vector(4, stream(0, "v_star"))
    X, y = sparse.group_sparse(200, 6, v_star, j_star=2, sigma=0.25, rng=np.random.default_rng(0))
    assert sparse.evaluate(tfpaper.load(spec.key), X, y)["accuracy"] > 0.95


def test_learning_pca_takes_a_distribution():
    small = {"panels": "final", "steps": 2, "n_test": 4, "seeds": 0, "tied_layers": 1}
    Path("flat.py").write_text("def draw(rng, *shape): return rng.uniform(-1, 1, shape)")
    rows = [
        tfpaper.results("pca/learning-pca", distribution=name, **small).iloc[0]
        for name in ("spiked", "flat:draw")
    ]
    assert rows[0]["longest/abs_cosine_1"] > rows[1]["longest/abs_cosine_1"]


def test_a_sweep_writes_its_grid():
    words = "sweep", "sparse/selection", "-p", "steps", 5, "-p", "D", 4, "--jobs", 1
    grid = "--vary", "eta", "0.1,1/2", "--vary", "seeds", "0-2"
    assert "0 of 12" in cli(*words, *grid, "--csv", "t.csv", "--dry-run").output
    assert not Path("t.csv").exists() and cli(*words, *grid, "--csv", "t.csv").exit_code == 0
    table = pd.read_csv("t.csv")
    assert table.groupby(["eta", "seed"]).size().to_dict() == {
        (eta, seed): 2 for eta in (0.1, 0.5) for seed in range(3)
    }
    assert (table.groupby("eta").alpha.mean().diff().dropna() > 0).all()
    for more, message in [
        ((*grid, "--csv", "absent/t.csv"), "cannot write"),
        (("--vary", "eta", "0.1,fast"), "eta must be"),
        (("--vary", "steps", "1,2"), "set twice"),
    ]:
        result = cli(*words, *more)
        assert result.exit_code == 2 and message in result.output


def test_the_loop_on_the_page_gives_a_records_first_losses():
    cells = notebooks.load(ROOT / "book/pca/eigenvalues.ipynb")["cells"]
    (cell,) = (cell for cell in cells if "trainer.step" in cell["source"])
    assert not cell["metadata"].get("tags")
    exec(
        cell["source"].replace("range(150)", "range(3)"),
        names := {**globals(), "chapter": SimpleNamespace(device="cpu")},
    )
    runs = plans.make_plan("pca/eigenvalues", {"panels": "dimension", "dims": 5}, {}).runs()
    record = Store(ROOT / "book/records").get(next(runs).spec.key)
    assert names["losses"] == pytest.approx(record.first_losses[:3], rel=1e-4)


def test_the_public_path_has_no_traps(monkeypatch):
    X = pca.gaussian(np.random.default_rng(0), 4, 6, 3)
    V = pca.eigenvectors(X, 2)
    assert torch.as_tensor(V).shape == (4, 2, 3)
    assert torch.as_tensor(pca.eigenvalues(X, 2)).shape == (4, 2)
    monkeypatch.setitem(pca.ATTENTION, "none", torch.zeros_like)
    ours, usual = (pca.Transformer(6, 3, 6, attention=kind, seed=0) for kind in ("none", "relu"))
    assert not ours(X).equal(usual(X)) and usual(X[::-1]).allclose(usual(X).flip(0))
    with pytest.raises(ValueError, match="do not fit labels"):
        pca.Trainer(usual, 0.1).step(X, pca.eigenvalues(X, 1))

    (tied := Tied(2, 2, 1, 3)).initialise(np.random.default_rng(0))
    Z = standardised(torch.tensor(X).float())
    expected = sign_free_loss("components", tied(Z), Z, torch.tensor(V).float())
    assert SignFreeTrainer(tied, 0.1, 10).step(X, V).allclose(expected)


@pytest.mark.processes
def test_the_guides_experiment_works_in_a_copied_book():
    guide, book = (ROOT / "book/guide/extending.md").read_text(), guides_book()
    config = (book / "_config.yml").read_text()
    (book / "_config.yml").write_text(config.replace('""', "https://github.com/an/example.git"))

    commands = re.findall(r"^tfpaper (--book my-book [^#\n]*)", guide, re.M)
    rerun, *_ = [finish(start(*command.split())) for command in commands]
    assert len(commands) == 5 and "M1: not reproduced" in rerun
    assert "6 passed" in finish(start("--book", book, "verify"))
    site = Path("_build/html/book")
    row = BeautifulSoup((site / "index.html").read_text(), "html.parser").select_one(".score")
    assert (
        "Descent finds the slope." in row.text and row.select_one(".verdict").text == "reproduced"
    )
    colab = "https://colab.research.google.com/github/an/example/blob/main/colab/book/line.ipynb"
    assert colab in (site / "line.html").read_text()
    assert "the longer step gets closer" in (site / "line.html").read_text()


@pytest.mark.processes
def test_a_copy_can_change_what_a_run_does_and_how_a_claim_is_judged():
    cli("copy", book := Path("my-book"))
    descent, plan = book / "book/sparse/descent.py", book / "book/sparse/selection_plan.py"
    edit(
        descent,
        """    made_by = "SelectionRecipe"\n""",
        """    made_by = "SelectionRecipe"\n    momentum: float = 0\n""",
    )
    step = "return self._descend(t, *self.batches[self.spec.earlier_steps + t], self.spec.eta)"
    edit(descent, f"        {step}\n", MOMENTUM)
    edit(plan, "    eta: Positive\n", "    eta: Positive\n    momentum: float\n")
    edit(plan, "eta=self.eta,", "eta=self.eta, momentum=self.momentum,")
    edit(plan, "enough: float = 0.9,", "enough: float = 0.9999,")
    edit(book / "book/sparse/selection.ipynb", '"eta = 0.5 ', '"momentum = 0.5\\neta = 0.5 ')
    shares = []
    for momentum in (0, 0.5):
        words = "-p", "momentum", momentum, "-p", "seeds", 0, "-p", "eta", 0.1, "--out", "out"
        result = cli("--book", book, "run", "sparse/selection", *words)
        assert "S4: partly" in result.output, result.output
        *_, S4 = json.loads(Path("out/html/claims.json").read_bytes())
        shares.append(min(S4["measured"]["attention"]))
    assert shares[1] > shares[0] + 0.03
    page = BeautifulSoup(Path("out/html/book/sparse/selection.html").read_text(), "html.parser")
    assert "at least 0.9999" in page.text and "book/sparse/descent.py" in page.text


def test_inside_a_copy_its_own_modules_run_and_are_not_stamped_as_the_papers(monkeypatch):
    cli("copy", book := Path("my-book").absolute())
    monkeypatch.chdir(book / "book/sparse")
    assert plans.make_plan("sparse/selection", {}, {}).scale == "paper"
    edit(book / "book/sparse/selection_plan.py", "enough: float = 0.9,", "enough: float = 0.8,")
    assert "at least 0.8" in plans.module("sparse/selection").S4.criterion
    assert plans.make_plan("sparse/selection", {}, {}).scale == "custom"
