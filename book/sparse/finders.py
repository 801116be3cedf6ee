"""Beyond the paper: ways to rank the groups of one sample. In all of these the first is right."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from scipy.special import softmax

from tfpaper.arrays import Array, floats
from tfpaper.sparse import Transformer, mean_attention
from tfpaper.sparse.grouped import GroupedAttention

from .contest import balanced_descent, stable_descent

SETTLED = 0.9  # once the right group has this much of the attention, the trial ends in its favour
LOOK_EVERY = 8
STARTS = 4
ONE_START = ("small start", "random start")  # controls for "restarted"
Finder = Callable[[Array, Array, int, np.random.Generator], Array]  # X, y, steps: each one's score


def pulls(X: Array, y: Array) -> Array:
    """m_j, the mean of y x_j, for each group: (D, d)."""
    return np.einsum("n,njd->jd", y, X) / len(y)


@dataclass
class ByPosition(GroupedAttention):
    """Attention by position alone, with no intercept. If `tied`, all groups share a value vector.

    Each score is multiplied by sqrt(D), so that attention moves as fast at any D.
    """

    tied: bool = False

    @property
    def attention(self) -> Array:
        scores = self.weights[len(self.group_of) : -1]
        return softmax(np.sqrt(len(scores)) * scores)

    def gradient(self, X: Array, y: Array) -> Array:
        in_v, in_scores, _ = np.split(super().gradient(X, y), [X.shape[1], -1])
        D = len(in_scores)
        if self.tied:
            in_v = np.tile(in_v.reshape(D, -1).mean(0), D)
        return np.r_[in_v, np.sqrt(D) * in_scores, 0]


def by_position(value: Array, D: int, *, tied: bool) -> ByPosition:
    """The model with uniform attention, and this value vector for every group."""
    weights = np.r_[np.tile(value, D), np.zeros(D + 1)]
    return ByPosition(np.arange(D).repeat(len(value)), weights, tied)


def _trained(descent: Iterator[object], steps: int, attention: Callable[[], Array]) -> Array:
    for t, _ in enumerate(islice(descent, steps), 1):
        if t % LOOK_EVERY == 0 and attention()[0] > SETTLED:
            break
    return attention()


def _transformer(X: Array, y: Array, steps: int, descend: Callable[..., Iterator[object]]) -> Array:
    (_, D, d), inputs, labels = X.shape, floats(X), floats(y)
    model = Transformer(d, D)
    descent = descend(model, inputs, labels)
    return _trained(descent, steps, lambda: mean_attention(model, inputs).mean(1).double().numpy())


def _once(X: Array, y: Array, steps: int, start: Array | float = 0, *, tied: bool = True) -> Array:
    model = by_position(start + np.zeros(X.shape[2]), X.shape[1], tied=tied)
    return _trained(model.descent(X.reshape(len(X), -1), y, None), steps, lambda: model.attention)


def _random_values(X: Array, count: int, rng: np.random.Generator) -> Array:
    """Value vectors that give outputs of about 1 once attention rests on one group."""
    _, D, d = X.shape
    return rng.standard_normal((count, d)) / (X.std() * np.sqrt(d) * D)


def _restarted(X: Array, y: Array, steps: int, rng: np.random.Generator) -> Array:
    """The steps are shared among random starts, in opposite pairs. The least loss chooses one."""
    flat, values = X.reshape(len(X), -1), _random_values(X, STARTS // 2, rng)
    models = [by_position(value, X.shape[1], tied=True) for value in (*values, *-values)]
    for model in models:
        list(islice(model.descent(flat, y, None), steps // STARTS))
    return min(models, key=lambda model: model.loss(flat, y)).attention


FINDERS: dict[str, Finder] = {
    "full": lambda X, y, steps, rng: _transformer(X, y, steps, balanced_descent),
    "plain descent": lambda X, y, steps, rng: _transformer(X, y, steps, stable_descent),
    "reduced": lambda X, y, steps, rng: _once(X, y, steps),
    "small start": lambda X, y, steps, rng: _once(X, y, steps, _random_values(X, 1, rng)[0] / 100),
    "random start": lambda X, y, steps, rng: _once(X, y, steps, _random_values(X, 1, rng)[0]),
    "restarted": _restarted,
    "untied": lambda X, y, steps, rng: _once(X, y, steps, tied=False),
    "lasso": lambda X, y, steps, rng: np.linalg.norm(pulls(X, y - y.mean()), axis=1),
}
