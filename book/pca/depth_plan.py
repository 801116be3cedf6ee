"""What depth buys: its parameters, its runs, and claims B12 to B14 and B19."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from typing import Annotated

import numpy as np
import pandas as pd

from tfpaper.arrays import Array
from tfpaper.plans.parameters import Count, Positive, Seeds, Several, whole
from tfpaper.plans.plan import Plan, Planned
from tfpaper.report.claims import (
    UNSURE,
    Control,
    Finding,
    checked,
    claim,
    graded,
    not_tested,
    summary,
    weighed,
)
from tfpaper.report.controls import altered, stored
from tfpaper.report.estimates import estimate
from tfpaper.report.results import Runs
from tfpaper.streams import stream

from . import cubic_rule, gaps
from .gaps_runs import Gaps, untrained

# Bulks that training never met, each as a function of a generator and the trained rank.
UNLIKE: dict[str, Callable[[np.random.Generator, int], Array]] = {
    "a quarter of the rank": lambda rng, rank: gaps.random_bulks(rng, 1, max(rank // 4, 2))[0],
    "twice the rank": lambda rng, rank: gaps.random_bulks(rng, 1, 2 * rank)[0],
    "evenly spread": lambda rng, rank: rng.random(rank - 1),
    "as of Gaussian noise": lambda rng, rank: np.abs(2 * rng.beta(1.5, 1.5, rank - 1) - 1),
    "all within a tenth": lambda rng, rank: rng.uniform(0.9, 1, rank - 1),
    "falling fast": lambda rng, rank: rng.uniform(0.8, 1, rank - 1).cumprod(),
    "none below a half": lambda rng, rank: rng.uniform(0.5, 1, rank - 1),
    "eigenvalues as 1/i": lambda rng, rank: np.linspace(2, rank, rank - 1) ** -0.5,
}


class DepthPlan(Plan):
    """The tied model at several depths, with several starts for each seed."""

    quick = {"depths": [2, 3], "steps": 100, "restarts": 2, "n_test": 10, "seeds": [0]}
    compared = {
        "score": "gap",
        "name": "least gap",
        "control": ("repeated cubing", "cubing/gap"),
        "parameters": {"depths": 3, "restarts": 1},
    }

    depths: Several[Annotated[int, whole(1, 7)]]
    heads: Count
    channels: Count
    rank: Annotated[int, whole(3, 4096)]
    steps: Count
    batch_size: Count
    rate: Positive
    restarts: Annotated[int, whole(1, 100)]
    n_test: Annotated[int, whole(1, 10_000)]
    seeds: Seeds

    def runs(self) -> Iterator[Planned]:
        names = "heads", "rank", "steps", "batch_size", "rate", "n_test"
        common = {name: getattr(self, name) for name in names} | {"width": self.channels}
        for layers, seed, restart in product(sorted(self.depths), self.seeds, range(self.restarts)):
            spec = Gaps(seed=seed, restart=restart, layers=layers, **common)
            yield Planned(spec, {"layers": layers, "restart": restart})


def chosen(runs: Runs) -> Runs:
    """For each seed and depth, the start that resolves the closest gap on validation spectra."""
    pairs = []
    for (layers, own), seed in product(runs.by("layers").items(), runs.seeds):
        if starts := list(own.where(seed=seed).finished()):
            run, record = min(starts, key=lambda pair: pair[1].metrics["validation_gap"])
            pairs.append((Planned(run.spec, {"layers": layers}), record))
    return Runs(pairs)


def bulks_of(spec: Gaps, name: str) -> Array:
    """A run's own "validation" or "test" bulks."""
    return gaps.random_bulks(stream(spec.seed, name, 1), spec.n_test, spec.rank)


def with_the_rule(best: Runs) -> Runs:
    """The runs with the cubic rule's w and least gap. It is tuned and tested on their spectra."""
    pairs = []
    for run, record in best.finished():
        spec = Gaps(**dict(run.spec))
        w = cubic_rule.tuned_weight(spec.layers, bulks_of(spec, "validation"))
        gap = gaps.least_gap(gaps.on(cubic_rule.rule(spec.layers, w), bulks_of(spec, "test")))
        pairs.append(
            (run, replace(record, metrics=record.metrics | {"rule/w": w, "rule/gap": gap}))
        )
    return Runs(pairs)


def log_bases(runs: Runs, metric: str = "gap") -> Array:
    """For each seed, the logarithm of b in the best fit of gap = c / b^layers."""
    logs = np.log(runs.by_seed(metric, "layers"))
    return -np.polyfit(list(runs.by("layers")), logs.T, 1)[0]


def deepest(runs: Runs) -> Runs:
    """The runs with the most layers."""
    return runs.where(layers=max(runs.by("layers"), default=0))


def on_unlike_spectra(best: Runs, count: int) -> pd.DataFrame:
    """The least gaps of these models, their starts and their rivals, on each `UNLIKE` bulk."""
    rows = []
    for (run, record), model in zip(best.finished(), best.models(), strict=True):
        spec = Gaps(**dict(run.spec))
        methods = {
            "trained": gaps.of_model(model),
            "untrained": gaps.of_model(untrained(spec).double()),
            "cubing": gaps.power(3**spec.layers),
            "rule": cubic_rule.rule(spec.layers, record.metrics["rule/w"]),
            "cautious": cubic_rule.rule(spec.layers, cubic_rule.CAUTIOUS),
        }
        for name, draw in UNLIKE.items():
            rng = stream(spec.seed, f"test/{name}")
            bulks = np.array([-np.sort(-draw(rng, spec.rank)) for _ in range(count)])
            bulks /= bulks[:, :1]
            found = {key: gaps.least_gap(gaps.on(f, bulks)) for key, f in methods.items()}
            rows.append({"bulk": name, "seed": spec.seed, **found})
    return pd.DataFrame(rows)


@claim(
    "Beyond the paper",
    "pca-depth-bound",
    "Whatever its weights, our transformer with linear attention can miss the top eigenvector when "
    "the second eigenvalue is too close, and this limit shrinks only ninefold with each layer.",
    "in float64, whole matrices give what an odd polynomial of degree 3^(L) does, to within "
    "{exact}; on the theorem's spectrum, neither a model nor the best polynomial passes the bound "
    "or the inequality behind it",
    caveat="With L layers, the hard matrix has a rank of at least 2 more than 3 to the power L.",
)
def B12(off_the_polynomial: float, shares: pd.DataFrame, *, exact: float = 1e-9) -> Finding:
    largest, inner = shares.share.max(), shares.inner_share.max()
    verdict = checked(off_the_polynomial < exact and max(largest, inner) <= 1)
    answers = {
        "holds": "We prove that to succeed on every matrix, the model needs a relative gap between "
        "the top two singular values of at least about 3.4 divided by 9 to the power of its depth. "
        f"In a numerical check, the best score was {largest:.2f} times the most that the theorem "
        "allows. The proof needs a matrix of high rank, and does not cover softmax attention or an "
        "MLP.",
        "fails as printed": "Our numerical check contradicts the proof. The model's output is "
        f"{off_the_polynomial:.0e} away from a polynomial, where we allow {exact:.0e}. The best "
        f"method reaches {max(largest, inner):.2f} of a bound, where we allow 1.",
    }
    return Finding(
        verdict,
        f"The model's output is within {off_the_polynomial:.0e} of an odd polynomial. Over "
        f"{len(shares):,} cases, the largest cotangent is {largest:.2f} of the theorem's bound, "
        f"and {inner:.3f} of the sharper one in step 3 of its proof.",
        {"off_the_polynomial": off_the_polynomial, "largest_share_of_the_bound": largest},
        answer=answers[verdict],
    )


@claim(
    "Beyond the paper",
    "pca-depth-gaps",
    "At telling the top eigenvector from a close second, a trained transformer gains more from "
    "each layer than one that simply cubes the singular values.",
    "on average a layer divides the least gap by more than it does in cubing, and the deepest "
    "model resolves a closer gap than cubing (partly: the latter alone)",
    caveat="Each model is the best of several random starts, as judged on separate spectra.",
    easy="This is no feat of training, for a method with no trained weights passes the test too.",
    controls={
        "the untrained model": stored("untrained"),
        "the power method": stored("power"),
        "the cubic rule": stored("rule"),
    },
)
def B13(best: Runs) -> Finding:
    if len(best.by("layers")) < 2:
        return not_tested("a base needs two depths")
    own, cubing = log_bases(best), log_bases(best, "cubing/gap")
    closer = np.log(deepest(best).by_seed("cubing/gap") / deepest(best).by_seed("gap"))
    rival, rule = (float(np.exp(x.mean())) for x in (cubing, log_bases(best, "rule/gap")))
    base = estimate("mean factor for a layer", own, ">", rival, logarithm=True)
    ratio = estimate("cubing's gap over the deepest model's", closer, ">", 1, logarithm=True)
    gain = (
        "On average, each added layer divides the smallest gap that the trained model resolves by "
        f"{base.value:.1f}, against {rival:.1f} for cubing."
    )
    lead = f"The deepest model resolves a gap {ratio.value:.1f} times smaller than cubing does."
    return weighed(
        lambda steeper, lead: graded(steeper > 0 and lead > 0, lead > 0),
        own - cubing,
        closer,
        text=f"On average a layer divides the least gap by {base}, against {rival:.1f} for cubing "
        f"and {rule:.1f} for the cubic rule. At {max(best.by('layers'))} layers, cubing's least "
        f"gap is {ratio} times the model's.",
        measured={
            "least_gap": np.exp(np.log(best.by_seed("gap", "layers")).mean(0)),
            "base": base.value,
            "base_of_cubing": rival,
            "base_of_the_rule": rule,
            "times_closer": ratio.value,
        },
        rows=best.named("layers"),
        gauges=[base, ratio],
        answer={
            "reproduced": f"{gain} We measured this on data like those that the model trained on.",
            UNSURE: f"{lead} Our runs vary too much to say whether it gains more from each layer.",
            "partly": f"{lead} But it gains no more from each layer. {gain}",
            "not reproduced": "Even the deepest model does no better than cubing. The smallest gap "
            f"that it resolves is {1 / ratio.value:.1f} times cubing's.",
        },
    )


def _as_the_rule(method: str) -> Control:
    return altered(lambda r: {"metrics": r.metrics | {"rule/gap": r.metrics[f"{method}/gap"]}})


@claim(
    "Beyond the paper",
    "pca-depth-gaps",
    "A rule made by hand, with one constant, tells the top eigenvector from a close second about "
    "as well as a trained transformer of the same depth.",
    "at each depth, its least gap is at most {times} times the trained model's (partly: at the "
    "greatest depth)",
    caveat="The rule's constant is chosen on the spectra that also choose the model's start.",
    easy="This test says little, because plain cubing passes it too.",
    controls={"repeated cubing": _as_the_rule("cubing")},
)
def B19(best: Runs, *, times: float = 2) -> Finding:
    logs = np.log(best.by_seed("rule/gap", "layers") / best.by_seed("gap", "layers"))
    rows, ratios, limit = best.named("layers"), np.exp(logs.mean(0)), np.log(times)
    worst = (
        "At the depth where the rule does worst, the smallest gap that it resolves is "
        f"{ratios.max():.1f} times the trained model's. We allowed a factor of {times:g}, which we "
        "chose after seeing a trial run."
    )
    return weighed(
        lambda found: graded(found.max() <= limit, found[-1] <= limit),
        logs,
        text=f"Over the depths, the rule's least gap is from {ratios.min():.1f} to "
        f"{ratios.max():.1f} times the trained model's.",
        answer={
            "reproduced": worst,
            UNSURE: f"We are sure of it only at the greatest depth. {worst}",
            "partly": f"It holds at the greatest depth, but not at every depth. {worst}",
            "not reproduced": worst,
        },
        measured={"ratio": ratios, "largest_ratio": ratios.max()},
        rows=rows,
        gauges=[
            estimate("rule's gap over the model's", logs, "≤", times, rows=rows, logarithm=True)
        ],
    )


def _in_its_place(method: str) -> Control:
    return lambda best, found: (best, found.assign(trained=found[method]))


@claim(
    "Beyond the paper",
    "pca-depth-unlike",
    "Even on data unlike those that it trained on, our transformer tells the top eigenvector from "
    "a close second better than repeated cubing does.",
    "the deepest model resolves a closer gap than cubing on each kind of bulk",
    caveat="A method that fails even at the widest gap is given a least gap of 1.",
    easy="This is no feat of training, for a method with no trained weights passes the test too.",
    controls={
        "the untrained model": _in_its_place("untrained"),
        "the cubic rule at w = 0.8": _in_its_place("cautious"),
    },
)
def B14(best: Runs, found: pd.DataFrame) -> Finding:
    found = found[found.seed.isin(best.seeds)].assign(lead=lambda t: np.log(t.cubing / t.trained))
    rows = list(UNLIKE)
    leads = found.pivot(index="seed", columns="bulk", values="lead")[rows].to_numpy()
    worst = estimate("model's gap over cubing's", -leads, "<", 1, rows=rows, logarithm=True)
    ahead = int((leads.mean(0) > 0).sum())
    return weighed(
        lambda lead: graded((lead > 0).all(), False),
        leads,
        text=f"On the bulk where it does worst ({rows[leads.mean(0).argmin()]}), the model's least "
        f"gap is {np.exp(-leads.mean(0).min()):.1f} times cubing's. The interval that reaches "
        f"highest is that of the {worst.label}, at {worst}.",
        answer=f"On average over our runs, it beats cubing on {ahead} of the {len(rows)} "
        "unfamiliar kinds of data that we tried. The claim needs it to win on every kind.",
        measured=summary("log_of_lead", leads) | {"kinds_ahead": ahead},
        rows=rows,
        gauges=[worst],
    )
