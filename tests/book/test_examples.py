"""The chapter on examples: its models against autograd and the lasso, and its claims."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tfpaper.book.sparse import examples_plan, finders, lassos
from tfpaper.book.sparse.contest import Contest
from tfpaper.book.sparse.examples_runs import sample

from tfpaper import plans
from tfpaper.report.results import Runs
from tfpaper.runs.loop import Loop
from tfpaper.runs.recipe import Inputs, recipe_of
from tfpaper.runs.record import Record
from tfpaper.sparse import Transformer, descend
from tfpaper.streams import stream

SEEDS = st.integers(0, 2**32 - 1)


@given(SEEDS, st.booleans())
def test_the_reduced_models_have_the_gradients_of_autograd(seed, tied):
    X, y, _ = sample(9, D := 3, d := 2, rng := np.random.default_rng(seed))
    model = finders.by_position(rng.standard_normal(d), D, tied=tied)
    model.weights[D * d : -1] = rng.standard_normal(D)
    v = torch.tensor(model.weights[: d if tied else D * d]).view(-1, d).requires_grad_()
    scores = torch.tensor(model.weights[D * d : -1], requires_grad=True)
    f = D * (torch.tensor(X) * v).sum(2) @ (D**0.5 * scores).softmax(0)
    torch.nn.functional.softplus(-torch.tensor(y) * f).mean().backward()
    in_v = (v.grad / D).repeat(D, 1) if tied else v.grad  # each copy of a tied v takes its share
    expected = [*in_v.flatten(), *scores.grad, 0]
    np.testing.assert_allclose(model.gradient(X.reshape(9, -1), y), expected, atol=1e-12)


@given(SEEDS)
def test_the_first_two_steps_follow_the_pulls(seed):
    X, y, _ = sample(12, D := 5, d := 3, np.random.default_rng(seed))
    m = sum(label * example for label, example in zip(y, X, strict=True)) / 12
    np.testing.assert_allclose(finders.pulls(X, y), m, atol=1e-15)
    model = Transformer(d, D, dtype=torch.float64)
    descend(model, X, y, 1e-8)
    np.testing.assert_allclose(model.v[:d], 0.5e-8 * m.sum(0))
    descend(model, X, y, 1e-8)
    scores = (model.P @ model.W[d:, d:] @ model.P).numpy()
    rise = 1e-16 * (D + 1) ** 2 / (16 * D) * (m - m.mean(0)) @ m.sum(0)
    np.testing.assert_allclose(scores, np.tile(rise[:, None], D), atol=1e-6 * abs(rise).max())
    untied = finders.FINDERS["untied"](X, y, 2, None)
    assert untied.argmax() == np.linalg.norm(m, axis=1).argmax()


@pytest.mark.parametrize("seed", range(5))
def test_the_lasso_s_first_group_is_the_one_that_a_solver_lets_in(seed):
    X, y, _ = sample(15, 6, 2, np.random.default_rng(seed))
    second, first = np.sort(scores := finders.FINDERS["lasso"](X, y, 0, None))[-2:]
    penalty = np.array([(0.9 * first + 0.1 * second) / 2])
    (model,) = lassos.group_lassos(torch.tensor(X), torch.tensor(y), penalty, np.ones((1, 6)), 2000)
    assert np.flatnonzero(lassos.group_lengths(model)).tolist() == [scores.argmax()]


@pytest.mark.parametrize("name", finders.FINDERS)
def test_no_method_favours_the_first_group(name):
    X, y, _ = sample(200, 4, 2, rng := np.random.default_rng(0))
    assert finders.FINDERS[name](X, y, 32, rng).argmax() == 0
    assert finders.FINDERS[name](X[:, ::-1].copy(), y, 32, rng).argmax() == 3


def spec_of(**given):
    return next(plans.make_plan("sparse/examples", given | {"seeds": 0}, {}).runs()).spec


def test_a_run_keeps_each_trial_under_its_size_and_method():
    spec = spec_of(panels="D", Ds=6, ns="10,14", trials=6, steps=4)
    arrays = Loop(spec, Inputs(), "cpu").advance().arrays
    for size, trial in np.ndindex(2, 6):
        X, y, v_star = sample(spec.ns[size], 6, 4, stream(0, "trial", trial))
        assert arrays["first_step"][size, trial] == (y @ X.sum(1) @ v_star > 0)
        for name in ("full", "lasso"):
            first = finders.FINDERS[name](X, y, 4, None).argmax()
            assert arrays[f"{name}/found"][size, trial] == (first == 0)


def test_the_contest_s_first_steps_are_right_as_often_as_the_formula_says():
    spec = spec_of(panels="contest", contest_n=8, contest_trials=300)
    spec = spec.model_copy(update={"methods": ("attention",), "n_test": 100})
    recipe = recipe_of(spec)(spec, Inputs(), "cpu")
    share = np.mean([recipe._first_step_is_right(t) for t in range(300)])
    assert share == pytest.approx(0.79, abs=0.07)  # Φ(√(2/π)), as n = D


def test_the_examples_needed_are_those_from_which_the_share_stays_high():
    def needed(*shares):
        return examples_plan.examples_needed(pd.Series(shares, [4, 16, 64]))

    assert needed(0.95, 0.8, 1) == pytest.approx(32)
    assert (needed(0.9, 1, 1), needed(1, 1, 0.8)) == (4, np.inf)


def made_up(full):
    """Runs in which a quarter of first steps are wrong, and only the full model may mind."""
    pairs = []
    for run in plans.make_plan("sparse/examples", {"panels": "D", "trials": 20}, {}).runs():
        right = np.tile(np.arange(20) >= 5, (len(run.spec.ns), 1))
        arrays = {f"{name}/found": np.ones_like(right) for name in run.spec.methods}
        if "full" in run.spec.methods:
            arrays["full/found"] = full(right, run.spec.D)
        record = Record(run.spec.described(), "finished")
        pairs.append((run, replace(record, arrays=arrays | {"first_step": right})))
    return Runs(pairs)


@pytest.mark.parametrize(
    ("full", "verdict"),
    [
        (lambda right, D: right, "reproduced"),
        (lambda right, D: right | (D < 64), "partly"),
        (lambda right, D: right | True, "not reproduced"),
    ],
)
@pytest.mark.parametrize("claim", [examples_plan.B16, examples_plan.B17], ids=["B16", "B17"])
def test_the_claims_and_their_controls(claim, full, verdict):
    found = claim(made_up(full))
    assert found.verdict == verdict and set(found.controls.values()) == {"not reproduced"}


def test_b17_does_not_take_a_hard_size_for_the_effect_of_a_wrong_step():
    runs = made_up(lambda right, D: right & (D < 64))
    for run, record in runs.pairs:  # every step is right where the model succeeds
        record.arrays["first_step"] |= run.spec.D < 64
        record.arrays["full/found"] = np.full((7, 20), run.spec.D < 64)
    assert examples_plan.B17(runs).verdict == "not reproduced"


def test_each_method_has_its_own_shares_by_the_first_step():
    runs = made_up(lambda right, D: right)
    full, lasso = (examples_plan.by_first_step(runs, 32, name) for name in ("full", "lasso"))
    assert (full == [0, 1]).all() and (lasso == 1).all()


def test_without_the_full_model_its_claims_are_not_tested():
    runs = made_up(lambda right, D: right).where(D=128)
    assert examples_plan.B16(runs).verdict == examples_plan.B17(runs).verdict == "not tested"


@pytest.mark.parametrize("wrong", [None, "formula", "first_bound", "second_bound", "longest"])
def test_b15_fails_if_any_part_does(wrong):
    names = "right", "formula", "first_bound", "raised", "second_bound", "longest", "longest_bound"
    row = {name: 0.7 if name == wrong else 0.8 for name in names} | {"trials": 10_000}
    assert (examples_plan.B15(0, pd.DataFrame([row])).verdict == "holds") == (wrong is None)
    assert examples_plan.B15(1e-3, pd.DataFrame([row])).verdict == "fails as printed"


def test_the_contest_by_sign_is_the_contest():
    spec = spec_of(panels="contest", contest_trials=1)
    own, usual = (Loop(x, Inputs(), "cpu").advance() for x in (spec, Contest(**dict(spec))))
    expected = [usual.metrics[f"{name}/accuracy"] for name in examples_plan.RIVALS]
    assert (
        own.arrays["accuracy"].tolist() == [expected] and own.metrics.keys() == usual.metrics.keys()
    )
    assert [recipe_of(spec)(spec, Inputs(), "cpu").replayed_loss(0)] == usual.first_losses
