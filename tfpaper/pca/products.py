"""Faster matrix products for a training step. The model's own code stays plain torch.

Inside `with Products(...)`, linear layers and `@` go through the two functions below. On a CPU
they multiply with NumPy, which reads attention's strided views in place where torch copies them.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode


@cache
def has_bfloat16() -> bool:
    """Whether torch has fast bfloat16 products on this CPU. On plain AVX-512 it emulates them."""
    if torch.backends.cpu.get_cpu_capability() == "AVX512":
        return torch.cpu._is_avx512_bf16_supported()
    return torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def product(a: Tensor, b: Tensor, like: Tensor | None = None) -> Tensor:
    """a @ b, laid out in memory as `like` is."""
    if not a.is_cpu or (a.dtype == torch.bfloat16 and has_bfloat16()):
        return a @ b
    if a.dtype == torch.bfloat16:  # the same arithmetic: exact products, summed in float32
        return product(a.float(), b.float()).bfloat16()
    out = None if like is None else torch.empty_like(like).numpy()
    with np.errstate(all="ignore"):  # a run that diverges is reported by its loss
        return torch.from_numpy(np.matmul(a.detach().numpy(), b.detach().numpy(), out=out))


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, dtype: torch.dtype) -> Tensor:
        rows, weight = x.to(dtype).flatten(0, -2), weight.to(dtype)
        ctx.save_for_backward(rows, weight)
        return product(rows, weight.T).add_(bias.to(dtype)).view(*x.shape[:-1], -1)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        (rows, weight), (grad,) = ctx.saved_tensors, grads
        g = grad.flatten(0, -2)
        to_x = product(g, weight).view(*grad.shape[:-1], -1) if ctx.needs_input_grad[0] else None
        return to_x, product(g.T, rows), g.sum(0), None


class _Batched(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor) -> Tensor:
        ctx.save_for_backward(a, b)
        return product(a, b, b if a.shape[-2] == a.shape[-1] else None)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, Tensor]:
        (a, b), (grad,) = ctx.saved_tensors, grads
        return product(grad, b.mT, a), product(a.mT, grad, b)


class Products(TorchFunctionMode):
    """With `bfloat16`, linear layers round what they read and write to that type.

    The weights, the residual stream, the layer norms and attention stay in float32.
    """

    def __init__(self, bfloat16: bool) -> None:
        self.bfloat16 = bfloat16

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is torch.nn.functional.linear:
            return _Linear.apply(*args, torch.bfloat16 if self.bfloat16 else args[1].dtype)
        if func is Tensor.matmul:
            return _Batched.apply(*(x.float() if self.bfloat16 else x for x in args))
        return func(*args, **(kwargs or {}))
