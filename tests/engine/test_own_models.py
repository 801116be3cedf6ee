"""A researcher's own models, losses, optimisers and measurements, through the public calls."""

import re
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import ROOT, cli
from hypothesis import given
from hypothesis import strategies as st
from own_code import AsWritten
from PIL import Image
from small import small_book

import tfpaper
from tfpaper import pca, plans, sparse
from tfpaper.pca.learners import Tied
from tfpaper.runs.loop import Loop
from tfpaper.runs.recipe import Inputs
from tfpaper.runs.store import Store

GUIDE = (ROOT / "book/guide/extending.md").read_text()
SMALL = {"panels": "dimension", "dims": 4, "layers": 1, "width": 8, "n_test": 64, "seeds": 0}


def block(marker):
    return next(code for code in re.findall(r"```python\n(.*?)```", GUIDE, re.S) if marker in code)


@pytest.fixture
def mine():
    """The guide's mine.py."""
    parts = map(block, ("def mlp", "def absolute", "class Deep"))
    Path("mine.py").write_text("\n".join(parts))


@given(st.integers(0, 10**6))
def test_a_plain_module_trains_as_the_library_s_model_does(seed):
    rng = np.random.default_rng(seed)
    X, y = sparse.group_sparse(30, 3, [1, 2], j_star=2, sigma=1, rng=rng)
    ours, theirs = sparse.Transformer(2, 3), AsWritten(2, 3)
    for _ in range(5):
        torch.testing.assert_close(*(sparse.descend(model, X, y, 0.3) for model in (ours, theirs)))
    assert sparse.evaluate(theirs, X, y) == pytest.approx(sparse.evaluate(ours, X, y), abs=1e-5)
    torch.testing.assert_close(*(sparse.mean_attention(model, X) for model in (ours, theirs)))


def test_a_module_that_does_not_fit_is_told_why():
    X, y = np.ones((5, 3, 2)), np.ones(5)
    with pytest.raises(ValueError, match="one output for each example"):
        sparse.evaluate(torch.nn.Linear(2, 1), X, y)
    with pytest.raises(ValueError, match="needs a method attention"):
        sparse.mean_attention(torch.nn.Linear(2, 1), X)


@pytest.mark.parametrize(
    ("chapter", "words", "said"),
    [
        ("selection", ["-p", "seeds", 0], "S3: not tested"),
        ("transfer", ["-p", "panels", "transfer", "--profile", "quick"], "S5: "),
        (
            "high-dimensions",
            ["-p", "d", 4, "-p", "D", 4, "-p", "j_star", 2, "--profile", "quick"],
            "S7: ",
        ),
    ],
)
@pytest.mark.processes
def test_a_sparse_chapter_takes_the_guide_s_module(chapter, words, said, mine):
    result = cli("run", f"sparse/{chapter}", "-p", "model", "mine:Deep", "--jobs", 1, *words)
    assert result.exit_code == 0 and said in result.output, result.output


@pytest.mark.processes
def test_a_module_with_no_attention_still_gets_its_page(tmp_path):
    rng = np.random.default_rng(0)
    for split, name in product(("train", "test"), ("frog", "airplane")):
        (folder := tmp_path / "data/cifar10" / split / name).mkdir(parents=True)
        for index, pixels in enumerate(rng.integers(256, size=(32, 32, 32, 3), dtype=np.uint8)):
            Image.fromarray(pixels).save(folder / f"{index}.jpg")
    layers = "nn.Flatten(), nn.Linear(d * D, 1)"
    Path("flat.py").write_text(f"from torch import nn\ndef f(d, D): return nn.Sequential({layers})")
    words = "-p", "model", "flat:f", "-p", "grid", 2, "-p", "j_star", 1, "--profile", "quick"
    result = cli("run", "sparse/cifar", *words, "--jobs", 1)
    assert result.exit_code == 0 and "S9: not tested" in result.output, result.output


def resumes_exactly(spec, tmp_path):
    store = Store(tmp_path / "store")
    while (record := store.get(spec.key)) is None or record.status == "running":
        store.put(Loop(spec, Inputs(), "cpu").advance(record, seconds=0))
    whole = Loop(spec, Inputs(), "cpu").advance()
    np.testing.assert_equal(*(vars(replace(one, provenance={})) for one in (record, whole)))
    return whole


def test_the_guide_s_loss_and_optimiser_are_the_ones_that_train(mine, tmp_path):
    own = {"loss": "mine:absolute", "optimiser": "mine:momentum", "steps": 5}
    spec = next(plans.make_plan("pca/eigenvalues", SMALL | own, {}).runs()).spec
    record = resumes_exactly(spec, tmp_path)
    model, losses = pca.Transformer(10, 4, 1, layers=1, width=8, seed=0), []
    optimiser = torch.optim.SGD(model.parameters(), spec.rate, momentum=0.9)
    for t in range(5):
        X = pca.gaussian(tfpaper.streams.stream(0, "train", t), 64, 10, 4)
        loss = (model(X) / torch.tensor(pca.eigenvalues(X, 1)) - 1).abs().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    assert (
        record.first_losses == pytest.approx(losses, rel=1e-4) and "trace/error" in record.metrics
    )


@pytest.mark.parametrize("base", ["TorchRecipe", "Recipe"])
def test_a_torch_recipe_resumes_exactly_though_it_never_saves_its_optimiser(
    base, monkeypatch, tmp_path
):
    book = small_book()
    monkeypatch.setenv("TFPAPER_BOOK", str(book))
    recipe = block("(TorchRecipe)") if base == "TorchRecipe" else FORGETFUL
    with (book / "book/line_plan.py").open("a") as module:
        module.write(recipe)
    spec = next(plans.make_plan("line", {"steps": 6}, {}).runs()).spec
    assert len(set(resumes_exactly(spec, tmp_path).first_losses)) == 6
    if base == "TorchRecipe":
        row = tfpaper.results("line", rates=0.2, seeds=0).iloc[0]
        assert abs(tfpaper.load(row.key).weight.item() - 3) == pytest.approx(row.error, abs=1e-6)


FORGETFUL = """
import torch

class Descent(Descent):
    def __init__(self, spec, inputs, device):
        super().__init__(spec, inputs, device)
        self.p = torch.zeros(1, requires_grad=True)
        self.adam = torch.optim.Adam([self.p], 0.1)
        self.schedule = torch.optim.lr_scheduler.StepLR(self.adam, 2)

    def step(self, t):
        self.adam.zero_grad()
        (loss := (self.p - 3).square().sum()).backward()
        self.adam.step()
        self.schedule.step()
        return loss.item()

    def state(self):
        return {"p": self.p.detach().numpy().copy()}

    def load(self, state):
        self.p.data = torch.tensor(state["p"])
"""


def test_attention_and_hidden_states_are_those_of_the_forward_pass():
    X = pca.gaussian(np.random.default_rng(0), 2, 5, 3)
    model = pca.Transformer(5, 3, 1, layers=2, heads=4, width=8, attention="softmax", seed=0)
    for weight in model.requires_grad_(False).parameters():
        weight *= 10
    A, h = model.attention(X), model.hidden(X)
    assert A.shape == (2, 2, 4, 5, 5) and h.shape == (2, 3, 5, 8)
    torch.testing.assert_close(model.read_out(model.norm(h[:, -1]).flatten(1)), model(X))
    q, k, _ = model.blocks[1].qkv(model.blocks[1].norm1(h[0, 1])).split(8, 1)
    torch.testing.assert_close(A[0, 1, 3], (q[:, 6:] @ k[:, 6:].T / 2**0.5).softmax(1))

    (tied := Tied(2, 3, 2, 4)).initialise(np.random.default_rng(0))
    A, h = tied.attention(X), tied.hidden(X)
    assert A.shape == (2, 3, 2, 5, 5) and h.shape == (2, 4, 5, 4, 3)
    torch.testing.assert_close(5**0.5 * tied.read_out @ h[:, -1], tied(torch.tensor(X).float()))
    Q, K = (tied.qkv[2, row] @ h[1, 2] for row in (1, 3))
    torch.testing.assert_close(A[1, 2, 1], Q @ K.T / Q.norm() / K.norm(), atol=1e-4, rtol=1e-4)


def test_results_say_which_runs_load():
    table = tfpaper.results("pca/real-data")
    assert set(table.loads) == {True, False}
    for row in table.drop_duplicates(["kind", "loads"]).itertuples():
        if row.loads:
            assert callable(tfpaper.load(row.key))
        else:
            with pytest.raises(ValueError, match="without weights"):
                tfpaper.load(row.key)


def test_a_sweep_its_curves_and_a_metric_of_one_s_own():
    table = tfpaper.sweep("pca/eigenvalues", vary={"steps": [3, 6]}, **SMALL)
    assert tfpaper.curves(table.key).groupby("key", sort=False).step.max().tolist() == [3, 6]
    X, labels = tfpaper.held_out(table.key[1])
    errors = (1 - tfpaper.load(table.key[1])(X).numpy() / labels) ** 2
    assert errors.mean() == pytest.approx(table.error[1], rel=1e-5)
    row = tfpaper.results("sparse/selection", steps=9, seeds=0).iloc[0]
    found = sparse.evaluate(tfpaper.load(row.key), *tfpaper.held_out(row.key))
    assert found["loss"] == pytest.approx(row.test_loss)


def test_training_goes_on_from_a_stored_run_on_new_batches():
    first = tfpaper.results("pca/eigenvalues", steps=20, **SMALL).iloc[0]
    second = tfpaper.results("pca/eigenvalues", steps=3, start=first.key, **SMALL).iloc[0]
    trainer = pca.Trainer(model := pca.Transformer(10, 4, 1, layers=1, width=8, seed=0), first.rate)
    for t in range(23):
        X = pca.gaussian(tfpaper.streams.stream(0, "train", t), 64, 10, 4)
        trainer.step(X, pca.eigenvalues(X, 1))
    torch.testing.assert_close(tfpaper.load(second.key).state_dict(), model.state_dict())
    assert not tfpaper.load(first.key).read_out.weight.equal(model.read_out.weight)
    with pytest.raises(ValueError, match="start has D = 4, and a run here has 5"):
        tfpaper.results("pca/eigenvalues", start=first.key, **SMALL | {"dims": 5})
