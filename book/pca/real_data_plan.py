"""Figure 4: its parameters, its runs, and claim P11."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Annotated, Any, Literal, cast

import numpy as np

from tfpaper.arrays import Array
from tfpaper.markdown import number
from tfpaper.plans.parameters import Count, Positive, Several, whole
from tfpaper.plans.plan import Planned
from tfpaper.report.claims import Finding, claim, graded, not_tested, summary, weighed
from tfpaper.report.estimates import estimate
from tfpaper.report.results import Runs
from tfpaper.runs.record import by_rank

from .controls import FOR_BOTH
from .on_images import OnImages
from .settings import Attention, Training, at_one_size
from .supervised import Supervised
from .tuning import VOTERS, on_further_seeds

IMAGES = ("MNIST", "Fashion-MNIST")
PREPARED = {False: "one scale", True: "standardised"}


class RealDataPlan(Training):
    """Figure 4."""

    quick = Training.quick | {"scales": [0.5, 1]}
    compared = "pca/eigenvectors"

    panels: Several[Literal["eigenvalues", "eigenvectors"]]
    attention: Attention
    datasets: Several[Literal["mnist", "fashion-mnist"]]
    many_N: Annotated[int, whole(2, 10_000)]
    many_D: Annotated[int, whole(1, 784)]
    k: Count
    N: Annotated[int, whole(2, 10_000)]
    D: Annotated[int, whole(1, 784)]
    vectors: Count
    large: bool
    scales: Several[Positive]
    standardised: bool

    def _test(self, source: Supervised, images: str, **changes: Any) -> OnImages:
        settings = {"images": images, "standardised": self.standardised, **changes}
        return OnImages(seed=source.seed, source=source, **settings)

    def _tested(self, source: Supervised, optional: bool, **labels: Any) -> Iterator[Planned]:
        labels = {"panel": source.target, **labels}
        yield Planned(source, {**labels, "data": "synthetic"}, optional)
        for name in self.datasets:
            yield Planned(self._test(source, name), {**labels, "data": name}, optional)

    def _on_the_script_s_data(self, source: Supervised) -> Iterator[Planned]:
        """A small model of the script's data, and its tests, so far as they are stored."""
        stored = self.as_in_the_script([Planned(source)], "script")
        for run, standardised in product(stored, (False, True)):
            model = cast(Supervised, run.spec)
            labels = run.labels | {"target": model.target, "images": PREPARED[standardised]}
            yield Planned(model, labels | {"data": "synthetic"}, optional=True)
            for name in self.datasets:
                spec = self._test(model, name, standardised=standardised)
                yield Planned(spec, labels | {"data": name}, optional=True)

    def _eigenvalues(self) -> Iterator[Planned]:
        sources = [self.by_rank(self.many_N, self.many_D, self.k, seed) for seed in self.seeds]
        first, asked = sources[0], "seeds" in self.given
        planned = (Planned(spec, optional=spec is not first and not asked) for spec in sources)
        for run in on_further_seeds(self, planned, VOTERS):
            yield from self._tested(source := cast(Supervised, run.spec), run.optional)
            yield from self._on_the_script_s_data(source) if source.seed in VOTERS else ()
        for name, scale in product(self.datasets, self.scales):
            spec = self._test(first, name, scale=scale)
            yield Planned(spec, {"panel": "scales", "data": name, "scale": scale})

    def runs(self) -> Iterator[Planned]:
        if "eigenvalues" in self.panels:
            yield from self._eigenvalues()
        for seed in self.seeds if "eigenvectors" in self.panels else ():
            for changes, labels in self.sizes():
                source = self.spec("eigenvectors", self.N, self.D, self.vectors, seed, **changes)
                yield from self._tested(source, **labels)
                yield from () if changes else self._on_the_script_s_data(source)
                if labels["optional"]:
                    longer = source.model_copy(update={"k": source.k + 1})
                    yield from self._tested(longer, **labels, panel="one more")


def _leading(metrics: dict[str, float], k: int) -> dict[str, float]:
    """The scores of the first k vectors alone: each by its rank, and their mean."""
    kept = {}
    for name in metrics:
        if scores := by_rank(metrics, name)[:k]:
            kept[name] = float(np.mean(scores))
            kept |= {f"{name}_{rank}": score for rank, score in enumerate(scores, 1)}
    return kept | {"test_loss": 1 - kept["cosine"]}


def eigenvector_tests(runs: Runs) -> Runs:
    """Figure 4's tests of eigenvectors, by the 12-layer model if it has them all.

    That model is costly, so a seed that lacks it takes the one from the next row of Table 1.
    """
    own = at_one_size(runs.where(panel="eigenvectors"))
    if any(run.optional for run, _ in own.pairs):
        own = own.complete()  # Table 1 has models that were never tested on images
    further = [
        (
            replace(run, labels=run.labels | {"panel": "eigenvectors"}),
            replace(record, metrics=_leading(record.metrics, own.spec.k)),
        )
        for run, record in runs.where(panel="one more").complete().finished()
        if own and not own.reduced and run.spec.seed not in own.seeds
    ]
    return own + Runs(further)


def as_in_the_script(runs: Runs, images: str) -> list[Runs]:
    """P11's evidence from the small models that were trained on the script's data."""
    own = runs.where(panel="script", images=images)
    tests = [own.where(target=target).complete() for target in ("eigenvalues", "eigenvectors")]
    return [x if len(x.by("data")) > 1 else Runs([]) for x in tests]


@claim(
    "Figure 4",
    "pca-figure-4",
    "Models that were trained on synthetic data do about as well on real images.",
    "on both image sets, the mean error is at most twice the synthetic one and the mean cosine "
    "at most {drop} lower (partly: one of these two conditions holds on both)",
    controls=FOR_BOTH,
    caveat="The paper says “similar” and gives no margin, so the margins are ours.",
)
def P11(values: Runs, vectors: Runs, *, times: float = 2, drop: float = 0.05) -> Finding:
    sets = ["synthetic", "mnist", "fashion-mnist"]
    if not set(values.by("data")) == set(vectors.by("data")) == set(sets):
        return not_tested("it needs both image sets")
    errors, cosines, unsigned = (
        np.stack([runs.where(data=name).by_seed(metric) for name in sets], 1)
        for runs, metric in ((values, "error"), (vectors, "cosine"), (vectors, "abs_cosine"))
    )

    def grade(error: Array, cosine: Array) -> str:
        met = [error[1:].max() <= times * error[0], cosine[1:].min() >= cosine[0] - drop]
        return graded(all(met), any(met))

    factors = errors.mean(0) / errors.mean(0)[0]
    change = cosines.mean(0)[1:] - cosines.mean(0)[0]
    both = (
        f"The eigenvalue error is {factors[1]:.1f} times as high on MNIST, and {factors[2]:.1f} "
        f"times on Fashion-MNIST. The directions' mean cosine with the true ones falls by up to "
        f"{max(0, -change.min()):.2f}."
    )
    found = weighed(
        grade,
        errors,
        cosines,
        text=f"The eigenvalue error is {number(factors[1])} times as high on MNIST as on synthetic "
        f"data, and {number(factors[2])} times on Fashion-MNIST. The signed cosine changes by "
        f"{number(change.min())} at worst.",
        measured={**summary("error", errors), "factor": factors, **summary("cosine", cosines)},
        answer={
            "reproduced": f"The same. {both}",
            "partly": f"Only a part of their skill carries over. {both}",
            "not reproduced": f"Ours do worse. {both}",
        },
        rows=["synthetic", *IMAGES],
        gauges=[
            estimate(
                "factor on the eigenvalue error",
                np.log(errors[:, 1:] / errors[:, :1]),
                "≤",
                times,
                rows=IMAGES,
                logarithm=True,
            ),
            estimate(
                "change in the cosine", cosines[:, 1:] - cosines[:, :1], "≥", -drop, rows=IMAGES
            ),
        ],
    )
    signless = grade(errors.mean(0), unsigned.mean(0))
    if signless == grade(errors.mean(0), cosines.mean(0)):
        return found
    return found.noting(
        f"If the cosines are taken without their sign, the verdict is “{signless}”."
    )
