"""The PCA paper's open problems: their parameters, the probes, and claims B4 to B6."""

from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
import pandas as pd

from tfpaper import plans
from tfpaper.arrays import Array
from tfpaper.markdown import number
from tfpaper.pca.data import centred, covariance
from tfpaper.pca.power import unit
from tfpaper.plans.parameters import Count, Seeds, Several, whole
from tfpaper.plans.plan import Plan, Planned
from tfpaper.report.claims import (
    HYPOTHESIS,
    Finding,
    Gauge,
    checked,
    claim,
    graded,
    summary,
    weighed,
)
from tfpaper.report.results import Runs


class OpenProblemsPlan(Plan):
    """The constructions are computed live. The trained models are those of two other chapters."""

    quick = {"sizes": [5], "rows": 40, "n_probe": 200, "seeds": [0]}

    k: Annotated[int, whole(1, 4)]
    sizes: Several[Annotated[int, whole(4, 64)]]
    matrices: Count
    rows: Annotated[int, whole(10, 150)]
    n_probe: Annotated[int, whole(100)]
    seeds: Seeds

    def runs(self) -> Iterator[Planned]:
        borrowed: dict[str, tuple[str, dict[str, Any]]] = {
            "paper": ("pca/eigenvectors", {"panels": "count", "ks": 3}),
            "tied": ("pca/learning-pca", {"panels": "final"}),
        }
        for name, (chapter, given) in borrowed.items():
            plan = plans.make_plan(
                chapter, {**given, "seeds": self.seeds, "profile": self.profile}, {}
            )
            yield from (
                Planned(run.spec, {"model": name}) for run in plan.runs() if not run.optional
            )


def _probe(tokens: Array, wanted: Array) -> float:
    """The mean cosine of a linear read-out, fitted on half of the data and scored on the rest."""
    tokens = tokens.reshape(*wanted.shape[:2], -1)
    seen, unseen = (part.reshape(-1, part.shape[-1]) for part in np.array_split(tokens, 2))
    fit, test = (part.reshape(-1, part.shape[-1]) for part in np.array_split(wanted, 2))
    weights = np.linalg.lstsq(np.c_[seen, np.ones(len(seen))], fit, rcond=1e-6)[0]
    return float((unit(unseen @ weights[:-1] + weights[-1]) * test).sum(1).mean())


def inside(model: Any, X: Array) -> pd.DataFrame:
    """For each layer: the share of a power step in its tokens, and its heads' likeness to X X^T."""
    samples = centred(X)
    stepped = unit(samples @ covariance(X))
    already = _probe(samples, stepped)
    hidden, attention = model.hidden(X).double().numpy(), model.attention(X).double().numpy()
    pairs = ~np.eye(X.shape[1], dtype=bool)  # a token's weight on itself says nothing of others
    gram = (samples @ samples.mT)[:, pairs].ravel()
    rows = []
    for layer in range(1, hidden.shape[1]):
        heads = [own[:, pairs].ravel() for own in attention[:, layer - 1].swapaxes(0, 1)]
        likeness = [abs(np.corrcoef(own, gram)[0, 1]) if own.std() else 0 for own in heads]
        closed = (_probe(hidden[:, layer], stepped) - already) / (1 - already)
        rows.append({"layer": layer, "step": closed, "likeness": max(likeness)})
    return pd.DataFrame(rows)


@claim(
    "Future work",
    "pca-softmax-accuracy",
    "Theorem 3.1's transformer can be built with softmax attention.",
    "the built model is within {limit} of eigh on every random matrix and real table",
    caveat="it has one more token, and weights of size e^(40)",
)
def B4(errors: pd.DataFrame, *, limit: float = 1e-6) -> Finding:
    worst = float(errors.softmax.max(skipna=False))
    return Finding(
        checked(worst < limit),
        f"Over {len(errors)} matrices, no vector is off by more than {number(worst)}.",
        {"largest_error": worst, "after_one_step": errors.one_step.max(), "matrices": len(errors)},
        gauges=[Gauge("error", worst, "<", limit)],
    )


@claim(
    "Limitations",
    "pca-one-row",
    "The auxiliary matrix P can be removed from Theorem 3.1.",
    "in random networks with no P, splitting a token does not simply scale its output by 1/√2, to "
    "within {exact} (after repair: with one row of ones, the built model is within {limit} of "
    "eigh)",
    repair=f"{HYPOTHESIS}: one constant row, or a bias, must stay",
)
def B5(
    off_the_rule: float, errors: pd.DataFrame, *, exact: float = 1e-12, limit: float = 1e-9
) -> Finding:
    worst = float(errors.one_row.max(skipna=False))
    return Finding(
        checked(off_the_rule > exact, worst < limit),
        f"With no P, a split token follows the rule to within {number(off_the_rule)}, and that "
        f"rules out unit vectors. With one row of ones, the largest error is {number(worst)}.",
        {"off_the_rule": off_the_rule, "with_one_row": worst, "row_at_zero": errors.no_row.min()},
        gauges=[
            Gauge("off the rule", off_the_rule, ">", exact),
            Gauge("error with one row", worst, "<", limit),
        ],
    )


def _untrained(runs: Runs, probes: pd.DataFrame) -> tuple[Runs, pd.DataFrame]:
    return runs, probes.replace({"model": {"paper": "untrained", "untrained": "paper"}})


@claim(
    "Beyond the paper",
    "pca-probes",
    "The tokens of the paper's trained model take a power step.",
    "from some layer, a linear probe closes at least {enough:.0%} of the gap between a sample and "
    "its power step (partly: {partly:.0%})",
    controls={"the untrained model": _untrained},
)
def B6(runs: Runs, probes: pd.DataFrame, *, enough: float = 0.5, partly: float = 0.2) -> Finding:
    def table(model: str) -> Array:
        own = probes[(probes.model == model) & probes.seed.isin(runs.seeds)]
        return np.array(own.pivot(index="seed", columns="layer", values="step"))

    own, untrained = table("paper"), table("untrained").mean(0).max()
    return weighed(
        lambda closed: graded(closed.max() >= enough, closed.max() >= partly),
        own,
        text=f"The best layer closes {own.mean(0).max():.0%} of the gap. Before training, the "
        f"same measure is {untrained:.0%}.",
        measured=summary("share_closed", own) | {"untrained": untrained},
        rows=[f"layer {layer + 1}" for layer in range(own.shape[1])],
        gauges=[Gauge("share closed", own.mean(0).max(), "≥", enough, partly)],
    )
