"""Claims ST1 to ST8: the group-sparse paper's theorems, each against a measurement.

The theorems are for large D, so a rerun outside `in_regime` leaves them untested.
"""

import numpy as np
import pandas as pd

from tfpaper.markdown import listing, number
from tfpaper.report.claims import (
    SLIP,
    WEAKER,
    Finding,
    Gauge,
    checked,
    claim,
    near,
    not_tested,
    slope,
)
from tfpaper.report.results import Runs
from tfpaper.sparse.asymptotics import alpha_bounds, in_regime, late_descent

RECURSION = "a recursion that assumes attention 1"
OUTSIDE = not_tested("the theorem needs σ ≤ 1/3 and a large D, which we take as η²σ²D ≥ 24π log D")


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


@claim(
    "Proposition C.1",
    "sparse-odd-parts",
    "Under population descent v₂, W₁₂ and W₂₁ stay at 0.",
    "on a sample closed under (X, y) → (−X, −y), their gradient at a state where they are 0 is "
    "below 1e-12 of the whole gradient",
)
def ST1(share: float, drift: pd.DataFrame) -> Finding:
    means = drift.groupby(["stable", "n"]).odd.mean()
    stable, unstable = (slope(means[kind].index, means[kind]) for kind in (True, False))
    return Finding(
        checked(share < 1e-12),
        f"On a symmetric sample, their share of the gradient is {number(share)}.",
        {"gradient_share": share, "slope_stable": stable, "slope_unstable": unstable},
        gauges=[Gauge("share of the gradient", share, "<", 1e-12)],
    )


@claim(
    "Lemma C.9",
    "sparse-first-steps",
    "After one step, α = ησ/√(2π) and W is still 0.",
    "quadrature agrees to 1e-9, the full model to four standard errors, and its W is exactly 0",
)
def ST2(first: dict[str, float]) -> Finding:
    stated = first["stated"]
    return Finding(
        checked(
            abs(first["quadrature"] / stated - 1) < 1e-9
            and abs(first["full_model"] - stated) < 4 * first["standard_error"]
            and first["largest_W"] == 0
        ),
        f"The formula gives {stated:.4f}, and the full model {first['full_model']:.4f}.",
        first,
        gauges=[
            Gauge(
                "standard errors apart",
                abs(first["full_model"] - stated) / first["standard_error"],
                "<",
                4,
            )
        ],
    )


@claim(
    "Lemma C.10",
    "sparse-second-step",
    "After two steps α is negative, and of order D.",
    "at D = 10⁷ it is negative with a local exponent within 0.05 of 1 (after repair: of 1/2, the "
    "order that the lemma's proof reaches)",
    repair=SLIP,
)
def ST3(second: pd.DataFrame) -> Finding:
    last = second.iloc[-1]
    if last.alpha >= 0:
        return not_tested("α is still positive at the largest D")
    turn = float(second.D[second.alpha < 0].min())
    return Finding(
        checked(abs(last.exponent - 1) < 0.05, abs(last.exponent - 0.5) < 0.05),
        f"It is negative from about D = {number(turn)} on, and grows as D to the power "
        f"{number(last.exponent)}.",
        {"negative_from_D": turn, "alpha": last.alpha, "exponent": last.exponent},
        gauges=[*near("exponent", last.exponent, 1, 0.5, 0.05)],
    )


@claim(
    "Lemma 4.1",
    "sparse-blocks",
    "W₁₁ and W₂₂ each lie along one predicted rank-one matrix.",
    "with d > 1 and on the proof's route, at least 0.99 of each block's squared norm does",
)
def ST4(theorem: Runs, experiment: Runs) -> Finding:
    if not in_regime(theorem.spec.D, theorem.spec.eta, theorem.spec.sigma):
        return OUTSIDE
    inside, outside = (
        [runs.mean(f"{block}_share") for block in ("W11", "W22")] for runs in (theorem, experiment)
    )
    return Finding(
        checked(min(inside) >= 0.99),
        f"At D = {theorem.spec.D}, at least {number(min(inside))} of each block lies "
        "along its matrix.",
        {"shares": inside, "shares_outside_the_regime": outside},
        gauges=[Gauge("share", inside, "≥", 0.99)],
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
        {"D": sizes, "share_inside": inside, "share_inside_at_small_D": outside},
        gauges=[Gauge("share of steps inside", inside, "≥", 1)],
    )


@claim(
    "Theorem 2.2",
    "sparse-loss-rate",
    "Attention on j* is 1 − exp(−Θ(D)), v₁ lies along v*, and the loss falls as t^(−1/3).",
    "between the two largest D, −log(1 − S) grows with an exponent of at least 0.8; the cosine is "
    "at least 0.99 at d > 1; and the late loss has a slope within 0.02 of −1/3",
    caveat=f"the slope comes from {RECURSION}",
)
def ST6(proof: Runs, long: Runs, blocks: Runs) -> Finding:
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
        checked(exponent >= 0.8 and cosine >= 0.99 and abs(rate + 1 / 3) < 0.02),
        f"At D = {missed.index[-1]:,}, attention misses j* by {number(missed.iloc[-1])}, "
        f"and the late loss has slope {number(rate)}.",
        {
            "missed": missed.tolist(),
            "exponent": exponent,
            "cosine": cosine,
            "loss_slope": rate,
            "loss_slope_at_small_D": early_rate,
        },
        gauges=[
            Gauge("exponent", exponent, "≥", 0.8),
            Gauge("cosine", cosine, "≥", 0.99),
            Gauge("slope, off −1/3 by", abs(rate + 1 / 3), "<", 0.02),
        ],
    )


def sample_sizes(runs: Runs) -> pd.DataFrame:
    """One row per learner, seed and size. A learner that ran out of examples needs infinity."""
    frames = []
    for run, record in runs.finished():
        d, D = np.array(record.spec["sizes"]).T
        labels = {"run": record.key, "learner": run.labels["learner"], "seed": run.spec.seed}
        frames.append(pd.DataFrame({**labels, "d": d, "D": D, "size": d + D, **record.arrays}))
    return pd.concat(frames, ignore_index=True)


@claim(
    "Theorem 3.2",
    "sparse-sample-size",
    "After pretraining, the examples needed grow as d + D, where a linear model needs dD.",
    "at the theorem's step size and d = D, the examples needed grow with an exponent in d + D "
    "below 1.5 for the pretrained model, and above 1.5 for logistic regression",
    caveat="these sizes are outside the theorem's regime",
)
def ST7(runs: Runs) -> Finding:
    needed = sample_sizes(runs).groupby(["learner", "size"])[["theorem", "tuned"]].median()
    own, linear = needed.theorem["pretrained"], needed.theorem["logistic"]
    reached = linear[np.isfinite(linear)]
    if len(reached) < 2 or not np.isfinite(own).all() or own.min() <= 1:
        return not_tested("it needs two sizes at which both models reach the target")
    exponents = slope(own.index, own), slope(reached.index, reached)
    return Finding(
        checked(exponents[0] < 1.5 < exponents[1]),
        f"The examples needed grow with an exponent of {number(exponents[0])} after "
        f"pretraining, and of {number(exponents[1])} for logistic regression.",
        {
            "size": own.index.tolist(),
            "pretrained": own.tolist(),
            "logistic": linear.tolist(),
            "exponent": exponents[0],
            "logistic_exponent": exponents[1],
        },
        gauges=[
            Gauge("exponent", exponents[0], "<", 1.5),
            Gauge("for the linear model", exponents[1], ">", 1.5),
        ],
    )


@claim(
    "Theorem 2.2 and Lemma 4.2",
    "sparse-time-to-loss",
    "A loss of ε is reached after about 1/(D³ε³) steps, when ε is far below 1/D².",
    "the steps needed have an exponent in D within 0.1 of −3 (after repair: of −2, which is what "
    "Lemma C.2 implies)",
    repair=f"{WEAKER}: D² in place of D³",
    caveat=f"measured on {RECURSION}",
)
def ST8(times: pd.DataFrame) -> Finding:
    exponent = slope(times.D, times.steps)
    return Finding(
        checked(abs(exponent + 3) < 0.1, abs(exponent + 2) < 0.1),
        f"The steps needed go as D to the power {number(exponent)}.",
        {"D": times.D.tolist(), "steps": times.steps.tolist(), "exponent": exponent},
        gauges=[*near("exponent", exponent, -3, -2, 0.1)],
    )
