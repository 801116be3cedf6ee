"""The models and losses of the chapter in which a transformer learns PCA."""

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from tfpaper.book.pca.scheduled import orthogonalised
from tfpaper.book.pca.sign_free import components, sign_free_loss

from tfpaper import plans
from tfpaper.pca import data
from tfpaper.pca.learners import Tied, answer, standardised
from tfpaper.runs.loop import Loop
from tfpaper.runs.recipe import Inputs, recipe_of

seeds = st.integers(0, 10**6)


def spec_of(recipe, **given):
    runs = plans.make_plan("pca/learning-pca", given, {}).runs()
    return next(run.spec for run in runs if run.labels.get("recipe") == recipe)


def examples(seed):
    X = standardised(torch.as_tensor(data.gaussian(np.random.default_rng(seed), 3, 6, 4)))
    return X, torch.tensor(data.eigenvectors(X.numpy(), 2).copy())


@given(seeds)
def test_the_target_is_a_term_of_the_svd_whatever_the_signs(seed):
    X, V = examples(seed)
    U, _, Vt = torch.linalg.svd(X)
    expected = 6**0.5 * torch.einsum("bnk,bkd->bnkd", U[..., :2], Vt[:, :2])
    torch.testing.assert_close(components(X, -V), expected)
    for objective in ("cosine", "components"):
        assert sign_free_loss(objective, expected, X, V) < 1e-9
        assert sign_free_loss(objective, expected.flip(2), X, V) > 0.99
    found = torch.cosine_similarity(answer(expected), V, -1).abs()
    torch.testing.assert_close(found, torch.ones_like(found))


@given(seeds)
def test_the_tied_model_follows_rotations_and_orders_of_the_data(seed):
    rng, (X, _), model = np.random.default_rng(seed), examples(seed), Tied(2, 3, 2, 5).double()
    model.initialise(rng)
    turn, order = torch.as_tensor(np.linalg.qr(rng.normal(size=(4, 4)))[0]), rng.permutation(6)
    assert model(X).abs().max() > 1e-3
    torch.testing.assert_close(model(X[:, order] @ turn), model(X)[:, order] @ turn)


def test_muon_keeps_the_singular_vectors_and_evens_out_the_values():
    M = torch.as_tensor(np.random.default_rng(0).normal(size=(9, 4))) * torch.tensor([1, 2, 5, 20])
    U, _, Vt = torch.linalg.svd(M, full_matrices=False)
    core = U.T @ orthogonalised(M) @ Vt.T
    torch.testing.assert_close(core, core.diag().diag())
    assert 0.65 < core.diag().min() <= core.diag().max() < 1.25


def test_a_muon_run_resumes_exactly():
    spec = spec_of("component loss, Muon", steps=3, n_test=8, layers=1, width=8)

    def advance(*args, **options):
        return Loop(spec, Inputs(), "cpu").advance(*args, **options)

    assert advance(advance(seconds=0)).metrics == advance().metrics


def test_a_short_training_finds_the_top_vector_and_predicts_with_no_solver(monkeypatch):
    spec = spec_of("tied weights", steps=200, k=1, tied_layers=4, batch_size=8)
    recipe = recipe_of(spec)(spec, Inputs(), "cpu")
    for t in range(spec.steps):
        recipe.step(t)
    X, V = recipe.draw(256, "test")
    for library in (np.linalg, torch.linalg):
        for solver in ("eig", "eigh", "svd"):
            monkeypatch.delattr(library, solver)
    assert (
        torch.cosine_similarity(recipe.predict(X), torch.tensor(V.copy()), -1).abs().mean() > 0.97
    )
