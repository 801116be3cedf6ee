"""Figures 5 and 6: their parameters, their runs, and claims S8, S9 and S11."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tfpaper import plugins
from tfpaper.arrays import Array
from tfpaper.catalogue import CifarClass, cifar_variants
from tfpaper.errors import ParameterError
from tfpaper.markdown import number
from tfpaper.plans.parameters import Count, Positive, Seeds, Several, whole
from tfpaper.plans.plan import Plan, Planned
from tfpaper.report.claims import Finding, Gauge, claim, graded, not_tested, summary, weighed
from tfpaper.report.results import Runs
from tfpaper.runs.record import Record

from .among_noise import Cifar
from .descent import Attending
from .high_dimensions_plan import S7

PUBLISHED_VARIANT = "cifar10-jpeg"


def thumbnails() -> dict[str, NDArray[np.uint8]]:
    """The two CIFAR-10 images that come with the book, (3, 32, 32) each."""
    folder = Path(__file__).with_name("thumbnails")
    pixels = {name: np.array(Image.open(folder / f"{name}.png")) for name in ("frog", "airplane")}
    return {name: image.transpose(2, 0, 1) for name, image in pixels.items()}


class CifarPlan(Plan):
    """Figures 5 and 6."""

    quick = {"train_images": 32, "test_images": 16, "epochs": 3}
    more_seeds = (1, 2)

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
    model: Attending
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
            "epochs": self.epochs,
        }
        code = plugins.fingerprint(self.model)
        for j_star, (seed, optional) in product(self.j_star, self.each_seed().items()):
            grid: dict[str, Any] = {"D": self.grid**2, "j_star": j_star}
            for label, spec in {
                "transformer": Cifar(model=self.model, code=code, seed=seed, **grid, **common),
                "clean": Cifar(model="logistic", seed=seed, D=1, j_star=1, **common),
                "noisy": Cifar(model="logistic", seed=seed, **grid, **common),
            }.items():
                yield Planned(spec, {"j_star": j_star, "model": label}, optional)


@claim(
    "Figure 6",
    "sparse-figure-6",
    "The transformer generalises on CIFAR-10 images hidden among noise.",
    "its test accuracy is within {gap} of logistic regression on the clean images "
    "(partly: within {partly:.2f})",
)
def S8(runs: Runs, *, gap: float = 0.03, partly: float = 0.1) -> Finding:
    own, clean, noisy = (
        runs.where(model=model).by_seed("test_accuracy", "j_star")
        for model in ("transformer", "clean", "noisy")
    )
    return weighed(
        lambda lag: graded(round(lag.max(), 9) <= gap, round(lag.max(), 9) <= partly),
        clean - own,
        text=f"Test accuracy is {number(own.mean())}. Logistic regression reaches "
        f"{number(clean.mean())} on the clean images, and {number(noisy.mean())} on the grids.",
        measured={
            **summary("test_accuracy", own),
            "clean_logistic": clean.mean(),
            "noisy_logistic": noisy.mean(0),
            "largest_gap": round((clean - own).mean(0).max(), 9),
        },
        gauges=[Gauge("gap in accuracy", (clean - own).mean(0).round(9), "≤", gap, partly)],
    )


@claim("Figure 6", "sparse-figure-6", "Attention finds the image among the noise.", S7.criterion)
def S9(runs: Runs) -> Finding:
    return S7.judge(runs.where(model="transformer"))


def _losses(record: Record) -> Array:
    return record.curve("batch_loss")[1]


@claim(
    "Figure 6",
    "sparse-figure-6",
    "The CIFAR-10 loss follows that of logistic regression on the clean images.",
    "it is within a factor {times} of it in every epoch (partly: both fall)",
)
def S11(runs: Runs, *, times: float = 2) -> Finding:
    if runs.spec.epochs < 2:
        return not_tested("a curve needs two epochs")
    tables = [runs.where(model=m).by_seed(_losses, "j_star") for m in ("transformer", "clean")]

    def grade(a: Array, b: Array) -> str:
        both_fall = (a[:, -1] < a[:, 0]) & (b[:, -1] < b[:, 0])
        return graded(bool(((a <= times * b) & (b <= times * a)).all()), bool(both_fall.all()))

    own, clean = (table.mean(0) for table in tables)
    factor = np.maximum(own / clean, clean / own).max(1)
    return weighed(
        grade,
        *tables,
        text=f"The two losses are up to {number(factor.max())} times apart.",
        measured={
            "last_loss": own[:, -1],
            "clean_last_loss": clean[0, -1],
            "largest_factor": factor,
        },
        gauges=[Gauge("largest factor", factor, "≤", times)],
    )
