"""Each claim's criterion, on made-up evidence that lies on either side of it."""

import hypothesis
import numpy as np
import pytest
from conftest import claims
from evidence import (
    CIFAR,
    DEPTH,
    DIMENSION,
    HIGH,
    IMAGES,
    PAPER,
    SELECTION,
    VALUES,
    VECTORS,
    VERDICTS,
    made_up,
    published,
    ranks,
    row_at,
    table,
)
from hypothesis import strategies
from scipy.stats import linregress
from tfpaper.book.pca import trends

from tfpaper import plans
from tfpaper.report import kernel, stamps
from tfpaper.report.results import Runs

CHECKS = ["holds", "holds after repair", "fails as printed"]


def falling(k, x):
    by_rank = [0.9 - 0.1 * i * x[0] + 0.2 * k * x[1] for i in range(k)]
    return ranks("cosine", by_rank) | {"cosine": np.mean(by_rank)}


RISE = [[2, 1, 4, 3, 5], None, [5, 4, 3, 2, 1]]
ORDER = {5: 0, 10: 1, 20: 2, 30: 3, 40: 4}

# claim: chapter, runs, the records for a level x, and a level for each verdict in turn
EXPERIMENTS = {
    "S1": (SELECTION, {}, lambda r, x: {"train_loss": lambda t: x[r.D == 6] + 1 / t}, [(0.1, 0.1), (0.1, 0.2), (0.2, 0.2)]),
    "S2": (SELECTION, {}, lambda r, x: {"cosine": lambda t: x[t > 40]}, [(0.96, 0.991), (0.94, 0.991), (0.96, 0.989)]),
    "S3": (SELECTION, {}, lambda r, x: {"norm_ratio": x}, [10, 9.9, 2.9]),
    "S4": (SELECTION, {}, row_at, [0.91, 0.89, 0.49]),
    "S5": ("sparse/transfer", {"panel": "transfer"}, lambda r, x: {"test_accuracy": x if r.pretrained else 0.5}, [0.991, 0.989, 0.949]),
    "S6": (HIGH, PAPER, lambda r, x: {"train_loss": x[0], "cosine": x[1], "test_accuracy": 1}, [(0.009, 0.991), (0.011, 0.991), (0.011, 0.989)]),
    "S7": (HIGH, PAPER, row_at, [0.51, 0.021, 0.019]),
    "S8": (CIFAR, {}, lambda r, x: {"test_accuracy": 0.9 if r.model == "clean" else x}, [0.87, 0.869, 0.799]),
    "S9": (CIFAR, {}, lambda r, x: row_at(r, *x) if r.D > 1 else {}, [(0.041,), (0.039,), (0.49, 2)]),
    "S10": (HIGH, PAPER, lambda r, x: {"batch_loss": lambda t: x ** (t / 1570)}, [0.94, 0.96, 1.01]),
    "S11": (CIFAR, {}, lambda r, x: {"batch_loss": lambda t: 1 / t if r.model == "clean" else x[0] * t ** x[1] + x[2] * (800 < t < 1000)}, [(0.01, -1, 0), (1, -1, 1), (1, 1, 0)]),
    "P1": (VALUES, {"panel": "ranks"}, lambda r, x: ranks("error", [0.01] * 9 + [x]), [0.019, 0.021, 0.2]),
    "P2": (VALUES, {"panel": "ranks"}, lambda r, x: ranks("error", [1] * 5 + [x] * 5), [1.1, None, 0.9]),
    "P3": (VALUES, DIMENSION, lambda r, x: {"error": x[ORDER[r.D]]}, RISE),
    "P4": (VALUES, DEPTH, lambda r, x: {"error": x[r.layers - 1]}, [[4, 3, 1, 2], None, [1, 2, 3, 4]]),
    "P5": (VECTORS, DIMENSION, lambda r, x: {"cosine": -x[ORDER[r.D]]}, RISE),
    "P6": (VECTORS, {**DIMENSION, "D": 5}, lambda r, x: {"cosine": x, "abs_cosine": 1, "longest/abs_cosine": 1}, [0.951, 0.949, 0.899]),
    "P7": (VECTORS, DEPTH, lambda r, x: {"cosine": r.layers**x}, [0.9, None, 1.1]),
    "P8": (VECTORS, DEPTH, lambda r, x: {"cosine": r.heads * (r.layers - x)}, [1.5, 2.5, 5]),
    "P9": (VECTORS, {"panel": "count"}, lambda r, x: falling(r.k, x), [(1, 0), (1, 1), None]),
}  # fmt: skip


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_an_experiment_can_get_each_verdict(name):
    chapter, where, fill, levels = EXPERIMENTS[name]
    claim = getattr(claims, name)
    for level, verdict in zip(levels, VERDICTS, strict=True):
        if level is not None:
            runs = made_up(chapter, lambda r, x=level: fill(r, x), **where)
            found = claim(runs)
            assert found.verdict == verdict
            if name != "P8":  # it draws the mean lead, which "partly" has too
                assert all(gauge.met for gauge in found.gauges) == (verdict == "reproduced")


@pytest.mark.parametrize("name", ["S2", "S3", "S4", "S5", "S6", "S7", "S8", "S9", "S10", "S11"])
@pytest.mark.parametrize("first", [True, False])
def test_the_worst_setting_decides(name, first):
    chapter, where, fill, (best, *others) = EXPERIMENTS[name]

    def is_first(r):
        return getattr(r, "setting", r.j_star) in ("n = 500, d = 4, D = 6", 30, 1)

    for level, verdict in zip(others, VERDICTS[1:], strict=True):
        runs = made_up(
            chapter, lambda r, x=level: fill(r, x if is_first(r) == first else best), **where
        )
        assert getattr(claims, name)(runs).verdict == verdict


@pytest.mark.parametrize("bad", [{"train_loss": 0.011}, {"cosine": 0.989}])
def test_either_half_of_s6_can_fail_in_one_setting(bad):
    good = {"train_loss": 0.009, "cosine": 0.991, "test_accuracy": 1}
    assert (
        claims.S6(made_up(HIGH, lambda r: good | (bad if r.j_star == 70 else {}), **PAPER)).verdict
        == "partly"
    )


def test_the_spread_of_a_difference_is_taken_seed_by_seed():
    """Seeds 0, 1 and 2 have a deviation of 1. What a seed adds to every run must cancel."""
    runs = made_up(VECTORS, lambda r: {"cosine": r.seed * (100 + r.layers * r.heads)}, **DEPTH)
    assert claims.P7(runs).measured["first_gain_sd"] == pytest.approx([2, 2, 8])
    assert claims.P8(runs).measured["lead_sd"] == pytest.approx([12, 18, 24, 36])
    assert "lead_sd" not in claims.P8(runs.where(seed=1)).measured


@pytest.mark.parametrize(
    ("drop", "verdict"), [(0.019, "reproduced"), (0.049, "partly"), (0.06, "not tested")]
)
def test_a_stand_in_model_cannot_refute_a_claim(drop, verdict):
    runs = made_up(VECTORS, lambda r: {"cosine_1": 0.9 - drop * (r.k == 4)}, panel="count")
    assert claims.P10(runs.where(k=1), runs.where(k=4)).verdict == verdict


@hypothesis.given(strategies.lists(strategies.floats(-9, 9), min_size=4, max_size=4))
def test_a_seed_s_slope_is_scipy_s(values):
    expected = linregress([0, 1, 2, np.log2(6)], values).slope
    assert trends.slopes([5, 10, 20, 30], np.array([values])) == pytest.approx([expected], abs=1e-9)


@pytest.mark.parametrize(
    ("real", "verdict"), list(zip([(1.9, 0.86), (2.1, 0.86), (2.1, 0.84)], VERDICTS, strict=True))
)
def test_real_data_against_synthetic(real, verdict):
    def fill(r):
        error, cosine = real if r.data == "mnist" else (1, 0.9)
        return {"error": error, "cosine": cosine, "abs_cosine": 0.95}

    runs = made_up("pca/real-data", fill, **IMAGES)
    for run, _ in runs.pairs:
        run.labels.pop("reduced", None)
    found = claims.P11(*runs.by("panel").values())
    assert found.verdict == verdict
    about_sign = [note for note in found.notes if "sign" in note]
    assert about_sign == [
        "If the cosines are taken without their sign, the verdict is “partly”."
    ] * (verdict == "not reproduced")


@pytest.mark.parametrize(
    ("cosines", "parameters", "verdict"),
    [([0.991] * 4, 5e5, "reproduced"), ([0.991, 0.981, 0.951, 0.3], 5e5, "partly"), ([1] * 4, 6e5, "not reproduced")],
)  # fmt: skip
def test_learning_pca(cosines, parameters, verdict):
    metrics = ranks("abs_cosine", cosines) | {"parameters": parameters}
    runs = made_up("pca/learning-pca", lambda r: metrics, panel="final")
    for record in runs.records:
        record.provenance["seconds"] = 1800
    found = claims.B1(runs)
    assert found.verdict == verdict and found.measured["abs_cosine"] == pytest.approx(cosines)


def test_missing_diverged_and_absent_runs():
    (run, record), *others = made_up(SELECTION, lambda r: {"norm_ratio": 20}).pairs
    assert claims.S3(Runs([(run, None), *others])).verdict == "pending"
    assert claims.S3(Runs([(run, record)])).measured["seeds"] == 1
    record.status = "diverged"
    assert claims.S3(Runs([(run, record), *others])).verdict == "not tested"
    assert claims.S3(Runs([])).verdict == "not tested"


def against(error):
    cases = table(rank=[2], error=[0.0], printed=[0.1], repaired=[0.5])
    return cases.iloc[0].replace({0.0: error}), cases


N = np.array([1e2, 1e4, 1e6])
DRIFT = table(stable=[True, True, False, False], n=[1, 4, 1, 4], odd=[1, 0.5, 1, 1])
FIRST = {"stated": 1, "quadrature": 1, "standard_error": 0.01, "largest_W": 0}
THEOREMS = {
    "PT1": (lambda x: [table(d=[5], error=[x])], [1e-10, None, 1e-8]),
    "PT2": (lambda x: [table(tau=[2, 4], stated=[9, 13], power=[30, 40], squaring=[20, x]), 2], [13, 14, 27]),
    "PT3": (against, [0.05, 0.3, 0.6]),
    "PT4": (lambda x: [table(exact=[1], bound=[2]), {"bound": 1, "signed": x[0], "absolute": x[1]}], [(1, 1), (2, 1), (2, 2)]),
    "PT5": (against, [0.05, 0.3, 0.6]),
    "PT6": (lambda x: [table(heads=8, bias=[False, True], error=x)], [(0.2, 0.2), (3, 0.2), (3, 0.4)]),
    "PT7": (lambda x: [table(n=N, printed=N**x[0], sharper=N**x[1])], [(-0.2, -0.2), (-0.1, -0.2), (-0.1, -0.17)]),
    "B4": (lambda x: [table(softmax=[0, x], one_step=1)], [9e-7, None, 2e-6]),
    "B5": (lambda x: [x[0], table(one_row=[0, x[1]], no_row=1)], [(1e-3, 0), (1e-15, 1e-10), (1e-15, 1e-8)]),
    "ST1": (lambda x: [x, DRIFT], [1e-15, None, 1e-6]),
    "ST2": (lambda x: [FIRST | {"full_model": x}], [1.03, None, 1.05]),
    "ST3": (lambda x: [table(D=[1e7], alpha=[-1], exponent=[x]), 40], [1, 0.5, 0.75]),
    "ST8": (lambda x: [table(D=N, steps=N**x)], [-3, -2, -1]),
}  # fmt: skip


@pytest.mark.parametrize("name", THEOREMS)
def test_a_theorem_can_get_each_verdict(name):
    evidence, levels = THEOREMS[name]
    claim = getattr(claims, name)
    for level, verdict in zip(levels, CHECKS, strict=True):
        if level is not None:
            assert claim(*evidence(level)).verdict == verdict


@pytest.mark.parametrize(
    ("size", "power", "verdict"),
    [(1, -0.5, "holds"), (0.1, -0.2, "holds"), (99, -0.5, "fails as printed")],
)
def test_the_generalisation_gap(size, power, verdict):
    runs = made_up("pca/bounds", lambda r: {"train_loss": 0, "test_loss": size * r.n**power})
    assert claims.PT8(runs).verdict == verdict


def test_a_linear_model_fails_the_check_of_theorem_3_2():
    counted = published("sparse/transfer", panel="sample-size")
    measured = claims.ST7(counted).measured
    assert measured["exponent"] < 1.5 < measured["logistic_exponent"]
    own, linear = (counted.where(learner=name).records for name in ("pretrained", "logistic"))
    for record, other in zip(own, linear, strict=True):
        record.arrays["theorem"] = 0.5 * other.arrays["theorem"]
    assert claims.ST7(counted).verdict == "fails as printed"


def test_the_simulated_theorems_fail_on_altered_records():
    proof, long = (published("sparse/dynamics", panel=name) for name in ("proof", "long"))
    blocks = published("sparse/dynamics", regime="theorem")
    counted = published("sparse/transfer", panel="sample-size")
    for record in proof.records:
        record.arrays["alpha"] = 2 * record.arrays["alpha"]
        record.arrays["mean_missed"] = np.full_like(record.arrays["alpha"], 1e-3)
    for record in blocks.records:
        record.metrics["W22_share"] = 0.98
    for record in counted.where(learner="pretrained").records:
        record.arrays["theorem"] = np.array([1e2, 1e3, 1e4, 1e5])
    found = [
        claims.ST4(blocks, blocks),
        claims.ST5(proof, long),
        claims.ST6(proof, long, blocks),
        claims.ST7(counted),
    ]
    assert {finding.verdict for finding in found} == {"fails as printed"}


@pytest.mark.parametrize(
    ("chapter", "panel", "steps"),
    [("sparse/dynamics", "proof", "20 steps"), ("pca/learning-pca", "images", "4,000 steps")],
)
def test_a_stamp_counts_the_steps_of_descent_and_not_those_of_the_run(chapter, panel, steps):
    runs = kernel.as_published(chapter).where(panel=panel)
    parts = stamps.stamp(plans.make_plan(chapter, {}, {}), runs, 0).split(" · ")
    assert [part for part in parts if part.endswith("steps")] == [steps]


@pytest.mark.parametrize("part", [None, "attention", "cosine", "slope"])
def test_each_part_of_theorem_2_2_is_checked(part, monkeypatch):
    proof, long = (published("sparse/dynamics", panel=name) for name in ("proof", "long"))
    blocks, module = published("sparse/dynamics", regime="theorem"), plans.module("sparse/dynamics")
    for record in proof.records if part == "attention" else ():
        record.arrays["mean_missed"] = np.full_like(record.arrays["alpha"], 1e-3)
    for record in blocks.records if part == "cosine" else ():
        record.metrics["cosine"] = 0.98
    if part == "slope":
        exact = module.late_descent
        monkeypatch.setattr(
            module, "late_descent", lambda *given: [*(found := exact(*given))[:2], found[2] ** 1.1]
        )
    assert module.ST6(proof, long, blocks).verdict == ("fails as printed" if part else "holds")


def test_theorem_3_2_needs_the_linear_model_to_be_slow():
    counted = published("sparse/transfer", panel="sample-size")
    for record in counted.where(learner="logistic").records:
        record.arrays["theorem"] = np.array([1e2, 2e2, 4e2, 8e2])
    assert claims.ST7(counted).verdict == "fails as printed"


@pytest.mark.parametrize(
    ("factor", "verdict"), [(1, "holds"), (0.1, "fails as printed"), (2, "fails as printed")]
)
def test_alpha_must_keep_within_both_bounds(factor, verdict):
    proof, long = (published("sparse/dynamics", panel=name) for name in ("proof", "long"))
    for record in proof.records:
        record.arrays["alpha"] = factor * record.arrays["alpha"]
    assert claims.ST5(proof, long).verdict == verdict
