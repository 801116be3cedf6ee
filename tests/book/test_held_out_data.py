"""Test data choose nothing: spoiling them changes the scores, and no weight, rate or choice.

The contests and the ladder have their own such tests, beside their others.
"""

import sys

import numpy as np
import pytest
from conftest import ROOT
from tfpaper.book.sparse import few_examples

from tfpaper import plans, streams
from tfpaper.pca import baselines, data
from tfpaper.plans import notebooks
from tfpaper.runs.loop import Loop
from tfpaper.runs.recipe import Inputs, recipe_of

SMALL = {"steps": 3, "n_test": 16, "seeds": 0, "layers": 1}
LEARNER = SMALL | {"tied_layers": 2, "panels": "final", "N": 4, "D": 3, "k": 2}
NEW_TASK = {"steps": 30, "passes": 3, "samples": 16, "n_test": 64, "seeds": 0, "margin": 0}
IMAGES = {"train_images": 4, "test_images": 8, "epochs": 2, "grid": 2, "j_star": 1}
CASES = {  # a chapter, its parameters, which of its runs, and the scores that must change
    "eigenvalues": ("pca/eigenvalues", SMALL | {"panels": "dimension"}, 0, ["error", "trace/error", "constant/error"]),
    "eigenvectors": ("pca/eigenvectors", SMALL, 0, ["cosine", "constant/cosine", "longest/abs_cosine"]),
    "a fixed set": ("pca/bounds", {"steps": 3, "n_test": 16}, 0, ["test_loss"]),
    "tied learner": ("pca/learning-pca", LEARNER, 0, ["abs_cosine"]),
    "spectra": ("pca/real-tables", {"panels": "looped", "loop_steps": 4, "loop_rank": 6}, 0, ["test_loss"]),
    "gaps": ("pca/depth", {"depths": 2, "steps": 4, "rank": 12, "n_test": 4}, 0, ["test_loss"]),
    "selection": ("sparse/selection", {"steps": 5}, 0, ["test_loss"]),
    "other task": ("sparse/moving", {"panels": "tasks", "epochs": 5}, 2, ["test_loss"]),
    "transfer": ("sparse/transfer", NEW_TASK, 0, ["test_loss"]),
    "CIFAR-10": ("sparse/cifar", IMAGES, 0, ["test_loss"]),
    "clean images": ("sparse/cifar", IMAGES, 1, ["test_loss"]),
    "noisy grid": ("sparse/cifar", IMAGES, 2, ["test_loss"]),
}  # fmt: skip


def spec_of(chapter, given, index=0):
    return list(plans.make_plan(chapter, given, {}).runs())[index].spec


def spoil(monkeypatch, word):
    """From now on, the book's streams whose names hold the word give other numbers."""

    def spoilt(seed, name, index=0):
        return streams.stream(seed, f"spoilt/{name}" if word in name else name, index)

    for name, module in list(sys.modules.items()):
        if name.startswith("tfpaper.") and module is not streams and "stream" in vars(module):
            monkeypatch.setattr(module, "stream", spoilt)


def pixels(seed_of_test):
    sizes = {"train": (0, 8), "test": (seed_of_test, 16)}
    return Inputs(
        {
            split: np.random.default_rng(seed).integers(256, size=(n, 3, 32, 32), dtype="u1")
            for split, (seed, n) in sizes.items()
        }
    )


@pytest.mark.parametrize("case", CASES)
def test_spoilt_test_data_change_the_scores_and_no_weight(case, monkeypatch):
    *run, scores = CASES[case]
    before = Loop(spec := spec_of(*run), pixels(1), "cpu").advance()
    spoil(monkeypatch, "test")
    after = Loop(spec, pixels(2), "cpu").advance()
    assert before.weights and before.first_losses == after.first_losses
    np.testing.assert_equal(before.weights, after.weights)
    assert all(before.metrics[name] != after.metrics[name] for name in scores)


def test_every_kind_that_is_scored_on_test_data_has_a_case():
    runs = (r for name in notebooks.chapters(ROOT) for r in plans.make_plan(name, {}, {}).runs())
    kinds = {run.spec.kind for run in runs if run.spec.trains}
    elsewhere = {"sparse-contest", "sparse-deeper", "sparse-few-examples", "sparse-sample-size"}
    elsewhere |= {"sparse-contest-by-sign", "sparse-moving"}
    no_test_data = {"sparse-population", "sparse-blocks", "sparse-search"}
    assert kinds - elsewhere - no_test_data == {spec_of(*case[:3]).kind for case in CASES.values()}


@pytest.mark.parametrize("target", [data.eigenvalues, data.eigenvectors])
def test_a_control_is_fitted_on_its_training_data_alone(target):
    train, other, test = (data.gaussian(np.random.default_rng(s), 50, 6, 4) for s in range(3))

    def guesses(fitted_on, X):
        rng = np.random.default_rng(0)
        return dict(baselines.controls(fitted_on, target(fitted_on, 2), X, centre=True, rng=rng))

    whole, refitted = guesses(train, test), guesses(other, test)
    beside_others = guesses(train, np.concatenate([test[:1], 9 * other[1:]]))
    for name, guess in whole.items():
        np.testing.assert_allclose(guess[0], beside_others[name][0])
        assert np.allclose(guess, refitted[name]) == (name not in ("constant", "trace"))


@pytest.mark.parametrize("learner", few_examples.LEARNERS + few_examples.REPEATED)
def test_validation_data_tune_the_new_task_s_learners_and_test_data_score_them(
    learner, monkeypatch
):
    spec = spec_of("sparse/transfer", NEW_TASK | {"panels": "few-examples"})

    def outcome():
        recipe = recipe_of(spec)(spec, Inputs(), "cpu")
        weights = [w.tolist() for model in recipe.chosen(learner) for w in model.weights.values()]
        return weights, recipe.compute(spec.learners.index(learner))[0].tolist()

    weights, scores = outcome()
    spoil(monkeypatch, "test")
    same, others = outcome()
    assert same == weights and others != scores
    spoil(monkeypatch, "validation")
    assert outcome()[0] != weights


def test_the_tuned_learners_see_the_examples_of_figure_3():
    figure, few = (
        spec_of("sparse/transfer", NEW_TASK | {"panels": x}) for x in ("transfer", "few-examples")
    )
    expected = Loop(figure, Inputs(), "cpu").advance()
    recipe = recipe_of(few)(few, Inputs(), "cpu")
    model = recipe._pretrained()
    for X, y in zip(*(part.split(1) for part in recipe.data["train"]), strict=True):
        model.step(X, y, figure.eta)
    np.testing.assert_allclose(model.v, expected.weights["v"], atol=1e-7)


def test_the_step_of_theorem_3_2_s_learners_is_tuned_on_another_task(monkeypatch):
    spec = spec_of(
        "sparse/transfer", {"panels": "sample-size", "sizes": "2,3,4", "n_test": 200}, 10
    )
    assert spec.learner == "logistic"
    before = Loop(spec, Inputs(), "cpu").advance().arrays
    spoil(monkeypatch, "task")
    after = Loop(spec, Inputs(), "cpu").advance().arrays
    assert (before["multiple"] == after["multiple"]).all() and (
        before["tuned"] != after["tuned"]
    ).all()
