"""A group that moves: the Bayes rule, the linear limit, the models, and claims B20 and B21."""

import numpy as np
import pytest
import torch
from conftest import claims
from evidence import VERDICTS, made_up
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import multivariate_normal
from tfpaper.book.sparse import moving_models, moving_runs, other_tasks

from tfpaper import sparse
from tfpaper.runs.recipe import Inputs
from tfpaper.sparse import variants

V_STAR = np.array([0.6, 0, 0.8])


def examples(n, D, seed=0, shift=3):
    return variants.moving(np.random.default_rng(seed), n, D, V_STAR, 1, 0.5, shift)


def test_the_bayes_rule_weighs_each_group_by_the_density_of_the_whole_example():
    (X, _), mean = examples(5, 4), 3 * 0.5 * variants.mark(V_STAR)
    for x, found in zip(X, moving_models.bayes(X, V_STAR, mean / 0.5**2), strict=True):
        means = (np.outer(marked, mean).ravel() for marked in np.eye(4))
        densities = np.array([multivariate_normal(m, 0.5**2).pdf(x.ravel()) for m in means])
        assert found == pytest.approx(densities @ np.sign(x @ V_STAR) / densities.sum())


@given(st.integers(2, 9), st.integers(0, 99), st.floats(0, 2))
def test_the_sum_of_all_groups_meets_the_linear_limit_and_no_other_rule_passes_it(D, seed, spread):
    (X, y), rng = examples(20_000, D, seed), np.random.default_rng(seed)
    w = V_STAR * (1 + spread * rng.normal(size=(D, 1))) + spread * rng.normal(size=(D, 3)) / 9
    f = np.einsum("njd,jd->n", X, w) + spread * rng.normal() / 9
    limit, chance = moving_models.linear_limit(D), 4 * 0.5 / len(y) ** 0.5
    assert np.mean(np.sign(X.sum(1) @ V_STAR) == y) == pytest.approx(limit, abs=chance)
    assert np.mean(np.sign(f) == y) < limit + chance


def recipe(**changes):
    sizes = {"n": 200, "D": 8, "d": 3, "shift": 6, "steps": 64, "n_test": 500}
    return moving_runs.MovingRecipe(moving_runs.Moving(seed=0, **sizes | changes), Inputs(), "cpu")


@pytest.mark.parametrize("method", ["one query", "by hand"])
def test_a_method_needs_the_mark(method):
    marked, unmarked = recipe(), recipe(shift=0)
    assert sparse.evaluate(marked.fitted(method), *marked.held_out())["accuracy"] > 0.9
    assert sparse.evaluate(unmarked.fitted(method), *unmarked.held_out())["accuracy"] < 0.7


@pytest.mark.parametrize("method", moving_models.METHODS)
def test_no_method_sees_the_test_examples(method, monkeypatch):
    own, splits = recipe(n=20, steps=2), []
    drawn = own._drawn
    monkeypatch.setattr(own, "_drawn", lambda split, n: splits.append(split) or drawn(split, n))
    own.fitted(method)
    assert sorted(splits) == ["train", "validation"]


@pytest.mark.parametrize(("d", "D"), [(2, 4), (5, 3)])
def test_added_tags_give_model_2_2_on_the_sums(d, D):
    model, rng = other_tasks.AddedTags(d, D).double(), np.random.default_rng(0)
    W, v = rng.normal(size=model.W.shape), rng.normal(size=model.v.shape)
    model.W.data, model.v.data = torch.tensor(W), torch.tensor(v)
    X, Z = rng.normal(size=(1, D, d)), np.zeros((max(d, D), D))
    Z[:d] += X[0].T
    Z[:D] += sparse.encodings(D)
    S = np.exp(Z.T @ W @ Z)
    assert model(torch.tensor(X)).item() == pytest.approx(v @ Z @ (S / S.sum(0)).sum(1), rel=1e-4)


@pytest.mark.parametrize(
    ("name", "rival", "score", "verdict"),
    [
        ("B20", "set network", 0.879, VERDICTS[0]),
        ("B20", "set network", 0.881, VERDICTS[1]),
        ("B20", "MLP", 0.881, VERDICTS[2]),
        ("B21", "by hand", 0.879, VERDICTS[0]),
        ("B21", "by hand", 0.881, VERDICTS[2]),
    ],
)
def test_a_claim_turns_on_its_margin_and_its_control_fails(name, rival, score, verdict):
    scores = dict.fromkeys(moving_models.METHODS, 0.5) | {
        "one query": 0.9,
        "Bayes": 1,
        rival: score,
    }
    metrics = {f"{method}/accuracy": own for method, own in scores.items()}
    found = getattr(claims, name)(made_up("sparse/moving", lambda r: metrics, panel="common"))
    assert found.verdict == verdict and list(found.controls.values()) == [VERDICTS[2]]
