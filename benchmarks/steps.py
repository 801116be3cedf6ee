"""Training steps on one core, beside the usual way to write them and the machine's peak.

Rivals take turns, and each reports its median, so that a passing load falls on both.
"""

import resource
import statistics
import sys
import time
from collections.abc import Callable
from itertools import count

import numpy as np
import torch
from tfpaper.book.pca.supervised import Supervised
from tfpaper.plans.sparse_specs import PIXELS
from torch.nn.functional import softplus

from tfpaper import plans
from tfpaper.pca import constructed_eigenvectors
from tfpaper.pca.construction import build
from tfpaper.pca.data import gaussian
from tfpaper.pca.metrics import loss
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
    """Report the CIFAR-10 step, and return the peak in FLOP/s: the better of two BLAS libraries."""
    pixels = np.random.default_rng(0).integers(256, size=(1000, 3, 32, 32), dtype=np.uint8)
    spec = first_spec("sparse/cifar")
    recipe = recipe_of(spec)(spec, Inputs({"train": pixels, "test": pixels}), "cpu")
    recipe.observe(0)  # so that the test set is in memory, as in a real run
    A, steps = torch.randn(3072, 3072), count()
    step, *products = medians(
        7, lambda: recipe.step(next(steps)), lambda: A @ A, lambda: A.numpy() @ A.numpy()
    )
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


def hugging_face(spec: Supervised) -> Step:
    """GPT2Model of the same size, with labels made one matrix at a time."""
    from transformers import GPT2Config, GPT2Model

    config = GPT2Config(
        n_positions=spec.N,
        n_embd=spec.width,
        n_layer=spec.layers,
        n_head=spec.heads,
        vocab_size=1,
        bos_token_id=0,
        eos_token_id=0,
        use_cache=False,
        resid_pdrop=0,
        embd_pdrop=0,
        attn_pdrop=0,
    )
    read_in = torch.nn.Linear(spec.D, spec.width)
    body, read_out = GPT2Model(config), torch.nn.Linear(spec.N * spec.width, spec.outputs)
    optimiser = torch.optim.Adam(torch.nn.ModuleList([read_in, body, read_out]).parameters(), 1e-3)
    rng = np.random.default_rng(0)

    def step() -> None:
        X = gaussian(rng, spec.batch_size, spec.N, spec.D)
        part = int(spec.target == "eigenvectors")
        labels = np.stack([np.linalg.eigh(np.cov(x.T))[part].T[::-1][: spec.k] for x in X])
        hidden = body(inputs_embeds=read_in(torch.as_tensor(X).float())).last_hidden_state
        optimiser.zero_grad()
        loss(read_out(hidden.flatten(1)), torch.as_tensor(labels).float()).backward()
        optimiser.step()

    return step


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
    for spec in (first_spec("pca/eigenvectors", dims=10), first_spec("pca/eigenvalues")):
        assert isinstance(spec, Supervised)
        flops = 64 * spec.N * spec.layers * spec.width * (72 * spec.width + 12 * spec.N)
        name = f"PCA at N = {spec.N}, against GPT2Model"
        compare(name, our_step(spec), hugging_face(spec), flops / peak)

    X = np.random.default_rng(0).standard_normal((20, 50))
    cold, warm = medians(
        5,
        lambda: (build.cache_clear(), constructed_eigenvectors(X, 4)),
        lambda: constructed_eigenvectors(X, 4),
    )
    print(f"Construction at d = 20, N = 50, k = 4: {warm:.3f} s, or {cold:.3f} s with building")


if __name__ == "__main__":
    with machine.repeatable():
        main()
