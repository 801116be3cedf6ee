"""The scikit-learn estimators, against the SVD and against known groups."""

import re
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import torch
from conftest import ROOT
from hypothesis import given
from hypothesis import strategies as st
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_breast_cancer, load_digits, load_linnerud, load_wine
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from tfpaper.estimators import GroupAttentionClassifier, TransformerPCA
from tfpaper.estimators.pca import _learned, _one_by_one
from tfpaper.pca import tables
from tfpaper.report import kernel
from tfpaper.sparse.grouped import GroupedAttention

seeds, both = st.integers(0, 10**6), pytest.mark.parametrize("weights", ["learned", "constructed"])


def with_values(values, N, D, rng):
    """A centred table with these singular values, and its components."""
    U = np.linalg.qr(np.c_[np.ones(N), rng.normal(size=(N, len(values)))])[0][:, 1:]
    V = np.linalg.qr(rng.normal(size=(D, len(values))))[0].T
    return U * values @ V, V


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator", [TransformerPCA(), TransformerPCA(2, "constructed"), GroupAttentionClassifier()]
)
def test_scikit_learn_accepts_it(estimator):
    outcomes = [check["status"] for check in check_estimator(estimator)]
    assert outcomes.count("passed") > 40


def test_the_readme_example_prints_what_it_says(capsys):
    code = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    exec(code, {})
    said, printed = re.findall(r"# (.*)", code), capsys.readouterr().out.splitlines()
    assert [re.findall(r"[\w.]+", line) for line in printed] == [
        re.findall(r"[\w.]+", line) for line in said
    ]


@both
@pytest.mark.parametrize("X", [load_linnerud().data, load_digits().data[:40], np.eye(9) * range(9)])
def test_it_equals_pca_with_no_solver(weights, X, monkeypatch):
    exact = PCA(3, svd_solver="full").fit(X)
    for library in (np.linalg, scipy.linalg, torch.linalg):
        for solver in ("eig", "eigh", "eigvalsh", "svd"):
            monkeypatch.delattr(library, solver)
    ours = TransformerPCA(3, weights).fit(X)
    assert ours.reliable_.all()
    for name in ("components_", "explained_variance_", "explained_variance_ratio_", "mean_"):
        np.testing.assert_allclose(getattr(ours, name), getattr(exact, name), 1e-7, 1e-7)
    scores = exact.transform(X)
    np.testing.assert_allclose(ours.transform(X), scores, atol=1e-5)
    np.testing.assert_allclose(
        ours.inverse_transform(scores), exact.inverse_transform(scores), 0, 1e-5
    )


@given(seeds, st.sampled_from([(40, 9), (9, 40), (300, 30)]), st.integers(-150, 150))
def test_eight_vectors_of_any_steepness_and_scale_are_right_and_vouched_for(seed, shape, power):
    rng = np.random.default_rng(seed)
    values = np.exp(-np.cumsum(10 ** rng.uniform(-4, 0.3, 8)))
    X, V = with_values(values * 10.0**power, *shape, rng)
    fitted = TransformerPCA(8).fit(X)
    assert fitted.reliable_.all() and np.abs((fitted.components_ * V).sum(1)).min() > 0.999999
    variances = (values * 10.0**power) ** 2 / (len(X) - 1)
    np.testing.assert_allclose(fitted.explained_variance_, variances, rtol=1e-7)


@given(seeds, st.floats(-4, 0.5), st.booleans())
def test_the_check_never_vouches_for_a_wrong_vector(seed, noise, shuffled):
    rng = np.random.default_rng(seed)
    X, V = with_values(np.exp(-np.cumsum(10 ** rng.uniform(-3, 0, 6))), 20, 6, rng)
    guess = (rng.permutation(V) if shuffled else V) + 10**noise * rng.normal(size=V.shape)
    guess = np.linalg.qr(guess.T)[0].T
    sure = tables.checked(tables.core(X)[0], guess, 6)[1]
    assert (np.abs((guess * V).sum(1))[sure] >= 0.99).all()
    assert tables.checked(tables.core(X)[0], V, 6)[1].all()


@both
@pytest.mark.parametrize(
    ("values", "flags"), [([3, 2, 2, 1], [1, 0, 0, 1]), ([3, 2, 0, 0], [1, 1, 0, 0])]
)
def test_ties_and_empty_directions_are_flagged(weights, values, flags):
    X = with_values(np.array(values), 30, 4, np.random.default_rng(0))[0]
    with pytest.warns(RuntimeWarning, match="cannot vouch for component . and ."):
        fitted = TransformerPCA(4, weights).fit(X)
    assert fitted.reliable_.tolist() == flags
    np.testing.assert_allclose(fitted.components_ @ fitted.components_.T, np.eye(4), atol=1e-12)
    np.testing.assert_allclose(29 * fitted.explained_variance_, np.square(values), atol=1e-9)


@both
def test_one_constant_column_is_the_last_component(weights):
    frame = pd.DataFrame(load_linnerud().data, columns=list("abc")).assign(d=0.1)
    with warnings.catch_warnings(action="error"):
        fitted = TransformerPCA(4, weights).set_output(transform="pandas").fit(frame)
    np.testing.assert_allclose(fitted.components_[3], [0, 0, 0, 1], atol=1e-12)
    assert fitted.transform(frame).columns[0] == "transformerpca0"


@pytest.mark.parametrize(
    ("estimator", "X", "message"),
    [
        (TransformerPCA(1), [[1, np.nan], [2, 3]], "NaN"),
        (TransformerPCA(1), [[1, 2]], "minimum of 2"),
        (TransformerPCA(1), np.full((5, 2), 0.1), "constant"),
        (TransformerPCA(3), np.eye(3), "from 1 to 2"),
        (TransformerPCA(1.5), np.eye(3), "whole number"),
        (TransformerPCA(1, "best"), np.eye(3), "learned"),
        (TransformerPCA(1, "constructed"), np.eye(70), "at most 64"),
        (GroupAttentionClassifier([1, 2]), np.eye(4), "each of the 4 columns"),
        (GroupAttentionClassifier([1, "a", 1, 1]), np.eye(4), "sortable"),
        (GroupAttentionClassifier([1, None, 1, 1]), np.eye(4), "no group for column 1"),
        (GroupAttentionClassifier(eta=0), np.eye(4), "above 0"),
        (GroupAttentionClassifier(eta=1e4), np.vander([1, 2, 3, 2]), "above that of guessing"),
        (GroupAttentionClassifier(), np.eye(1), "1 class"),
    ],
)
def test_bad_input_names_its_cause(estimator, X, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(X, np.arange(len(X)) % 2 * (np.arange(len(X)) < 3))


def test_pca_in_a_pipeline_on_many_rows():
    X = np.random.default_rng(0).normal(size=(200_000, 4)) * [1, 5, 2, 3]
    y = X[:, 1] > 0
    assert make_pipeline(TransformerPCA(1), LogisticRegression()).fit(X, y).score(X, y) > 0.99


@pytest.mark.parametrize("target", ["ant", "moth", "zebra"])
def test_it_finds_the_group_among_uneven_unscaled_columns(target):
    rng, groups = (
        np.random.default_rng(0),
        ["zebra", "ant", "moth", "zebra", "bee", "moth", "zebra"],
    )
    plain = rng.normal(size=(600, 7))
    y = np.where(plain[:, np.equal(groups, target)].sum(1) > 0.5, "yes", "no")
    X = pd.DataFrame(plain * 10.0 ** np.arange(-3, 4) + 500, columns=list("abcdefg"))
    by_name = dict(sorted(zip(X.columns, groups, strict=True), reverse=True))
    fitted = make_pipeline(GroupAttentionClassifier(by_name)).fit(X[:300], y[:300])[0]
    assert fitted.groups_.tolist() == ["ant", "bee", "moth", "zebra"]
    assert fitted.groups_[fitted.group_scores_.argmax()] == target
    assert fitted.group_scores_.sum() == pytest.approx(1) and fitted.score(X[300:], y[300:]) > 0.93
    assert (np.diff(fitted.loss_curve_) <= 0).all()
    listed = GroupAttentionClassifier(groups).fit(X[:300].to_numpy(), y[:300])
    np.testing.assert_allclose(
        listed.predict_proba(X.to_numpy()), fitted.predict_proba(X), atol=1e-4
    )


def test_the_packaged_weights_are_those_of_the_published_run():
    (solver, *_) = kernel.as_published("pca/real-tables").where(design="looped").models()
    assert solver.passes == _learned().passes
    torch.testing.assert_close(solver.state_dict(), _learned().state_dict(), rtol=0, atol=0)


@given(seeds)
def test_the_classifier_s_gradient_is_autograd_s(seed):
    rng, group_of = np.random.default_rng(seed), np.array([2, 0, 1, 0, 2])
    X, y, weights = rng.normal(size=(9, 5)), rng.choice([-1, 1], 9), rng.normal(size=9)
    v, scores, b = (w := torch.tensor(weights, requires_grad=True)).split([5, 3, 1])
    parts = [torch.tensor(X[:, group_of == g]) @ v[group_of == g] for g in range(3)]
    parts = [part / size**0.5 for part, size in zip(parts, (2, 1, 2), strict=True)]
    f = b + 3 * sum(a * part for a, part in zip(scores.softmax(0), parts, strict=True))
    torch.nn.functional.softplus(-torch.tensor(y) * f, threshold=99).mean().backward()
    np.testing.assert_allclose(
        GroupedAttention(group_of, weights).gradient(X, y), w.grad, 1e-9, 1e-12
    )


@given(seeds)
def test_negating_columns_changes_nothing(seed):
    rng = np.random.default_rng(seed)
    X, signs = rng.normal(size=(400, 6)), rng.choice([-1, 1], 6)
    y = X[:, 0] + X[:, 1] > 0
    plain, flipped = (GroupAttentionClassifier().fit(table, y) for table in (X, X * signs))
    np.testing.assert_allclose(flipped.predict_proba(X * signs), plain.predict_proba(X))
    assert flipped.score(X * signs, y) > 0.98 and flipped.group_scores_[:2].min() > 0.25


@given(seeds, st.integers(2, 3))
def test_it_finds_several_groups(seed, count):
    rng = np.random.default_rng(seed)
    X, chosen = rng.normal(size=(500, 8, 3)), rng.choice(8, count, replace=False)
    y = np.einsum("ngd,gd->n", X[:, chosen], rng.choice([-1, 1], (count, 3))) > 0
    fitted = GroupAttentionClassifier(np.arange(24) // 3).fit(X.reshape(500, 24), y)
    assert set(fitted.group_scores_.argsort()[-count:]) == set(chosen)


@pytest.mark.parametrize("load", [load_breast_cancer, load_wine, load_digits])
def test_it_is_within_three_points_of_logistic_regression(load):
    X, y = load(return_X_y=True)
    rival = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    ours, theirs = (
        cross_val_score(m, X, y % 2).mean() for m in (GroupAttentionClassifier(), rival)
    )
    assert ours > theirs - 0.03


def test_its_memory_is_linear_in_the_columns():
    X = np.random.default_rng(0).normal(size=(200, 20_000))
    tracemalloc.start()
    fitted = GroupAttentionClassifier(steps=5).fit(X, X[:, 7] > 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * X.nbytes and fitted.group_scores_.argmax() == 7


NOISE = np.random.default_rng(0).normal(size=(200, 3))
NAMED = pd.DataFrame(NOISE, columns=list("abc"))


@pytest.mark.parametrize(
    ("groups", "X"),
    [
        ({0: "noise", 1: "noise", 2: "signal"}, NAMED.set_axis([2, 0, 1], axis=1)),
        (pd.Series(["noise", "noise", "signal"]), NAMED.set_axis([2, 0, 1], axis=1)),
        (pd.Series({"c": "noise", "b": "noise", "a": "signal"}), NAMED),
        (pd.Series(["signal", "noise", "noise"]), NAMED),
        (torch.tensor([1, 0, 0]), NOISE),
        (list(torch.tensor([1, 0, 0])), NOISE),
    ],
)
def test_groups_go_with_the_right_columns(groups, X):
    fitted = GroupAttentionClassifier(groups).fit(X, NOISE[:, 0] > 0)
    assert len(fitted.groups_) == 2 and fitted.group_scores_[1] > 0.7


def test_names_are_never_matched_by_position():
    y, groups = NOISE[:, 0] > 0, pd.Series({"c": "noise", "b": "noise", "a": "signal"})
    with pytest.raises(ValueError, match="no group for column 'b'"):
        GroupAttentionClassifier(groups.rename({"b": "B"})).fit(NAMED, y)
    pipeline = make_pipeline(StandardScaler(), GroupAttentionClassifier(groups))
    with pytest.raises(ValueError, match="set_output"):
        pipeline.fit(NAMED, y)
    assert pipeline.set_output(transform="pandas").fit(NAMED, y)[1].group_scores_[1] > 0.7


EACH = pytest.mark.parametrize(
    ("kind", "method"), [(TransformerPCA, "transform"), (GroupAttentionClassifier, "predict_proba")]
)


@EACH
@pytest.mark.parametrize("labels", [[0, 1, 2], [0.5, 7.0, 2.0], [("a", 1), ("a", 2), ("b", 1)]])
def test_columns_in_another_order_are_refused_whatever_their_labels(kind, method, labels):
    X = pd.DataFrame(NOISE, columns=labels)
    use = getattr(kind().fit(X, NOISE[:, 0] > 0), method)
    np.testing.assert_allclose(use(X), use(NOISE))
    with pytest.raises(ValueError, match="same order"):
        use(X[labels[::-1]])


@EACH
def test_a_refused_refit_leaves_the_earlier_fit_in_use(kind, method):
    fitted = kind().fit(NAMED, NOISE[:, 0] > 0)
    before = getattr(fitted, method)(NAMED)
    fitted.set_params(**{"n_components": 9} if kind is TransformerPCA else {"eta": 1e4})
    with pytest.raises(ValueError, match=r"from 1 to 2|above that of guessing"):
        fitted.fit(NAMED[["c", "b"]], NOISE[:, 0] > 0)
    np.testing.assert_array_equal(getattr(fitted, method)(NAMED), before)


@pytest.mark.parametrize("signal", ["narrow", "wide"])
def test_a_group_wins_by_its_signal_and_not_by_its_width(signal):
    groups, ours, theirs = np.array(["narrow"] + 200 * ["wide"]), [], []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(1200, 201))
        f = X[:, groups == signal].sum(1)
        y = f / f.std() + 0.7 * rng.normal(size=1200) > 0
        fitted = GroupAttentionClassifier(groups).fit(X[:200], y[:200])
        assert fitted.groups_[fitted.group_scores_.argmax()] == signal
        ours.append(fitted.score(X[200:], y[200:]))
        theirs.append(LogisticRegression().fit(X[:200], y[:200]).score(X[200:], y[200:]))
    assert np.mean(ours) > np.mean(theirs) + {"narrow": 0.05, "wide": -0.02}[signal]


def test_only_a_long_fit_shows_its_progress(monkeypatch, capsys):
    monkeypatch.setattr("tfpaper.estimators.pca.QUIET_SECONDS", 1e9)
    TransformerPCA().fit(NOISE)
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr("tfpaper.estimators.pca.QUIET_SECONDS", 0)
    TransformerPCA().fit(NOISE)
    printed = capsys.readouterr()
    assert not printed.out and "TransformerPCA: 100%" in printed.err and "3/3" in printed.err


def test_its_loop_finds_what_the_chapter_s_solver_finds():
    C = tables.core(NOISE)[0]
    np.testing.assert_allclose(_one_by_one(C, 3, 1), _learned()(C, 3), atol=1e-12)


@both
def test_the_weights_that_were_asked_for_are_the_ones_that_run(weights, monkeypatch):
    unused = "solver.forward_pass" if weights == "learned" else "_learned"
    monkeypatch.setattr(f"tfpaper.estimators.pca.{unused}", None)
    assert TransformerPCA(weights=weights).fit(NOISE[:3]).components_.shape == (2, 3)


def test_swapping_the_classes_negates_the_classifier():
    X = np.random.default_rng(0).standard_normal((60, 4))
    one, other = (GroupAttentionClassifier().fit(X, y) for y in (X[:, 0] > 0.5, X[:, 0] <= 0.5))
    np.testing.assert_allclose(one.decision_function(X), -other.decision_function(X), atol=1e-6)


@pytest.mark.parametrize("weights", ["learned", "constructed"])
@pytest.mark.parametrize("share", [0.3, 0.8, 0.99])
def test_a_share_of_the_variance_and_whitening_are_scikit_learn_s(weights, share):
    X = np.random.default_rng(0).normal(size=(60, 7)) * 0.7 ** np.arange(7)
    ours, theirs = TransformerPCA(share, weights, whiten=True), PCA(share, whiten=True)
    np.testing.assert_allclose(Z := ours.fit_transform(X), theirs.fit_transform(X), atol=1e-5)
    np.testing.assert_allclose(ours.inverse_transform(Z), theirs.inverse_transform(Z), atol=1e-5)
    assert ours.n_components_ == theirs.n_components_ == len(ours.reliable_)


def survey():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({name: rng.choice(["a_b", "c", "d"], 200) for name in ("size", "size_class")})
    X.loc[0, "size"] = "rare"
    return X.assign(age=rng.normal(size=200)), X.size_class == "c"


@pytest.mark.parametrize("sparse", [True, False])
def test_an_encoder_s_outputs_stay_in_their_column_s_group_on_every_fold(sparse):
    (X, y), hot = survey(), OneHotEncoder(handle_unknown="ignore", sparse_output=sparse)
    mixed = make_column_transformer((hot, ["size", "size_class"]), remainder="passthrough")
    for table, encoder in ((X, mixed), (X.drop(columns="age"), hot)):
        model = GroupAttentionClassifier(encoder=encoder)
        assert cross_val_score(model, table, y, error_score="raise").min() == 1
        assert model.fit(table, y).groups_.tolist() == sorted(table.columns)
        assert model.groups_[model.group_scores_.argmax()] == "size_class"
    joined = GroupAttentionClassifier(["a", "a", "b"], encoder=mixed).fit(X, y)
    assert joined.groups_.tolist() == ["a", "b"]


def test_a_sparse_table_gives_what_a_dense_one_does():
    X, y = survey()
    sparse = OneHotEncoder().fit_transform(X[["size", "size_class"]])
    found = (
        GroupAttentionClassifier().fit(x, y).predict_proba(x) for x in (sparse, sparse.toarray())
    )
    np.testing.assert_array_equal(*found)
