"""The softmax construction, the model with one row, and the probes."""

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import claims
from evidence import VERDICTS, made_up
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from tfpaper.book.pca import limits, one_row, open_problems_plan

from tfpaper import plans
from tfpaper.pca import Transformer, constructed_eigenvectors, gaussian, softmax
from tfpaper.pca.data import centred, covariance, with_spectrum
from tfpaper.pca.pieces import Rows
from tfpaper.pca.power import distances, power_method, unit

seeds = st.integers(0, 10**6)


def top(X, k):
    return np.linalg.eigh(X @ X.T)[1].T[::-1][:k]


@pytest.mark.filterwarnings("error")
@given(seeds, st.integers(3, 8), st.integers(-100, 100))
def test_the_call_with_softmax_rescales_and_finds_eigh_s_vectors(seed, d, power):
    rng = np.random.default_rng(seed)
    X, _ = with_spectrum(np.exp(-np.cumsum(10 ** rng.uniform(-2, 0.7, d))), d + 2, rng)
    V = constructed_eigenvectors(X * 10.0**power, 3, attention="softmax")
    assert distances(V.T, top(X, 3)).max() < 1e-6


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("load", [load_iris, load_wine, load_breast_cancer])
def test_softmax_on_real_tables(load):
    X = centred(load().data[::3]).T
    assert distances(constructed_eigenvectors(X, 4, attention="softmax").T, top(X, 4)).max() < 1e-6


@pytest.mark.parametrize(("steps", "tau"), [({"power_steps": 3}, 3), ({"squarings": 2}, 4)])
def test_softmax_takes_the_power_method_s_steps_and_warns_that_they_are_too_few(steps, tau):
    rng = np.random.default_rng(0)
    X, starts = rng.normal(size=(4, 7)), rng.normal(size=(4, 1))
    with pytest.warns(RuntimeWarning, match="may be wrong"):
        V = constructed_eigenvectors(X, 1, attention="softmax", starts=starts, **steps)
    np.testing.assert_allclose(V.T, power_method(X @ X.T, starts.T, tau)[1], atol=1e-9)


def test_softmax_is_checked_as_relu_is():
    with pytest.raises(ValueError, match="above the rank"):
        constructed_eigenvectors(np.ones((3, 5)), 2, attention="softmax")
    with pytest.warns(RuntimeWarning, match="eigenvector 1"):
        constructed_eigenvectors(np.eye(3), 1, attention="softmax")
    with pytest.raises(ValueError, match="relu"):
        constructed_eigenvectors(np.eye(3), 1, attention="linear")


def test_a_literal_softmax_transformer_with_those_weights_gives_the_same_answer():
    X = np.random.default_rng(0).normal(size=(2, 3)) / 3
    model, H = softmax.build(2, 3, 1, 8, squaring=True), softmax.embed(X, np.eye(2, 1))
    for layer in model.layers:
        added = np.zeros_like(H)
        for head in layer.heads:
            for j, query in enumerate(H.T):
                weights = np.exp([(head.Q @ key) @ (head.K @ query) for key in H.T])
                added[:, j] += head.V @ (H @ weights / weights.sum())
        H = H + added / H.shape[1]
        H = H + layer.W2 @ np.maximum(layer.W1 @ H, 0)
    assert distances((model.rows @ H @ model.columns).T, top(X, 1)).max() < 1e-8


@given(seeds)
def test_one_row_of_ones_is_enough(seed):
    rng = np.random.default_rng(seed)
    X, V = with_spectrum(0.3 ** np.arange(4), 6, rng)
    found = one_row.eigenvectors(X, unit(rng.normal(size=(2, 4))), 30)
    assert distances(found, V.T[:2]).max() < 1e-9


def test_the_softmax_heads_give_a_product_whatever_the_sums_of_values_and_scores():
    rng, R, N = np.random.default_rng(0), Rows(3, softmax.EXTRA_ROWS), 5
    X, A, v = rng.uniform(0, 0.5, (3, 3, N))  # all positive, so that no sum is near 0
    H = softmax.embed(X, np.eye(3, 1)) + np.pad(R.A.T @ A + R.v.T @ v, ((0, 0), (0, 1)))
    added = sum(head(H) for head in softmax.product(R.y, R.A, R.X, R.v, R, N)) / (N + 1)
    np.testing.assert_allclose(added, np.pad(R.y.T @ A @ X.T @ v, ((0, 0), (0, 1))), atol=1e-9)


def test_softmax_runs_in_float32_and_relu_overflows():
    X = with_spectrum(0.5 ** np.arange(1, 5), 6, np.random.default_rng(0))[0]
    assert 1e-8 < limits.bare_error(X, 2, "softmax", dtype=np.float32) < 1e-3
    assert limits.bare_error(X, 2, "relu", dtype=np.float32) == np.inf


def test_a_bare_network_takes_fewer_samples_than_dimensions():
    assert limits.bare_error(np.random.default_rng(0).normal(size=(6, 3)), 2, "relu") < 1e-9


def test_the_largest_weights_by_hand():
    largest = limits.largest_weights(softmax.build(3, 100, 1, 1))
    assert largest["attention"] == pytest.approx(101 / softmax.STEP * 3 / 4 * 800)
    assert 1e20 < largest["MLP"] < 2e20  # B4's caveat


@pytest.mark.parametrize(
    ("attention", "inside", "outside"), [("relu", [4e-12, 1e6], 1e12), ("softmax", [4e-12, 1], 1e6)]
)
def test_the_bare_networks_have_a_range(attention, inside, outside):
    X = with_spectrum(0.5 ** np.arange(4), 6, np.random.default_rng(0))[0]
    assert max(limits.bare_error(X * top**0.5, 3, attention) for top in inside) < 1e-6
    assert limits.bare_error(X * outside**0.5, 3, attention) > 0.1


def test_the_probes_tell_power_steps_from_a_copy_and_from_the_answer():
    X = gaussian(np.random.default_rng(0), 200, 6, 4)
    steps = [unit(centred(X) @ np.linalg.matrix_power(covariance(X), m)) for m in (1, 2, 4)]
    answer = np.repeat(np.linalg.eigh(covariance(X))[1][:, None, :, -1], 6, 1)
    found = open_problems_plan.read_from([centred(X), *steps, answer], X)
    shares = found[["step_1", "step_2", "step_4", "top_vector"]].to_numpy()
    np.testing.assert_allclose(shares[0, :3], 0, atol=1e-9)
    assert (np.isclose(shares[1:], 1) == np.eye(4)).all()


def test_the_probes_find_the_head_that_opposes_the_inner_products():
    class Known:
        def hidden(self, X):
            return torch.tensor(np.stack([X, centred(X), unit(centred(X) @ covariance(X))], 1))

        def attention(self, X):
            gram = centred(X) @ centred(X).mT
            return torch.tensor(np.stack([np.ones_like(gram), -gram], 1)[:, :, None])

    X = gaussian(np.random.default_rng(0), 200, 6, 4)
    signed = open_problems_plan.correlations(Known().attention(X).numpy(), X)
    np.testing.assert_allclose(signed, [0, -1], atol=1e-9)
    found = open_problems_plan.inside(Known(), X)
    np.testing.assert_allclose(found[["step_1", "likeness"]], [[0, 0], [1, 1]], atol=1e-9)


def judged(own, untrained):
    probes = pd.concat(
        table.assign(model=model, seed=seed)
        for model, table in {"paper": own, "untrained": untrained}.items()
        for seed in range(6)
    )
    return claims.B6(made_up("pca/open-problems", lambda r: {}, model="paper"), probes)


@pytest.mark.parametrize("probe", ["step_1", "step_2", "step_4"])
@pytest.mark.parametrize(("best", "verdict"), list(zip([0.51, 0.49, 0.19], VERDICTS, strict=True)))
def test_each_probe_can_give_each_verdict(probe, best, verdict):
    none = pd.DataFrame({"layer": [1, 2], "step_1": 0, "step_2": 0, "step_4": 0, "top_vector": 1})
    found = judged(none.assign(**{probe: [0, best]}), none)
    assert found.verdict == verdict and found.gauges[0].value == pytest.approx(best)


@pytest.mark.parametrize("steps", [1, 4])
def test_the_exact_power_method_passes_b6_and_an_untrained_model_fails_it(steps):
    X = gaussian(np.random.default_rng(0), 200, 10, 10)
    exact = open_problems_plan.read_from([open_problems_plan.iterates(X)[steps]], X)
    untrained = Transformer(10, 10, 30, layers=1, seed=0).requires_grad_(False)
    found = judged(exact, open_problems_plan.inside(untrained, X))
    assert found.verdict == "reproduced"
    assert found.controls == {"the untrained model": "not reproduced"}


def test_seeds_3_to_5_are_probed_where_they_are_stored():
    usual = list(plans.make_plan("pca/open-problems", {}, {}).runs())
    asked = plans.make_plan("pca/open-problems", {"seeds": [3, 4, 5]}, {}).runs()
    assert {run.spec.key for run in usual if run.optional} == {run.spec.key for run in asked}
    assert sorted(run.spec.seed for run in usual if not run.optional) == [0, 0, 1, 1, 2, 2]


def test_b4_and_b5_fail_for_their_controls():
    X = with_spectrum(0.5 ** np.arange(1, 5), 6, np.random.default_rng(0))[0]
    cut = limits.bare_error(X, 2, "softmax", steps=1, squaring=False)
    assert claims.B4(pd.DataFrame({"softmax": [cut], "one_step": cut})).verdict != "holds"
    no_row = distances(one_row.eigenvectors(X, unit(np.ones((1, 4))), 30, ones=0), top(X, 1))
    errors = pd.DataFrame({"one_row": no_row, "no_row": no_row})
    assert claims.B5(0.0, errors).verdict == "fails as printed"
