"""A run that is resumed, or continued with `start`, is the unbroken run."""

from pathlib import Path

import pytest
import torch
from own_code import SMALL, SPARSE, AsWritten, row
from small import small_book

import tfpaper
from tfpaper import plans
from tfpaper.runs import queue
from tfpaper.runs.loop import Loop
from tfpaper.runs.recipe import Inputs
from tfpaper.runs.stored import StoredRuns


def test_a_run_is_good_only_while_all_that_it_starts_from_are():
    a = row().key
    b = row(start=a).key
    last = row(start=b)
    store = StoredRuns(print).runs
    (record := store.get(name := store.names(a)[0])).weights["read_out.bias"] += 1
    store.put(record, name)  # as if a GPU had trained it again
    with pytest.raises(ValueError, match="starts from is stale"):
        tfpaper.load(last.key)
    assert row(start=b).error != last.error


def test_training_on_from_a_run_is_the_longer_run():
    first, whole = row(steps=4), row(steps=7)
    second = row(steps=3, start=first.key)
    assert second.error == whole.error != row(steps=3, start=first.key, rate=0.1).error
    assert tfpaper.curves(second.key).step.tolist() == [5, 6, 7]


OWN = """
READS = []
import torch
from torch import nn
from torch.optim import lr_scheduler as schedules

def hinge(outputs, labels):
    return (1 - outputs * labels).relu().square().mean()

def momentum(parameters, rate):
    return torch.optim.SGD(parameters, rate, momentum=0.9)

def hooked(parameters, rate):
    optimiser = torch.optim.SGD(parameters, rate)
    schedule = schedules.StepLR(optimiser, 9, 0.1)
    optimiser.register_step_post_hook(lambda *_: schedule.step())
    return optimiser

def flat(*sizes):
    outputs = sizes[2] if len(sizes) == 3 else 1
    return nn.Sequential(nn.Flatten(), nn.Dropout(0.1), nn.LazyLinear(outputs))

class Halved(nn.Linear):
    def __init__(self, N, D, outputs):
        super().__init__(N * D, outputs, dtype=torch.bfloat16)

    def forward(self, X):
        return nn.functional.linear(X.flatten(1).bfloat16(), self.weight.bfloat16()).float()

def compiled(N, D, outputs):
    return torch.compile(nn.Sequential(nn.Flatten(), nn.Linear(N * D, outputs)), backend="eager")

class Counting(nn.Sequential):
    calls = 0

    def __init__(self, N, D, outputs):
        super().__init__(nn.Flatten(), nn.Linear(N * D, outputs))

    def forward(self, X):
        self.calls += self.training
        return super().forward(X) * (2 if self.calls > 9 else 1)

class Noisy(Counting):
    def forward(self, X):
        import numpy as np
        return nn.Sequential.forward(self, X) + np.random.rand()
"""


def in_slices(spec):
    record = None
    while record is None or record.status == "running":
        record = Loop(spec, Inputs(), "cpu").advance(record, seconds=0)
    assert record.metrics == pytest.approx(
        Loop(spec, Inputs(), "cpu").advance().metrics, rel=0, abs=0, nan_ok=True
    )
    return record


@pytest.mark.filterwarnings("ignore:Detected call of")
@pytest.mark.parametrize(
    ("chapter", "own", "resumes"),
    [
        ("pca/eigenvalues", {"optimiser": "mine:hooked"}, False),
        ("pca/eigenvalues", {"model": "mine:Counting"}, False),
        ("pca/eigenvalues", {"model": "mine:Noisy"}, True),
        ("pca/eigenvalues", {"model": "mine:Halved"}, True),
        ("pca/eigenvalues", {"model": "mine:compiled"}, True),
        ("pca/eigenvalues", {"model": "mine:flat", "optimiser": "mine:momentum"}, True),
        ("sparse/high-dimensions", {"model": "mine:flat", "optimiser": "mine:momentum"}, True),
        ("sparse/high-dimensions", {"optimiser": "mine:hooked"}, False),
        ("sparse/transfer", {"optimiser": "mine:momentum", "loss": "mine:hinge"}, True),
    ],
)
def test_a_run_is_resumed_only_if_that_is_exact(chapter, own, resumes):
    Path("mine.py").write_text(OWN)
    given = {
        "pca/eigenvalues": SMALL | {"steps": 12},
        "sparse/high-dimensions": SPARSE | {"epochs": 4},
        "sparse/transfer": {"steps": 4, "samples": 4, "eta": 0.01, "n_test": 8},
    }[chapter]
    record = in_slices(next(plans.make_plan(chapter, given | own, {}).runs()).spec)
    assert record.provenance.get("resumes", False) == resumes


def test_the_user_is_told_of_a_run_that_cannot_be_resumed(monkeypatch, capsys):
    Path("mine.py").write_text(OWN)
    monkeypatch.setattr(queue, "FIRST_SLICE_SECONDS", 0)
    assert row(model="mine:Counting", steps=12).status == "finished"
    assert "starts again if it is stopped" in capsys.readouterr().err


SCHEDULED = """
import torch
from torch.optim.lr_scheduler import ConstantLR, MultiStepLR, SequentialLR
from tfpaper.runs.torch_recipes import TorchRecipe

class Descent(TorchRecipe):
    @classmethod
    def make_model(cls, spec):
        return torch.nn.LazyLinear(1)

    def make_optimiser(self):
        optimiser = torch.optim.Adam(self.model.parameters(), self.spec.rate)
        parts = [ConstantLR(optimiser), MultiStepLR(optimiser, [2])]
        self.schedule = SequentialLR(optimiser, parts, [8])
        return optimiser

    def loss(self, t):
        return (self.model(torch.randn(4, 1)) - 3).square().mean()

    def step(self, t):
        loss = super().step(t)
        self.schedule.step()
        return loss

    def evaluate(self):
        return {"error": self.model.bias.item()}, {}
"""


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_lazy_model_under_a_chain_of_schedules_resumes(monkeypatch):
    monkeypatch.setenv("TFPAPER_BOOK", str(book := small_book()))
    with (book / "book/line_plan.py").open("a") as module:
        module.write(SCHEDULED)
    spec = next(plans.make_plan("line", {"steps": 12}, {}).runs()).spec
    assert in_slices(spec).provenance["resumes"]


def test_a_sparse_chapter_trains_with_a_reader_s_loss_and_optimiser_and_goes_on_from_a_run():
    Path("mine.py").write_text(OWN)
    own = SPARSE | {"loss": "mine:hinge", "optimiser": "mine:momentum", "batch_size": 10}
    own |= {"seeds": [0, 1]}
    first = tfpaper.results("sparse/high-dimensions", epochs=3, **own)
    second = tfpaper.results("sparse/high-dimensions", epochs=2, start=list(first.key), **own)
    for seed, key in enumerate(second.key):
        streams = (tfpaper.streams.stream(seed, name) for name in ("v_star", "train"))
        v_star = tfpaper.sparse.unit_vector(2, next(streams))
        drawn = tfpaper.sparse.group_sparse(10, 3, v_star, j_star=2, sigma=0.25, rng=next(streams))
        (X, y), model = map(torch.tensor, drawn), AsWritten(2, 3)
        optimiser = torch.optim.SGD(model.parameters(), 0.05, momentum=0.9)
        for _ in range(5):
            optimiser.zero_grad()
            (1 - model(X)[:, 0] * y).relu().square().mean().backward()
            optimiser.step()
        torch.testing.assert_close(tfpaper.load(key).weights, dict(model.named_parameters()))
    with pytest.raises(ValueError, match="start has seed = 0, and a run here has 1"):
        tfpaper.results("sparse/high-dimensions", start=first.key[0], **own)


def test_one_more_epoch_takes_up_the_batches_where_they_were():
    def run(**given):
        return tfpaper.results("sparse/high-dimensions", **SPARSE | given).iloc[0]

    assert run(epochs=1, start=run(epochs=3).key).test_loss == run(epochs=4).test_loss


def test_weights_in_bfloat16_are_stored_and_loaded_exactly(monkeypatch):
    monkeypatch.setenv("TFPAPER_BOOK", str(book := small_book()))
    recipe = SCHEDULED.replace("LazyLinear(1)", "Linear(1, 1, dtype=torch.bfloat16)")
    with (book / "book/line_plan.py").open("a") as module:
        module.write(recipe.replace("randn(4, 1)", "randn(4, 1).bfloat16()"))
    found = tfpaper.results("line", steps=5, rates=0.1, seeds=0).iloc[0]
    bias = tfpaper.load(found.key).bias
    assert bias.dtype == torch.bfloat16 and bias.item() == found.error
