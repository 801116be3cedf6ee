"""The built transformer, against eigh, Algorithm 1 and Definition 1 as a literal loop."""

import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tfpaper.book.pca import bounds, normaliser

from tfpaper import images
from tfpaper.pca import constructed_eigenvectors
from tfpaper.pca.construction import Builder, build, embed
from tfpaper.pca.data import image_blocks, with_spectrum
from tfpaper.pca.layers import Head, Layer
from tfpaper.pca.pieces import Rows
from tfpaper.pca.power import distances, power_method, unit

pytestmark = pytest.mark.filterwarnings("error")
seeds = st.integers(0, 10**6)


def top(X, k):
    return np.linalg.eigh(X @ X.T)[1].T[::-1][:k]


def literal_layer(layer, H):
    dense = [[w.toarray() if hasattr(w, "toarray") else w for w in h] for h in layer.heads]
    N, out = H.shape[1], H.copy()
    for V, Q, K in dense:
        for i in range(N):
            for j in range(N):
                out[:, j] += V @ H[:, i] * max(0, (Q @ H[:, i]) @ (K @ H[:, j])) / N
    return out + layer.W2 @ np.maximum(layer.W1 @ out, 0)


@given(seeds)
def test_a_layer_is_definitions_1_and_2(seed):
    rng = np.random.default_rng(seed)
    heads = [Head(*rng.normal(size=(3, 4, 4))) for _ in range(seed % 3)]
    layer = Layer(heads, rng.normal(size=(6, 4)), rng.normal(size=(4, 6)))
    H = rng.normal(size=(4, 5)) * [1, 1, 0, 1, 1]
    np.testing.assert_allclose(layer(H), literal_layer(layer, H), atol=1e-10)


def test_the_weights_alone_do_the_work():
    X, truth = with_spectrum(np.array([3.0, 1, 0.5]), 4, np.random.default_rng(0))
    model, H = build(3, 4, 2, 7, squaring=True), embed(X, unit(np.ones((2, 3))).T)
    for layer in model.layers:
        assert len(layer.heads) <= 2
        H = literal_layer(layer, H)
    assert distances((model.rows @ H @ model.columns).T, truth.T[:2]).max() < 1e-12


@given(st.integers(4, 20), st.integers(1, 4), st.floats(-6, 6), st.booleans(), seeds)
def test_it_matches_eigh(d, k, exponent, hardest, seed):
    rng = np.random.default_rng(seed)
    ratios = np.full(d - 1, 0.98) if hardest else rng.uniform(0.05, 0.98, d - 1)
    if hardest and k > 1:
        ratios[0] = 1e-4 / 0.98 ** (k - 2)  # lambda_k is 1e-4 of lambda_1, with 2% gaps around it
    X = 10**exponent * with_spectrum(np.cumprod([1, *ratios]), d + seed % 30, rng)[0]
    V = constructed_eigenvectors(X, k)
    assert V.shape == (d, k)
    assert distances(V.T, top(X, k)).max() < 1e-9


@given(st.integers(4, 12), st.integers(1, 4), st.integers(1, 12), seeds)
def test_with_power_steps_it_is_algorithm_1(d, k, tau, seed):
    rng = np.random.default_rng(seed)
    X, starts = rng.normal(size=(d, d + 3)), rng.normal(size=(d, k))
    A, expected = X @ X.T, []
    for v in starts.T:
        for _ in range(tau):
            v = A @ v / np.linalg.norm(A @ v)
        A = A - np.linalg.norm(A @ v) * np.outer(v, v)
        expected.append(v)
    with warnings.catch_warnings(action="ignore"):  # so few steps have not converged
        V = constructed_eigenvectors(X, k, power_steps=tau, starts=starts)
    np.testing.assert_allclose(V.T, expected, atol=1e-9)
    np.testing.assert_allclose(power_method(X @ X.T, starts.T, tau)[1], expected, atol=1e-9)


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_few_samples_and_extreme_scales(scale, monkeypatch):
    X = np.random.default_rng(0).normal(size=(12, 3))
    expected = top(X, 3)
    for solver in ("eig", "eigh", "eigvalsh", "svd"):
        monkeypatch.delattr(np.linalg, solver)
    assert distances(constructed_eigenvectors(scale * X, 3).T, expected).max() < 1e-9


@pytest.mark.parametrize("squaring", [False, True])
def test_the_main_loop_holds_what_the_book_says(squaring):
    R, (multiply, rescale) = Rows(3), Builder(3, 3).multiply(squaring)
    A = np.diag([30.0, 20, 10])
    v = A if squaring else np.outer([1, 1, 1], [1, 0, 0])
    H = multiply(R.E.T + R.G.T + R.A.T @ A + R.v.T @ v)
    np.testing.assert_allclose((R.r @ H)[0], np.abs(A @ v).sum(0))
    H, scale = rescale(H), np.abs(A @ v).sum() ** (-2 if squaring else -1)
    np.testing.assert_allclose(R.v @ H, A @ v)
    assert (R.G @ H)[0, 0] == pytest.approx(3 * scale, abs=2 * scale)  # a rough division
    np.testing.assert_array_equal(R.G @ H, (R.G @ H)[0, 0] * np.eye(3))
    assert not (np.vstack([R.y, R.r, R.t]) @ H).any()


def test_real_mnist_blocks(real_data):
    for block in image_blocks(images.mnist().pixels, np.random.default_rng(0), (5, 50, 20)):
        assert distances(constructed_eigenvectors(block.T, 4).T, top(block.T, 4)).max() < 1e-9


@given(st.floats(-14, -1), st.integers(0, 2), st.integers(1, 20), seeds)
def test_it_is_right_or_it_warns(log_gap, where, squarings, seed):
    ratios = np.full(4, 0.5)
    ratios[where] = 1 - 10**log_gap
    X, truth = with_spectrum(np.cumprod([1, *ratios]), 6, np.random.default_rng(seed))
    with warnings.catch_warnings(record=True, action="always") as caught:
        V = constructed_eigenvectors(X, 3, squarings=squarings)
    assert caught or distances(V.T, truth.T[:3]).max() < 1e-7


@pytest.mark.parametrize("second", [1, 1 - 1e-12, 1 - 1e-6])
def test_a_gap_too_small_for_the_depth_warns(second):
    with pytest.warns(RuntimeWarning, match="eigenvector 2 .* too small for this depth"):
        constructed_eigenvectors(np.diag(np.sqrt([2, 1, second])), 2)


def test_a_start_that_misses_the_top_vector_warns():
    with pytest.warns(RuntimeWarning, match="eigenvector 1"):
        constructed_eigenvectors(np.diag([2.0, 1]), 1, starts=[[0], [1]])


@pytest.mark.parametrize(
    ("X", "k", "message"),
    [
        ([[1, np.nan], [0, 1]], 1, "NaN"),
        (np.ones((4, 6)), 2, "above the rank of X, which is 1"),
        (np.zeros((3, 3)), 1, "rank of X, which is 0"),
        (np.eye(3), 4, "from 1 to 3"),
        (np.eye(3), 0, "from 1 to 3"),
        (np.eye(3), 1.5, "whole number"),
        (np.eye(65), 1, "limit is d = 64"),
        (np.ones((2, 2049)), 1, "N = 2048"),
        (np.ones(3), 1, "must be a matrix"),
        (np.eye(2) * 1j, 1, "real numbers"),
        ([[1, 2], [3]], 1, "must be an array"),
    ],
)
def test_bad_input_is_refused(X, k, message):
    with pytest.raises(ValueError, match=message):
        constructed_eigenvectors(X, k)


def test_the_many_head_layer_computes_its_fit():
    rng, H = np.random.default_rng(0), Rows(2)
    g, v = normaliser.fit(2, 200, rng, bias=True), np.array([[0.3, -0.4]])
    out = H.v @ g.as_layer(H, 2)(H.E.T + H.v.T @ np.c_[v[0], [0, 0]])
    np.testing.assert_allclose(out[:, 0], (1 + g(v)) * v[0], atol=1e-9)
    assert np.linalg.norm(out) == pytest.approx(1, abs=0.05)


def test_bounds_on_cases_worked_out_by_hand():
    overlap = np.abs(unit(np.random.default_rng(0).normal(size=(100_000, 10)))[:, 0])
    assert bounds.small_overlap(10, np.array(0.1)) == pytest.approx((overlap < 0.1).mean(), 0.02)
    spectrum = np.array([4, 2, 1.5])
    assert bounds.error_bound(spectrum, 2, 0.01, last_gap=False) == pytest.approx([0.2, 1])
    assert bounds.error_bound(spectrum, 2, 0.01, last_gap=True) == pytest.approx([0.8, 16])
    turned = np.array([[[np.cos(1e-4), np.sin(1e-4)]]])
    found = bounds.after_deflation(np.array([[10.0, 1]]), np.array([[10.0]]), turned)
    assert np.concatenate(found) == pytest.approx([1e-3, 2e-3 / 9, 2e-3], rel=1e-3)
    assert bounds.best_tradeoff(1e15) / bounds.best_tradeoff(1e5) == pytest.approx(0.1, rel=1e-4)
