"""Matrix products in full float32, by the faster of the two libraries inside torch.

torch's own go to MKL, which keeps to AVX2 on AMD's processors. Where those have AVX-512, oneDNN
can be faster. The choice is by rule and never by timing, so that a machine repeats its results.
"""

import math
import re
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import has_torch_function

# The fewest multiplications at which oneDNN gains, by AMD's family: 25 is Zen 4, and 26 is Zen 5.
LEAST_WORK = {25: 1e9, 26: 1e6}


@cache
def least_work() -> float:
    """That of this processor. It is infinite if torch lacks the operator, which is private."""
    about = Path("/proc/cpuinfo")
    text = about.read_text() if about.is_file() else ""
    amd = re.search(r"AuthenticAMD\s+cpu family\s*: (\d+)", text)
    wide = torch.backends.cpu.get_cpu_capability() == "AVX512"
    if not (amd and wide and hasattr(torch.ops.mkldnn, "_linear_pointwise")):
        return math.inf
    return LEAST_WORK.get(min(int(amd[1]), max(LEAST_WORK)), math.inf)


def _suits_onednn(a: Tensor, b: Tensor) -> bool:
    """Whatever traces or transforms a model knows only torch's own product."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or has_torch_function((a, b)):
        return False
    return (
        a.numel() * len(b) >= least_work()
        and a.is_cpu
        and a.dtype == b.dtype == torch.float32
        and not torch.is_autocast_enabled("cpu")
        and not torch._C._are_functorch_transforms_active()
    )


def _by_onednn(a: Tensor, b: Tensor, bias: Tensor | None = None) -> Tensor:
    if not b.T.is_contiguous():  # on a slice of a larger matrix, oneDNN is a thousand times slower
        b = b.contiguous()
    return torch.ops.mkldnn._linear_pointwise(a, b, bias, "none", [], "")


class _Linear(torch.autograd.Function):
    """The operator has no gradient of its own."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(x, weight)
        return _by_onednn(x, weight, bias)

    @staticmethod
    def backward(context: Any, g: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = context.saved_tensors
        for_x, for_weight, for_bias = context.needs_input_grad
        rows = g.flatten(0, -2)
        return (
            linear(g, weight.T) if for_x else None,
            outer_sum(rows, x.flatten(0, -2)) if for_weight else None,
            rows.sum(0) if for_bias else None,
        )


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x weight^T + bias, as torch's function of the same name gives it."""
    if not _suits_onednn(x, weight):
        return functional.linear(x, weight, bias)
    compute = _Linear.apply if torch.is_grad_enabled() else _by_onednn
    return compute(x, weight, bias)


def outer_sum(a: Tensor, b: Tensor) -> Tensor:
    """a^T b for two matrices. oneDNN copies its first factor, so the narrower one goes first."""
    if a.shape[1] > b.shape[1] and _suits_onednn(b.T, a.T):
        return linear(b.T, a.T).T
    return linear(a.T, b.T)


class Linear(nn.Linear):
    """torch's linear layer, which computes by `linear` while it trains."""

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias) if self.training else super().forward(x)
