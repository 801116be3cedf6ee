"""A training step in each precision, against plain autograd."""

import pytest
import torch

from tfpaper.errors import ParameterError
from tfpaper.pca import precision
from tfpaper.pca.metrics import loss
from tfpaper.pca.model import Transformer
from tfpaper.pca.training import Trainer


def problem(bias=True):
    torch.manual_seed(0)
    model = Transformer(5, 3, 6, layers=2, heads=2, width=8)
    model.read_out = torch.nn.Linear(40, 6, bias=bias)
    return model, torch.randn(7, 5, 3), torch.randn(7, 2, 3)


def gradient(model):
    return torch.cat([weight.grad.flatten() for weight in model.parameters()])


def gradient_of_a_step(name, bias=True):
    model, X, labels = problem(bias)
    Trainer(model, 1e-3, name).step(X, labels)
    return gradient(model)


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize(("name", "least", "most"), [("float32", 0, 0), ("bfloat16", 1e-4, 0.05)])
def test_a_step_has_the_gradients_of_autograd_but_for_its_rounding(name, least, most, bias):
    model, X, labels = problem(bias)
    loss(model(X), labels).backward()
    exact = gradient(model)
    assert least <= (gradient_of_a_step(name, bias) - exact).norm() / exact.norm() <= most


def test_bfloat16_rounds_alike_with_and_without_the_instructions(monkeypatch):
    exact, found = gradient_of_a_step("float32"), []
    for native in (True, False):
        monkeypatch.setattr(precision, "has_bfloat16", lambda native=native: native)
        found.append(gradient_of_a_step("bfloat16"))
    assert (found[0] - found[1]).norm() < 0.2 * (found[0] - exact).norm()


@pytest.mark.parametrize("instructions", [True, False])
def test_avx512_alone_does_not_count_as_fast_bfloat16(monkeypatch, instructions):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: instructions)
    assert precision.has_bfloat16.__wrapped__() is instructions


def test_an_unknown_precision_is_refused():
    with pytest.raises(ParameterError, match="bfloat16"):
        Trainer(problem()[0], 1e-3, "bf16")
