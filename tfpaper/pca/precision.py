"""Linear layers in bfloat16, which is how the 12-layer model is trained."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear
from torch.overrides import TorchFunctionMode


@cache
def has_bfloat16() -> bool:
    """Whether torch has fast bfloat16 products on this CPU. On plain AVX-512 it emulates them."""
    if torch.backends.cpu.get_cpu_capability() == "AVX512":
        return torch.cpu._is_avx512_bf16_supported()
    return torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def rounded_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """A linear layer that rounds what it reads and writes to bfloat16, and sums in float32.

    A CPU with no bfloat16 instructions gets the same numbers far sooner from a float32 product.
    """
    in_software = x.is_cpu and not has_bfloat16()
    product_type = torch.float32 if in_software else torch.bfloat16
    rows, columns = x.bfloat16().to(product_type), weight.bfloat16().to(product_type)
    result = linear(rows, columns).bfloat16()
    if bias is not None:
        result = result + bias.bfloat16()
    return result.to(x.dtype)


class Bfloat16(TorchFunctionMode):
    """Inside it, each linear layer is a `rounded_linear`. All else keeps its precision."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        chosen = rounded_linear if func is linear else func
        return chosen(*args, **(kwargs or {}))
