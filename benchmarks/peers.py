"""The PCA model's training step as others would write it: plain torch, compiled, and in JAX.

Each starts from our model's weights, so that its first loss shows it to be the same computation.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from tfpaper.pca import Transformer

Step = Callable[[], float]
RATE = 1e-3


def _loss(weights: dict[str, Any], X: Any, labels: Any, heads: int, on: Any) -> Any:
    """The model and the relative squared error. `on` has `linear`, `norm`, `gelu` and `relu`."""

    def layer(kind: Any, name: str, h: Any) -> Any:
        return kind(h, weights[f"{name}.weight"], weights[f"{name}.bias"])

    h = layer(on.linear, "read_in", X) + weights["positions"]
    count, N, width = h.shape
    for block in sorted({name.rsplit(".", 2)[0] for name in weights if "blocks" in name}):
        qkv = layer(on.linear, f"{block}.qkv", layer(on.norm, f"{block}.norm1", h))
        qkv = qkv.reshape(count, N, 3 * heads, -1).swapaxes(1, 2)
        q, k, v = qkv[:, :heads], qkv[:, heads : 2 * heads], qkv[:, 2 * heads :]
        mixed = on.relu(q @ k.swapaxes(2, 3) * q.shape[-1] ** -0.5) @ v
        h = h + layer(on.linear, f"{block}.attention_out", mixed.swapaxes(1, 2).reshape(h.shape))
        wide = layer(on.linear, f"{block}.mlp_in", layer(on.norm, f"{block}.norm2", h))
        h = h + layer(on.linear, f"{block}.mlp_out", on.gelu(wide))
    outputs = layer(on.linear, "read_out", layer(on.norm, "norm", h).reshape(count, N * width))
    return ((1 - outputs / labels) ** 2).mean()


class _Torch:
    linear, gelu, relu = F.linear, F.gelu, F.relu

    @staticmethod
    def norm(h: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return F.layer_norm(h, weight.shape, weight, bias)


def in_torch(model: Transformer, X: Tensor, labels: Tensor, heads: int, *, compiled: bool) -> Step:
    """With torch's functions and fused Adam."""
    weights = {name: w.detach().clone().requires_grad_() for name, w in model.named_parameters()}
    optimiser = torch.optim.Adam(weights.values(), RATE, fused=True)
    loss = torch.compile(_loss, dynamic=False) if compiled else _loss

    def step() -> float:
        optimiser.zero_grad()
        value = loss(weights, X, labels, heads, _Torch)
        value.backward()
        optimiser.step()
        return value.item()

    return step


def in_jax(model: Transformer, X: Tensor, labels: Tensor, heads: int) -> Step:
    """With the whole step, and Optax's Adam, under one `jit`."""
    import jax
    import optax

    class Jax:
        relu = jax.nn.relu

        @staticmethod
        def linear(h: Any, weight: Any, bias: Any) -> Any:
            return h @ weight.T + bias

        @staticmethod
        def gelu(h: Any) -> Any:
            return jax.nn.gelu(h, approximate=False)

        @staticmethod
        def norm(h: Any, weight: Any, bias: Any) -> Any:
            return jax.nn.standardize(h, epsilon=1e-5) * weight + bias

    adam, batch = optax.adam(RATE), [jax.numpy.array(part.numpy()) for part in (X, labels)]
    start = {name: jax.numpy.array(w.detach().numpy()) for name, w in model.named_parameters()}
    state = start, adam.init(start)

    @jax.jit
    def update(weights: Any, moments: Any, X: Any, labels: Any) -> Any:
        value, gradients = jax.value_and_grad(_loss)(weights, X, labels, heads, Jax)
        changes, moments = adam.update(gradients, moments)
        return value, (optax.apply_updates(weights, changes), moments)

    def step() -> float:
        nonlocal state
        value, state = jax.block_until_ready(update(*state, *batch))
        return float(value)

    return step
