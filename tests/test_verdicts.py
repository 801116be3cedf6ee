"""What holds for every claim: the rule for seeds, models that learned nothing, and caveats."""

import numpy as np
import pytest
from conftest import ROOT, claims
from scipy import stats
from test_claims import ATTENTION, DEPTH, DIMENSION, IMAGES, VALUES, VECTORS, made_up, published
from tfpaper.book.pca import second_opinions, settings

from tfpaper import plans
from tfpaper._engine import entries
from tfpaper._engine.site.badges import badge
from tfpaper.report import kernel, stamps, uncertainty
from tfpaper.report.claims import graded, weighed
from tfpaper.report.results import Runs
from tfpaper.runs.record import Record


def above_zero(values):
    return weighed(lambda x: graded(x > 0, False), np.asarray(values), text="", measured={})


@pytest.mark.parametrize("seeds", [2, 3, 5, 10])
def test_the_support_of_a_sign_is_that_of_a_t_test(seeds):
    values = np.random.default_rng(seeds).normal(0.4, 1, seeds)
    p = stats.ttest_1samp(values, 0).pvalue
    assert above_zero(values).support == pytest.approx(1 - p / 2, abs=0.02)


def test_simulated_ties_and_clear_effects(monkeypatch):
    monkeypatch.setattr(uncertainty, "DRAWS", 300)
    noise = np.random.default_rng(0).standard_normal((400, 3))
    ties = np.array([above_zero(seeds).verdict for seeds in noise])
    for verdict, share in {"inconclusive": 0.9, "reproduced": 0.05, "not reproduced": 0.05}.items():
        assert (ties == verdict).mean() == pytest.approx(share, abs=0.04)
    assert {above_zero(8 + seeds).verdict for seeds in noise[:100]} == {"reproduced"}
    assert {above_zero(seeds - 8).verdict for seeds in noise[:100]} == {"not reproduced"}


def test_a_near_tie_says_which_way_it_leans_and_one_seed_has_no_support():
    runs = made_up(VECTORS, lambda r: {"cosine": r.heads * (r.seed - 1.001)}, **DEPTH)
    found = claims.P8(runs)
    assert (found.verdict, found.notes) == ("inconclusive", ("leans not reproduced",))
    alone = claims.P8(runs.where(seed=0))
    assert (alone.verdict, alone.support) == ("not reproduced", None)


def test_what_a_seed_adds_to_every_run_leaves_a_comparison_certain():
    runs = made_up(VECTORS, lambda r: {"cosine": 100 * r.seed + r.heads}, **DEPTH)
    assert claims.P8(runs).support == 1


def test_a_seed_that_lacks_a_setting_is_left_out():
    runs = made_up(VECTORS, lambda r: {"cosine": 1 / r.D + (r.seed == 2)}, **DIMENSION)
    found = claims.P5(runs.where(seed=[0, 1]) + runs.where(seed=2, D=40))
    assert found.measured["seeds"] == 2 and found.measured["cosine"][-1] == 1 / 40


def test_a_claim_has_the_scale_and_seeds_of_its_weakest_run():
    runs = made_up("pca/real-data", lambda r: {"error": 1, "cosine": 1}, **IMAGES)
    found = claims.P11(*runs.by("panel").values())
    assert (found.measured["seeds"], found.support) == (1, None)
    assert found.notes[0] == "a smaller model stands in"
    assert stamps.scale(plans.make_plan("pca/real-data", {}, {}), runs) == "reduced"


def test_the_large_model_takes_over_only_with_every_row():
    planned = plans.make_plan(VECTORS, {"panels": "count"}, {}).runs()
    count = Runs([(run, Record(run.spec.described(), "finished")) for run in planned])
    count = count.where(panel="count")
    small, large = count.where(reduced=True), count.where(reduced=False, seed=0)
    assert settings.at_one_size(small + large) == large
    beside = settings.small_beside_large(small + large)
    assert beside.records == small.records and small.reduced and not beside.reduced
    lacking = small + large.where(k=[1, 2, 4])
    assert settings.at_one_size(lacking) == small and not settings.small_beside_large(lacking)


@pytest.mark.parametrize("chapter", [VECTORS, "pca/real-data", "pca/convergence"])
def test_the_large_model_never_hides_a_size_that_the_reader_set(chapter):
    def sizes(**given):
        runs = plans.make_plan(chapter, given, {}).runs()
        return {run.labels["reduced"] for run in runs if "reduced" in run.labels}

    assert sizes() == sizes(layers=3) == {True, False}
    assert sizes(layers=2) == sizes(heads=4) == sizes(width=32) == {True}


def trained(chapter, **given):
    return kernel.gather(plans.make_plan(chapter, given | {"seeds": 0}, {}), print)


def test_models_that_learned_nothing_confirm_nothing():
    tiny = {"steps": 1, "layers": 1, "n_test": 128}
    count = trained(VECTORS, panels="count", ks="1,4", **tiny)
    values = trained(VALUES, panels="dimension", dims="3,4,5", **tiny)
    still = {"d": 4, "D": 3, "j_star": 1, "eta": 1e-9, "n": 16, "epochs": 20, "control": False}
    high, small = trained("sparse/high-dimensions", **still), trained("sparse/selection", eta=1e-9)
    for found in (
        claims.P10(count.where(k=1), count.where(k=4)),
        claims.P9(count.where(panel="count")),
        claims.P3(values.where(panel="dimension")),
    ):
        assert (found.verdict, found.notes[0]) == ("not tested", "no model learned anything")
    for found in (
        claims.B1(trained("pca/learning-pca", panels="final", steps=1, n_test=32)),
        *(claim(high) for claim in (claims.S6, claims.S7, claims.S10)),
        *(claim(small) for claim in (claims.S1, claims.S3, claims.S4)),
    ):
        assert (found.verdict, found.notes[0]) == ("not reproduced", "no model learned anything")


def test_one_idle_model_leaves_a_comparison_standing_and_refutes_a_success():
    def fill(r):
        loss = 0.476 if (r.D, r.attention) == (50, "softmax") else 0.1 + (r.attention != "relu") / 9
        return {"test_loss": loss, "constant/cosine": 0.5}

    found = claims.P12(made_up(ATTENTION, fill, panel="eigenvectors"))
    assert found.verdict == "reproduced"
    assert found.notes == ("the model learned nothing at D = 50, attention = softmax",)
    runs = made_up(
        "sparse/selection", lambda r: {"norm_ratio": 99, "train_loss": 0.66 * (r.D == 4)}
    )
    assert claims.S3(runs).verdict == "not reproduced"


def test_a_reading_must_span_the_sizes():
    def fill(r):
        return {"cosine": r.D if r.reading == "literal" else -r.D}

    plan = plans.make_plan("pca/readings", {"panels": "eigenvectors"}, {})
    runs = made_up("pca/readings", fill, given=plan.given)
    runs = runs.where(reading=["ours", "literal"]) + runs.where(reading="lower-rate", D=[5, 10, 20])
    runs += made_up("pca/readings", fill, given=plan.given, reading="unscaled", D=[5, 20, 40])
    found = second_opinions.under_readings(claims.P5, plan.dims, runs)
    assert {name: one.verdict for name, one in found.items()} == {
        "ours": "reproduced",
        "literal": "not reproduced",
        "unscaled": "reproduced",
    }


def test_a_stamp_counts_the_settings_that_lack_a_seed():
    given = {"panels": "depth", "seeds": [0, 1, 2]}
    plan = plans.make_plan("pca/eigenvalues", given, {})
    runs = made_up("pca/eigenvalues", lambda r: {}, given=given)
    for record in runs.records:
        record.provenance = {"device": "cpu", "hardware": "any", "seconds": 1}
    assert " · seeds 0, 1 and 2 · " in stamps.stamp(plan, runs, 0)
    uneven = runs.where(seed=[0, 1]) + runs.where(seed=2, layers=1)
    assert " · seeds 0, 1 and 2 (fewer in 3 of 4 settings) · " in stamps.stamp(plan, uneven, 0)


def test_a_stamp_says_the_same_of_a_diverged_run_as_of_a_finished_one():
    plan = plans.make_plan("pca/relu-softmax", {}, {})
    runs = kernel.as_published("pca/relu-softmax").where(panel="layer-norm")
    assert runs.diverged and " · signs from openblas · " in stamps.stamp(plan, runs, 0)


def test_caveats_stand_beside_the_published_verdicts():
    by_id = {entry["id"]: entry for entry in entries.read(ROOT / "book/records")}
    assert "epochs are worse than guessing" in entries.verdict(by_id["S10"])
    classes = {name: badge(by_id[name]).split('"')[1] for name in ("S4", "S10", "P6")}
    assert len(set(classes.values())) == 3 and "good" in classes["S10"] and "bad" in classes["P6"]
    for entry in by_id.values():
        assert entry["notes"] or entry["verdict"] not in ("holds after repair", "inconclusive")
        if entry["verdict"] in ("reproduced", "partly", "not reproduced"):
            assert entry["seeds"] == 1 or entry["support"] >= uncertainty.ENOUGH


def test_an_unknown_curve_or_metric_is_refused_with_the_known_ones():
    runs = published(ATTENTION, seed=0)
    with pytest.raises(ValueError, match=r"'loss' is not among .*batch_loss"):
        runs.curves("loss")
    with pytest.raises(ValueError, match=r"'accuracy' is not among .*test_loss"):
        runs.mean("accuracy")
    with pytest.raises(ValueError, match="no finished run"):
        Runs([]).mean("error")
