"""The PCA paper's open problems: their parameters, the probes, and claims B4 to B6."""

from collections.abc import Iterable, Iterator
from itertools import product
from typing import Annotated, Any

import numpy as np
import pandas as pd

from tfpaper import plans
from tfpaper.arrays import Array
from tfpaper.markdown import number, rounded, signed
from tfpaper.pca.data import centred, covariance, eigenvectors
from tfpaper.pca.power import unit
from tfpaper.plans.parameters import Count, Seeds, Several, whole
from tfpaper.plans.plan import Plan, Planned
from tfpaper.report.claims import (
    Finding,
    checked,
    claim,
    graded,
    summary,
    weighed,
)
from tfpaper.report.estimates import estimate
from tfpaper.report.results import Runs

ITERATES = {1: "step_1", 2: "step_2", 4: "step_4"}  # power steps, and the column of their probe
LAYERS = 4  # the most that are probed


class OpenProblemsPlan(Plan):
    """The constructions are computed live. The trained models are those of two other chapters."""

    quick = {"sizes": [5], "rows": 40, "n_probe": 200, "seeds": [0]}
    more_seeds = (3, 4, 5)
    compared = "pca/learning-pca"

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
        for (name, (chapter, given)), (seed, optional) in product(
            borrowed.items(), self.each_seed().items()
        ):
            plan = plans.make_plan(chapter, {**given, "seeds": [seed], "profile": self.profile}, {})
            specs = (run.spec for run in plan.runs() if not run.optional)
            yield from (Planned(spec, {"model": name}, optional) for spec in specs)


def _probe(tokens: Array, wanted: Array) -> float:
    """The mean cosine of a linear read-out, fitted on half of the data and scored on the rest."""
    tokens = tokens.reshape(*wanted.shape[:2], -1)
    seen, unseen = (part.reshape(-1, part.shape[-1]) for part in np.array_split(tokens, 2))
    fit, test = (part.reshape(-1, part.shape[-1]) for part in np.array_split(wanted, 2))
    weights = np.linalg.lstsq(np.c_[seen, np.ones(len(seen))], fit, rcond=1e-6)[0]
    return float((unit(unseen @ weights[:-1] + weights[-1]) * test).sum(1).mean())


def iterates(X: Array) -> list[Array]:
    """The centred samples, and their directions after each of the power steps that we probe."""
    found, A = [centred(X)], covariance(X)
    for _ in range(max(ITERATES)):
        found.append(unit(found[-1] @ A))
    return found


def read_from(layers: Iterable[Array], X: Array) -> pd.DataFrame:
    """For each layer's tokens: the share of the gap to each iterate, and the cosine with v1."""
    exact = iterates(X)
    already = {steps: _probe(exact[0], exact[steps]) for steps in ITERATES}
    label = np.repeat(eigenvectors(X, k=1), X.shape[1], axis=1)
    rows = []
    for layer, tokens in enumerate(layers, 1):
        closed = {
            name: (_probe(tokens, exact[steps]) - already[steps]) / (1 - already[steps])
            for steps, name in ITERATES.items()
        }
        rows.append({"layer": layer, **closed, "top_vector": _probe(tokens, label)})
    return pd.DataFrame(rows)


def correlations(attention: Array, X: Array) -> Array:
    """For each layer, the signed correlation with X X^T of the head where it is largest in size."""
    pairs = ~np.eye(X.shape[1], dtype=bool)  # a token's weight on itself says nothing of others
    gram = (centred(X) @ centred(X).mT)[:, pairs].ravel()
    best = []
    for layer in attention.swapaxes(0, 1):
        heads = [own[:, pairs].ravel() for own in layer.swapaxes(0, 1)]
        best.append(max((np.corrcoef(x, gram)[0, 1] if x.std() else 0 for x in heads), key=abs))
    return np.array(best)


def inside(model: Any, X: Array) -> pd.DataFrame:
    """`read_from` a model's first layers, with the likeness of their heads to X X^T."""
    hidden = model.hidden(X)[:, 1 : LAYERS + 1].double().numpy()
    attention = model.attention(X)[:, :LAYERS].double().numpy()
    return read_from(hidden.swapaxes(0, 1), X).assign(likeness=abs(correlations(attention, X)))


@claim(
    "Future work",
    "pca-softmax-accuracy",
    "A transformer that finds eigenvectors can also be built with the usual softmax attention, in "
    "place of the paper's ReLU attention.",
    "in float64, the built model is within {limit} of eigh on every random matrix and real "
    "table, each scaled to norm 1",
    caveat="Each matrix is first scaled to norm 1, and the weights are as large as 2e20.",
)
def B4(errors: pd.DataFrame, *, limit: float = 1e-6) -> Finding:
    worst = float(errors.softmax.max(skipna=False))
    return Finding(
        checked(worst < limit),
        f"Over {len(errors)} matrices, no vector is off by more than {number(worst)}.",
        {"largest_error": worst, "after_one_step": errors.one_step.max(), "matrices": len(errors)},
        answer=f"We wrote a softmax transformer's weights by hand, and ran it on {len(errors)} "
        f"matrices. Its largest error is {rounded(worst)}, and anything below {number(limit)} "
        "passes. It needs one extra token, and twice as many layers for each step of the power "
        "method.",
    )


@claim(
    "Limitations",
    "pca-one-row",
    "The paper's transformer can find eigenvectors from the data alone, without the helper matrix "
    "that its theorem adds to the input.",
    "in random networks with no P, splitting a token does not simply scale its output by 1/√2, to "
    "within {exact} (after repair: with one row of ones, the built model is within {limit} of "
    "eigh)",
    caveat="Our counterexample meets the paper's Assumption 1 only when one eigenvector is wanted.",
)
def B5(
    off_the_rule: float, errors: pd.DataFrame, *, exact: float = 1e-12, limit: float = 1e-9
) -> Finding:
    worst = float(errors.one_row.max(skipna=False))
    verdict = checked(off_the_rule > exact, worst < limit)
    impossible = "Given only the data, the paper's model cannot always return a vector of length 1."
    answers = {
        "holds": "Our argument against it fails, for a random network breaks the symmetry that "
        f"the argument needs, by {rounded(off_the_rule)}. We have not built a model that works "
        "from the data alone.",
        "holds after repair": f"{impossible} A hypothesis is missing: the input must keep one row "
        "of ones, or the model must have a bias. With that row our model's largest error is "
        f"{rounded(worst)}, and anything below {number(limit)} passes.",
        "fails as printed": f"{impossible} With a row of ones added to the input, our model is "
        f"still off by {rounded(worst)}, and only an error below {number(limit)} would pass.",
    }
    return Finding(
        verdict,
        f"With no P, a split token follows the rule to within {number(off_the_rule)}, and that "
        f"rules out unit vectors. With one row of ones, the largest error is {number(worst)}.",
        {"off_the_rule": off_the_rule, "with_one_row": worst, "row_at_zero": errors.no_row.min()},
        answer=answers[verdict],
    )


def _untrained(runs: Runs, probes: pd.DataFrame) -> tuple[Runs, pd.DataFrame]:
    return runs, probes.replace({"model": {"paper": "untrained", "untrained": "paper"}})


@claim(
    "Beyond the paper",
    "pca-probes",
    "A transformer that is trained to predict eigenvectors applies a step of the power method to "
    "its samples.",
    "from some layer, a linear probe closes at least {enough:.0%} of the gap between a sample and "
    "its direction after 1, 2 or 4 power steps (partly: {partly:.0%})",
    controls={"the untrained model": _untrained},
    easy="This says little about training, because the untrained model does as well.",
)
def B6(runs: Runs, probes: pd.DataFrame, *, enough: float = 0.5, partly: float = 0.2) -> Finding:
    def table(model: str, *columns: str) -> Array:
        own = probes[(probes.model == model) & probes.seed.isin(runs.seeds)]
        return np.array(own.pivot(index="seed", columns="layer", values=list(columns)))

    own, untrained = (table(model, *ITERATES.values()) for model in ("paper", "untrained"))
    top_vector = table("paper", "top_vector").mean(0)
    rows = [
        f"layer {layer + 1}, step {steps}" for steps in ITERATES for layer in range(len(top_vector))
    ]
    best, before = own.mean(0).argmax(), untrained.mean(0).max()
    label = "share of a power step that the best layer holds"
    share = estimate(label, own[:, best], "≥", enough, partly)
    return weighed(
        lambda closed: graded(closed.max() >= enough, closed.max() >= partly),
        own,
        text=f"The best probe ({rows[best]}) closes {share.value:.0%} of the gap. Before training, "
        f"the same measure is {signed(f'{before:.0%}')}.",
        measured=summary("share_closed", own)
        | {"best_share": share.value, "untrained": before, "top_vector": top_vector.max()},
        rows=rows,
        gauges=[share],
        answer=f"The best layer's tokens get {signed(f'{share.value:.0%}')} of the way from each "
        "sample to what the power method makes of it. We asked for "
        f"{enough:.0%}, or {partly:.0%} for the claim to hold in part. This shows what can be read "
        "from the tokens, and not what the model uses.",
    )
