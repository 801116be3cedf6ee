"""The softmax construction, the model with one row, the probes, and the deeper models."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import claims
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from test_claims import VERDICTS, made_up
from tfpaper.book.pca import one_row, open_problems_plan
from tfpaper.book.sparse import deeper_plan
from tfpaper.book.sparse.ladder import Deeper

from tfpaper import plans, sparse
from tfpaper.pca import constructed_eigenvectors, gaussian, softmax
from tfpaper.pca.data import centred, covariance, with_spectrum
from tfpaper.pca.power import distances, power_method, unit

seeds = st.integers(0, 10**6)


def top(X, k):
    return np.linalg.eigh(X @ X.T)[1].T[::-1][:k]


@pytest.mark.filterwarnings("error")
@given(seeds, st.integers(3, 8), st.integers(-100, 100))
def test_softmax_finds_eigh_s_vectors_at_any_scale(seed, d, power):
    rng = np.random.default_rng(seed)
    X, _ = with_spectrum(np.exp(-np.cumsum(10 ** rng.uniform(-2, 0.7, d))), d + 2, rng)
    V = constructed_eigenvectors(X * 10.0**power, 3, attention="softmax")
    assert distances(V.T, top(X, 3)).max() < 1e-6


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("load", [load_iris, load_wine, load_breast_cancer])
def test_softmax_on_real_tables(load):
    X = centred(load().data[::3]).T
    assert distances(constructed_eigenvectors(X, 4, attention="softmax").T, top(X, 4)).max() < 1e-6


@pytest.mark.parametrize(("steps", "tau"), [({"power_steps": 3}, 3), ({"squarings": 2}, 4)])
def test_softmax_takes_the_power_method_s_steps_and_warns_that_they_are_too_few(steps, tau):
    rng = np.random.default_rng(0)
    X, starts = rng.normal(size=(4, 7)), rng.normal(size=(4, 1))
    with pytest.warns(RuntimeWarning, match="may be wrong"):
        V = constructed_eigenvectors(X, 1, attention="softmax", starts=starts, **steps)
    np.testing.assert_allclose(V.T, power_method(X @ X.T, starts.T, tau)[1], atol=1e-9)


def test_softmax_is_checked_as_relu_is():
    with pytest.raises(ValueError, match="above the rank"):
        constructed_eigenvectors(np.ones((3, 5)), 2, attention="softmax")
    with pytest.warns(RuntimeWarning, match="eigenvector 1"):
        constructed_eigenvectors(np.eye(3), 1, attention="softmax")
    with pytest.raises(ValueError, match="relu"):
        constructed_eigenvectors(np.eye(3), 1, attention="linear")


def test_a_literal_softmax_transformer_with_those_weights_gives_the_same_answer():
    X = np.random.default_rng(0).normal(size=(2, 3)) / 3
    model, H = softmax.build(2, 3, 1, 8, squaring=True), softmax.embed(X, np.eye(2, 1))
    for layer in model.layers:
        added = np.zeros_like(H)
        for head in layer.heads:
            for j, query in enumerate(H.T):
                weights = np.exp([(head.Q @ key) @ (head.K @ query) for key in H.T])
                added[:, j] += head.V @ (H @ weights / weights.sum())
        H = H + added / H.shape[1]
        H = H + layer.W2 @ np.maximum(layer.W1 @ H, 0)
    assert distances((model.rows @ H @ model.columns).T, top(X, 1)).max() < 1e-8


@given(seeds)
def test_one_row_of_ones_is_enough(seed):
    rng = np.random.default_rng(seed)
    X, V = with_spectrum(0.3 ** np.arange(4), 6, rng)
    found = one_row.eigenvectors(X, unit(rng.normal(size=(2, 4))), 30)
    assert distances(found, V.T[:2]).max() < 1e-9


def test_the_probes_tell_a_power_step_from_a_copy():
    class Known:
        def hidden(self, X):
            return torch.tensor(np.stack([X, centred(X), unit(centred(X) @ covariance(X))], 1))

        def attention(self, X):
            gram = centred(X) @ centred(X).mT
            return torch.tensor(np.stack([np.ones_like(gram), -gram], 1)[:, :, None])

    found = open_problems_plan.inside(Known(), gaussian(np.random.default_rng(0), 200, 6, 4))
    np.testing.assert_allclose(found[["step", "likeness"]], [[0, 0], [1, 1]], atol=1e-9)


@pytest.mark.parametrize(("best", "verdict"), list(zip([0.51, 0.49, 0.19], VERDICTS, strict=True)))
def test_the_probes_can_get_each_verdict(best, verdict):
    rows = [
        {"model": model, "seed": seed, "layer": layer, "step": step}
        for model, steps in {"paper": [0, best], "untrained": [0, 0], "tied": [1, 1]}.items()
        for layer, step in enumerate(steps)
        for seed in range(3)
    ]
    runs = made_up("pca/open-problems", lambda r: {}, model="paper")
    assert claims.B6(runs, pd.DataFrame(rows)).verdict == verdict


@given(seeds)
def test_the_first_rung_is_the_paper_s_model(seed):
    torch.manual_seed(seed)
    paper, rung, X = sparse.Transformer(2, 3), Deeper(2, 3), torch.randn(5, 3, 2)
    rung.layers[0].W.data, rung.read_out.data = paper.W.normal_(), paper.v.normal_()
    torch.testing.assert_close(rung(X), paper(X))
    torch.testing.assert_close(rung.maps(X)[0], sparse.mean_attention(paper, X))


def test_each_rung_adds_one_part():
    parts = [own for _, own in plans.make_plan("sparse/deeper", {}, {}).rungs()]
    assert [len(a.items() - b.items()) for a, b in pairwise(parts)] == [1] * 4
    X, outputs = torch.randn(5, 3, 2), set()
    for own in parts:
        torch.manual_seed(0)
        model = Deeper(2, 3, **own)
        model.read_out.data += 1
        model.layers[-1].V.data *= len(model.layers)
        outputs.add(round(model(X).sum().item(), 3))
    assert len(outputs) == 5


def test_the_rate_is_chosen_on_validation_data():
    def fill(r):
        return {"validation_accuracy": r.rate == 0.01, "test_accuracy": r.rate}

    chosen = deeper_plan.tuned(made_up("sparse/deeper", fill, training="Adam"))
    assert len(chosen.pairs) == 75 and set(chosen.metrics().test_accuracy) == {0.01}


@pytest.mark.parametrize(
    ("name", "metric", "levels"),
    [
        ("B7", "attention", [(0.51, 0), (0.49, 0), (0.32, 0)]),
        ("B8", "test_accuracy", [(0.981, 0), (0.979, 500), (0.979, 2000)]),
        ("B9", "new_accuracy", [(0.991, 0), (0.989, 0), (0.949, 0)]),
    ],
)
def test_one_rung_can_spoil_a_claim(name, metric, levels):
    for (level, n), verdict in zip(levels, VERDICTS, strict=True):

        def fill(r, level=level, n=n):
            spoilt = r.rung == "+ MLP" and n in (0, r.n)
            return {metric: (level if spoilt else 1) if r.rate else 0, "validation_accuracy": 1}

        runs = deeper_plan.tuned(made_up("sparse/deeper", fill))
        runs = runs if name == "B8" else runs.where(n=500)
        found = getattr(claims, name)(runs.where(training="Adam"), runs.where(training="none"))
        assert found.verdict == verdict
