"""Figure 3 and Theorem 3.2: their parameters, their runs, and claims S5, B11 and ST7."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Annotated, Any, Literal, get_args

import numpy as np
import pandas as pd

from tfpaper.markdown import number
from tfpaper.plans.parameters import Count, Each, NonNegative, Positive, Seeds, Several, real, whole
from tfpaper.plans.plan import Planned
from tfpaper.report.claims import (
    UNSURE,
    Control,
    Finding,
    checked,
    claim,
    graded,
    not_tested,
    slope,
    summary,
    weighed,
)
from tfpaper.report.controls import altered, swapped
from tfpaper.report.estimates import SHARE, estimate
from tfpaper.report.results import Runs
from tfpaper.runs.record import Record

from .descent import Selection
from .few_examples import REPEATED, FewExamples
from .new_task import Transfer
from .sample_size import Learner, SampleSize
from .settings import BY_LOSS, OnDrawnData

HALVINGS = range(6, -1, -1)  # of the new examples, after each of which the learners are scored
FEW = 3  # halvings, which give the count at which they are compared
LINES = {"d = D": (1, 1), "D alone": (0, 1), "d alone": (1, 0)}  # which of d and D grow


class TransferPlan(OnDrawnData):
    """Figure 3 and Theorem 3.2. The first parameters describe the pretraining, as in Figure 1."""

    quick = {"steps": 60, "seeds": [0, 1], "samples": 60, "passes": 5, "sizes": [2, 4], "limit": 64}
    compared = BY_LOSS | {
        "parameters": {"panels": "transfer", "n": 500, "d": 4, "D": 6},
        "labels": {"start": "pretrained W"},
    }

    n: Each[Count]
    d: Each[Count]
    D: Each[Annotated[int, whole(2)]]
    j_star: Count
    sigma: Positive
    eta: Positive
    steps: Count
    n_test: Count
    seeds: Seeds
    new_j_star: Count | None
    new_sigma: Positive
    margin: NonNegative
    new_eta: Positive
    samples: Count
    passes: Count
    panels: Several[Literal["transfer", "few-examples", "sample-size"]]
    sizes: Several[Annotated[int, whole(2, 64)]]
    size_seeds: Count
    target: Annotated[float, real(0, 0.4)]
    limit: Annotated[int, whole(2, 20_000)]

    def check(self) -> None:
        self.settings = self.side_by_side("n", "d", "D")
        self.at_most("j_star", min(self.D), "the smallest D")
        if self.new_j_star:
            self.at_most("new_j_star", min(self.D), "the smallest D")

    def runs(self) -> Iterator[Planned]:
        if "transfer" in self.panels:
            yield from self._transfer()
        if self.distribution != "gaussian":  # the other panels pretrain on the paper's data alone
            return
        if "few-examples" in self.panels:
            yield from self._few_examples()
        if "sample-size" in self.panels:
            yield from self._sample_size()

    def _few_examples(self) -> Iterator[Planned]:
        names = "j_star", "sigma", "eta", "steps", "new_sigma", "margin", "n_test", "passes"
        common = {name: getattr(self, name) for name in names}
        common["new_j_star"] = self.new_j_star or self.j_star
        counts = tuple(dict.fromkeys(max(1, self.samples >> times) for times in HALVINGS))
        for (n, d, D), seed in product(self.settings, self.seeds):
            spec = FewExamples(seed=seed, n=n, d=d, D=D, counts=counts, **common)
            yield Planned(spec, {"setting": f"n = {n}, d = {d}, D = {D}", "panel": "few-examples"})

    def _sample_size(self) -> Iterator[Planned]:
        """All learners at d = D. The two that the theorem compares also let one size grow alone."""
        sizes = sorted(self.sizes)
        for line, learner, seed in product(LINES, get_args(Learner), self.seeds[: self.size_seeds]):
            if line == "d = D" or learner in ("pretrained", "logistic"):
                d, D = (sizes if grows else sizes[:1] * len(sizes) for grows in LINES[line])
                spec = SampleSize(
                    seed=seed,
                    learner=learner,
                    sizes=tuple(zip(d, D, strict=True)),
                    sigma=self.new_sigma,
                    margin=self.margin,
                    target=self.target,
                    limit=self.limit,
                    n_test=self.n_test,
                )
                yield Planned(spec, {"panel": "sample-size", "learner": learner, "line": line})

    def _transfer(self) -> Iterator[Planned]:
        common = {name: getattr(self, name) for name in ("j_star", "sigma", "eta", "n_test")}
        common |= self.own()
        for (n, d, D), seed, pretrained in product(self.settings, self.seeds, (True, False)):
            source = Selection(seed=seed, n=n, d=d, D=D, batch_size=n, epochs=self.steps, **common)
            spec = Transfer(
                seed=seed,
                source=self.started(source) if pretrained else source,
                pretrained=pretrained,
                j_star=self.new_j_star or self.j_star,
                sigma=self.new_sigma,
                margin=self.margin,
                eta=self.new_eta,
                n=self.samples,
                n_test=self.n_test,
            )
            start = "pretrained W" if pretrained else "W = 0"
            setting = f"n = {n}, d = {d}, D = {D}"
            yield Planned(spec, {"setting": setting, "panel": "transfer", "start": start})


def _tuned_rival(learner: str) -> Control:
    """A tuned learner's final accuracy in place of the pretrained model's."""

    def control(runs: Runs) -> list[Runs]:
        rivals = [
            (
                replace(run, labels=run.labels | {"start": "pretrained W"}),
                replace(record, metrics={"test_accuracy": record.metrics[learner]}),
            )
            for run, record in runs.where(panel="few-examples").finished()
        ]
        return [runs.where(start="W = 0") + Runs(rivals)]

    return control


@claim(
    "Figure 3",
    "sparse-figure-3",
    "After pretraining, the test accuracy on a new task converges to 1.",
    "the final test accuracy is at least {enough} (partly: at least {partly})",
    success=True,
    easy="But the task is easy: with a well-chosen step size, a model that had no pretraining "
    "does as well.",
    controls={
        "no pretraining, at the paper's step": swapped("start", "pretrained W", "W = 0"),
        "logistic regression": _tuned_rival("logistic regression"),
        "the tuned model with no pretraining": _tuned_rival("no pretraining"),
    },
)
def S5(runs: Runs, *, enough: float = 0.99, partly: float = 0.95) -> Finding:
    pretrained, from_zero = (runs.where(start=start) for start in ("pretrained W", "W = 0"))
    if not (pretrained and from_zero):
        return not_tested("they leave out the runs that it needs")
    own, rows = pretrained.by_seed("test_accuracy", "setting"), pretrained.named("setting")
    accuracy = estimate(
        "accuracy on the new task", own, "≥", enough, partly, rows=rows, within=SHARE
    )
    seen = (
        f"After {from_zero.spec.n:,} new examples the accuracy is {number(own.mean(0).min())} or "
        "more."
    )
    return weighed(
        lambda found: graded(found.min() >= enough, found.min() >= partly),
        own,
        answer={
            "reproduced": f"The same. {seen}",
            UNSURE: f"{seen} The runs vary too much for us to be sure that it reaches {enough:g}.",
            "partly": f"{seen} That is close, but we asked for {enough:g} in every setting.",
            "not reproduced": f"After {from_zero.spec.n:,} new examples the accuracy is as low as "
            f"{number(own.mean(0).min())}. We asked for {enough:g}.",
        },
        text=seen,
        measured=summary("test_accuracy", own)
        | {"from_zero": from_zero.by_seed("test_accuracy", "setting").mean(0)},
        rows=rows,
        gauges=[accuracy],
    )


def accuracies(few: Runs) -> pd.DataFrame:
    """One row per run, learner and count of new examples."""
    return pd.concat(
        pd.DataFrame(
            {"run": record.key, "setting": run.labels["setting"], "seed": run.spec.seed}
            | {
                "learner": learner,
                "examples": record.spec["counts"],
                "accuracy": record.arrays[learner],
            }
        )
        for (run, record), learner in product(few.finished(), few.spec.learners)
    )


def _without_pretraining(record: Record) -> dict[str, Any]:
    untrained, pretrained = REPEATED
    return {"arrays": record.arrays | {pretrained: record.arrays[untrained]}}


@claim(
    "Beyond the paper",
    "sparse-few-examples",
    "Given an eighth of the paper's examples of a new task, a pretrained model is more accurate "
    "than one with no pretraining.",
    "with many passes over the examples and every learner tuned, it leads the model with no "
    "pretraining and logistic regression by at least {margin}, on average over the settings "
    "(partly: the first of these)",
    controls={"no pretraining": altered(_without_pretraining)},
)
def B11(few: Runs, *, margin: float = 0.01) -> Finding:
    if len(counts := few.spec.counts) <= FEW:
        return not_tested("it needs more new examples")
    names = "logistic regression", "group lasso", "no pretraining", *REPEATED
    curves = few.by_seed(lambda record: [record.arrays[name] for name in names], "setting")
    linear, lasso, one_pass, untrained, own = np.moveaxis(curves[..., -1 - FEW], -1, 0)
    over_untrained, over_linear = (own - untrained).mean(1), (own - linear).mean(1)
    seen = (
        f"With many passes over {counts[-1 - FEW]} examples, the pretrained model has an accuracy "
        f"of {own.mean():.3f}, averaged over the sizes that we tried. With no pretraining it is "
        f"{untrained.mean():.3f}."
    )
    return weighed(
        lambda first, second: graded(min(first, second) >= margin, first >= margin),
        over_untrained,
        over_linear,
        answer={
            "reproduced": f"{seen} The pretrained model leads by the {margin:g} that we asked "
            "for, and leads logistic regression too.",
            UNSURE: f"{seen} We cannot be sure that pretraining also leads logistic regression by "
            f"{margin:g}.",
            "partly": f"{seen} But pretraining does not lead logistic regression by the "
            f"{margin:g} that we asked for.",
            "not reproduced": f"{seen} Our claim needs pretraining to lead by at least "
            f"{margin:g}, and it does not.",
        },
        text=f"{seen} Logistic regression has {linear.mean():.3f}.",
        measured=summary("pretrained", own)
        | {"no_pretraining": untrained.mean(0), "no_pretraining_in_one_pass": one_pass.mean(0)}
        | {"logistic": linear.mean(0), "lasso": lasso.mean(0)},
        rows=few.named("setting"),
        gauges=[
            estimate("lead over no pretraining", over_untrained, "≥", margin),
            estimate("lead over logistic regression", over_linear, "≥", margin),
        ],
    )


def sample_sizes(runs: Runs) -> pd.DataFrame:
    """One row per learner, seed and size. A learner that ran out of examples needs infinity."""
    frames = []
    for run, record in runs.finished():
        d, D = np.array(record.spec["sizes"]).T
        labels = {"run": record.key, **run.labels, "seed": run.spec.seed}
        frames.append(pd.DataFrame({**labels, "d": d, "D": D, "size": d + D, **record.arrays}))
    return pd.concat(frames, ignore_index=True)


@claim(
    "Theorem 3.2",
    "sparse-sample-size",
    "With D groups of d variables, the examples that a pretrained model needs for a new task grow "
    "as d + D. For a linear model they grow as d × D.",
    "at the theorem's step size, the examples needed grow with an exponent in d + D below "
    "{between} for the pretrained model, whether d grows, or D, or both; at d = D the exponent is "
    "above {between} for logistic regression",
    caveat="The theorem needs D to be large beside the squared logarithm of the number of "
    "examples, and our sizes do not meet that.",
)
def ST7(runs: Runs, *, between: float = 1.5) -> Finding:
    needed = sample_sizes(runs).groupby(["learner", "line", "size"]).theorem.median()
    own, linear = needed["pretrained"], needed["logistic", "d = D"]
    reached = linear[np.isfinite(linear)]
    if len(reached) < 2 or not np.isfinite(own).all() or own.min() <= 1:
        return not_tested("it needs two sizes at which both models reach the target")
    exponents = {line: slope(own[line].index, own[line]) for line in LINES}
    (both, groups, variables), rival = exponents.values(), slope(reached.index, reached)
    verdict = checked((steepest := max(exponents.values())) < between < rival)
    answers = {
        "holds": f"When d and D both double, the pretrained model needs {2**both:.1f} times as "
        f"many examples, where about 2 is predicted. A linear model needs {2**rival:.1f} times as "
        "many. But our sizes are smaller than the theorem assumes.",
        "fails as printed": f"When d + D doubles, the pretrained model needs up to "
        f"{2**steepest:.1f} times as many examples, and a linear model {2**rival:.1f} times. Only "
        f"the second should exceed {2**between:.1f}. But our sizes are smaller than the theorem "
        "assumes.",
    }
    return Finding(
        verdict,
        f"The examples needed grow as d + D to the power {both:.2f} after pretraining, and "
        f"{rival:.2f} for logistic regression.",
        {
            "pretrained": own["d = D"].tolist(),
            "logistic": linear.tolist(),
            "exponent": both,
            "exponent_as_D_alone_grows": groups,
            "exponent_as_d_alone_grows": variables,
            "logistic_exponent": rival,
        },
        rows=[f"d + D = {size}" for size in linear.index],
        answer=answers[verdict],
    )
