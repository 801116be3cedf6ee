"""The data that each drop one of the paper's assumptions, and a reader's own."""

from pathlib import Path

import numpy as np
import pytest
from conftest import claims

import tfpaper
from tfpaper import plans
from tfpaper.report import kernel
from tfpaper.sparse import variants

V = np.array([0.6, 0, 0.8])


def draw(name):
    return variants.SAMPLERS[name](np.random.default_rng(0), 20_000, 4, V, 4, 0.5)


def test_correlated_groups():
    X, y = draw("correlated")
    np.testing.assert_allclose(np.cov(X[..., 1].T), 0.25 * (0.5 + 0.5 * np.eye(4)), atol=0.01)
    assert (y == np.sign(X[:, 3] @ V)).all()


def test_each_of_two_groups_agrees_with_the_label_three_times_in_four():
    X, y = draw("two-groups")
    assert (np.sign(X @ V) == y[:, None]).mean(0) == pytest.approx([0.75, 0.5, 0.5, 0.75], abs=0.01)


def test_the_group_that_moves_is_the_marked_one():
    X, y = draw("moving")
    marked = X[..., 1].argmax(1)
    assert np.bincount(marked) / len(y) == pytest.approx([0.25] * 4, abs=0.01)
    assert (np.sign(X[np.arange(len(y)), marked] @ V) == y).mean() > 0.99


@pytest.mark.parametrize("name", ["two-groups", "moving"])
def test_no_verdict_on_one_group_where_there_is_none(name):
    plan = plans.make_plan("sparse/selection", {"distribution": name, "steps": 3, "seeds": 0}, {})
    assert "no one group" in claims.S4(kernel.gather(plan, print)).text


def test_a_reader_s_sampler_is_the_one_that_trains_and_a_faulty_one_is_named():
    Path("mine.py").write_text(
        "def flipped(rng, n, D, v_star, j_star, sigma):\n"
        "    X = rng.normal(0, sigma, (n, D, len(v_star)))\n"
        "    return X, 1 - 2 * (X[:, j_star - 1] @ v_star > 0)\n"
        "def short(*given): return [part[:3] for part in flipped(*given)][::-1]"
    )
    small = {"steps": 30, "seeds": 0}
    assert (
        tfpaper.results("sparse/selection", distribution="mine:flipped", **small).cosine.max()
        < -0.8
    )
    with pytest.raises(ValueError, match=r"mine:short\(rng, n, D"):
        tfpaper.results("sparse/selection", distribution="mine:short", **small)
