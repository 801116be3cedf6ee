"""oneDNN's products are torch's own, to round-off, and whatever works with those still works."""

import copy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from tfpaper import pca, products, sparse


@pytest.fixture
def calls(monkeypatch):
    """Send every product to oneDNN, on any processor, and count them."""
    if not hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        pytest.skip("this torch has no oneDNN")
    usual, made = products._by_onednn, []
    monkeypatch.setattr(products, "least_work", lambda: 1)
    monkeypatch.setattr(products, "_by_onednn", lambda *given: made.append(1) or usual(*given))
    return made


def test_products_and_two_orders_of_gradients_are_those_of_float64(calls):
    def derivatives(linear, *tensors):
        outputs = linear(*tensors)
        first = torch.autograd.grad(outputs.sin().sum(), tensors, create_graph=True)
        second = torch.autograd.grad(sum(g.square().sum() for g in first), tensors)
        return [x.detach().double() for x in (outputs, *first, *second)]

    @given(st.integers(0, 10**6), st.booleans(), st.booleans())
    def check(seed, batched, bias):
        rng = np.random.default_rng(seed)
        rows, inner, columns = rng.integers(1, 9, 3)
        shapes = [(2, rows, inner)[not batched :], (columns, inner), (columns,)][: 2 + bias]
        exact = [torch.tensor(rng.normal(size=shape), requires_grad=True) for shape in shapes]
        single = [x.detach().float().requires_grad_() for x in exact]
        found = derivatives(products.linear, *single)
        expected = derivatives(functional.linear, *exact)
        torch.testing.assert_close(found, expected, atol=2e-3, rtol=1e-4)

    check()
    assert calls


def test_a_sparse_step_is_that_of_float64(calls):
    X, y = sparse.group_sparse(30, 5, [1, 2, 3], j_star=2, sigma=1, rng=np.random.default_rng(0))
    single, exact = sparse.Transformer(3, 5), sparse.Transformer(3, 5, dtype=torch.float64)
    for model in 5 * [single, exact]:
        sparse.descend(model, X, y, 0.3)
    torch.testing.assert_close(single.W, exact.W.float())
    assert calls


def test_a_model_can_still_be_transformed_and_rounded(calls):
    model, X = pca.Transformer(3, 2, 1, layers=1, width=4, seed=0), torch.randn(5, 3, 2)
    plain = copy.deepcopy(model).eval()
    jacobians = (torch.func.jacrev(own.blocks)(torch.ones(1, 3, 4)) for own in (model, plain))
    torch.testing.assert_close(*jacobians)
    with torch.autocast("cpu"):
        assert model(X).dtype == torch.bfloat16
    pca.Trainer(model, 1e-3, "bfloat16").step(X, torch.ones(5, 1))
    assert not calls


def test_a_torch_without_the_operator_still_trains(monkeypatch):
    monkeypatch.setattr(torch.ops, "mkldnn", object())
    monkeypatch.setattr(products, "least_work", products.least_work.__wrapped__)
    X = pca.gaussian(np.random.default_rng(0), 64, 10, 4)
    trainer = pca.Trainer(pca.Transformer(10, 4, 1, layers=1, seed=0), 1e-3)
    first, *_, last = (trainer.step(X, pca.eigenvalues(X, 1)) for _ in range(9))
    assert last < first


@pytest.mark.parametrize(
    ("vendor", "family", "least"),
    [("AuthenticAMD", 25, 1e9), ("AuthenticAMD", 27, 1e6), ("GenuineIntel", 26, np.inf)],
)
def test_small_products_go_to_onednn_from_zen_5_on(vendor, family, least, monkeypatch):
    Path("cpuinfo").write_text(f"vendor_id\t: {vendor}\ncpu family\t: {family}\n")
    monkeypatch.setattr(products, "Path", lambda _: Path("cpuinfo"))
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    monkeypatch.setattr(torch.ops, "mkldnn", SimpleNamespace(_linear_pointwise=None))
    assert products.least_work.__wrapped__() == least
