"""The group-sparse mathematics, against autograd, literal loops and closed forms."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tfpaper.sparse import (
    Logistic,
    Transformer,
    descend,
    encodings,
    evaluate,
    group_sparse,
    mean_attention,
    unit_vector,
)
from tfpaper.sparse.data import among_noise, scale_pixels
from tfpaper.sparse.metrics import value_metrics
from tfpaper.sparse.training import Minibatches

seeds, sizes = st.integers(0, 10**6), st.integers(1, 6)


def random_case(kind, n, d, D, seed):
    rng = np.random.default_rng(seed)
    model = kind(d, D, dtype=torch.float64)
    for weight in model.weights.values():
        weight += torch.as_tensor(rng.normal(scale=0.5, size=weight.shape))
    X, y = rng.normal(size=(n, D, d)), rng.choice([-1.0, 1.0], n)
    return model, torch.as_tensor(X), torch.as_tensor(y)


def literal(X, W, v):
    """Model (2.2) for one example, a column at a time."""
    D = len(X)
    P = [[math.sin(k * j * math.pi / (D + 1)) for j in range(1, D + 1)] for k in range(1, D + 1)]
    Z = torch.cat([X.T, torch.tensor(P, dtype=torch.float64)])
    S = torch.stack([torch.softmax(Z.T @ W @ Z[:, j], 0) for j in range(D)], 1)
    return v @ Z @ S @ torch.ones(D, dtype=torch.float64), S


@given(sizes, sizes, sizes, seeds)
def test_model_and_gradients_match_autograd_on_the_literal_formula(n, d, D, seed):
    model, X, y = random_case(Transformer, n, d, D, seed)
    W, v = (weight.clone().requires_grad_() for weight in (model.W, model.v))
    f, S = map(torch.stack, zip(*(literal(x, W, v) for x in X), strict=True))
    expected = torch.log1p(torch.exp(-y * f)).mean()
    expected.backward()
    loss, gradients = model.gradients(X, y)
    pairs = [(model(X), f), (model.attention(X), S), (mean_attention(model, X), S.mean(0))]
    pairs += [(loss, expected), (gradients["v"], v.grad), (gradients["W"], W.grad)]
    for ours, truth in pairs:
        torch.testing.assert_close(ours, truth.detach(), rtol=1e-9, atol=1e-11)


@given(sizes, sizes, sizes, seeds)
def test_a_logistic_step_matches_torch(n, d, D, seed):
    model, X, y = random_case(Logistic, n, d, D, seed)
    w, b = (weight.clone().requires_grad_() for weight in (model.w, model.b))
    torch.nn.functional.soft_margin_loss(X.flatten(1) @ w + b, y).backward()
    descend(model, X, y, 0.3)
    torch.testing.assert_close([model.w, model.b], [w - 0.3 * w.grad, b - 0.3 * b.grad])


def test_huge_scores_stay_finite():
    model, X, y = random_case(Transformer, 4, 3, 5, 0)
    loss, gradients = model.gradients(1e4 * X, y)
    assert all(part.isfinite().all() for part in (loss, *gradients.values()))


@given(st.integers(1, 60))
def test_encodings_are_orthogonal(D):
    np.testing.assert_allclose(encodings(D).T @ encodings(D), (D + 1) / 2 * np.eye(D), atol=1e-11)


@given(sizes, sizes, seeds, st.floats(0, 2))
def test_a_margin_moves_only_short_examples_and_only_along_v_star(d, D, seed, margin):
    v_star, j = unit_vector(d, np.random.default_rng(seed)), seed % D
    (X, y), (moved, same_y) = (
        group_sparse(40, D, v_star, j_star=j + 1, sigma=1, margin=m, rng=np.random.default_rng(0))
        for m in (0, margin)
    )
    along = X[:, j] @ v_star
    assert (y == np.sign(along)).all() and (y == same_y).all()
    X[:, j] += np.outer(y * np.maximum(abs(along), margin) - along, v_star)
    np.testing.assert_allclose(moved, X, atol=1e-5)


def test_data_have_the_stated_moments():
    rng = np.random.default_rng(0)
    X, y = group_sparse(40_000, 3, np.array([0, 2.0]), j_star=3, sigma=0.25, rng=rng)
    expected = np.zeros((3, 2))
    expected[2, 1] = 0.25 * math.sqrt(2 / math.pi)
    np.testing.assert_allclose((y[:, None, None] * X).mean(0), expected, atol=0.005)
    np.testing.assert_allclose(X.std(0), 0.25, rtol=0.02)


@pytest.mark.parametrize("j_star", [0, 5, -1])
def test_groups_are_numbered_from_one(j_star):
    with pytest.raises(ValueError, match="from 1 to 4"):
        group_sparse(2, 4, np.ones(2), j_star=j_star, sigma=1, rng=np.random.default_rng(0))


def test_an_image_keeps_its_own_noise():
    patches = scale_pixels(np.repeat(np.uint8([[0], [255], [255]]), 3000, 1))
    X, fewer, test = (
        among_noise(patches[:n], 4, j_star=2, sigma=1 / 3, seed=0, split=split)
        for n, split in ((3, "train"), (2, "train"), (3, "test"))
    )
    assert X[:, 1, 0].tolist() == [-1, 1, 1]
    assert (X[:2] == fewer).all() and (X[0, 0] != X[1, 0]).all() and (X[:, 0] != test[:, 0]).all()
    assert np.delete(X, 1, 1).std() == pytest.approx(1 / 3, rel=0.02)


@given(st.integers(2, 30), st.integers(1, 40), seeds)
def test_each_epoch_visits_each_example_once(n, size, seed):
    batches = Minibatches(torch.arange(n), torch.arange(n), size, seed)
    steps = math.ceil(n / size)
    for epoch in (1, 0):
        X, y = map(torch.cat, zip(*(batches[epoch * steps + t] for t in range(steps)), strict=True))
        assert sorted(X.tolist()) == list(range(n)) and (y == X).all()


def test_metrics_on_a_model_worked_out_by_hand():
    model = Transformer(2, 1, dtype=torch.float64)  # one group, whose tag is 1
    model.v += torch.tensor([3, 4, 0.5])
    X, y = torch.tensor([[[1.0, 0]], [[0, -1]], [[0, 1]]]).double(), torch.tensor([1.0, -1, -1])
    loss = np.log1p(np.exp([-3.5, -3.5, 4.5])).mean()
    assert evaluate(model, X, y) == pytest.approx({"loss": loss, "accuracy": 2 / 3})
    assert value_metrics(model, torch.tensor([1.0, 0]).double()) == pytest.approx(
        {"alpha": 3, "cosine": 0.6, "norm_ratio": 10, "bias": 0.5}
    )


@pytest.mark.parametrize(("product", "grows"), [(15, False), (17, True)])
def test_the_intercept_is_unstable_beyond_sixteen(product, grows):
    model = Transformer(1, 6, dtype=torch.float64)
    model.v[1:] += 1e-6 * model.P.sum(0)
    before = model.v.norm()
    for _ in range(20):
        descend(model, torch.zeros(2, 6, 1).double(), torch.tensor([1.0, -1]), product / 42)
    assert (model.v.norm() > before) == grows


def test_a_batch_does_not_depend_on_those_that_were_asked_for_before():
    used, fresh = (Minibatches(torch.arange(9), torch.arange(9), 4, seed=0) for _ in range(2))
    assert not used[7][0].equal(fresh[1][0]) and used[1][0].equal(fresh[1][0])
