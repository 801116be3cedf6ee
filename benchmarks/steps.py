"""Training steps on one core, beside the usual way to write them and the machine's peak.

Rivals take turns, and each reports its median, so that a passing load falls on both.
"""

import os
import resource
import statistics
import sys
import time
from collections.abc import Callable
from itertools import count

import numpy as np
import peers
import torch
from tfpaper.book.sparse.among_noise import PIXELS
from torch.nn.functional import softplus

from tfpaper import pca, plans
from tfpaper.pca import constructed_eigenvectors
from tfpaper.pca.construction import build
from tfpaper.products import linear
from tfpaper.runs import machine
from tfpaper.runs.recipe import Inputs, recipe_of
from tfpaper.runs.spec import Spec
from tfpaper.sparse import encodings

Step = Callable[[], object]


def medians(rounds: int, *rivals: Step, burst: int = 1) -> list[float]:
    """Each rival's median seconds for a call, after one round to warm up."""
    times: list[list[float]] = [[] for _ in rivals]
    for _ in range(rounds + 1):
        for own, rival in zip(times, rivals, strict=True):
            started = time.perf_counter()
            for _ in range(burst):
                rival()
            own.append((time.perf_counter() - started) / burst)
    return [statistics.median(own[1:]) for own in times]


def first_spec(chapter: str, **given: object) -> Spec:
    """A chapter's first run."""
    return next(plans.make_plan(chapter, given, {}).runs()).spec


def our_step(spec: Spec, inputs: Inputs | None = None) -> Step:
    """The very step that a recorded run takes, with the making of its batch."""
    recipe, steps = recipe_of(spec)(spec, inputs or Inputs(), "cpu"), count()
    return lambda: recipe.step(next(steps))


def cifar() -> float:
    """Report the CIFAR-10 step, and return the peak in FLOP/s: that of the best library."""
    pixels = np.random.default_rng(0).integers(256, size=(1000, 3, 32, 32), dtype=np.uint8)
    spec = first_spec("sparse/cifar")
    recipe = recipe_of(spec)(spec, Inputs({"train": pixels, "test": pixels}), "cpu")
    recipe.observe(0)  # so that the test set is in memory, as in a real run
    A, steps = torch.randn(3072, 3072), count()
    squarings = lambda: A @ A, lambda: A.numpy() @ A.numpy(), lambda: linear(A, A)
    step, *products = medians(7, lambda: recipe.step(next(steps)), *squarings)
    peak, flops = 2 * 3072**3 / min(products), 4 * 64 * 49 * PIXELS * (PIXELS + 2 * 49)
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    gigabytes = resident * (1 if sys.platform == "darwin" else 1024) / 1e9
    print(f"Matrix-product peak: {peak / 1e9:.0f} GFLOP/s on one core of {machine.processor()}")
    print(f"CIFAR-10 step: {step:.2f} s, {flops / step / peak:.0%} of the peak, {gigabytes:.1f} GB")
    return peak


def autograd_on_z() -> Step:
    """Model (2.2) as written, at d = D = 100, on a Z that is made ahead of time."""
    P = torch.as_tensor(encodings(100)).float().expand(1280, 100, 100)
    Z, y = torch.cat([0.25 * torch.randn(1280, 100, 100), P], 1), torch.randn(1280).sign()
    W, v = torch.zeros(200, 200, requires_grad=True), torch.zeros(200, requires_grad=True)
    optimiser = torch.optim.SGD([W, v], 0.01)

    def step() -> None:
        chosen = torch.randint(1280, (64,))
        batch = Z[chosen]
        S = (batch.mT @ W @ batch).softmax(1)
        optimiser.zero_grad()
        softplus(-y[chosen] * ((v @ batch) * S.sum(2)).sum(1)).mean().backward()
        optimiser.step()

    return step


def against_peers(N: int, D: int, k: int) -> None:
    """Report the PCA step on one labelled batch, beside the other ways to write it."""
    X = pca.gaussian(np.random.default_rng(0), 64, N, D)
    batch = [torch.tensor(array).float() for array in (X, pca.eigenvalues(X, k))]
    model = pca.Transformer(N, D, k, heads=2, seed=0)
    rivals = {
        "plain torch": peers.in_torch(model, *batch, 2, compiled=False),
        "torch.compile": peers.in_torch(model, *batch, 2, compiled=True),
        "JAX": peers.in_jax(model, *batch, 2),
    }
    trainer = pca.Trainer(model, peers.RATE)
    rivals = {"ours": lambda: trainer.step(*batch).item(), **rivals}
    second_losses = [[step(), step()][1] for step in rivals.values()]
    np.testing.assert_allclose(second_losses, second_losses[0], rtol=1e-3)
    times = dict(zip(rivals, medians(25, *rivals.values(), burst=4), strict=True))
    each = ", ".join(f"{name} {1e3 * seconds:.1f} ms" for name, seconds in times.items())
    print(
        f"PCA at N = {N}: {each}. Ours takes {times['ours'] / times['plain torch']:.2f} of plain "
        f"torch's time, and {times['ours'] / min(times.values()):.2f} of the fastest's"
    )


def compare(name: str, ours: Step, usual: Step, share: float) -> None:
    """Report a step beside its rival. `share` is the seconds that it would take at the peak."""
    fast, slow = medians(25, ours, usual, burst=4)
    print(
        f"{name}: {1e3 * fast:.1f} ms against {1e3 * slow:.1f} ms, {slow / fast:.2f} times as "
        f"fast, {share / fast:.0%} of the peak"
    )


def main() -> None:
    """Run every comparison."""
    peak = cifar()
    sparse = our_step(first_spec("sparse/high-dimensions", n=1280))
    compare("d = D = 100, against autograd on Z", sparse, autograd_on_z(), 12 * 64e6 / peak)
    against_peers(N=10, D=10, k=1)
    against_peers(N=50, D=20, k=10)

    X = np.random.default_rng(0).standard_normal((20, 50))
    cold, warm = medians(
        5,
        lambda: (build.cache_clear(), constructed_eigenvectors(X, 4)),
        lambda: constructed_eigenvectors(X, 4),
    )
    print(f"Construction at d = 20, N = 50, k = 4: {warm:.3f} s, or {cold:.3f} s with building")


if __name__ == "__main__":
    if hasattr(os, "sched_setaffinity"):  # JAX has no other way to keep to one core
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    with machine.repeatable():
        main()
