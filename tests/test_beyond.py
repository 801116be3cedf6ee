"""The mathematics and the claims of the chapters on real tables and on the lasso."""

import sys

import numpy as np
import pytest
import torch
from conftest import claims
from hypothesis import given
from hypothesis import strategies as st
from test_claims import VERDICTS, made_up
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
    metrics = {"unchanged_loss": 1, "parameters": 1}
    for table, rank in np.ndindex(10, 8):
        wrong = rank == 4 or (rank == 3 and table < missed)
        metrics[f"{table}/abs_cosine_{rank + 1}"] = 0.989 if wrong else 0.991
        metrics[f"{table}/value_error_{rank + 1}"] = 0
    runs = made_up("pca/real-tables", lambda r: metrics, design="looped")
    assert claims.B2(runs).verdict == verdict


@pytest.mark.parametrize(("once", "verdict"), list(zip([0.89, 0.91, 2], VERDICTS, strict=True)))
def test_the_contest_can_get_each_verdict(once, verdict):
    def fill(r):
        scores = {"attention": 0.9, "lasso": 0.8, "refitted lasso": once if r.n == 25 else 0.89}
        return {f"{k}/{name}": x for k, x in scores.items() for name in ("accuracy", "found")}

    runs = made_up("sparse/against-the-lasso", fill, panel=["n", "D", "d"])
    assert claims.B3(runs).verdict == verdict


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
