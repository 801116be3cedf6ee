"""The mathematics and the claims of the chapter on the lasso."""

import numpy as np
import pytest
import torch
from conftest import claims
from evidence import VERDICTS, made_up, published
from hypothesis import given
from hypothesis import strategies as st
from tfpaper.book.sparse import contest, lassos

from tfpaper import plans
from tfpaper.runs.recipe import Inputs
from tfpaper.sparse.baselines import Logistic, group_lasso

seeds = st.integers(0, 10**6)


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


def test_correlated_groups():
    X, y, j_star = contest.correlated_groups(20_000, 3, 1, 0.6, np.random.default_rng(1))
    np.testing.assert_allclose(np.cov(X[..., 0].T), 0.6 + 0.4 * np.eye(3), atol=0.03)
    assert abs(np.mean(y * np.sign(X[:, j_star - 1, 0]))) == 1


def centred(seed, n=80, D=4, d=2):
    X, y, j_star = contest.correlated_groups(n, D, d, 0.3, np.random.default_rng(seed))
    return torch.tensor(X - X.mean(0)), torch.tensor(y), j_star


@given(seeds)
def test_lassos_that_are_solved_together_equal_the_library_s_on_scaled_groups(seed):
    (X, y, _), scales = centred(seed), np.array([[1, 1, 1, 1], [0.5, 0, 1, 0.2]])
    together = lassos.group_lassos(X, y, np.array([0.05, 0.01]), scales, 30)
    for model, penalty, scale in zip(together, (0.05, 0.01), torch.tensor(scales), strict=True):
        alone = group_lasso(X * scale[:, None], y, penalty, 30, intercept=True)
        torch.testing.assert_close(model(X), alone(X * scale[:, None]))


def test_a_path_starts_at_half_the_penalty_that_keeps_no_group(monkeypatch):
    X, y, _ = centred(0)
    monkeypatch.setattr(lassos, "SHARES", np.array([1.02, 0.98, *lassos.SHARES[:7]]))
    for scales in (1, np.array([0.3, 0.1, 0.2, 0.4])):
        above, below, *_ = lassos.path(X, y, scales)
        assert not above.w.any() and np.count_nonzero(lassos.group_lengths(below)) == 1


def test_each_remedy_undoes_shrinkage_in_its_own_way():
    X, y, j_star = centred(3, n=40)
    plain, relaxed = (method(X, y, list) for method in (lassos.lasso, lassos.relaxed))
    for first, again in zip(
        *(map(lassos.group_lengths, x[:4]) for x in (plain, relaxed)), strict=True
    ):
        assert not again[first == 0].any() and again.max() > 1.5 * first.max()
    assert (lassos.group_lengths(lassos.refitted(X, y, list)[-1]) > 0).tolist() == [
        j == j_star for j in range(1, 5)
    ]

    # At the adaptive lasso's optimum, a kept group's gradient is as long as its own penalty.
    first, model = lassos.group_lengths(plain[4]), lassos.adaptive(X, y, lambda models: models[4])
    pull = model.gradients(X, y)[1]["w"].view(4, 2).norm(dim=1).numpy()
    entry = torch.einsum("n,njd->jd", y - y.mean(), X).norm(dim=1).numpy() / 80
    kept, penalty = lassos.group_lengths(model) > 0, (entry * first).max() / 32
    np.testing.assert_allclose((pull * first)[kept], penalty, rtol=0.02)
    assert ((pull * first)[~kept] < penalty).all() and kept.sum() < np.count_nonzero(first)


@pytest.mark.parametrize("name", contest.METHODS)
def test_each_method_offers_nine_candidates_even_for_one_class(name):
    X, offered = centred(0, n=8)[0].float(), []

    def choose(models):
        offered.append(list(models))
        return offered[-1][0]

    contest.METHODS[name](X, torch.ones(8), choose)
    assert {len(models) for models in offered} == {9}
    assert all(model(X).isfinite().all() for model in offered[-1])


def made_up_contest(scores):
    def fill(r):
        found = dict.fromkeys(contest.METHODS, 0.95) | {"attention": 0.9} | scores(r)
        return {f"{method}/accuracy": x for method, x in found.items()}

    return made_up("sparse/against-the-lasso", fill, {"seeds": "0-2"}, panel=["n", "D", "d"])


@pytest.mark.parametrize(
    ("once", "usual", "verdict"),
    [*zip([0.89, 0.91, 2], [0.89] * 3, VERDICTS, strict=True), (0.896, 0.896, "not reproduced")],
)
def test_the_plain_lasso_can_give_each_verdict_whatever_the_others_do(once, usual, verdict):
    found = claims.B3(made_up_contest(lambda r: {"lasso": once if r.n == 25 else usual}))
    assert found.verdict == verdict and len(found.rows) == 9  # the common setting counts once


@pytest.mark.parametrize(
    ("rivals", "verdict"),
    list(zip([(0.894, 0.894), (0.894, 0.896), (0.896, 0.91)], VERDICTS, strict=True)),
)
@pytest.mark.parametrize("order", [1, -1])
def test_the_strong_lassos_can_give_each_verdict(rivals, verdict, order):
    scores = dict(zip(("relaxed lasso", "adaptive lasso"), rivals[::order], strict=True))
    assert claims.B10(made_up_contest(lambda r: scores)).verdict == verdict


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


@pytest.mark.parametrize("data", ["gaussian", "breast-cancer"])
def test_spoiling_a_trial_s_test_data_changes_its_scores_and_no_model(data, monkeypatch):
    sizes = {"n": 20, "D": 3, "d": 2, "correlation": 0, "trials": 1, "n_test": 50}
    methods = [*contest.METHODS, contest.ORACLE][: 7 if data == "gaussian" else 6]
    spec = contest.Contest(seed=0, data=data, methods=methods, **sizes)
    examples, tuned = contest.ContestRecipe._examples, contest.tuned
    monkeypatch.setattr(lassos, "CANDIDATES", 5)
    monkeypatch.setattr(lassos, "SHARES", lassos.SHARES[:5])

    def trial(spoilt):
        chosen = []

        def with_spoilt_rows(self, rng):
            X, y, j_star = examples(self, rng)
            X[spoilt] = 3 * X[spoilt][::-1]
            return X, y, j_star

        def recorded(*candidates, **validation):
            model = tuned(*candidates, **validation)
            chosen.extend(torch.cat([w.flatten() for w in model.weights.values()]).tolist())
            return model

        monkeypatch.setattr(contest.ContestRecipe, "_examples", with_spoilt_rows)
        monkeypatch.setattr(contest, "tuned", recorded)
        rows = contest.ContestRecipe(spec, Inputs(), "cpu").compute(0)[0]
        return chosen, rows[:, 0], rows[:, 1:3].tolist()

    (weights, scores, groups), (after, spoilt, same) = trial(slice(0)), trial(slice(30, None))
    assert after == weights and same == groups and (spoilt < scores).all()
    assert trial(slice(20, 30))[0] != weights  # the validation data do choose


def test_the_specs_of_earlier_contests_are_read_and_keep_their_keys():
    sizes = {"n": 200, "d": 4, "D": 8, "correlation": 0.0, "trials": 1, "n_test": 2000}
    described = {"kind": "sparse-contest", "recipe": 1, "seed": 2, "data": "gaussian", **sizes}
    earlier = plans.stored_spec(described)
    assert earlier.described() == described and len(earlier.methods) == 4
    today = plans.make_plan("sparse/against-the-lasso", {}, {}).runs()
    assert earlier.key not in {run.spec.key for run in today}


def test_the_candidates_of_descent_are_its_doubling_steps():
    taken = []
    snapshots = contest._snapshots(taken, (taken.append(t) for t in range(10**4)), first=4)
    assert [*map(len, snapshots)] == [4, 8, 16, 32, 64, 128, 256, 512, 1024]
