"""What holds for every claim: the rule for seeds, models that learned nothing, and caveats."""

import json
import re

import numpy as np
import pytest
from conftest import ROOT, claims
from evidence import ATTENTION, DEPTH, DIMENSION, IMAGES, VALUES, VECTORS, made_up, published
from scipy import stats
from tfpaper.book.pca import second_opinions, settings, trends, tuning

from tfpaper import plans
from tfpaper._engine import entries
from tfpaper._engine.site.badges import badge
from tfpaper._engine.site.gauges import plot
from tfpaper.report import kernel, stamps, uncertainty, verdicts
from tfpaper.report.claims import UNSURE, claim, graded, weighed
from tfpaper.report.estimates import estimate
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


def test_a_slope_finds_a_trend_and_seldom_invents_one(monkeypatch):
    """Three seeds, at five sizes. The ends of the trend are four deviations apart."""
    monkeypatch.setattr(uncertainty, "DRAWS", 300)
    sizes, noise = [5, 10, 20, 40, 80], np.random.default_rng(0).standard_normal((400, 3, 5))
    for rise, share in ((0, 0.05), (4, 0.95)):
        slopes = (trends.slopes(sizes, seeds + np.linspace(0, rise, 5)) for seeds in noise)
        found = np.mean([above_zero(own).verdict == "reproduced" for own in slopes])
        assert found == pytest.approx(share, abs=0.04)


def test_a_trend_s_estimate_is_the_factor_for_each_doubling():
    runs = made_up(VECTORS, lambda r: {"error": r.D ** (1 + r.seed / 10), "cosine": 0}, **DIMENSION)
    (gauge,) = claims.P3(runs).gauges
    ends = stats.ttest_1samp([1, 1.1, 1.2], 0).confidence_interval()
    assert [gauge.value, *gauge.interval] == pytest.approx(2 ** np.array([1.1, *ends]))


@pytest.mark.parametrize(("lead", "share"), [(0, 0.9), (1, 0.025)])
def test_a_tie_is_an_answer_and_a_lead_at_the_margin_is_seldom_taken_for_one(
    lead, share, monkeypatch
):
    """The margin is 1. With ten seeds of deviation 0.87, a t-test has a power of 90% against it."""
    monkeypatch.setattr(uncertainty, "DRAWS", 100)
    verdicts = []
    for seeds in np.random.default_rng(1).normal(lead, 0.87, (400, 10)):
        gauges = [estimate("lead", seeds, ">", 0, margin=1)]
        found = weighed(lambda x: graded(x > 0, False), seeds, text="", measured={}, gauges=gauges)
        verdicts.append(found.verdict == "not reproduced")
    assert np.mean(verdicts) == pytest.approx(share, abs=0.035)


def test_an_open_claim_gives_its_estimate_and_the_seeds_that_would_settle_it():
    runs = made_up(VECTORS, lambda r: {"cosine": r.heads / 6 * (r.seed - 0.5)}, **DEPTH)
    found = claims.P8(runs)  # its leads are -0.5, 0.5 and 1.5
    power = {n: stats.nct.sf(stats.t.isf(0.05, n - 1), n - 1, 0.5 * n**0.5) for n in range(2, 99)}
    needed = min(n for n in power if power[n] >= 0.9)
    assert found.verdict == "inconclusive" and "0.5 [−2.0, 3.0]" in found.text
    assert "came out at 0.5," in found.answer and f"about {needed} seeds" in found.notes[0]
    alone = claims.P8(runs.where(seed=0))
    assert (alone.verdict, alone.support, alone.gauges[0].interval) == (
        "not reproduced",
        None,
        None,
    )


def test_the_strongest_statement_with_support_is_reported_in_its_own_words():
    answers = {"reproduced": "Yes.", UNSURE: "Nearly.", "partly": "Half.", "not reproduced": "No."}

    def judged(*seeds):
        table = np.array(seeds)
        found = weighed(
            lambda x: graded(x > 9, x > 1), table, text="?", measured={}, answer=answers
        )
        return found.verdict, found.answer

    assert judged(19.9, 20, 20.1) == ("reproduced", "Yes.")
    assert judged(8.9, 9.1, 9.2) == ("partly", "Nearly.")
    assert judged(4.9, 5.0, 5.1) == ("partly", "Half.")
    assert judged(0.9, 1.0, 1.2) == ("inconclusive", "?")
    assert judged(0.1, 0.2, 0.3) == ("not reproduced", "No.")


@pytest.mark.parametrize(
    ("mean", "verdict"), [(1.1, "reproduced"), (0.9, "inconclusive"), (0.7, "not reproduced")]
)
def test_a_lead_passes_only_where_its_plot_is_green(mean, verdict):
    """Each lead is surely above 0. Its interval is 0.25 to each side, and the margin is 1."""
    leads = mean + np.array([-0.1, 0, 0.1])
    gauge = estimate("lead", leads, ">", 0, margin=1)
    found = weighed(lambda x: graded(x > 0, False), leads, text="", measured={}, gauges=[gauge])
    assert found.verdict == verdict and "needs above 1<" in plot(vars(gauge))


@pytest.mark.parametrize(("lead", "verdict"), [(1.1, "reproduced"), (0.9, "not reproduced")])
def test_one_seed_must_reach_the_margin_too(lead, verdict):
    gauges = [estimate("lead", leads := np.array([lead]), ">", 0, margin=1)]
    found = weighed(lambda x: graded(x > 0, False), leads, text="", measured={}, gauges=gauges)
    assert (found.verdict, found.support) == (verdict, None)


@pytest.mark.parametrize(
    ("chapter", "panel"),
    [(VALUES, "rates"), (VALUES, "rank-rates"), (VECTORS, "rates"), (ATTENTION, "layer-norm")],
)
def test_the_seed_that_picks_a_rate_does_not_vote(chapter, panel):
    tried = kernel.as_published(chapter).where(panel=panel)
    assert 0 in tried.seeds and {1, 2} <= set(tuning.tuned(tried).seeds) <= {1, 2, 3}


def test_table_1_is_judged_on_its_ends_once_they_have_three_seeds():
    count, attested = made_up(VECTORS, lambda r: {}, panel="count"), settings.best_attested
    one = count.where(seed=0)
    assert (
        attested(count) == count and len(attested(one + count.where(seed=1, k=[1, 4])).by("k")) == 4
    )
    assert list(attested(one + count.where(seed=[1, 2], k=[1, 4])).by("k")) == [1, 4]


def test_a_rerun_says_which_published_settings_it_leaves_out():
    def notes(runs):
        return verdicts.entry(claims.P5, claims.P5(runs), VECTORS, "custom", runs, rerun=True)[
            "notes"
        ]

    runs = made_up(VECTORS, lambda r: {"cosine": 1 / r.D}, **DIMENSION)
    assert not notes(runs)
    assert notes(runs.where(D=[5, 10, 30])) == [
        "This run leaves out 2 of the 5 published settings (D = 20; D = 40)."
    ]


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
    assert "A smaller model stands in for the paper's." in found.notes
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


def test_a_seed_with_no_large_model_on_images_takes_the_leading_vectors_of_the_next():
    def scored(run):
        k = getattr(run.spec, "source", run.spec).k
        metrics = {"cosine": -1, "longest/abs_cosine": -1}
        for name in list(metrics):
            metrics |= {f"{name}_{rank}": k / 10**rank for rank in range(1, k + 1)}
        return run, Record(run.spec.described(), "finished", metrics=metrics)

    plan = plans.make_plan("pca/real-data", {"panels": "eigenvectors"}, {})
    runs, chosen = Runs(list(map(scored, plan.runs()))), plans.module("pca/real-data")
    small, longer = runs.where(reduced=True), runs.where(panel="one more")
    first = runs.where(panel="eigenvectors", reduced=False, seed=0)
    lacking = longer.where(seed=[0, 1]) + longer.where(seed=2, data="synthetic")
    assert chosen.eigenvector_tests(small + longer) == small
    assert chosen.eigenvector_tests(small + first + lacking).seeds == [0, 1]
    untested = runs.where(panel="eigenvectors", reduced=False, seed=1, data="synthetic")
    assert chosen.eigenvector_tests(small + first + untested) == first
    found = chosen.eigenvector_tests(small + first + longer).where(data="mnist")
    for name in ("cosine", "longest/abs_cosine"):
        assert found.by_rank(name).tolist() == [[0.3, 0.03, 0.003], *[[0.4, 0.04, 0.004]] * 2]
        assert found.by_seed(name) == pytest.approx([-1, 0.148, 0.148])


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
        assert (found.verdict, found.answer) == ("not tested", "No model learned anything.")
    for found in (
        claims.B1(trained("pca/learning-pca", panels="final", steps=1, n_test=32)),
        *(judge(high) for judge in (claims.S6, claims.S7, claims.S10)),
        *(judge(small) for judge in (claims.S1, claims.S3, claims.S4)),
    ):
        assert (found.verdict, found.answer) == ("not reproduced", "No model learned anything.")


def test_one_idle_model_leaves_a_comparison_standing_and_refutes_a_success():
    def fill(r):
        loss = 0.476 if (r.D, r.attention) == (50, "softmax") else 0.1 + (r.attention != "relu") / 9
        return {"test_loss": loss, "batch_loss": lambda t: loss, "constant/cosine": 0.5}

    found = claims.P12(made_up(ATTENTION, fill, panel="eigenvectors"))
    assert found.verdict == "reproduced"
    assert "The model learned nothing at D = 50, attention = softmax." in found.notes
    runs = made_up(
        "sparse/selection", lambda r: {"norm_ratio": 99, "train_loss": 0.66 * (r.D == 4)}
    )
    assert claims.S3(runs).verdict == "not reproduced"


def test_a_setting_has_learned_only_if_its_mean_seed_has():
    def judged(*losses):
        runs = made_up(
            "sparse/selection",
            lambda r: {"norm_ratio": 99, "train_loss": losses[r.seed]},
            given={"seeds": "0-2"},
        )
        return claims.S3(runs).verdict

    assert judged(0.1, 1, 1) == "not reproduced" and judged(0.1, 0.1, 1) == "reproduced"


def test_the_support_is_the_same_in_every_build():
    seeds = np.array([0.3, -0.1, 0.6])
    assert (uncertainty.redrawn(seeds) == uncertainty.redrawn(seeds)).all()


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


@pytest.mark.parametrize(
    ("leads", "words"),
    [
        ([9.0, 10, 11], "reproduced: "),
        ([1.0, 2, 3], "reproduced, on a one-sided test: "),  # t = 3.46, between 2.92 and 4.30
        ([-1.0, 1, 3], "inconclusive: "),
        ([2.0], "reproduced, on one seed: "),
    ],
)
def test_a_second_opinion_says_why_its_interval_may_cross_the_threshold(leads, words):
    leads = np.array(leads)
    gauge = estimate("lead", leads, ">", 0)
    found = weighed(lambda x: graded(x > 0, False), leads, text="", measured={}, gauges=[gauge])
    assert second_opinions.in_words(found) == f"{words}{gauge}"


def test_a_stamp_counts_the_seeds_of_settings_that_lack_some():
    given = {"panels": "depth", "seeds": [0, 1, 2]}
    plan = plans.make_plan("pca/eigenvalues", given, {})
    runs = made_up("pca/eigenvalues", lambda r: {}, given=given)
    for record in runs.records:
        record.provenance = {"device": "cpu", "hardware": "any", "seconds": 1}
    assert " · seeds 0, 1 and 2 · " in stamps.stamp(plan, runs, 0)
    uneven = runs.where(seed=[0, 1]) + runs.where(seed=2, layers=1)
    assert " · seeds 0, 1 and 2 (2 to 3 in each setting) · " in stamps.stamp(plan, uneven, 0)
    assert stamps.line(plan, uneven) == "Custom scale · 2 to 3 seeds · recorded runs"
    shifted = runs.where(seed=[0, 1], layers=1) + runs.where(seed=[1, 2], layers=2)
    assert " · seeds 0, 1 and 2 (2 in each setting) · " in stamps.stamp(plan, shifted, 0)


def test_a_stamp_says_the_same_of_a_diverged_run_as_of_a_finished_one():
    plan = plans.make_plan("pca/relu-softmax", {}, {})
    runs = kernel.as_published("pca/relu-softmax").where(panel="layer-norm")
    assert runs.diverged and " · signs from openblas · " in stamps.stamp(plan, runs, 0)


PUBLISHED = entries.read(ROOT / "book/records")


@pytest.mark.parametrize("entry", PUBLISHED, ids=lambda entry: entry["id"])
def test_a_published_claim_has_an_answer_and_an_experiment_an_estimate(entry):
    answer, found = entry["answer"], entry["estimate"]
    assert re.search(r"\d", answer) and answer.endswith(".")
    assert all(re.fullmatch(r"[^a-z].* .*\.", note) for note in entry["notes"]), "a fragment"
    assert not re.search(r"(?<!\w)-\d", answer + entry["criterion"]), "a hyphen for a minus sign"
    if entry["verdict"] in ("reproduced", "partly", "not reproduced"):
        assert entry["seeds"] == 1 or entry["support"] >= uncertainty.ENOUGH
    assert ("provisional" in badge(entry)) == (entry["seeds"] == 1)
    if entry["verdict"].startswith(("holds", "fails")):
        assert found is None
    elif found["low"] is None:
        assert entry["seeds"] == 1 and found["high"] is None
    else:
        assert found["low"] <= found["value"] <= found["high"] and found["label"]


def test_an_unknown_curve_or_metric_is_refused_with_the_known_ones():
    runs = published(ATTENTION, seed=0)
    with pytest.raises(ValueError, match=r"'loss' is not among .*batch_loss"):
        runs.curves("loss")
    with pytest.raises(ValueError, match=r"'accuracy' is not among .*test_loss"):
        runs.mean("accuracy")
    with pytest.raises(ValueError, match="no finished run"):
        Runs([]).mean("error")


@pytest.mark.parametrize("spread", [1.5, 2, 3])
@pytest.mark.parametrize(("mean", "margin"), [(1, None), (-1, None), (0, 1)])
def test_the_seeds_to_settle_do_so_nine_times_in_ten(spread, mean, margin):
    seeds = uncertainty.seeds_to_settle(mean + spread * stats.zscore([0, 1], ddof=1), margin, 999)
    samples = np.random.default_rng(0).normal(mean, spread, (seeds, 8000))
    if margin:
        settled = stats.ttest_1samp(samples, 0).confidence_interval().high < margin
    else:
        settled = stats.ttest_1samp(mean * samples, 0, alternative="greater").pvalue < 0.05
    assert 0.89 < settled.mean() < 0.925


def test_an_interval_keeps_to_the_range_of_its_measure():
    assert estimate("", np.array([1, 1, 0.7]), "≥", 0.9, within=(0, 1)).interval[1] == 1
    for entry in json.loads((ROOT / "book/records/claims.json").read_bytes()):
        own = entry["estimate"]
        if own and own["high"] and re.match(r"accuracy|share|(\w+ )?\|?cos", own["label"]):
            assert own["high"] <= 1, entry["id"]


def test_a_trend_names_its_ends_and_its_scale_and_needs_three_sizes():
    def judged(*sizes):
        given = {"panels": "dimension", "dims": sizes, "seeds": 0}
        planned = [
            r for r in plans.make_plan("pca/eigenvalues", given, {}).runs() if not r.optional
        ]
        pairs = [(r, Record({}, "finished", metrics={"error": r.spec.D / 8})) for r in planned]
        return trends.trend(Runs(pairs), "D", "error", 1, {"reproduced": words})

    words = "{first} at {small}, {last} at {large}"
    assert judged(4, 2, 6).answer == "0.25 at 2, 0.75 at 6"
    assert judged(2, 6).verdict == "not tested"
    assert "factor of 1.1" in trends.criterion("error", "D", 1)
    assert "less than 0.02" in trends.criterion("cosine", "D", -1)


def test_a_criterion_shows_a_negative_threshold_whole():
    def judge(*, slope=-0.25):
        raise AssertionError

    assert claim("", "", "", "below {slope}")(judge).criterion == "below −0.25"
