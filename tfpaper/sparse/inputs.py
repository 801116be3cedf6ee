"""What the public calls accept: tensors, arrays and lists of real numbers, checked once."""

import numpy as np
from torch import Tensor

from tfpaper.arrays import Numbers, real_tensor
from tfpaper.errors import ParameterError


def finite(values: Numbers, name: str, like: Tensor) -> Tensor:
    """Finite real numbers, in the type and on the device of `like`."""
    values = real_tensor(values, name).to(like)
    if not (abs(values.detach().sum().item()) < np.inf or values.isfinite().all()):
        raise ParameterError(f"{name} holds NaN, infinity, or a number too large for {like.dtype}")
    return values


def batch(X: Numbers, D: int, d: int, like: Tensor) -> Tensor:
    """Examples of shape (n, D, d)."""
    X = finite(X, "X", like)
    if X.shape[1:] != (D, d) or not len(X):
        raise ParameterError(f"X must have shape (n, {D}, {d}) with n ≥ 1, not {tuple(X.shape)}")
    return X


def labels(y: Numbers, X: Tensor) -> Tensor:
    """One label of -1 or 1 for each example. They may come as 0 and 1, and as a column.

    >>> import torch
    >>> labels([[0], [1]], torch.zeros(2, 1, 1))
    tensor([-1.,  1.])
    """
    y = finite(y, "y", X)
    if y.shape not in ((len(X),), (len(X), 1)):
        raise ParameterError(
            f"y must have one label for each of the {len(X)} examples, not shape {tuple(y.shape)}"
        )
    y = y.flatten()
    if (y.abs() == 1).all():
        return y
    if ((y == 0) | (y == 1)).all():
        return 2 * y - 1
    raise ParameterError(f"labels must be -1 and 1, or 0 and 1, not {y.unique()[:5].tolist()}")
