"""Population descent: its parameters, its runs, and the claims of the paper's lemmas and theorem.

Those are for large D, so a rerun outside `in_regime` leaves them untested.
"""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pandas as pd

from tfpaper.markdown import listing, number
from tfpaper.plans.parameters import Positive, Seeds, Several, whole
from tfpaper.plans.plan import Plan, Planned
from tfpaper.report.claims import (
    Finding,
    checked,
    claim,
    not_tested,
    slope,
)
from tfpaper.report.results import Runs

from .asymptotics import alpha_bounds, late_descent
from .population import Population
from .symmetry import Blocks

SCRIPT = Path(__file__).with_name("regimes.js")  # the map that responds
TARGET = 1e-10  # the loss to which the steps are counted
RECURSION = "a recursion that assumes attention 1"
OUTSIDE = not_tested("the theorem needs σ ≤ 1/3 and a large D, which we take as η²σ²D ≥ 24π log D")
Groups = Annotated[int, whole(3, 2**14)]


class DynamicsPlan(Plan):
    """Population descent, for the group-sparse paper's Theorem 2.2."""

    quick = {
        "map_D": [4, 16, 64, 256],
        "map_eta": [0.1, 1, 8],
        "proof_D": [64, 128, 256],
        "block_D": 32,
        "steps": 5,
        "long_steps": 60,
        "samples": 128,
        "seeds": [0],
    }
    compared = "sparse/selection"

    panels: Several[Literal["proof", "map", "long", "blocks"]]
    sigma: Positive
    eta: Positive
    D: Groups
    long_steps: Annotated[int, whole(10, 20_000)]
    proof_sigma: Positive
    proof_eta: Positive
    proof_D: Several[Groups]
    map_D: Several[Groups]
    map_eta: Several[Positive]
    steps: Annotated[int, whole(4, 200)]
    d: Annotated[int, whole(2, 64)]
    block_D: Groups
    block_eta: Positive
    samples: Annotated[int, whole(2)]
    seeds: Seeds

    def runs(self) -> Iterator[Planned]:
        sweeps = {
            "proof": (
                product(sorted(self.proof_D), [self.proof_eta]),
                self.proof_sigma,
                self.steps,
            ),
            "map": (product(sorted(self.map_D), sorted(self.map_eta)), self.sigma, self.steps),
            "long": ([(self.D, self.eta)], self.sigma, self.long_steps),
        }
        for panel, (grid, sigma, steps) in sweeps.items():
            cells = tuple(grid)
            for seed in self.seeds if panel in self.panels else ():
                spec = Population(
                    seed=seed, cells=cells, sigma=sigma, steps=steps, samples=self.samples
                )
                yield Planned(spec, {"panel": panel})
        settings = {
            "experiment": (self.D, self.eta, self.sigma, min(400, self.long_steps)),
            "theorem": (self.block_D, self.block_eta, self.proof_sigma, 4),
        }
        for regime, (D, eta, sigma, steps) in settings.items():
            for seed in self.seeds if "blocks" in self.panels else ():
                full = Blocks(
                    seed=seed,
                    d=self.d,
                    D=D,
                    eta=eta,
                    sigma=sigma,
                    steps=steps,
                    samples=4 * self.samples,
                )
                yield Planned(full, {"panel": "blocks", "regime": regime})


def in_regime(D: float, eta: float, sigma: float) -> bool:
    """Whether D is large enough for the theorems, which leave that open.

    Step 2 raises the score of j* by about eta^2 sigma^2 D / (8 pi). We ask for 3 log D.
    """
    return bool(sigma <= 1 / 3 and (eta * sigma) ** 2 * D / (8 * np.pi) >= 3 * np.log(D))


def _covered(proof: Runs) -> bool:
    return all(in_regime(D, eta, proof.spec.sigma) for D, eta in proof.spec.cells[-2:])


def trajectories(runs: Runs, *names: str) -> pd.DataFrame:
    """Reduced trajectories as one row per seed, cell (D, eta) and step."""
    frames = []
    for run, record in runs.finished():
        cell, t = np.indices(record.arrays["alpha"].shape).reshape(2, -1)
        D, eta = np.array(record.spec["cells"])[cell].T
        columns = {name: record.arrays[name].ravel() for name in names}
        labels = {"run": record.key, "seed": run.spec.seed, "D": D.astype(int), "eta": eta}
        frames.append(pd.DataFrame({**labels, "t": t, **columns}))
    return pd.concat(frames, ignore_index=True)


def leads(runs: Runs) -> pd.DataFrame:
    """`trajectories` with j*'s lead in position score, which attention would round to 0 or 1."""
    table = trajectories(runs, "alpha", "mean_attention", "star_other", "other_other")
    table["lead"] = table.pop("star_other") - table.pop("other_other")
    return table


@claim(
    "Proposition C.1",
    "sparse-odd-parts",
    "Under population descent v₂, W₁₂ and W₂₁ stay at 0.",
    "on a sample closed under (X, y) → (−X, −y), their gradient at a state where they are 0 is "
    "below {limit} of the whole gradient",
)
def ST1(share: float, drift: pd.DataFrame, *, limit: float = 1e-12) -> Finding:
    means = drift.groupby(["stable", "n"]).odd.mean()
    stable, unstable = (slope(means[kind].index, means[kind]) for kind in (True, False))
    return Finding(
        checked(share < limit),
        f"On a symmetric sample, their share of the gradient is {number(share)}.",
        {"gradient_share": share, "slope_stable": stable, "slope_unstable": unstable},
        answer="On examples that come with their mirror images, the weights that the proof holds "
        f"at zero get a share of {number(share)} of the gradient.",
    )


@claim(
    "Lemma C.9",
    "sparse-first-steps",
    "After one step, α = ησ/√(2π) and W is still 0.",
    "quadrature agrees to {within}, the full model to four standard errors, and its W is exactly 0",
    caveat="at the experiments' D, η and σ",
)
def ST2(first: dict[str, float], *, within: float = 1e-9, errors: float = 4) -> Finding:
    stated = first["stated"]
    return Finding(
        checked(
            abs(first["quadrature"] / stated - 1) < within
            and abs(first["full_model"] - stated) < errors * first["standard_error"]
            and first["largest_W"] == 0
        ),
        f"The formula gives {stated:.4f}, and the full model {first['full_model']:.4f}.",
        first,
        answer=f"After one step the value vector has length {first['full_model']:.4f} along the "
        f"true direction, where the lemma's formula gives {stated:.4f}.",
    )


@claim(
    "Lemma C.10",
    "sparse-second-step",
    "After two steps α is negative, and of order D.",
    "at D = 10⁷ it is negative with a local exponent within {within} of 1 (after repair: of 1/2, "
    "the order that the lemma's proof reaches)",
)
def ST3(second: pd.DataFrame, turn: float, *, within: float = 0.05) -> Finding:
    last = second.iloc[-1]
    if last.alpha >= 0:
        return not_tested("α is still positive at the largest D")
    return Finding(
        checked(abs(last.exponent - 1) < within, abs(last.exponent - 1 / 2) < within),
        f"It is negative from D = {number(turn)} on, and grows as D to the power "
        f"{number(last.exponent)}.",
        {"negative_from_D": turn, "alpha": last.alpha, "exponent": last.exponent},
        answer="The value weight does overshoot below zero, by the number of groups to the power "
        f"{number(last.exponent)}; the lemma prints the power 1, and its proof reaches ½.",
    )


@claim(
    "Lemma 4.1",
    "sparse-blocks",
    "W₁₁ and W₂₂ each lie along one predicted rank-one matrix.",
    "with d > 1 and on the proof's route, at least {enough} of each block's squared norm does",
)
def ST4(theorem: Runs, experiment: Runs, *, enough: float = 0.99) -> Finding:
    if not in_regime(theorem.spec.D, theorem.spec.eta, theorem.spec.sigma):
        return OUTSIDE
    inside, outside = (
        [runs.mean(f"{block}_share") for block in ("W11", "W22")] for runs in (theorem, experiment)
    )
    return Finding(
        checked(min(inside) >= enough),
        f"At D = {theorem.spec.D}, at least {number(min(inside))} of each block lies "
        "along its matrix.",
        {"share": inside, "share_outside_the_regime": outside},
        rows=["W₁₁", "W₂₂"],
        answer=f"With {theorem.spec.D} groups, at least {min(inside):.1%} of each trained block of "
        "attention weights has the shape that the lemma predicts.",
    )


def bounded_alpha(runs: Runs, D: int, *, extend: bool) -> pd.DataFrame:
    """Mean alpha from step 3 on, with Lemma C.2's bounds. `extend` adds the late phase."""
    table, sigma = trajectories(runs, "alpha", "mean_loss"), runs.spec.sigma
    table = table[(table["D"] == D) & (table.t >= 3)]
    eta, path = table.eta.iloc[0], table.groupby("t")[["alpha", "mean_loss"]].mean().reset_index()
    if extend and (last := path.iloc[-1]).alpha > 0:
        t, alpha, loss = late_descent(last.alpha, D, eta, sigma)
        late = pd.DataFrame({"t": last.t + t, "alpha": alpha, "mean_loss": loss})
        path = pd.concat([path, late[late.t > last.t + 1].iloc[::10]], ignore_index=True)
    lower, upper = alpha_bounds(path.t.to_numpy(), D, eta, sigma)
    return path.assign(D=D, lower=lower, upper=upper)


def _inside(path: pd.DataFrame) -> float:
    return float(path.alpha.between(path.lower, path.upper).mean())


@claim(
    "Lemma C.2",
    "sparse-alpha-bounds",
    "From step 3 on, α stays between two explicit bounds.",
    "it does so at every step examined, at the two largest D",
    caveat=f"the late steps come from {RECURSION}",
)
def ST5(proof: Runs, long: Runs) -> Finding:
    if not _covered(proof):
        return OUTSIDE
    sizes, small = [D for D, _ in proof.spec.cells][-2:], long.spec.cells[0][0]
    inside = [_inside(bounded_alpha(proof, D, extend=True)) for D in sizes]
    outside = _inside(bounded_alpha(long, small, extend=False))
    return Finding(
        checked(min(inside) == 1),
        f"At D = {listing(sizes)} it is inside at {min(inside):.0%} of the steps examined.",
        {"share_inside": inside, "share_inside_at_small_D": outside},
        rows=[f"D = {D:,}" for D in sizes],
        answer=f"With {sizes[0]:,} groups or more, the length of the value vector is between the "
        f"lemma's two bounds at {min(inside):.0%} of the steps examined.",
    )


@claim(
    "Theorem 2.2",
    "sparse-loss-rate",
    "The attention that misses j* is exponentially small in D, v₁ lies along v*, and the loss "
    "falls as t^(−1/3).",
    "between the two largest D, −log(1 − S) grows with an exponent of at least {power}; the "
    "cosine is at least {least_cosine} at d > 1; and the late loss has a slope within {within} "
    "of −1/3",
    caveat=f"the slope that is judged comes from {RECURSION}",
)
def ST6(
    proof: Runs,
    long: Runs,
    blocks: Runs,
    *,
    power: float = 0.8,
    least_cosine: float = 0.99,
    within: float = 0.02,
) -> Finding:
    if not _covered(proof):
        return OUTSIDE
    table = trajectories(proof, "mean_missed")
    missed = table[table.t == table.t.max()].groupby("D").mean_missed.mean().iloc[-2:]
    if len(missed) < 2 or not missed.between(0, 1, inclusive="neither").all():
        return not_tested("it needs two values of D at which 1 − S is between 0 and 1 in float64")
    exponent = slope(missed.index, -np.log(missed))
    late = bounded_alpha(proof, missed.index[-1], extend=True).iloc[-20:]
    small = bounded_alpha(long, long.spec.cells[0][0], extend=False)
    small = small[small.t > small.t.max() / 3]
    rate, early_rate = slope(late.t, late.mean_loss), slope(small.t, small.mean_loss)
    cosine = blocks.mean("cosine")
    return Finding(
        checked(exponent >= power and cosine >= least_cosine and abs(rate + 1 / 3) < within),
        f"At D = {missed.index[-1]:,}, attention misses j* by {number(missed.iloc[-1])}, "
        f"and the recursion's late loss has slope {number(rate)}. Simulated at "
        f"D = {small.D.iloc[0]:,}, the slope is {number(early_rate)}.",
        {
            "missed": missed.tolist(),
            "exponent": exponent,
            "cosine": cosine,
            "loss_slope": rate,
            "loss_slope_at_small_D": early_rate,
        },
        rows=[f"D = {D:,}" for D in missed.index],
        answer=f"With {missed.index[-1]:,} groups, a share of {number(missed.iloc[-1])} of the "
        f"attention misses the right one; with {small.D.iloc[0]:,}, the simulated loss falls as "
        f"the steps to the power {number(early_rate)}.",
    )


@claim(
    "Theorem 2.2 and Lemma 4.2",
    "sparse-time-to-loss",
    "A loss of ε is reached after about 1/(D³ε³) steps, when ε is far below 1/D².",
    "the steps needed have an exponent in D within {within} of −3 (after repair: of −2, which is "
    "what Lemma C.2 implies)",
    caveat=f"measured on {RECURSION}",
)
def ST8(times: pd.DataFrame, *, within: float = 0.1) -> Finding:
    exponent = slope(times.D, times.steps)
    return Finding(
        checked(abs(exponent + 3) < within, abs(exponent + 2) < within),
        f"The steps needed go as D to the power {number(exponent)}.",
        {
            "steps": times.steps.tolist(),
            "exponent": exponent,
            "shortfall_exponent": exponent + 3,
        },
        rows=[f"D = {D:,g}" for D in times.D],
        answer="The theorem's count of steps goes as D, the number of groups, to the power −3. We "
        f"measure a power of {number(exponent)}.",
    )
