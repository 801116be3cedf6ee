"""Figures 5 and 6: their parameters, their runs, and claims S8, S9 and S11."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.stats import rankdata

from tfpaper.arrays import Array
from tfpaper.catalogue import CifarClass, cifar_variants
from tfpaper.errors import ParameterError
from tfpaper.markdown import number
from tfpaper.plans.parameters import Count, Positive, Seeds, Several, whole
from tfpaper.plans.plan import Planned
from tfpaper.report.claims import UNSURE, Finding, claim, graded, not_tested, summary, weighed
from tfpaper.report.controls import altered, swapped
from tfpaper.report.estimates import COSINE, SHARE, estimate
from tfpaper.report.results import Runs
from tfpaper.runs.record import Record

from .among_noise import Cifar
from .settings import Descending

PUBLISHED_VARIANT = "cifar10-jpeg"
NO_ATTENTION = {"logistic regression on the noisy grid": swapped("model", "transformer", "noisy")}


def thumbnails() -> dict[str, NDArray[np.uint8]]:
    """The two CIFAR-10 images that come with the book, (3, 32, 32) each."""
    folder = Path(__file__).with_name("thumbnails")
    pixels = {name: np.array(Image.open(folder / f"{name}.png")) for name in ("frog", "airplane")}
    return {name: image.transpose(2, 0, 1) for name, image in pixels.items()}


class CifarPlan(Descending):
    """Figures 5 and 6."""

    quick = {"train_images": 32, "test_images": 16, "epochs": 3}
    more_seeds = (1, 2)
    compared = {
        "score": "test_accuracy",
        "control": ("a coin", 0.5),
        "parameters": {"j_star": 1},
        "labels": {"model": "transformer"},
        "shortened": {"epochs": 10},
    }

    variant: Literal["auto", "cifar10", "cifar10-jpeg"]
    classes: Several[CifarClass]
    train_images: Annotated[int, whole(1, 5000)]
    test_images: Annotated[int, whole(1, 1000)]
    grid: Annotated[int, whole(2)]
    j_star: Several[Count]
    sigma: Positive
    eta: Positive
    batch_size: Count
    epochs: Count
    seeds: Seeds

    def check(self) -> None:
        if len(self.classes) != 2:
            raise ParameterError(f"classes must name two classes, not {len(self.classes)}")
        self.at_most("j_star", self.grid**2, "the number of patches")

    def runs(self) -> Iterator[Planned]:
        at_hand = [] if self.as_published else cifar_variants()
        common: dict[str, Any] = {
            "variant": [*at_hand, PUBLISHED_VARIANT][0] if self.variant == "auto" else self.variant,
            "classes": self.classes,
            "n": 2 * self.train_images,
            "n_test": 2 * self.test_images,
            "sigma": self.sigma,
            "eta": self.eta,
            "batch_size": self.batch_size,
        }
        for j_star, (seed, optional) in product(self.j_star, self.each_seed().items()):
            if optional and "start" in self.changed:
                continue
            grid: dict[str, Any] = {"D": self.grid**2, "j_star": j_star}
            own = self.started(Cifar(seed=seed, epochs=self.epochs, **self.own(), **grid, **common))
            epochs = self.epochs + own.earlier_steps // own.steps_per_epoch  # as many in all
            for label, spec in {
                "transformer": own,
                "clean": Cifar(model="logistic", seed=seed, epochs=epochs, D=1, j_star=1, **common),
                "noisy": Cifar(model="logistic", seed=seed, epochs=epochs, **grid, **common),
            }.items():
                yield Planned(spec, {"j_star": j_star, "model": label}, optional)


def _positions(runs: Runs) -> list[str]:
    return [f"image at patch {position}" for position in runs.by("j_star")]


@claim(
    "Figure 6",
    "sparse-figure-6",
    "Trained on photographs that are hidden among noise, the transformer classifies new ones well.",
    "its test accuracy is within {gap} of logistic regression on the clean images "
    "(partly: within {partly:.2f})",
    success=True,
    controls=NO_ATTENTION,
    easy="But this needs no attention, for logistic regression on the whole noisy grid does as "
    "well.",
)
def S8(runs: Runs, *, gap: float = 0.03, partly: float = 0.1) -> Finding:
    own, clean, noisy = (
        runs.where(model=model).by_seed("test_accuracy", "j_star")
        for model in ("transformer", "clean", "noisy")
    )
    seen = (
        f"Its test accuracy is {own.mean():.3f}, against {clean.mean():.3f} for logistic "
        "regression on the photograph alone."
    )
    return weighed(
        lambda lag: graded(round(lag.max(), 9) <= gap, round(lag.max(), 9) <= partly),
        clean - own,
        answer={
            "reproduced": f"It does. {seen} We count a gap of up to {gap:g} as a match.",
            UNSURE: f"{seen} The runs vary too much for us to be sure of a gap within {gap:g}.",
            "partly": f"{seen} At worst it trails by more than the {gap:g} that we allowed.",
            "not reproduced": f"{seen} At worst it trails by more than {partly:g}, and we allowed "
            f"{gap:g}.",
        },
        text=f"Test accuracy is {number(own.mean())}, where logistic regression reaches "
        f"{number(clean.mean())} on the clean images, and {number(noisy.mean())} on the grids.",
        measured={
            **summary("test_accuracy", own),
            "clean_logistic": clean.mean(),
            "noisy_logistic": noisy.mean(0),
            "largest_gap": round((clean - own).mean(0).max(), 9),
        },
        rows=_positions(runs),
        gauges=[
            estimate(
                "accuracy lost against the clean images",
                (clean - own).round(9),
                "≤",
                gap,
                partly,
                rows=_positions(runs),
            )
        ],
    )


def _uniform(record: Record) -> dict[str, Any]:
    return {"arrays": {"attention": np.full([record.spec["D"]] * 2, 1 / record.spec["D"])}}


@claim(
    "Figure 6",
    "sparse-figure-6",
    "Attention focuses on the one patch that holds the photograph.",
    "its row is the largest for every query, and its mean is at least {times} times the next "
    "row's (partly: the first of these)",
    success=True,
    controls={"the untrained model": altered(_uniform)},
)
def S9(runs: Runs, *, times: float = 2) -> Finding:
    def image_first(record: Record) -> Array:
        return np.roll(record.arrays["attention"], 1 - record.spec["j_star"], 0)

    maps = runs.where(model="transformer").by_seed(image_first, "j_star")

    def contrast(S: Array) -> tuple[Array, Array]:
        """For each position: the share of queries that favour the image, and its row's lead."""
        rows = S.mean(2)
        return (S[:, 0] > S[:, 1:].max(1)).mean(1), rows[:, 0] / rows[:, 1:].max(1)

    def grade(S: Array) -> str:
        favoured, lead = contrast(S)
        return graded(favoured.min() == 1 and lead.min() >= times, favoured.min() == 1)

    (favoured, lead), shares = contrast(maps.mean(0)), maps[:, :, 0].mean(2)
    by_seed = np.array([contrast(S) for S in maps])
    seen = (
        f"The photograph gets {lead.min():.1f} times as much attention as the next highest patch."
    )
    whole = f"Its share of all the attention is {shares.mean():.1%}."
    if shares.mean() < 0.5:
        whole = f"Yet its share is only {shares.mean():.1%}, and the rest stays on noise."
    return weighed(
        grade,
        maps,
        answer={
            "reproduced": f"{seen} We count {times:g} times or more as focus. {whole}",
            UNSURE: f"{seen} The runs vary too much for us to be sure of the {times:g} times that "
            f"we asked for. {whole}",
            "partly": f"{seen} That is a lead, but we asked for {times:g} times. {whole}",
            "not reproduced": f"Not every patch attends most to the photograph. {whole}",
        },
        text=f"The image gets {number(shares.mean())} of the attention, which is at least "
        f"{number(lead.min())} times what any noise patch gets.",
        measured={
            **summary("attention", shares),
            "times_the_next_row": lead,
            "share_of_queries_that_favour_it": favoured,
            "uniform": 1 / maps.shape[-1],
        },
        rows=_positions(runs),
        gauges=[
            estimate("image's attention over that of the next patch", by_seed[:, 1], "≥", times),
            estimate("share of queries that favour the image", by_seed[:, 0], "≥", 1, within=SHARE),
        ],
    )


@claim(
    "Figure 6",
    "sparse-figure-6",
    "The transformer's training loss falls steadily, with the same trend as that of logistic "
    "regression on the photograph alone.",
    "each 10-epoch mean is below the one before, and the two curves' Spearman coefficient is at "
    "least {alike} (partly: both fall)",
    success=True,
    controls=NO_ATTENTION,
    easy="This says little about attention, because logistic regression on the noisy grid shows "
    "the same trend.",
)
def S11(runs: Runs, *, alike: float = 0.9) -> Finding:
    if (epochs := runs.spec.epochs) < 20:
        return not_tested("the criterion needs two blocks of 10 epochs")
    ends = np.arange(1, epochs // 10 * 10 + 1) * runs.spec.steps_per_epoch
    tables = [  # the control starts from 0, even where the transformer goes on from a run
        runs.where(model=model).by_seed(partial(Record.reading, name="batch_loss", at=at), "j_star")
        for model, at in (("transformer", ends), ("clean", ends + runs.spec.earlier_steps))
    ]

    def trends(a: Array, b: Array) -> tuple[Array, Array]:
        """For each position: the largest change between 10-epoch means, and Spearman's."""
        ranks = rankdata(np.stack([a, b], 1), axis=2)
        rho = np.array([np.corrcoef(pair)[0, 1] for pair in ranks]).round(6)
        return np.diff(a.reshape(len(a), -1, 10).mean(2)).max(1), rho

    def grade(a: Array, b: Array) -> str:
        change, rho = trends(a, b)
        both_fall = (a[:, -1] < a[:, 0]) & (b[:, -1] < b[:, 0])
        return graded(change.max() < 0 and rho.min() >= alike, bool(both_fall.all()))

    own, clean = (table.mean(0) for table in tables)
    rho, level = trends(own, clean)[1], own[:, -1] / clean[:, -1]
    by_seed = np.array([trends(*pair) for pair in zip(*tables, strict=True)])
    seen = (
        f"The two curves have a rank correlation of {number(rho.min())}, where 1 means that they "
        "always rise and fall together."
    )
    return weighed(
        grade,
        *tables,
        answer={
            "reproduced": f"It does. {seen} The transformer's loss ends at {level.mean():.1%} of "
            "the regression's.",
            UNSURE: f"Both losses fall. {seen} The runs vary too much for us to be sure of a "
            f"steady fall with a correlation of {alike:g}.",
            "partly": f"Both losses fall. {seen} We asked for a steady fall and a correlation of "
            f"{alike:g}, and did not get both.",
            "not reproduced": f"At least one of the two losses does not fall. {seen}",
        },
        text=f"The two curves have a rank correlation of at least {number(rho.min())}, and the "
        f"transformer's loss ends at {number(level.mean())} of the other.",
        measured={"spearman": rho, "last_loss": own[:, -1], "as_a_share_of_the_clean_one": level},
        rows=_positions(runs),
        gauges=[
            estimate(
                "rank correlation of the two curves", by_seed[:, 1], "≥", alike, within=COSINE
            ),
            estimate("largest change between ten-epoch losses", by_seed[:, 0], "<", 0),
        ],
    )
