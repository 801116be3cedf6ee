"""The paper's model with more parts: the models, their tuning, their tests, and claims B7 to B9."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from conftest import claims
from evidence import VERDICTS, made_up, published
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from tfpaper.book.sparse import frozen_body, ladder
from tfpaper.book.sparse.parts import Deeper

from tfpaper import plans, sparse
from tfpaper.report.controls import swapped
from tfpaper.runs.loop import Loop
from tfpaper.runs.recipe import Inputs
from tfpaper.runs.replay import replay

BARE = {"layers": 1, "value": False, "mlp": False, "residual": False, "norm": False}
SMALL = {"seed": 0, "d": 2, "D": 3, "sigma": 0.25, "n": 60, "batch_size": 16, "n_test": 80}


def rung(**changes):
    return ladder.Rung(**BARE | SMALL | {"steps": 15, "rate": (0.001, 0.1)} | changes)


def trained(spec):
    """The recipe of this import, which a test may have patched."""
    recipe = ladder.RungRecipe(spec, Inputs(), "cpu")
    for t in range(spec.steps):
        recipe.step(t)
    return recipe


@given(st.integers(0, 10**6))
def test_the_first_rung_is_the_paper_s_model(seed):
    torch.manual_seed(seed)
    paper, X = sparse.Transformer(2, 3), torch.randn(5, 3, 2)
    model = ladder.RungRecipe.make_model(rung(rate=0.1))
    assert [name for name, _ in model.named_parameters()] == ["read_out", "layers.0.W"]
    model.layers[0].W.data, model.read_out.data = paper.W.normal_(), paper.v.normal_()
    torch.testing.assert_close(model(X), paper(X))
    torch.testing.assert_close(model.maps(X)[0], sparse.mean_attention(paper, X))


def test_each_rung_does_what_the_chapter_s_table_says():
    torch.manual_seed(0)
    X, W = torch.randn(5, 3, 2), torch.randn(5, 5)
    Z = torch.cat([X, torch.tensor(sparse.encodings(3)).float().expand(5, 3, 3)], 2)

    def mix(Z):
        return torch.einsum("nij,nia->nja", torch.einsum("nia,ab,njb->nij", Z, W, Z).softmax(1), Z)

    def norm(Z):
        return (Z - Z.mean(2, True)) / (Z.var(2, correction=0, keepdim=True) + 1e-5).sqrt()

    def block(layer, Z):
        Z = Z + mix(norm(Z)) @ layer.V
        return Z + layer.mlp(norm(Z))

    formulas = [
        lambda layer: mix(Z),
        lambda layer: mix(Z) @ layer.V,
        lambda layer: mix(Z) + layer.mlp(mix(Z)),
        lambda layer: Z + mix(Z),
        lambda layer: mix(norm(Z)),
        lambda first, second: block(second, block(first, Z)),
    ]
    rungs = plans.make_plan("sparse/deeper", {}, {}).rungs().values()
    for parts, formula in zip(rungs, formulas, strict=True):
        model = Deeper(2, 3, **BARE | parts)
        for layer in model.layers:
            layer.W.data = W
            if layer.V is not None:
                layer.V.data.normal_()
        expected = formula(*model.layers).sum(1)
        torch.testing.assert_close(model.features(X), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("block", ["11", "12", "21"])
def test_a_held_block_stays_at_zero_and_the_others_move(block):
    W = trained(rung(held=[block], rate=0.1, steps=3)).model.layers[0].W
    blocks = {"11": W[:2, :2], "12": W[:2, 2:], "21": W[2:, :2], "22": W[2:, 2:]}
    assert [name for name, own in blocks.items() if not own.any()] == [block]


@pytest.mark.parametrize("optimiser", ["adam", "descent"])
def test_each_copy_trains_as_it_would_alone_though_another_diverges(optimiser):
    parts = {"optimiser": optimiser, "mlp": True, "value": True}
    together = trained(rung(rate=(1e30, 0.001, 0.1), **parts))
    for own, rate in zip(together.copies[1:], (0.001, 0.1), strict=True):
        alone = trained(rung(rate=rate, **parts)).model
        torch.testing.assert_close(own.state_dict(), alone.state_dict())
    metrics, arrays = together.evaluate()
    diverged, *scores = arrays["validation_accuracy"]
    assert np.isnan(diverged) and metrics["chosen_rate"] == (0.001, 0.1)[np.argmax(scores)]
    assert together.step(15).isfinite()
    assert Loop(rung(rate=(1e30, 1e31), **parts), Inputs(), "cpu").advance().status == "diverged"


def test_a_run_resumes_replays_and_loads_the_copy_that_was_chosen():
    spec = rung(few=4, new_samples=2, steps=8)
    whole, record = Loop(spec, Inputs(), "cpu").advance(), None
    while record is None or record.status == "running":
        record = Loop(spec, Inputs(), "cpu").advance(record, seconds=0)
    np.testing.assert_equal(*(vars(replace(one, provenance={})) for one in (record, whole)))
    assert replay(whole, spec, Inputs()) == [] and whole.metrics["chosen_rate"] == 0.1
    model = ladder.RungRecipe.trained_model(spec, whole.weights)
    found = sparse.evaluate(model, *ladder.drawn(spec, "test", spec.n_test))
    assert found["accuracy"] == whole.metrics["test_accuracy"]


FIRST_TASK = {"test_accuracy", "accuracy_without_v1"}
FROZEN = {f"{test}few_accuracy" for test in ("", "larger/", "wrong/", "oracle/")}
ONLINE = {"new_accuracy", "new_at_old_scale_accuracy"}


@pytest.fixture(scope="module")
def unspoilt():
    recipe = trained(rung(few=8, new_samples=12))
    return recipe.spec, recipe.state(), recipe.evaluate()[0]


def spoil(monkeypatch, name, start):
    """Flip the labels of the examples that one stream draws, from some row on."""
    draw, stream, marked = sparse.group_sparse, ladder.stream, []

    def marking(seed, own, index=0):
        rng = stream(seed, own, index)
        marked.extend([rng] * (own == name))
        return rng

    def flipping(*sizes, rng, **settings):
        X, y = draw(*sizes, rng=rng, **settings)
        y[start:] *= -1 if rng in marked else 1
        return X, y

    monkeypatch.setattr(sparse, "group_sparse", flipping)
    for module in (ladder, frozen_body):
        monkeypatch.setattr(module, "stream", marking)


@pytest.mark.parametrize(
    ("name", "start", "scores"), [("test", 0, FIRST_TASK), ("few", 8, FROZEN), ("new", 12, ONLINE)]
)
def test_spoiling_test_data_changes_its_scores_and_no_weight_rate_or_penalty(
    name, start, scores, unspoilt, monkeypatch
):
    spec, weights, before = unspoilt
    spoil(monkeypatch, name, start)
    recipe = trained(spec)
    np.testing.assert_equal(recipe.state(), weights)
    after = recipe.evaluate()[0]
    assert {metric for metric in before if after[metric] != before[metric]} == scores


@pytest.mark.parametrize(
    ("name", "start", "choice"),
    [("validation", 0, "chosen_rate"), ("few/tuning", 8, "few_ridge"), ("tuning", 12, "new_eta")],
)
def test_spoiling_tuning_data_changes_the_choice(name, start, choice, unspoilt, monkeypatch):
    spec, _, before = unspoilt
    spoil(monkeypatch, name, start)
    assert trained(spec).evaluate()[0][choice] != before[choice]


def test_a_new_task_has_its_margin_in_its_own_group_and_both_labels():
    for X, y in frozen_body.new_tasks(0, "few", 4000, 1, 3, group=3, scale=2):
        signed = y[:, None] * X[..., 0]
        assert abs(signed[:, 2]).min() == pytest.approx(2) and np.ptp(np.sign(signed[:, 2])) == 0
        assert abs(signed[:, :2].mean(0)).max() < 0.1 and y[:2].sum() == 0


def test_a_read_out_ignores_the_features_scale_and_offset_and_guesses_from_none():
    X, y = frozen_body.new_tasks(0, "few", 200, 2, 3, group=1, scale=1)[0]
    H = X.sum(1)
    scores = [frozen_body.read_out_accuracy(own, y, 10, 3) for own in (H, 1e-4 * H + 7, 0 * H)]
    assert scores[0] == scores[1] > scores[2] == 0.5


@pytest.mark.parametrize("ridge", frozen_body.RIDGES)
def test_a_read_out_minimises_the_ridge_logistic_loss(ridge):
    rng, y = np.random.default_rng(0), np.resize([1.0, -1.0], 4040)
    H = rng.normal(size=(len(y), 2)) * [0.05, 1] + np.outer(y, [0.1, 0.3])
    H -= H[:40].mean(0)
    H /= np.linalg.norm(H[:40]) / 40**0.5

    def loss(w):
        return np.logaddexp(0, -y[:40] * (H[:40] @ w[1:] + w[0])).sum() + ridge * w[1:] @ w[1:] / 2

    w = minimize(loss, np.zeros(3)).x
    exact = np.mean(y[40:] * (H[40:] @ w[1:] + w[0]) > 0)
    assert frozen_body.read_out_accuracy(H, y, 40, ridge) == pytest.approx(exact, abs=0.002)


@pytest.mark.parametrize("kept_in", ["attention", "v1"])
def test_the_measures_tell_two_solutions_by_hand_apart(kept_in):
    spec, model = rung(d=4, D=6, few=32, n_test=500), Deeper(4, 6, value=False)
    tags, W = sparse.encodings(6), np.zeros((10, 10))
    if kept_in == "v1":
        W[4:, 4:], v = 9 * np.outer(tags[1], tags.sum(0)), np.r_[spec.v_star, np.zeros(6)]
    else:
        yes, no, idle = tags[3:]
        W[4:, :4], v = np.outer(yes - no, spec.v_star), np.r_[np.zeros(4), yes - no]
        W[4:, 4:] = 9 * (np.outer(yes + no, tags[1]) + np.outer(idle, tags.sum(0) - tags[1]))
    model.layers[0].W.data, model.read_out.data = torch.tensor(W).float(), torch.tensor(v).float()
    X, y = ladder.drawn(spec, "test", 500)
    found = ladder.direction_in_attention(spec, model, X, y)
    new, wrong = (ladder.frozen_transfer(spec, model, group)[0] for group in (2, 3))
    assert ladder.accuracy(model, X, y) > 0.99 and model.reliance(X)[1] > 0.99
    if kept_in == "v1":
        assert found["accuracy_without_v1"] == 0.5 and new > 0.99 and wrong < 0.55
    else:
        assert found["accuracy_without_v1"] > 0.99 and found["W21_along"] == pytest.approx(1)
        assert new < 0.9


def evidence(name, planned):
    """The runs that a claim takes, as its chapter picks them."""
    judged = planned.where(panel="judged")
    descent, usual = (judged.where(training=x) for x in ("plain descent", "Adam, untuned"))
    return {
        "B7": plans.module("sparse/deeper").apart(descent),
        "B8": [planned.where(panel="shown", n=500)],
        "B9": [usual.where(rung=PAPERS), usual.where(rung=HELD), descent.where(rung=PAPERS)],
    }[name]


def judged(name, changes):
    def fill(r):
        training = r.training.removesuffix(", untuned")
        few = {"plain descent": 0.99, "Adam": 0.8, "none": 0.65}[training]
        stored = 0.99 if training == "Adam" else 0.5
        usual = {"few_accuracy": 0.99 if r.held else few, "wrong/few_accuracy": 0.5}
        usual |= {"accuracy_without_v1": stored, "W21_along": stored}
        return usual | changes.get((r.rung, training), {}) | changes.get(training, {})

    return getattr(claims, name)(*evidence(name, made_up("sparse/deeper", fill, {"seeds": "0-2"})))


BLOCKS, MLP, PAPERS, HELD = "2 full blocks", "+ MLP", "the paper's", "only W₂₂ and v"
FULL, PARTLY, NO = VERDICTS


@pytest.mark.parametrize(
    ("name", "where", "metric", "value", "verdict"),
    [
        ("B7", (MLP, "plain descent"), "few_accuracy", 0.951, FULL),
        ("B7", (BLOCKS, "plain descent"), "few_accuracy", 0.949, PARTLY),
        ("B7", (MLP, "plain descent"), "few_accuracy", 0.949, NO),
        ("B7", ("+ residual", "plain descent"), "few_accuracy", 0.949, NO),
        ("B8", "Adam", "few_accuracy", 0.969, FULL),
        ("B8", (MLP, "Adam"), "few_accuracy", 0.991, PARTLY),
        ("B8", "Adam", "few_accuracy", 0.971, NO),
        ("B9", (PAPERS, "Adam"), "accuracy_without_v1", 0.901, FULL),
        ("B9", (PAPERS, "Adam"), "W21_along", 0.749, PARTLY),
        ("B9", (HELD, "Adam"), "few_accuracy", 0.949, PARTLY),
        ("B9", (PAPERS, "Adam"), "accuracy_without_v1", 0.899, NO),
    ],
)
def test_each_part_of_a_criterion_decides_and_the_controls_fail(
    name, where, metric, value, verdict
):
    found = judged(name, {where: {metric: value}})
    assert found.verdict == verdict and set(found.controls.values()) == {NO}


def test_a_run_of_the_earlier_ladder_is_read_and_gives_what_it_gave():
    fields = {"seed": 0, "d": 4, "D": 6, "sigma": 0.25, "layers": 2, "mlp": True, "residual": False}
    fields |= {"norm": False, "n": 50, "batch_size": 64, "steps": 1000, "rate": 0.01}
    spec = plans.stored_spec({"kind": "sparse-deeper", "recipe": 1, "n_test": 2000, **fields})
    assert spec.key == "sparse-deeper-e650a9be926f"
    recipe = ladder.RungRecipe(spec, Inputs(), "cpu")
    assert {"layers.1.V", "layers.1.mlp.2.bias", "read_out", "tags"} <= set(recipe.weights())
    losses = [float(recipe.step(t)) for t in range(3)]
    assert losses == pytest.approx([0.693147, 0.690607, 0.686991], rel=1e-4)


def test_the_published_runs_fail_each_dull_control_and_pass_each_positive_one():
    module, planned = plans.module("sparse/deeper"), published("sparse/deeper")
    for name in ("B7", "B8", "B9"):
        assert set(getattr(claims, name)(*evidence(name, planned)).controls.values()) == {NO}
    assert claims.B7.judge(*module.scored_as("oracle")(*evidence("B7", planned))).verdict == FULL
    untrained = swapped("training", "Adam", "none")(*evidence("B8", planned))
    assert claims.B8.judge(*untrained).verdict == FULL


def test_the_seeds_that_judge_are_not_those_that_suggested_the_claims():
    shown, judging = (published("sparse/deeper", panel=x).seeds for x in ("shown", "judged"))
    assert len(judging) == 150 and not set(shown) & set(judging)
