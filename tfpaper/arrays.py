"""What the library's public calls accept, and how they refuse the rest."""

import math
from numbers import Integral

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from tfpaper.errors import ParameterError

Array = NDArray[np.float64]
Numbers = Tensor | ArrayLike


def whole(value: object, name: str, least: int = 1, most: float = math.inf, why: str = "") -> int:
    """A size or an index. `why` explains its upper limit."""
    if isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most:
        return int(value)
    limits = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
    reason = f" ({why})" if why else ""
    raise ParameterError(f"{name} must be a whole number {limits}{reason}, not {value!r}")


def real_tensor(values: Numbers, name: str) -> Tensor:
    """A tensor, array, DataFrame or list of real numbers, as a tensor of the same type."""
    if not isinstance(values, Tensor):
        try:
            # torch refuses views that are reversed or read-only, and another machine's byte order
            array = np.asarray(values)
            values = torch.as_tensor(np.require(array, array.dtype.newbyteorder("="), ["C", "W"]))
        except (TypeError, ValueError) as error:
            raise ParameterError(f"{name} must be an array of real numbers: {error}") from error
    if values.is_complex():
        raise ParameterError(f"{name} must hold real numbers, not {values.dtype}")
    return values


def moved(tensor: Tensor, device: torch.device | str, dtype: torch.dtype | None = None) -> Tensor:
    """A tensor on a device. A copy to a CUDA GPU does not wait for the work in hand there."""
    if tensor.is_cpu and str(device).startswith("cuda"):
        return tensor.to(dtype or tensor.dtype).pin_memory().to(device, non_blocking=True)
    return tensor.to(device, dtype)


def floats(values: Numbers, device: torch.device | str = "cpu") -> Tensor:
    """Numbers in torch's default type, on a device."""
    return moved(torch.as_tensor(values), device, torch.get_default_dtype())


def finite_array(values: Numbers, name: str) -> Array:
    """Finite real numbers of any kind, as a float64 array."""
    array = real_tensor(values, name).detach().cpu().double().numpy()
    if not np.isfinite(array).all():
        raise ParameterError(f"{name} holds NaN or infinity")
    return array
