"""The tuned products of a training step, against plain torch."""

import numpy as np
import pytest
import torch

from tfpaper.pca import products
from tfpaper.pca.metrics import loss
from tfpaper.pca.model import Transformer
from tfpaper.pca.training import Trainer


def problem(N=5, heads=2, attention="relu", dtype=torch.float32):
    torch.manual_seed(0)
    model = Transformer(N, 3, 6, layers=2, heads=heads, width=8, attention=attention).to(dtype)
    return model, torch.randn(7, N, 3, dtype=dtype), torch.randn(7, 2, 3, dtype=dtype)


def gradient(model):
    return torch.cat([weight.grad.flatten() for weight in model.parameters()])


def of_a_step(precision, **settings):
    model, X, labels = problem(**settings)
    return float(Trainer(model, 1e-3, precision).step(X, labels)), gradient(model)


@pytest.mark.parametrize("attention", ["relu", "relu-mean", "softmax"])
@pytest.mark.parametrize(("N", "heads"), [(5, 2), (4, 2), (2, 8), (8, 1)])
def test_a_step_has_the_gradients_of_autograd(N, heads, attention):
    settings = {"N": N, "heads": heads, "attention": attention, "dtype": torch.float64}
    model, X, labels = problem(**settings)
    plain = loss(model(X), labels)
    plain.backward()
    value, tuned = of_a_step("float32", **settings)
    assert value == pytest.approx(plain.item(), rel=1e-12)
    np.testing.assert_allclose(tuned, gradient(model), atol=1e-12)


def test_a_step_goes_through_the_tuned_products(monkeypatch):
    ranks, product = [], products.product
    monkeypatch.setattr(products, "product", lambda a, *b: ranks.append(a.ndim) or product(a, *b))
    of_a_step("float32")
    assert (ranks.count(2), ranks.count(4)) == (3 * 10 - 1, 3 * 4)


def test_bfloat16_rounds_alike_with_and_without_the_instructions(monkeypatch):
    exact, found = of_a_step("float32")[1], []
    for native in (True, False):
        monkeypatch.setattr(products, "has_bfloat16", lambda native=native: native)
        found.append(of_a_step("bfloat16")[1])
    rounding = (found[0] - exact).norm()
    assert 1e-4 < rounding / exact.norm() < 0.05
    assert (found[0] - found[1]).norm() < 0.2 * rounding


@pytest.mark.parametrize("instructions", [True, False])
def test_avx512_alone_does_not_count_as_fast_bfloat16(monkeypatch, instructions):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: instructions)
    assert products.has_bfloat16.__wrapped__() is instructions
