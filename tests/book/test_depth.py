"""The chapter on depth: its polynomials against NumPy's, its measure, and its claims."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.polynomial import Chebyshev
from scipy import stats
from tfpaper.book.pca import cubic_rule, depth_plan, gaps, one_vector

from tfpaper import plans
from tfpaper.pca.learners import Tied
from tfpaper.report.results import Runs
from tfpaper.runs.loop import Loop
from tfpaper.runs.recipe import Inputs, recipe_of
from tfpaper.runs.record import Record

SEEDS = st.integers(0, 2**32 - 1)


@given(SEEDS, st.sampled_from([1, 3, 9, 27]), st.floats(1e-4, 0.5))
def test_chebyshev_s_polynomial_is_numpy_s(seed, degree, gap):
    spectra = gaps.with_gap(gaps.random_bulks(np.random.default_rng(seed), 3, 8), gap)
    assert (np.diff(spectra) <= 0).all() and np.allclose(spectra[:, :2], [1, 1 - gap])
    expected = Chebyshev.basis(degree)(spectra / (1 - gap))
    np.testing.assert_allclose(gaps.chebyshev(degree)(spectra), expected, rtol=1e-7, atol=1e-9)


@given(SEEDS, st.floats(1e-3, 0.3))
def test_the_best_polynomial_is_the_projection_onto_the_odd_powers(seed, gap):
    bulks = gaps.random_bulks(np.random.default_rng(seed), 2, 12)
    for s, cosine in zip(
        gaps.with_gap(bulks, gap), gaps.best_polynomial(5, bulks)(gap), strict=True
    ):
        span = np.linalg.qr(s[:, None] ** [1, 3, 5])[0]
        assert cosine == pytest.approx(np.linalg.norm(span[0]))


def test_a_polynomial_can_wipe_out_a_bulk_that_is_smaller_than_its_basis():
    assert gaps.best_polynomial(9, gaps.even_bulk(5))(1e-6) == 1
    assert gaps.best_polynomial(9, gaps.even_bulk(6))(1e-6) < 0.71


@given(st.integers(1, 3), st.integers(1, 40), st.floats(1e-6, 0.05))
def test_the_theorem_bounds_the_best_polynomial(layers, more, gap):
    n = 3**layers
    cosine = gaps.best_polynomial(n, gaps.even_bulk(n + 1 + more))(gap)[0]
    assert cosine / np.sqrt(1 - cosine**2) <= np.cosh(n * np.arccosh(1 / (1 - gap)))
    assert cosine < 0.99 or gap / (1 - gap) >= 3.4 / 9**layers


@given(SEEDS)
def test_two_layers_make_an_odd_polynomial_of_degree_nine_and_no_less(seed):
    (model := Tied(1, 2, 2, 4).double()).initialise(np.random.default_rng(seed))
    s = gaps.even_bulk(40)
    f = gaps.of_model(model)(s)[0]

    def left_over(degree):
        basis = np.linalg.qr(s.T ** np.arange(1, degree + 1, 2))[0]
        return np.linalg.norm(f - basis @ (basis.T @ f))

    assert left_over(9) < 1e-12 < left_over(7)


def test_one_layer_of_shifted_cubing_is_a_tied_model():
    model = Tied(1, 1, 1, 1).double().requires_grad_(False)
    for weight, value in zip(model.parameters(), (1, 1, -6, -1), strict=True):
        weight.fill_(value)
    s = gaps.with_gap(gaps.even_bulk(9), 0.1)
    np.testing.assert_allclose(gaps.shifted_cubing(1, 6)(s), gaps.of_model(model)(s), atol=1e-4)


def test_the_least_gap_is_the_last_before_the_first_failure():
    def nine_in_ten_but_for_a_hole(gap):
        return np.array([0.0] * (2 if 0.01 < gap < 0.02 else 1) + [0.99] * 9)[:10]

    assert 0.02 <= gaps.least_gap(nine_in_ten_but_for_a_hole) < 0.02 * 1.16
    assert gaps.least_gap(lambda gap: np.array([0.989])) == 1


@pytest.mark.parametrize("degree", [9, 81])
def test_least_gaps_match_their_closed_forms(degree):
    exact = 1 - (np.sqrt(1 - 0.99**2) / 0.99) ** (1 / degree)  # for two values alone
    assert exact <= gaps.least_gap(gaps.on(gaps.power(degree), np.ones((1, 1)))) < 1.16 * exact
    found = gaps.least_gap(gaps.on(gaps.chebyshev(degree), gaps.even_bulk(256)))
    assert 1 <= found / gaps.chebyshev_gap(degree, 256) < 1.16


def test_a_seed_s_restarts_differ_in_their_weights_and_share_their_test():
    given = {"depths": 2, "steps": 2, "rank": 12, "restarts": 2, "n_test": 5, "seeds": 0}
    specs = [run.spec for run in plans.make_plan("pca/depth", given, {}).runs()]
    one, other = (Loop(spec, Inputs(), "cpu").advance() for spec in specs)
    assert not torch.equal(*(depth_plan.untrained(spec).qkv for spec in specs))
    assert one.metrics["best/gap"] == other.metrics["best/gap"] <= one.metrics["chebyshev/gap"]
    assert one.metrics["chebyshev/gap"] < one.metrics["cubing/gap"] < one.metrics["power/gap"]


def made_up(base, start=1):
    """Runs in which the second start is best on validation spectra, and the last on the test."""
    pairs = []
    for run in plans.make_plan("pca/depth", {}, {}).runs():
        layers, restart, luck = run.spec.layers, run.spec.restart, 1 + run.spec.seed / 1000
        metrics = {
            "gap": [1, start * (base * luck) ** -layers, 1e-9][restart],
            "validation_gap": [1, 0.1, 0.5][restart],
            "cubing/gap": 3.0**-layers,
            "power/gap": 1 / layers,
            "untrained/gap": 1,
            "rule/gap": 2.0**-layers,
        }
        pairs.append((run, replace(Record(run.spec.described(), "finished"), metrics=metrics)))
    return Runs(pairs)


@pytest.mark.parametrize(
    ("base", "start", "verdict"),
    [
        (9, 1, "reproduced"),
        (2.5, 0.1, "partly"),
        (2.5, 1, "not reproduced"),
        (4, 9, "not reproduced"),
    ],
)
def test_b13_judges_the_start_that_validation_chose(base, start, verdict):
    found = depth_plan.B13(depth_plan.chosen(made_up(base, start)))
    assert found.verdict == verdict and set(found.controls.values()) == {"not reproduced"}
    assert found.measured["base"] == pytest.approx(base, rel=0.02)


@pytest.mark.parametrize(("ahead", "verdict"), [(8, "reproduced"), (7, "not reproduced")])
def test_b14_needs_every_kind_of_bulk(ahead, verdict):
    best = depth_plan.deepest(depth_plan.chosen(made_up(9)))
    rows = [
        (bulk, seed, (0.001 if index < ahead else 0.1) * seed / 10, 1, 1, 0.01)
        for index, bulk in enumerate(depth_plan.UNLIKE)
        for seed in best.seeds
    ]
    table = pd.DataFrame(
        rows, columns=["bulk", "seed", "trained", "untrained", "cautious", "cubing"]
    )
    assert depth_plan.B14(best, table).verdict == verdict


@pytest.mark.parametrize(
    ("off", "share", "verdict"),
    [(1e-12, 0.99, "holds"), (1e-6, 0.99, "fails as printed"), (1e-12, 1.01, "fails as printed")],
)
def test_b12_needs_both_halves(off, share, verdict):
    shares = pd.DataFrame({"method": ["one", "other"], "share": 0.5, "inner_share": [0.5, share]})
    assert depth_plan.B12(off, shares).verdict == verdict


def test_training_draws_even_angles_and_gaps_down_to_chebyshev_s():
    spec = next(plans.make_plan("pca/depth", {"depths": 3}, {}).runs()).spec
    spectra = recipe_of(spec)(spec, Inputs(), "cpu")._draw(400, "train", 0).double().numpy()
    closest = gaps.chebyshev_gap(27, 256)
    places = np.log((1 - spectra[:, 1]) / closest) / np.log(0.7 / closest)
    angles = np.arccos(spectra[0, 2:] / spectra[0, 1]) / (np.pi / 2)
    assert min(stats.kstest(x, "uniform").pvalue for x in (places, angles)) > 0.001


@given(st.floats(0.1, 10))
def test_a_layer_of_the_rule_is_chebyshev_s_cubic_at_any_scale(scale):
    x = np.cos((np.arange(64) + 0.5) * np.pi / 128)[None]
    first = next(cubic_rule.layers_of(scale * x, 2, 3 / 10**0.5))
    np.testing.assert_allclose(first, Chebyshev.basis(3)(x) / np.sqrt(5 * 64), atol=1e-12)


def test_the_rule_on_a_spectrum_is_the_rule_on_its_matrix():
    U, s, Wt = np.linalg.svd(X := np.random.default_rng(0).normal(size=(5, 5)))
    for w in (0.8, 0.8, 0):
        X = X @ X.T @ X / np.linalg.norm(X @ X.T @ X) - w * X / np.linalg.norm(X)
    np.testing.assert_allclose(U * cubic_rule.rule(3, 0.8)(s[None]) @ Wt, X, atol=1e-12)


def test_the_rule_is_tested_on_the_spectra_of_the_trained_model():
    given = {"depths": 3, "steps": 2, "rank": 12, "restarts": 1, "n_test": 5, "seeds": 0}
    spec = next(plans.make_plan("pca/depth", given, {}).runs()).spec
    recipe = recipe_of(spec)(spec, Inputs(), "cpu")
    for name in ("validation", "test"):
        np.testing.assert_equal(depth_plan.bulks_of(spec, name), recipe._bulks(name))


@given(SEEDS, st.integers(1, 4))
def test_lanczos_finds_the_most_variance_among_the_power_method_s_vectors(seed, steps):
    rng = np.random.default_rng(seed)
    s, start = gaps.with_gap(gaps.random_bulks(rng, 1, 20), 0.1), rng.normal(size=(1, 20))
    span = np.linalg.qr(
        np.vstack([one_vector.power_method(2 * k, start)(s) for k in range(steps)]).T
    )[0]
    expected = span @ np.linalg.svd(s.T * span)[2][0]
    basis = list(one_vector.krylov_bases(s, start))[steps - 1]
    assert abs(one_vector.lanczos_vector(s, basis)[0] @ expected) == pytest.approx(1)


@pytest.mark.parametrize(
    ("start", "base", "verdict"),
    [(0.6, 2, "reproduced"), (0.05, 1.2, "partly"), (0.4, 2, "not reproduced")],
)
def test_b19_allows_the_rule_twice_the_model_s_gap(start, base, verdict):
    assert depth_plan.B19(depth_plan.chosen(made_up(base, start))).verdict == verdict


@pytest.mark.parametrize("layers", [1, 3])
def test_the_block_set_by_hand_cubes(layers):
    s = gaps.with_gap(gaps.even_bulk(9), 0.1)
    found, cubed = gaps.of_model(cubic_rule.cubing_block(layers).double())(s), s**3**layers
    np.testing.assert_allclose(found, cubed / np.linalg.norm(cubed), atol=1e-4)
