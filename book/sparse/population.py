"""Gradient descent on the population loss at d = 1, reduced by symmetry to seven numbers.

Write xi_j = y x_j. Then xi at j* is |N(0, sigma^2)|, the others are N(0, sigma^2), and

    y f = alpha sum_ij S_ij xi_i,    with scores  beta xi_i xi_j + B_ij,   B = P^T W22 P.

All groups but j* are alike, so B has five distinct entries. Here j* is put first.
"""

from typing import NamedTuple, Self

import numpy as np
from pydantic import PositiveFloat, PositiveInt
from scipy.special import expit, ndtri

from tfpaper.arrays import Array
from tfpaper.runs.recipe import Sweep
from tfpaper.runs.record import Arrays
from tfpaper.runs.spec import Spec
from tfpaper.streams import stream

READS: list[str] = []
NODE_SPACING = 0.12
CHUNK = 2**15  # numbers per sample batch, so that the work stays in the processor's cache


class State(NamedTuple):
    """alpha, beta and B, whose entries are named by key and then by query."""

    alpha: float = 0.0
    beta: float = 0.0
    star_star: float = 0.0
    other_star: float = 0.0
    star_other: float = 0.0
    other_itself: float = 0.0
    other_other: float = 0.0


class Measures(NamedTuple):
    """The loss, and mean attention. `missed` is 1 - `attention`, kept apart for its precision."""

    loss: float
    attention: float
    missed: float
    star_star: float
    star_other: float
    other_itself: float


def draw(samples: int, D: int, sigma: float, rng: np.random.Generator) -> Array:
    """Rows of xi, with little Monte Carlo noise: j* is stratified and the others antithetic."""
    half = -(-samples // 2)
    star = ndtri(0.5 + (np.arange(half) + rng.random(half)) / (2 * half))[:, None]
    others = rng.standard_normal((half, D - 1))
    return sigma * np.block([[star, others], [star, -others]])


def _tilted(keys: Array, tilts: Array) -> Array:
    """log sum_i exp(t k_i), and the mean of k and k^2 under those weights, (3, samples, tilts)."""
    top = np.maximum(tilts * keys.max(1, keepdims=True), tilts * keys.min(1, keepdims=True))
    weights = tilts[..., None] * keys[:, None, :]
    weights -= top[..., None]
    powers = np.stack([np.ones_like(keys), keys, keys**2], -1)
    total, first, second = np.moveaxis(np.exp(weights, out=weights) @ powers, -1, 0)
    return np.stack([top + np.log(total), first / total, second / total])


def _tilted_quickly(keys: Array, tilts: Array) -> Array:
    """`_tilted`, by cubic interpolation between a few tilts. A step then costs D, and not D^2."""
    scale = float(keys.std())
    u = np.arcsinh(scale * tilts) / NODE_SPACING
    nodes = np.arange(np.floor(u.min()) - 1, np.floor(u.max()) + 3)
    if tilts.shape[1] <= max(len(nodes), 16):
        return _tilted(keys, tilts)
    table = _tilted(keys, np.sinh(nodes * NODE_SPACING)[None] / scale).reshape(3, -1)
    s = u - np.floor(u)
    left = (np.floor(u) - nodes[0]).astype(int) + len(nodes) * np.arange(len(keys))[:, None]
    lagrange = {
        -1: -s * (s - 1) * (s - 2) / 6,
        0: (s + 1) * (s - 1) * (s - 2) / 2,
        1: -(s + 1) * s * (s - 2) / 2,
        2: (s + 1) * s * (s - 1) / 6,
    }
    return np.sum([table.take(left + at, 1) * weight for at, weight in lagrange.items()], 0)


def _per_sample(state: State, xi: Array) -> tuple[Array, Array]:
    """Each sample's pull on alpha, beta and three entries of B, and its `Measures`."""
    D, star = xi.shape[1], xi[:, :1]
    log_total, first, second = _tilted_quickly(xi[:, 1:], state.beta * xi)
    is_star = np.arange(D) == 0

    # Each query divides its attention among j*, itself, and the rest.
    log_own = np.minimum(state.beta * xi**2 - log_total, -1e-12)
    own = np.where(is_star, 0, np.exp(log_own))  # a query's share among the keys other than j*
    reach = np.abs(xi).max(1, keepdims=True)  # the clips only act where a query's own share is ~1
    first = np.clip((first - own * xi) / (1 - own), -reach, reach)
    second = np.clip((second - own * xi**2) / (1 - own), 0, reach**2)
    log_total = log_total + np.log1p(-own)
    logits = np.stack(
        [
            state.beta * star * xi + np.where(is_star, state.star_star, state.star_other),
            np.where(is_star, -np.inf, state.beta * xi**2 + state.other_itself),
            log_total + np.where(is_star, state.other_star, state.other_other),
        ]
    )
    weights = np.exp(logits - logits.max(0))
    on_star, on_itself, rest = weights / weights.sum(0)
    m = on_star * star + on_itself * xi + rest * first  # what each query collects
    variance = on_star * star**2 + on_itself * xi**2 + rest * second - m**2

    margin = state.alpha * m.sum(1)
    to_star, to_itself = on_star * (star - m), on_itself * (xi - m)
    derivatives = [  # of the margin
        m.sum(1),  # in alpha
        state.alpha * (xi * variance).sum(1),  # in beta
        state.alpha * to_star[:, 0],  # in star_star
        state.alpha * to_star[:, 1:].mean(1),  # in star_other
        state.alpha * to_itself[:, 1:].mean(1),  # in other_itself
    ]
    pulls = expit(-margin) * np.array(derivatives)
    measures = [
        np.logaddexp(0, -margin),
        on_star.mean(1),
        (on_itself + rest).mean(1),
        on_star[:, 0],
        on_star[:, 1:].mean(1),
        on_itself[:, 1:].mean(1),
    ]
    return pulls, np.array(measures)


def step(state: State, xi: Array, eta: float) -> tuple[State, Measures]:
    """The next state, and the measures of this one, with the rows of xi as the population.

    Since P^T P = (D + 1)/2 I, a step on W22 is a step on B at the rate eta ((D + 1)/2)^2.
    """
    D = xi.shape[1]
    parts = [_per_sample(state, part) for part in np.array_split(xi, -(-xi.size // CHUNK))]
    pulls, measures = (np.hstack(column).mean(1) for column in zip(*parts, strict=True))
    alpha, beta, star_star, star_other, itself = pulls
    # Adding a constant to a column of scores changes nothing, so each column's pulls sum to 0.
    B = [star_star, -star_star / (D - 1), star_other, itself, -(star_other + itself) / (D - 2)]
    change = eta * np.array([alpha, beta, *(((D + 1) / 2) ** 2 * np.array(B))])
    return State(*(np.array(state) + change).tolist()), Measures(*measures.tolist())


def trajectory(
    D: int, eta: float, sigma: float, steps: int, samples: int, rng: np.random.Generator
) -> Array:
    """One row for each t from 0 to `steps`: the `State`, then its `Measures`. Needs D >= 3.

    >>> rows = trajectory(6, 0.5, 0.25, 1, 2000, np.random.default_rng(0))
    >>> round(float(rows[1, 0]), 4)  # eta sigma / sqrt(2 pi)
    0.0499
    """
    state, rows = State(), []
    for _ in range(steps + 1):
        following, measures = step(state, draw(samples, D, sigma, rng), eta)
        rows.append([*state, *measures])
        state = following
    return np.array(rows)


REGIMES = ("steady rise", "knocked back", "thrown off", "the proof's route")


def regime(alpha: Array, attention: Array) -> str:
    """Which of `REGIMES` a trajectory follows, from alpha and the attention on j* at each step.

    On the proof's route, alpha is negative at step 2 and attention stays above 0.99 from then
    on. Elsewhere, attention that never drops by a tenth in one step rises steadily. After such a
    drop it was knocked back if it ends above its uniform start, and thrown off if not.
    """
    if alpha[2] < 0 and attention[2:].min() >= 0.99:
        return REGIMES[3]
    if (attention[1:] >= 0.9 * attention[:-1]).all():
        return REGIMES[0]
    return REGIMES[1] if attention[-1] > attention[0] else REGIMES[2]


COLUMNS = (*State._fields, *(f"mean_{name}" for name in Measures._fields))


class Population(Spec):
    """Reduced population descent. Each step of the run is a whole trajectory at one (D, eta)."""

    kind = "sparse-population"
    made_by = "PopulationRecipe"
    cpu_only = True
    headline = {"mean_attention": (0, 0.03)}

    cells: tuple[tuple[PositiveInt, PositiveFloat], ...]
    sigma: PositiveFloat
    steps: PositiveInt
    samples: PositiveInt

    @property
    def total_steps(self) -> int:
        return len(self.cells)

    @property
    def training_steps(self) -> int:
        return self.steps

    @property
    def short(self) -> Self:
        return type(self)(seed=0, cells=((40, 1.0),), sigma=0.5, steps=3, samples=16)

    @property
    def seconds(self) -> float:
        return sum(self.steps * (5e-4 + 3e-7 * self.samples * D) for D, _ in self.cells)

    @property
    def memory(self) -> float:
        largest = max(D for D, _ in self.cells)
        return 1e8 + 32.0 * self.samples * largest + 700.0 * self.steps * len(self.cells)


class PopulationRecipe(Sweep[Population]):
    """Trajectories of the reduced dynamics, with a column for each of `COLUMNS`."""

    def compute(self, t: int) -> tuple[Array, float]:
        spec, (D, eta) = self.spec, self.spec.cells[t]
        rng = stream(spec.seed, "population", D)
        rows = trajectory(D, eta, spec.sigma, spec.steps, spec.samples, rng)
        return rows, float(rows[:4, COLUMNS.index("mean_loss")].mean())

    def evaluate(self) -> tuple[dict[str, float], Arrays]:
        rows = self.stacked()
        arrays = {name: rows[..., index] for index, name in enumerate(COLUMNS)}  # (cells, steps)
        return {"mean_attention": float(arrays["mean_attention"][:, -1].mean())}, arrays
