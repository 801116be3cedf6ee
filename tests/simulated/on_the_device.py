"""Tests that need the simulated device. `test_simulated.py` runs them in a process of their own."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import second_device
import torch
from first_steps import first_steps
from second_device import ASYNC_COPY, DEVICE, counting

from tfpaper import locations, plans
from tfpaper.plans import notebooks
from tfpaper.report import stamps
from tfpaper.report.results import Runs
from tfpaper.runs import gpus, machine
from tfpaper.runs.loop import Loop
from tfpaper.runs.recipe import Inputs, recipe_of
from tfpaper.runs.replay import replay
from tfpaper.runs.stored import with_weights

SMALL = {"steps": 4, "n_test": 8}
LEARNER = SMALL | {"tied_layers": 2, "layers": 1, "seeds": 0}
LADDER = SMALL | {"n": 9, "ns": 9, "new_samples": 2, "few": 4, "etas": 0.1, "seeds": 0}
IMAGES = {"train_images": 4, "test_images": 2, "epochs": 2, "grid": 2, "j_star": 1, "batch_size": 4}
CASES = {  # a chapter, its parameters, and which of its runs
    "eigenvalues": ("pca/eigenvalues", SMALL | {"panels": "dimension"}, 0),
    "eigenvectors": ("pca/eigenvectors", SMALL, 0),
    "a fixed set": ("pca/bounds", SMALL, 0),
    "on images": ("pca/real-data", SMALL | {"panels": "eigenvectors"}, 1),
    "plain learner": ("pca/learning-pca", LEARNER, 0),
    "Muon": ("pca/learning-pca", LEARNER, 2),
    "tied learner": ("pca/learning-pca", LEARNER | {"panels": "final"}, 0),
    "learner on images": ("pca/learning-pca", LEARNER | {"panels": "images"}, 1),
    "spectra": ("pca/real-tables", {"panels": "looped", "loop_steps": 4, "loop_rank": 6}, 0),
    "gaps": ("pca/depth", SMALL | {"depths": 2, "rank": 12}, 0),
    "selection": ("sparse/high-dimensions", {"d": 3, "D": 4, "j_star": 2, "n": 99, "epochs": 2}, 0),
    "transfer": ("sparse/transfer", {"steps": 2, "samples": 3, "n_test": 8}, 0),
    "CIFAR-10": ("sparse/cifar", IMAGES, 0),
    "logistic": ("sparse/cifar", IMAGES, 2),
    "full blocks": ("sparse/deeper", LADDER, -1),
    "the paper's model, tuned": ("sparse/deeper", LADDER, 13),
    "added tags": ("sparse/moving", {"panels": "tasks", "epochs": 2, "n_test": 8, "seeds": 0}, -1),
    "blocks": ("sparse/dynamics", {"panels": "blocks", "long_steps": 10, "samples": 8}, 0),
}


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def spec_of(chapter, given, index=0):
    return list(plans.make_plan(chapter, given, {}).runs())[index].spec


def inputs_of(spec):
    """Random pixels stand in for the images."""
    rng = np.random.default_rng(0)
    shapes = {"pixels": (40, 5, 5), "train": (8, 3, 32, 32), "test": (4, 3, 32, 32)}
    pixels = {name: rng.integers(256, size=size, dtype=np.uint8) for name, size in shapes.items()}
    source = spec.needs and Loop(spec.needs, Inputs(), DEVICE).advance()
    return with_weights(Inputs(pixels), spec, source)


def test_every_recipe_that_may_go_to_a_gpu_has_a_case():
    chapters = notebooks.chapters(locations.book())
    runs = (run for name in chapters for run in plans.make_plan(name, {}, {}).runs())
    kinds = {run.spec.kind for run in runs if gpus.devices_for(run.spec, "cuda") == [DEVICE]}
    assert kinds == {spec_of(*case).kind for case in CASES.values()}


@pytest.mark.parametrize("case", CASES)
def test_it_trains_resumes_evaluates_and_replays(case):
    inputs = inputs_of(spec := spec_of(*CASES[case]))
    whole = Loop(spec, inputs, DEVICE).advance()
    assert whole.status == "finished" and whole.provenance["hardware"] == "Simulated GPU"
    assert replay(whole, spec, inputs) == []
    resumed = Loop(spec, inputs, DEVICE).advance(seconds=0)
    if resumed.status == "running":
        assert resumed.provenance["resumes"]
        resumed = Loop(spec, inputs, DEVICE).advance(resumed)
    np.testing.assert_equal(*(vars(replace(one, provenance={})) for one in (resumed, whole)))


@pytest.mark.parametrize("case", [name for name in CASES if "images" not in name])
def test_no_step_waits_for_the_device(case):
    spec = spec_of(*CASES[case])
    recipe = recipe_of(spec)(spec, inputs_of(spec), DEVICE)
    with counting() as events:
        losses = [recipe.step(t) for t in range(spec.total_steps)]
    assert {event for event in events if event[0] != ASYNC_COPY} == set()
    with counting() as events:
        float(losses[0])
    assert events  # the count does see a wait


@pytest.mark.parametrize("switch", ["old", "new"])
def test_a_recorded_run_ignores_tf32_and_gives_the_setting_back(switch):
    spec, matmul = spec_of(*CASES["eigenvectors"]), torch.backends.cuda.matmul
    exact = Loop(spec, Inputs(), DEVICE).advance()
    with machine.repeatable():  # only to undo what follows
        if switch == "old":
            torch.set_float32_matmul_precision("high")
        else:
            matmul.fp32_precision = "tf32"
        rounded = float(recipe_of(spec)(spec, Inputs(), DEVICE).step(0))
        assert Loop(spec, Inputs(), DEVICE).advance().first_losses == exact.first_losses
        assert matmul.fp32_precision == "tf32" and rounded != exact.first_losses[0]


def test_a_model_with_dropout_passes_its_replay_and_is_still_checked():
    layers = "nn.Flatten(), nn.Linear(N * D, 9), nn.Dropout(), nn.Linear(9, k)"
    Path("drops.py").write_text(
        f"from torch import nn\ndef f(N, D, k): return nn.Sequential({layers})"
    )
    spec = spec_of("pca/eigenvalues", SMALL | {"model": "drops:f"})
    record, on_cpu = (Loop(spec, Inputs(), where).advance() for where in (DEVICE, "cpu"))
    assert record.first_losses != on_cpu.first_losses and replay(record, spec, Inputs()) == []
    assert replay(replace(on_cpu, first_losses=record.first_losses), spec, Inputs())
    record.metrics["error"] *= 2
    assert "error was" in replay(record, spec, Inputs())[0]


def test_a_run_that_moved_names_both_devices():
    plan = plans.make_plan("pca/eigenvalues", SMALL, {})
    run = next(plan.runs())
    begun = Loop(run.spec, Inputs(), DEVICE).advance(seconds=0)
    record = Loop(run.spec, Inputs(), "cpu").advance(begun)
    assert "cudalike + cpu (Simulated GPU + " in stamps.stamp(plan, Runs([(run, record)]), 0)


CHAPTERS = notebooks.chapters(locations.book())


@pytest.mark.parametrize(
    "name", [name for name, path in CHAPTERS.items() if "chapter.device" in path.read_text()]
)
def test_a_chapter_s_own_loops_run_on_the_device(name):
    names, before = {}, second_device._events.total()
    for cell in first_steps(CHAPTERS[name]).cells:
        if cell.cell_type == "code":
            exec(cell.source, names)
        if "parameters" in cell.metadata.get("tags", []):
            names.update(device="cuda", profile="quick")
    assert second_device._events.total() > before
