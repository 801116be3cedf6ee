"""The mathematics and the claims of the chapters on real tables and on the lasso."""

import sys
from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import claims
from hypothesis import given
from hypothesis import strategies as st
from test_claims import VERDICTS, made_up, published
from tfpaper.book.sparse import contest

from tfpaper import plans
from tfpaper.pca.data import random_spectra
from tfpaper.pca.learners import Tied
from tfpaper.pca.power import power_method, repeated_squaring
from tfpaper.runs.loop import Loop
from tfpaper.runs.recipe import Inputs, recipe_of
from tfpaper.sparse.baselines import Logistic, group_lasso

seeds = st.integers(0, 10**6)


@given(seeds, st.sampled_from([(9, 4), (4, 9), (5, 5)]), st.integers(0, 2))
def test_the_model_on_singular_values_is_the_whole_model(seed, shape, unscaled):
    rng, model = np.random.default_rng(seed), Tied(2, 3, 2, 5, unscaled).double()
    model.initialise(rng)
    U, s, Vt = torch.linalg.svd(X := torch.tensor(rng.normal(size=(3, *shape))), False)
    assert model.outputs(X).abs().max() > 1e-3
    torch.testing.assert_close(model.outputs(X), U @ (model.outputs(s[..., None], True) * Vt))


def test_the_tied_model_forms_no_matrix_of_rows_against_rows():
    assert Tied(1, 1, 1, 1)(torch.ones(1, 10**6, 2)).shape == (1, 10**6, 1, 2)  # 4 TB if it did


@given(seeds)
def test_spectra_keep_to_their_ratios(seed):
    spectra = random_spectra(np.random.default_rng(seed), 200, 6, 0.01, 0.9)
    ratios = (spectra[:, 1:] / spectra[:, :-1]) ** 2
    assert 0.01 <= ratios.min() < 0.02 and 0.89 < ratios.max() <= 0.9


@given(seeds, st.integers(0, 4))
def test_squaring_takes_the_power_methods_steps(seed, squarings):
    rng = np.random.default_rng(seed)
    X, starts = rng.normal(size=(2, 5, 9)), rng.normal(size=(2, 3, 5))
    expected = power_method(X @ X.mT, starts, 2**squarings)[1]
    np.testing.assert_allclose(repeated_squaring(X @ X.mT, starts, squarings), expected, atol=1e-8)


def test_a_run_on_spectra_resumes_exactly_and_ends_at_its_best(monkeypatch):
    given = {"panels": "looped", "loop_steps": 60, "loop_rank": 6}
    spec = next(plans.make_plan("pca/real-tables", given, {}).runs()).spec
    whole, record = Loop(spec, Inputs(), "cpu").advance(), None
    while record is None or record.status == "running":
        record = Loop(spec, Inputs(), "cpu").advance(record, seconds=0)
    assert record.metrics == whole.metrics

    trainer = recipe_of(spec)(spec, Inputs(), "cpu").trainer
    best = trainer.model.qkv.detach().clone()
    for score in (1, 2):
        trainer.remember(torch.tensor(score))
        trainer.step([[1, 0.5]], ())
    assert not trainer.model.qkv.equal(best)
    trainer.recall_best()
    assert trainer.model.qkv.equal(best)


@given(seeds)
def test_the_lasso_with_an_intercept_meets_its_optimality_conditions(seed):
    X, y, _ = contest.correlated_groups(80, 4, 2, 0.3, np.random.default_rng(seed))
    X, y = torch.tensor(X - X.mean(0)), torch.tensor(np.where(np.arange(80) < 25, 1, y))
    model = group_lasso(X, y, 0.05, 300, intercept=True)
    w, b = model.w.view(4, 2).requires_grad_(), model.b.requires_grad_()
    loss = torch.nn.functional.softplus(-y * ((X * w).sum((1, 2)) + b)).mean()
    to_w, to_b = torch.autograd.grad(loss, [w, b])
    kept = w.norm(dim=1) > 0
    assert to_b.abs() < 1e-4 and (to_w[~kept].norm(dim=1) <= 0.0501).all()
    assert (to_w + 0.05 * torch.nn.functional.normalize(w))[kept].abs().max() < 1e-4


def test_correlated_groups_and_the_refitted_lasso():
    X, y, j_star = contest.correlated_groups(20_000, 3, 1, 0.6, np.random.default_rng(1))
    np.testing.assert_allclose(np.cov(X[..., 0].T), 0.6 + 0.4 * np.eye(3), atol=0.03)
    assert abs(np.mean(y * np.sign(X[:, j_star - 1, 0]))) == 1
    X, y = torch.tensor(X[:200]).float(), torch.tensor(y[:200]).float()
    *_, loosest = contest.lasso_then_one_group(X, y)
    assert loosest.w.nonzero().flatten().tolist() == [j_star - 1]
    assert {len(list(method(X[:20], y[:20]))) for method in contest.METHODS.values()} == {9}


@pytest.mark.parametrize(("missed", "verdict"), list(zip([0, 2, 3], VERDICTS, strict=True)))
def test_real_tables_can_get_each_verdict(missed, verdict):
    module = plans.module("pca/real-tables")
    kinds = module.TRAINED, module.RANDOM, module.ONES
    rows = [
        (kind, seed, passes, table, 0.989 if passes == 1 and table < lacking else 0.991)
        for kind, lacking in zip(kinds, (missed, 7, 5), strict=True)
        for seed, passes, table in product(range(3), (1, 2), range(10))
    ]
    scores = pd.DataFrame(rows, columns=["block", "seed", "passes", "table", "lowest"])
    runs = made_up(
        "pca/real-tables", lambda r: {"unchanged_loss": 1, "parameters": 1}, design="looped"
    )
    found = claims.B2(runs, scores)
    assert found.verdict == verdict and "an untrained block does it in 2 passes" in found.notes
    assert found.measured["by_the_best_untrained_random_block"] == [3, 10]
    assert set(found.controls.values()) == {"not reproduced"}


def test_the_block_of_ones_needs_no_training_to_solve_the_real_tables():
    module = plans.module("pca/real-tables")
    ones = module.blocks(published("pca/real-tables", design="looped"), 0)[module.ONES, 0]
    solved = module.on_tables({(module.ONES, 0): ones}, [1, 2]).groupby("passes").lowest.min()
    assert solved[1] < 0.99 < solved[2]


@pytest.mark.parametrize(("name", "rival"), [("B3", "lasso"), ("B10", "refitted lasso")])
@pytest.mark.parametrize(("once", "verdict"), list(zip([0.89, 0.91, 2], VERDICTS, strict=True)))
def test_each_rival_can_give_each_verdict_whatever_the_other_does(name, rival, once, verdict):
    def fill(r):
        scores = dict.fromkeys(contest.METHODS, 0.95) | {"attention": 0.9}
        scores[rival] = once if r.n == 25 else 0.89
        return {f"{method}/accuracy": x for method, x in scores.items()}

    found = getattr(claims, name)(made_up("sparse/against-the-lasso", fill, panel=["n", "D", "d"]))
    assert found.verdict == verdict and len(found.rows) == 9  # the common setting counts once


def test_the_accuracy_without_selection_is_that_of_the_summed_groups():
    runs = published("sparse/against-the-lasso", panel="correlation", value=0.5)
    (uniform,) = claims.B3.controls["uniform attention at its best"](runs)
    X, _, j_star = contest.correlated_groups(100_000, 8, 1, 0.5, np.random.default_rng(0))
    agree = np.mean(np.sign(X.sum(1)) == np.sign(X[:, j_star - 1]))
    assert uniform.mean("attention/accuracy") == pytest.approx(agree, abs=0.005)


def test_tuning_takes_the_best_candidate_and_among_equals_the_least_loss():
    X, y = torch.tensor([[[1.0]], [[-2.0]]]), torch.tensor([1.0, -1.0])
    candidates = [Logistic(1, 1) for _ in range(5)]
    for model, weight in zip(candidates, [-1, 1, torch.nan, 3, 0], strict=True):
        model.w += weight
    assert contest.tuned(candidates, X, y) is candidates[3]


def test_a_trial_tunes_on_examples_that_it_neither_trains_nor_tests_on(monkeypatch):
    given = {"panels": "n", "ns": 8, "D": 2, "d": 1, "n_test": 6}
    spec = next(plans.make_plan("sparse/against-the-lasso", given, {}).runs()).spec
    recipe = recipe_of(spec)(spec, Inputs(), "cpu")
    module, seen = sys.modules[type(recipe).__module__], {}

    def spy(name, result):
        def call(*arguments):
            seen[name] = set(arguments[-2].flatten().tolist())
            return result

        return call

    monkeypatch.setattr(
        module, "METHODS", {"lasso": lambda *data: iter([spy("train", Logistic(1, 2))(*data)])}
    )
    monkeypatch.setattr(module, "tuned", spy("tune", Logistic(1, 2)))
    monkeypatch.setattr(module, "evaluate", spy("test", {"accuracy": 1, "loss": 0}))
    recipe.step(0)
    assert [len(seen[name]) for name in ("train", "tune", "test")] == [16, 8, 12]
    assert len(set.union(*seen.values())) == 36
