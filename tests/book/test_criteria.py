"""Each part of a criterion can fail by itself, and the numbers beside a verdict are right."""

import numpy as np
import pytest
from conftest import claims
from evidence import CIFAR, DEPTH, IMAGES, VECTORS, made_up, published, ranks, row_at, table
from tfpaper.book.pca.bounds import after_deflation
from tfpaper.book.sparse.dynamics_plan import in_regime

from tfpaper.pca.baselines import longest_samples
from tfpaper.pca.data import covariance
from tfpaper.sparse.data import scale_pixels

HELD = {"bound": 1, "signed": 0, "absolute": 0}


@pytest.mark.parametrize(
    ("name", "evidence"),
    [
        ("PT1", [table(error=[0, 1e-8])]),
        ("PT4", [table(exact=[0.5, 1.1], bound=1), HELD]),
        ("PT6", [table(heads=[8, 8, 64, 64], bias=[False, True] * 2, error=[0, 0, 1, 1])]),
    ],
)
def test_one_bad_case_fails_a_theorem(name, evidence):
    assert getattr(claims, name)(*evidence).verdict == "fails as printed"


def test_the_gap_is_the_difference_of_two_losses_and_one_size_can_break_the_bound():
    def fill(r):
        return {"train_loss": 0.5, "test_loss": 0.5 + (0.01 if r.n > smallest else 9)}

    smallest = min(published("pca/bounds").by("n"))
    found = claims.PT8.judge(made_up("pca/bounds", fill))
    assert found.verdict == "fails as printed" and found.measured["gap"][-1] == pytest.approx(0.01)


@pytest.mark.parametrize(("cosines", "minutes"), [([0.99, 0.98, 0.94, 0], 1), ([1, 1, 1, 1], 31)])
def test_learning_pca_fails_on_one_vector_or_on_one_slow_seed(cosines, minutes):
    metrics = ranks("abs_cosine", cosines) | {"parameters": 1}
    runs = made_up("pca/learning-pca", lambda r: metrics, panel="final")
    for record, taken in zip(runs.records, (1, minutes, 1), strict=True):
        record.provenance["seconds"] = 60 * taken
    assert claims.B1(runs).verdict == "not reproduced"


def test_p7_sets_the_second_layer_against_the_mean_of_the_four_later_ones():
    cosines = {1: 0, 2: 0.1, 3: 0.11, 4: 0.6, 6: 0.62}
    found = claims.P7(made_up(VECTORS, lambda r: {"cosine": cosines[r.layers]}, **DEPTH))
    assert found.verdict == "not reproduced" and found.gauges[0].value == pytest.approx(-0.03)


def test_one_row_out_of_order_spoils_p9():
    def fill(r):
        return ranks("cosine", [[0.9], [0.8, 0.7], [0.5, 0.6, 0.4], [0.4, 0.3, 0.2, 0.1]][r.k - 1])

    assert claims.P9(made_up(VECTORS, fill, panel="count")).verdict == "partly"


def test_p11_compares_each_image_set_with_the_synthetic_data():
    levels = {"synthetic": (0.1, 0.9), "mnist": (0.15, 0.88), "fashion-mnist": (0.3, 0.87)}

    def fill(r):
        return dict(zip(("error", "cosine"), levels[r.data], strict=True))

    found = claims.P11(*made_up("pca/real-data", fill, **IMAGES).by("panel").values())
    assert found.verdict == "partly" and found.measured["factor"] == pytest.approx([1, 1.5, 3])
    assert [gauge.value for gauge in found.gauges] == pytest.approx([3, -0.03])


def test_s9_needs_the_image_to_lead_for_every_query():
    def fill(r):
        found = row_at(r, 0.5)
        found["[attention]"][r.j_star - 1, 0] = 0
        return found

    assert claims.S9(made_up(CIFAR, fill, model="transformer")).verdict == "not reproduced"


def test_s11_needs_the_two_curves_to_be_ranked_alike():
    def fill(r):  # each 10-epoch mean falls, but the clean loss swings from epoch to epoch
        return {"batch_loss": lambda t: 1 / t + (r.model == "clean") * (t // 16 % 2)}

    assert claims.S11(made_up(CIFAR, fill)).verdict == "partly"


def test_s8_reports_the_worse_position():
    def fill(r):
        return {"test_accuracy": 0.9 if r.model == "clean" else {1: 0.89, 25: 0.85}[r.j_star]}

    assert claims.S8(made_up(CIFAR, fill)).measured["largest_gap"] == pytest.approx(0.05)


def test_alpha_must_keep_within_its_bounds_at_both_sizes():
    proof, long = (published("sparse/dynamics", panel=name) for name in ("proof", "long"))
    for record in proof.records:
        record.arrays["alpha"] = record.arrays["alpha"] * np.array([[1], [1], [1], [2], [1]])
    assert claims.ST5(proof, long).verdict == "fails as printed"


def test_a_count_that_is_short_by_a_factor_d_is_measured_so():
    D = np.array([1e3, 1e4])
    found = claims.ST8(table(D=D, steps=1 / (D**2 * 1e-10**3)))
    assert found.measured["shortfall_exponent"] == pytest.approx(1)


def test_the_regime_begins_where_the_guide_says():
    edge = (24 * np.pi * np.log(1000) / 1000) ** 0.5 / 0.3  # the eta at D = 1000 and sigma = 0.3
    assert in_regime(1000, 1.01 * edge, 0.3) and not in_regime(1000, 0.99 * edge, 0.3)
    assert not in_regime(1000, 100, 0.34)


def test_lemma_b_1_s_two_bounds_by_hand():
    spectrum, exact = np.array([[10, 1, 0.5]]), np.eye(3)[None, :1]
    _, printed, repaired = after_deflation(spectrum, np.array([[9.9]]), exact)
    assert (printed, repaired) == pytest.approx((0.1 / 0.5, 0.1 / 0.5))
    _, printed, repaired = after_deflation(np.array([[10, 2.0]]), np.array([[9.9]]), exact[..., :2])
    assert (printed, repaired) == pytest.approx((0.1 / 8, 0.1 / 2))


def test_small_pieces_by_hand():
    X = np.random.default_rng(0).normal(size=(2, 7, 3))
    np.testing.assert_allclose(covariance(X)[1], np.cov(X[1].T))
    assert longest_samples(np.array([[[0, 1.0, 0], [0, 0, 3]]]), 2).tolist() == [
        [[0, 0, 1], [0, 1, 0]]
    ]
    assert scale_pixels(np.array([[0, 255]], np.uint8)).tolist() == [[-1, 1]]


@pytest.mark.parametrize(
    ("untrained", "linear", "verdict"),
    [(0.989, 0.989, "reproduced"), (0.989, 0.991, "partly"), (0.991, 0.5, "not reproduced")],
)
def test_b11_gives_both_models_many_passes(untrained, linear, verdict):
    scores = {"logistic regression": linear, "no pretraining, many passes": untrained}
    scores |= {"pretrained, many passes": 1, "no pretraining": 0.5, "group lasso": 1}
    curves = {f"[{learner}]": np.full(7, score) for learner, score in scores.items()}
    runs = made_up("sparse/transfer", lambda r: curves, panel="few-examples")
    assert claims.B11(runs).verdict == verdict
