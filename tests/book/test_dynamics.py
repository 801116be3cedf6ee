"""The reduced dynamics against the full model, and the integrals against closed forms."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tfpaper.book.sparse import asymptotics, dynamics_plan, population, sample_size
from tfpaper.book.sparse.expectation import population_step
from tfpaper.book.sparse.sample_size import counts, group_lasso, online, samples_needed
from tfpaper.book.sparse.symmetry import block_shares, odd_size

from tfpaper import plans
from tfpaper.report import kernel
from tfpaper.runs.recipe import Inputs
from tfpaper.sparse import Logistic, Transformer, descend, group_sparse


def scores_of(state, D):
    B = np.full((D, D), state.other_other)
    np.fill_diagonal(B, state.other_itself)
    B[0], B[:, 0], B[0, 0] = state.star_other, state.other_star, state.star_star
    return B


def summary(model):
    B = (model.P @ model.W[1:, 1:] @ model.P).numpy()
    others, diagonal = B[1:, 1:], np.eye(model.D - 1, dtype=bool)
    entries = [B[0, 0], B[1:, 0], B[0, 1:], others[diagonal], others[~diagonal]]
    return [float(model.v[0]), float(model.W[0, 0]), *map(np.mean, entries)]


@given(st.sampled_from([3, 4, 9, 60]), st.integers(0, 10**6))
def test_a_reduced_step_is_the_full_step_averaged_over_groups(D, seed):
    rng = np.random.default_rng(seed)
    state = population.State(*rng.normal(size=7) * [0.3, 3, 1, 1, 1, 1, 1])
    xi = population.draw(20, D, 0.5, rng)
    model = Transformer(1, D, dtype=torch.float64)
    inverse = torch.linalg.inv(model.P)
    model.v[0], model.W[0, 0] = state.alpha, state.beta
    model.W[1:, 1:] = inverse @ torch.as_tensor(scores_of(state, D)) @ inverse
    X = torch.as_tensor(xi)[..., None]
    S = model.attention(X).mean(0)
    loss = descend(model, X, torch.ones(20), 0.01)
    following, measures = population.step(state, xi, 0.01)
    tolerance = {"rel": 1e-8, "abs": 1e-9} if D < 16 else {"rel": 2e-3, "abs": 2e-4}  # interpolated
    assert np.subtract(following, state) == pytest.approx(
        np.subtract(summary(model), state), **tolerance
    )
    truth = [loss, S[0].mean(), 1 - S[0].mean(), S[0, 0], S[0, 1:].mean(), S.diag()[1:].mean()]
    assert list(measures) == pytest.approx([float(part) for part in truth], **tolerance)


def test_reduced_dynamics_agree_with_the_full_model_within_their_error_bars():
    D, eta, sigma, steps, replicas = 4, 0.5, 0.5, 30, 8
    assert eta * D * (D + 1) < 16
    full, reduced = [], []
    for rng in map(np.random.default_rng, range(replicas)):
        model = Transformer(1, D, dtype=torch.float64)
        for _ in range(steps):
            drawn = group_sparse(4000, D, np.ones(1), j_star=1, sigma=sigma, rng=rng)
            descend(model, *(torch.as_tensor(part).double() for part in drawn), eta)
        full.append(summary(model))
        reduced.append(population.trajectory(D, eta, sigma, steps, 1000, rng)[-1, :7])
    error = np.sqrt((np.var(full, 0, ddof=1) + np.var(reduced, 0, ddof=1)) / replicas)
    assert (np.abs(np.mean(full, 0) - np.mean(reduced, 0)) < 4 * error).all()
    assert error.max() < 0.01 * np.abs(np.mean(full, 0)).max()  # the bars are tight


def test_the_symmetrised_full_model_follows_the_reduced_one():
    rng, model = np.random.default_rng(0), Transformer(1, 8, dtype=torch.float64)
    for _ in range(10):
        population_step(model, np.ones(1), j_star=1, sigma=0.5, eta=1, samples=8000, rng=rng)
    expected = population.trajectory(8, 1, 0.5, 10, 8000, rng)[-1, :7]
    assert summary(model) == pytest.approx(expected, rel=0.05, abs=0.02)
    assert odd_size(model.weights, 1) == 0


def test_block_shares_of_known_matrices():
    model = Transformer(2, 5, dtype=torch.float64)
    model.W[:2, :2] = torch.diag(torch.tensor([3.0, 4.0]))
    model.W[2:, 2:] = torch.outer(sum(model.P[1] - p for p in model.P), model.P.sum(0))
    shares = block_shares(model, np.array([1.0, 0]), j_star=2)
    assert shares == pytest.approx({"W11_share": 9 / 25, "W22_share": 1})
    assert block_shares(model, np.array([1.0, 0]), 3)["W22_share"] == pytest.approx(1 / 16)


def test_the_first_two_steps_by_quadrature():
    first, second = asymptotics.first_alphas(200, 2, 1 / 3)
    assert first == pytest.approx(2 / 3 / math.sqrt(2 * math.pi), rel=1e-10)
    simulated = population.trajectory(200, 2, 1 / 3, 2, 8000, np.random.default_rng(0))
    assert second == pytest.approx(simulated[2, 0], rel=0.08)
    limit = -2 / 3 * math.sqrt(1e8 / (2 * math.pi))
    assert asymptotics.first_alphas(1e8, 2, 1 / 3)[1] == pytest.approx(limit, rel=1e-3)


def test_the_late_phase_matches_its_closed_form_and_a_literal_loop():
    D, eta, sigma = 6, 0.5, 0.25
    steps, alphas, loss = asymptotics.late_descent(5.0, D, eta, sigma)
    constant = math.sqrt(2 / math.pi) * math.pi**2 / (12 * sigma * D)
    assert loss[-1] * alphas[-1] == pytest.approx(constant, rel=1e-6)
    assert alphas[-1] ** 3 / steps[-1] == pytest.approx(3 * eta * constant, rel=1e-3)
    x, alpha = population.draw(20_000, 3, sigma, np.random.default_rng(0))[:, 0], 5.0
    for _ in range(300):
        alpha += eta * D * np.mean(x / (1 + np.exp(D * alpha * x)))
    assert np.interp(300, steps, alphas) == pytest.approx(alpha, rel=2e-3)


@pytest.mark.parametrize(("D", "eta", "sigma"), [(1024, 2, 1 / 3), (4096, 0.001, 0.25)])
def test_the_steps_to_a_small_loss_match_their_closed_form(D, eta, sigma):
    constant = math.sqrt(2 / math.pi) * math.pi**2 / (12 * sigma)  # the loss times D alpha
    expected = constant**2 / (3 * eta * D**2 * 1e-30)
    assert asymptotics.steps_to_loss(1e-10, D, eta, sigma) == pytest.approx(expected, rel=1e-3)


def test_the_lead_on_the_map_is_not_capped():
    runs = kernel.as_published("sparse/dynamics").where(panel="map")
    table = dynamics_plan.leads(runs).query("D == 2048 and eta == 8 and t >= 2")
    assert table.lead.to_numpy() == pytest.approx(8**2 * 0.25**2 * 2048 / (8 * math.pi), rel=0.02)


@pytest.mark.parametrize(
    ("alpha", "attention", "name"),
    [
        (-1, [0.1, 0.1, 1, 1], "the proof's route"),
        (1, [0.1, 0.1, 1, 1], "steady rise"),
        (-1, [0.1, 0.1, 1, 0.5], "knocked back"),
        (-1, [0.1, 0.1, 1, 0.01], "thrown off"),
    ],
)
def test_regimes(alpha, attention, name):
    assert population.regime(np.array([0, 1, alpha, 1]), np.array(attention)) == name


def test_the_group_lasso_meets_its_optimality_conditions():
    rng = np.random.default_rng(0)
    drawn = group_sparse(300, 5, np.array([1.0, 1, 0]), j_star=2, sigma=1, rng=rng)
    X, y = (torch.as_tensor(part).double() for part in drawn)
    w = group_lasso(X, y, 0.1, iterations=600).w.requires_grad_()
    torch.nn.functional.soft_margin_loss(X.flatten(1) @ w, y).backward()
    groups, gradient = w.detach().view(5, 3), w.grad.view(5, 3)
    assert groups.any(1).tolist() == [False, True, False, False, False]
    torch.testing.assert_close(gradient[1], -0.1 * groups[1] / groups[1].norm(), atol=1e-5, rtol=0)
    assert gradient.norm(dim=1).max() < 0.1 + 1e-5


def test_samples_needed_for_a_learner_that_is_right_after_one_example():
    X, y = torch.tensor([[[2.0]], [[-2.0]]]), torch.tensor([1.0, -1])
    iterates = online(Logistic(1, 1), lambda n: (X[:1].repeat(n, 1, 1), torch.ones(n)), 1e-3, 100)
    assert samples_needed(iterates, (X, y), 0.05) == pytest.approx(5)  # 0.25 of error, over 0.05
    never = ((count, Logistic(1, 1)) for count in counts(100))
    assert samples_needed(never, (X, y), 0.05) == math.inf


@pytest.mark.parametrize(("t", "D", "eta", "sigma"), [(3, 50, 2, 0.3), (10**9, 7, 0.5, 0.25)])
def test_the_bounds_on_alpha_are_those_of_lemma_c_2(t, D, eta, sigma):
    root = (2 / np.pi) ** 0.5
    start, growth = 2 / np.pi * root * (eta * sigma * D) ** 3, root * eta * (t - 3) / (sigma * D)
    lower = (3 * growth / 2 + start / 125) ** (1 / 3)
    upper = 2 / (root * eta * sigma**3 * D**3) + (6 * growth + start) ** (1 / 3)
    assert asymptotics.alpha_bounds(np.array(t), D, eta, sigma) == pytest.approx((lower, upper))


def test_samples_needed_interpolates_the_summed_excess():
    X, y, model = torch.ones(4, 1, 1), torch.ones(4), Logistic(1, 1)
    model.w += 1
    # The mean error is 1/4 over the first ten examples and 0 after, so it is 1/8 at twenty.
    assert samples_needed([(10, model), (50, model)], (X, y), 0.125) == 20


def test_theorem_3_2_s_learner_takes_the_theorem_s_step(monkeypatch):
    given, steps = {"panels": "sample-size", "n_test": 8}, []
    planned = plans.make_plan("sparse/transfer", given, {}).runs()
    spec = next(run.spec for run in planned if run.spec.learner == "from zero")
    monkeypatch.setattr(sample_size, "online", lambda model, draw, eta, _: steps.append(eta) or [])
    sample_size.SampleSizeRecipe(spec, Inputs(), "cpu")._needed(0, (3, 5), 2, "task", 1)
    assert steps == [2 / ((3 + 5) * 5**2)]


def test_the_proof_s_route_needs_alpha_to_overshoot():
    attention = np.array([0.1, 0.1, 1, 1])
    assert population.regime(np.array([0, 1, 0.5, 1]), attention) == population.REGIMES[0]
