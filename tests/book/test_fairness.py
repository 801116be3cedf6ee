"""The PCA paper under its authors' settings, its loss curves, and the rival networks."""

import numpy as np
import pytest
from conftest import claims
from evidence import ATTENTION, DEPTH, DIMENSION, VALUES, VECTORS, made_up
from tfpaper.book.pca import second_opinions

from tfpaper import pca, plans
from tfpaper.report.results import Runs
from tfpaper.runs.record import Record
from tfpaper.streams import stream


def heads(lead, spread=0.0):
    """Eight heads lead by so much, give or take the spread over seeds."""
    return made_up(
        VECTORS, lambda r: {"cosine": (r.heads == 8) * (lead + spread * (r.seed - 1))}, **DEPTH
    )


@pytest.mark.parametrize(
    ("ours", "theirs", "verdict", "words"),
    [
        (0, [0], "not reproduced", "fails on the data of the authors' script too."),
        (0, [0.1], "partly", "turns on how the data are made."),
        (0, [0.1, 1], "inconclusive", "that the claim holds, at least in part."),
        (0, None, "pending", "those runs are not in yet."),
        (0.1, [0], "reproduced", "to the cosine."),
    ],
)
def test_a_claim_fails_only_if_it_fails_on_the_script_s_data(ours, theirs, verdict, words):
    script = {second_opinions.SCRIPT: [heads(*theirs) if theirs else Runs([])]}
    found = second_opinions.heard(claims.P8, script, awaited=True)(claims.P8(heads(ours)))
    assert found.verdict == verdict and found.answer.endswith(words)


def test_too_few_of_the_script_s_runs_give_no_second_opinion():
    script = {second_opinions.SCRIPT: [heads(0).where(layers=2)]}
    found = second_opinions.heard(claims.P8, script, awaited=True)(claims.P8(heads(0)))
    assert found.verdict == "pending" and not found.notes


def test_heads_are_compared_at_the_depths_that_have_both():
    runs = heads(0.1)
    found = claims.P8(runs.where(heads=2) + runs.where(heads=8, layers=[2, 3]))
    assert found.measured["lead"] == pytest.approx([0.1, 0.1])


def test_one_choice_of_the_script_s_is_enough_and_one_of_ours_is_not():
    failed, both = claims.P8(heads(0)), {"Here": [heads(0)], "There": [heads(0.1)]}
    assert "There the claim does hold" in second_opinions.heard(claims.P8, both)(failed).answer
    found = second_opinions.heard(claims.P8, {}, both)(failed)
    assert found.verdict == "not reproduced" and "“reproduced”" in found.notes[1]


def test_tuned_rates_are_heard_only_if_they_span_the_sizes():
    ours, best = (
        made_up(VALUES, lambda r, s=s: {"error": 50 + s * r.D}, **DIMENSION) for s in (1, -1)
    )

    def notes(tuned):
        review = second_opinions.across_dimensions(claims.P3, ours, Runs([]), tuned)
        return review(claims.P3(ours)).notes

    assert notes(best)[0].startswith("At tuned learning rates, the verdict is “not reproduced”.")
    assert not notes(best.where(D=[5, 10, 20]))


@pytest.mark.parametrize("chapter", [VALUES, VECTORS, "pca/real-data"])
def test_a_run_on_the_script_s_data_is_the_one_that_a_reader_would_train(chapter):
    def keys(panels, **given):
        runs = plans.make_plan(chapter, given, {}).runs()
        return {run.spec.key for run in runs if (run.labels["panel"] == "script") == panels}

    asked = keys(False, distribution="unscaled")
    if chapter == "pca/real-data":
        asked |= keys(False, distribution="unscaled", standardised=True)
    assert keys(True) and keys(True) <= asked and not keys(True) & keys(False)


def attention(early, late):
    """ReLU's leads at D = 30 and 50, in the first 4,000 steps and after them."""

    def fill(r):
        first, then = ((r.attention == "relu") * own[r.D == 50] for own in (early, late))
        return {
            "test_loss": 0.5 - then,
            "batch_loss": lambda t: 0.5 - (first if t <= 4000 else then),
        }

    return made_up(ATTENTION, fill, {"seeds": "0-2"}, panel="eigenvectors")


@pytest.mark.parametrize(
    ("early", "late", "verdicts"),
    [
        ((0, 0), (0.03, 0.05), ["reproduced", "reproduced"]),
        ((0.03, 0.05), (0, 0), ["partly", "partly"]),
        ((0.05, 0.03), (-0.1, -0.05), ["partly", "not reproduced"]),
        ((0.01, 0.015), (-0.01, 0.2), ["not reproduced", "not reproduced"]),
    ],
)
def test_relu_s_lead_counts_in_full_at_the_end_and_in_part_early(early, late, verdicts):
    found = [claim(attention(early, late)) for claim in (claims.P12, claims.P13)]
    assert [own.verdict for own in found] == verdicts
    assert found[0].measured["early_lead"] == pytest.approx(early)
    assert found[0].measured["lead_at_the_end"] == pytest.approx(late)
    assert {*found[0].controls.values(), *found[1].controls.values()} == {"not reproduced"}


@pytest.mark.parametrize(
    ("powers", "verdict"),
    [((1, 1), "reproduced"), ((1, -1), "partly"), ((-1, -1), "not reproduced")],
)
def test_figure_5_is_judged_by_the_end_of_each_task_s_curves(powers, verdict):
    def curves(panel, label, power):
        def fill(r):
            return {"batch_loss": lambda t: getattr(r, label) ** (power if t > 19_000 else -power)}

        return made_up("pca/convergence", fill, panel=panel)

    by_D = map(curves, ("value-dimension", "dimension"), "DD", powers)
    by_depth = map(curves, ("value-depth", "depth"), ["layers"] * 2, -np.array(powers, float))
    assert claims.P14(*by_D).verdict == claims.P15(*by_depth).verdict == verdict
    assert (claims.P16(curves("count", "k", powers[1])).verdict == "reproduced") == (powers[1] == 1)


@pytest.mark.parametrize(
    ("mean", "mlp", "verdict"),
    [
        ((0.8, 0.8, 0.8), 0.7, "reproduced"),
        ((0.95, 0.8, 0.8), 0.7, "partly"),
        ((0.89, 0.89, 0.89), 0.7, "not reproduced"),
        ((0.8, 0.8, 0.8), 0.95, "not reproduced"),
    ],
)
def test_attention_must_lead_both_rivals_in_every_dimension(mean, mlp, verdict):
    def record(run):
        rivals = {"mean": dict(zip((10, 20, 40), mean, strict=True)).get(run.spec.D), "mlp": mlp}
        score = rivals.get(run.spec.model, 0.9)
        metrics = {"abs_cosine": score, "longest/abs_cosine": 0.5, "cosine": score}
        return Record({}, "finished", metrics=metrics | {"test_loss": 0, "constant/cosine": 0})

    planned = [run for run in plans.make_plan(VECTORS, {}, {}).runs() if run.spec.seed]
    runs = Runs([(run, record(run)) for run in planned]).where(rate=1e-3)
    contest = plans.module(VECTORS).networks(runs.where(panel="rivals"), runs.where(panel="rates"))
    found = claims.B18(contest)
    assert found.verdict == verdict and found.rows == ["D = 10", "D = 20", "D = 40"]
    assert found.controls == {"the longest sample": "not reproduced"}


def test_the_rule_by_hand_weighs_each_sample_by_its_product_with_the_longest():
    run = next(plans.make_plan(VECTORS, {"n_test": 20, "dims": 7}, {}).runs())
    cosines = []
    for X in pca.gaussian(stream(0, "test", 0), 20, 10, 7):
        samples = X - X.mean(0)
        longest = max(samples, key=np.linalg.norm)
        answer = sum((sample @ longest) * sample for sample in samples)
        cosines.append(abs(answer @ np.linalg.svd(samples)[2][0]) / np.linalg.norm(answer))
    assert plans.module(VECTORS).one_step_by_hand(run) == pytest.approx(np.mean(cosines))
