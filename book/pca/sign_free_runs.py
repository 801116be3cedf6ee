"""Beyond the paper: runs that learn eigenvectors up to sign, and their test on real images."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity

from tfpaper.arrays import Array, floats
from tfpaper.pca import data
from tfpaper.pca.learners import Answering, Plain, Tied, answer, standardised
from tfpaper.pca.metrics import scores
from tfpaper.pca.power import unit
from tfpaper.runs.record import Arrays
from tfpaper.runs.spec import spread
from tfpaper.streams import stream

from .on_images import OnImages, OnImagesRecipe
from .sign_free import SignFreeTrainer, components
from .supervised import Supervised, SupervisedRecipe

READS: list[str] = []
RATIOS = (0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95)
UNSEEN = ("gaussian", "spiked", "heavy-tailed")
FEWER = 1024  # examples in each test beyond the main one


@torch.no_grad()
def layer_by_layer(model: Tied, X: Tensor, V: Tensor) -> Tensor:
    """The |cosine| of each vector that a linear read-out gets from each layer, (layers + 1, k).

    The read-out is fitted on the first half of the examples and scored on the second.
    """
    X, half, scores = standardised(X), len(X) // 2, []
    wanted = components(X[:half], V[:half]).transpose(2, 3).flatten(0, 2).cpu().double()
    for h in model.stream(X):
        seen = h[:, :half].flatten(1).cpu().double()  # Apple's GPUs have no float64
        gram = seen @ seen.T
        ridge = 1e-9 * gram.trace() * torch.eye(len(gram))
        read_out = torch.linalg.solve(gram + ridge, seen @ wanted).to(h)
        found = answer(torch.einsum("ck,cbnd->bnkd", read_out, h[:, half:]))
        scores.append(cosine_similarity(found, V[half:], -1).abs().mean(0))
    return torch.stack(scores)


class Learning(Supervised):
    """Beyond the paper: a model trained to find eigenvectors up to sign.

    In the tied design, `width` counts channels of D numbers each.
    """

    kind = "pca-learning"
    made_by = "LearningRecipe"
    headline = {"abs_cosine": (0, 0.05)}

    design: Literal["plain", "tied"]
    objective: Literal["cosine", "components"]
    optimiser: Literal["adam", "muon"]
    target: Literal["eigenvectors"] = "eigenvectors"
    attention: Literal["relu-mean"] = "relu-mean"
    layer_norm: Literal[True] = True
    centre: Literal[True] = True

    @property
    def publish_weights(self) -> bool:
        return self.design == "tied"

    @property
    def replayed(self) -> int:
        """At its random start, the tied model's gradient magnifies round-off a thousandfold."""
        return 1 if self.design == "tied" else super().replayed

    @property
    def slack(self) -> float:
        """In the tied model, round-off picks the longest output in a few of the test examples."""
        return 3e-3 if self.design == "tied" else super().slack

    @property
    def signed(self) -> bool:
        return False

    def share_of_blind_loss(self, metrics: dict[str, float]) -> float:
        """Even untrained, these models answer with a mix of the samples, which beats a constant."""
        return (1 - metrics["abs_cosine"]) / (1 - metrics["longest/abs_cosine"] + 1e-30)

    def example_seconds(self) -> float:
        if self.design == "plain":
            return super().example_seconds()
        return 1e-7 * self.layers * self.heads * self.N * self.D * (1 + self.N / 100)

    @property
    def memory(self) -> float:
        if self.design == "plain":
            return super().memory
        larger = 10 * self.N * self.D * self.width * self.layers + 25 * self.N**2 * self.heads
        return super().memory + 4.0 * max(self.batch_size, 128) * larger


class LearningRecipe(SupervisedRecipe):
    """The paper's data and evaluation, with another model, loss and optimiser."""

    spec: Learning
    trainer: SignFreeTrainer

    def make_trainer(self) -> SignFreeTrainer:
        spec = self.spec
        sizes = spec.k, spec.layers, spec.heads, spec.width
        model = Tied(*sizes) if spec.design == "tied" else Plain(spec.D, *sizes)
        model.initialise(stream(spec.seed, "weights"))
        muon = spec.optimiser == "muon"
        return SignFreeTrainer(model.to(self.device), spec.rate, spec.steps, spec.objective, muon)

    def step(self, t: int) -> Tensor:
        self.trainer.taken = t
        return self.trainer.step(*self.batches[t])

    def predictor(self) -> Answering:
        return Answering(self.trainer.model)

    def _cosines(self, prefix: str, X: Array) -> dict[str, float]:
        found = scores(self.predict(X), torch.tensor(self.labelled(X)[1]))
        return {prefix + name: value for name, value in found.items() if name.startswith("abs")}

    def observe(self, t: int) -> dict[str, float]:
        if t not in spread(self.spec.steps, 40) | {0}:
            return {}
        return self._cosines("", self.draw(min(256, self.spec.n_test), "monitor")[0])

    def _unseen(self, count: int) -> dict[str, Array]:
        """Test sets from distributions that played no part in training."""
        spec, rng = self.spec, stream(self.spec.seed, "unseen")
        sets = {name: data.SAMPLERS[name](rng, count, spec.N, spec.D) for name in UNSEEN}
        sets.pop(spec.distribution, None)
        # Orthonormal columns with zero mean, so that centring leaves a chosen spectrum alone.
        rank, basis = min(spec.N - 1, spec.D), np.linalg.svd(np.ones((1, spec.N)))[2][1:]
        for ratio in RATIOS:
            spectrum = np.float64(ratio) ** np.arange(rank, dtype=np.float64)
            parts = [data.with_spectrum(spectrum, spec.N - 1, rng)[0] @ basis for _ in range(count)]
            turns = np.linalg.qr(rng.standard_normal((count, spec.D, rank)))[0]
            sets[f"ratio {ratio}"] = (turns @ np.stack(parts)).mT
        if spec.design == "tied":
            sets["larger"] = data.gaussian(rng, count, 5 * spec.N, 2 * spec.D)
        return sets

    def evaluate(self) -> tuple[dict[str, float], Arrays]:
        spec, model = self.spec, self.trainer.model
        X, labels = self.held_out()
        metrics, arrays = self.measure(X, labels), {}
        metrics["parameters"] = sum(weight.numel() for weight in model.parameters())
        # How much of the answers' direction is the same for every data set: 1/D if none, 1 if all.
        answers = unit(self.predict(X).numpy()).transpose(1, 0, 2)
        for rank, moment in enumerate(np.nan_to_num(answers.mT @ answers / len(X)), 1):
            metrics[f"constancy_{rank}"] = float(np.linalg.eigvalsh(moment)[-1])
        for name, unseen in self._unseen(min(FEWER, spec.n_test)).items():
            metrics |= self._cosines(f"{name}/", unseen)
        if isinstance(model, Tied):
            some = (floats(a[: 2 * FEWER], self.device) for a in (X, labels))
            arrays["by_layer"] = layer_by_layer(model, *some).cpu().numpy()
        return metrics, arrays


class LearnerOnImages(OnImages):
    """`OnImages` for a `Learning` run."""

    kind = "pca-learner-on-images"
    made_by = "LearnerOnImagesRecipe"
    headline = Learning.headline

    source: Learning


class LearnerOnImagesRecipe(OnImagesRecipe):
    """A model of this chapter, tested on real images."""

    source_recipe = LearningRecipe
