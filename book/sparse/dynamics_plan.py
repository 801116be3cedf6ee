"""Population descent: its parameters, its runs, and the claims of the paper's lemmas and theorem.

Those are for large D, so a rerun outside `in_regime` leaves them untested.
"""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pandas as pd

from tfpaper.markdown import listing, number, signed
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
LATE_STEPS = (
    "The late steps are too many to simulate, so we calculate them with all attention held on the "
    "right group."
)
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
    "With infinitely many examples, descent leaves at zero the weights that mix content with "
    "position, and the weights that pass positions on to the output.",
    "on a sample closed under (X, y) → (−X, −y), their gradient at a state where they are 0 is "
    "below {limit} of the whole gradient",
)
def ST1(share: float, drift: pd.DataFrame, *, limit: float = 1e-12) -> Finding:
    means = drift.groupby(["stable", "n"]).odd.mean()
    stable, unstable = (slope(means[kind].index, means[kind]) for kind in (True, False))
    return Finding(
        checked(share < limit),
        f"On a symmetric sample, v₂, W₁₂ and W₂₁ have a share of {share:.0e} of the gradient.",
        {"gradient_share": share, "slope_stable": stable, "slope_unstable": unstable},
        answer="We mimic infinitely many examples by pairing each example with its negative. "
        f"Those weights then get only {share:.0e} of the gradient, and anything below {limit:.0e} "
        "counts as rounding error. On an ordinary sample they do move away from zero.",
    )


@claim(
    "Lemma C.9",
    "sparse-first-steps",
    "The first step of descent leaves the attention weights at zero, and moves the value vector "
    "along the true direction by a distance that the paper gives exactly.",
    "quadrature agrees to {within}, the full model to four standard errors, and its W is exactly 0",
    caveat="The full model is cheap only with few groups, so this check has the experiments' D, η "
    "and σ, and not the settings of the figure.",
)
def ST2(first: dict[str, float], *, within: float = 1e-9, errors: float = 4) -> Finding:
    stated, sampled = first["stated"], first["full_model"]
    verdict = checked(
        abs(first["quadrature"] / stated - 1) < within
        and abs(sampled - stated) < errors * first["standard_error"]
        and first["largest_W"] == 0
    )
    answers = {
        "holds": f"The formula gives {stated:.4f}. A step on a large sample gives {sampled:.4f}, "
        "which is the same to within sampling error. The attention weights stay exactly zero.",
        "fails as printed": f"The formula gives {stated:.4f}, where numerical integration gives "
        f"{first['quadrature']:.4f} and a step on a large sample {sampled:.4f}. The largest "
        f"attention weight is {number(first['largest_W'])}, and should be 0.",
    }
    return Finding(
        verdict,
        f"The formula α = ησ/√(2π) gives {stated:.4f}, and the full model {sampled:.4f}, with a "
        f"standard error of {first['standard_error']:.4f}.",
        first,
        answer=answers[verdict],
    )


@claim(
    "Lemma C.10",
    "sparse-second-step",
    "After two steps of descent the value vector points the wrong way, with a length in proportion "
    "to the number of groups.",
    "at D = 10⁷ it is negative with a local exponent within {within} of 1 (after repair: of 1/2, "
    "the order that the lemma's proof reaches)",
)
def ST3(second: pd.DataFrame, turn: float, *, within: float = 0.05) -> Finding:
    last = second.iloc[-1]
    if last.alpha >= 0:
        return not_tested("α is still positive at the largest D")
    verdict = checked(abs(last.exponent - 1) < within, abs(last.exponent - 1 / 2) < within)
    power = signed(f"{last.exponent:.2f}")
    answers = {
        "holds": "It points the wrong way, and its length grows as the number of groups to the "
        f"power {power}, close to the lemma's 1.",
        "holds after repair": "It does point the wrong way, but its length grows as the number of "
        f"groups to the power {power}, and not 1. The lemma's own proof arrives at the square "
        "root, so the paper, or our scanned copy of it, probably just lost a root sign.",
        "fails as printed": "It points the wrong way, but its length grows as the number of groups "
        f"to the power {power}. The lemma states a power of 1, and its proof arrives at ½.",
    }
    return Finding(
        verdict,
        f"α is negative from D = {number(turn)} on, and grows as D to the power {power}.",
        {"negative_from_D": turn, "alpha": last.alpha, "exponent": last.exponent},
        answer=answers[verdict],
    )


@claim(
    "Lemma 4.1",
    "sparse-blocks",
    "The trained attention weights have a simple shape: they compare contents only along the true "
    "direction, and favour the right group's position for every query alike.",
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
        f"At D = {theorem.spec.D}, at least {min(inside):.1%} of the squared norm of W₁₁ and of "
        "W₂₂ lies along the predicted rank-one matrix.",
        {"share": inside, "share_outside_the_regime": outside},
        rows=["W₁₁", "W₂₂"],
        answer=f"With {theorem.spec.D} groups, that shape makes up at least {min(inside):.1%} of "
        f"each of the two blocks of weights. We ask for {enough:.0%}, to allow for sampling noise.",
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
    "From the third step on, the length of the value vector stays between two bounds that grow as "
    "the cube root of the number of steps.",
    "it does so at every step examined, at the two largest D",
)
def ST5(proof: Runs, long: Runs) -> Finding:
    if not _covered(proof):
        return OUTSIDE
    sizes, small = [D for D, _ in proof.spec.cells][-2:], long.spec.cells[0][0]
    inside = [_inside(bounded_alpha(proof, D, extend=True)) for D in sizes]
    outside = _inside(bounded_alpha(long, small, extend=False))
    verdict = checked(min(inside) == 1)
    answers = {
        "holds": f"With {listing(sizes)} groups, it is between the bounds at every step that we "
        f"examined. {LATE_STEPS}",
        "fails as printed": f"With {sizes[int(np.argmin(inside))]:,} groups, it is outside the "
        f"bounds at {1 - min(inside):.1%} of the steps that we examined. {LATE_STEPS}",
    }
    return Finding(
        verdict,
        f"At D = {listing(sizes)} α is inside at {min(inside):.0%} of the steps examined. At "
        f"D = {small:,}, where the lemma makes no promise, it is inside at {outside:.0%}.",
        {"share_inside": inside, "share_inside_at_small_D": outside},
        rows=[f"D = {D:,}" for D in sizes],
        answer=answers[verdict],
    )


@claim(
    "Theorem 2.2",
    "sparse-loss-rate",
    "With many groups, descent puts all but an exponentially small share of attention on the right "
    "one, the value vector finds the true direction, and the loss falls as one over the cube root "
    "of the number of steps.",
    "between the two largest D, −log(1 − S) grows with an exponent of at least {power}; the "
    "cosine is at least {least_cosine} at d > 1; and the late loss has a slope within {within} "
    "of −1/3",
    caveat="The cosine comes from the full model, which we run with fewer groups. The figure "
    "leaves out any missed attention that rounds to 0 in float64.",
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
    verdict = checked(exponent >= power and cosine >= least_cosine and abs(rate + 1 / 3) < within)
    late_slope, small_slope = (signed(f"{value:.2f}") for value in (rate, early_rate))
    answers = {
        "holds": f"With {missed.index[-1]:,} groups, only {missed.iloc[-1]:.1e} of the attention "
        f"misses the right one. In a run with fewer groups, the value vector has a cosine of "
        f"{cosine:.3f} with the true direction. The loss falls as the steps to the power "
        f"{late_slope}, though we calculate that with all attention held on the right group.",
        "fails as printed": "The logarithm of the missed attention goes as the number of groups to "
        f"the power {number(exponent)}, where we ask for {power}. The value vector has a cosine of "
        f"{cosine:.3f} with the true direction, where we ask for {least_cosine}. The loss goes as "
        f"the steps to the power {late_slope}, where the theorem has −1/3.",
    }
    return Finding(
        verdict,
        f"At D = {missed.index[-1]:,}, attention misses j* by {missed.iloc[-1]:.1e}, and the "
        f"calculated late loss has slope {late_slope}. At D = {small.D.iloc[0]:,}, where we "
        f"simulate every step, the slope is {small_slope}.",
        {
            "missed": missed.tolist(),
            "exponent": exponent,
            "cosine": cosine,
            "loss_slope": rate,
            "loss_slope_at_small_D": early_rate,
        },
        rows=[f"D = {D:,}" for D in missed.index],
        answer=answers[verdict],
    )


@claim(
    "Theorem 2.2 and Lemma 4.2",
    "sparse-time-to-loss",
    "With D groups, descent reaches a very small loss ε after about 1/(D³ε³) steps.",
    "the steps needed have an exponent in D within {within} of −3 (after repair: of −2, which is "
    "what Lemma C.2 implies)",
    caveat=f"Very small means far below 1/D². {LATE_STEPS}",
)
def ST8(times: pd.DataFrame, *, within: float = 0.1) -> Finding:
    exponent = slope(times.D, times.steps)
    verdict = checked(abs(exponent + 3) < within, abs(exponent + 2) < within)
    power = signed(f"{exponent:.1f}")
    answers = {
        "holds": f"We calculate that the steps needed go as D to the power {power}, close to the "
        "theorem's −3.",
        "holds after repair": "The theorem's count of steps is too small by a factor of D. We "
        f"calculate that the steps needed go as D to the power {power}, and not −3. So the "
        "repaired theorem is weaker: it reaches the same loss, but later.",
        "fails as printed": f"We calculate that the steps needed go as D to the power {power}. The "
        "theorem states −3, and its own lemma implies −2.",
    }
    return Finding(
        verdict,
        f"From D = {times.D.min():,g} to {times.D.max():,g}, the steps needed go as D to the power "
        f"{power}.",
        {
            "steps": times.steps.tolist(),
            "exponent": exponent,
            "shortfall_exponent": exponent + 3,
        },
        rows=[f"D = {D:,g}" for D in times.D],
        answer=answers[verdict],
    )
