"""The models and losses of the chapter in which a transformer learns PCA."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tfpaper.book.pca.scheduled import ScheduledTrainer, orthogonalised
from tfpaper.book.pca.sign_free import components, sign_free_loss
from tfpaper.book.pca.spectra import SpectraTrainer, _clipped

from tfpaper import plans
from tfpaper.pca import data
from tfpaper.pca.learners import Solver, Tied, answer, standardised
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


def test_muon_steps_along_nesterov_s_momentum_at_the_scheduled_rate():
    model = torch.nn.ModuleDict({"blocks": torch.nn.Linear(4, 4)})
    trainer, weight = ScheduledTrainer(model, rate=0.1, steps=10**6, muon=True), model.blocks.weight
    expected, momentum = weight.detach().clone(), 0
    for t, gradient in enumerate(torch.tensor(np.random.default_rng(0).normal(0, 0.1, (3, 4, 4)))):
        weight.grad = gradient.float()
        trainer.update()
        momentum = 0.95 * momentum + gradient
        expected -= 0.1 * (t + 1) / 100 * 0.2 * 2 * orthogonalised(gradient + 0.95 * momentum)
    torch.testing.assert_close(weight, expected)


def test_a_tied_layer_as_a_literal_loop():
    (model := Tied(1, 1, 2, 3).double()).initialise(rng := np.random.default_rng(0))
    X = torch.tensor(rng.standard_normal((1, 5, 4)))
    model.requires_grad_(False).read_in *= 100  # so that the guard against a zero norm is idle
    start = after = model.read_in[:, None, None] * X[0] / X.norm()
    for head in range(2):
        Q, K, V = (torch.tensordot(mix, start, 1) for mix in model.qkv[0, head::2])
        weights = Q @ K.T / (Q.norm() * K.norm())
        torch.testing.assert_close(model.attention(X)[0, 0, head], weights, atol=1e-3, rtol=0)
        after = after + model.out[0, :, head, None, None] * weights @ V / (weights @ V).norm()
    expected = 5**0.5 * torch.tensordot(model.read_out[0], after, 1)
    torch.testing.assert_close(model(X)[0, :, 0], expected, atol=1e-3, rtol=0)


def test_one_pass_reads_out_the_longest_row_of_each_output():
    (model := Tied(3, 2, 2, 4).double()).initialise(rng := np.random.default_rng(0))
    X = torch.tensor(rng.standard_normal((6, 4)))
    rows = [max(output, key=torch.norm) for output in model.outputs(X[None])[:2, 0]]
    expected = torch.stack([row / row.norm() for row in rows])
    torch.testing.assert_close(Solver(model, None, 3)(X, 2), expected, atol=1e-4, rtol=0)


def test_the_loss_on_spectra_by_hand():
    model = Tied(1, 1, 1, 1).double()  # with no output from its head, it changes nothing
    torch.nn.init.ones_(model.read_in), torch.nn.init.ones_(model.read_out)
    loss = SpectraTrainer(model, 0.1, 10, passes=1).loss(torch.tensor([[4.0, 3.0]]).double(), None)
    assert loss.item() == pytest.approx(0.6 - 0.3 * np.log(0.8**2), abs=1e-3)


def test_each_spectrum_s_gradient_is_clipped_by_itself():
    gradient = torch.full((4, 2, 9, 1), 1e-3)  # channels, spectra, values
    gradient[:, 1] = 5
    small, large = _clipped(gradient).unbind(1)
    assert small.equal(gradient[:, 0]) and large.norm().item() == pytest.approx(1 / 2)


def test_batches_of_spectra_span_the_ranks():
    spec = next(plans.make_plan("pca/real-tables", {"panels": "looped"}, {}).runs()).spec
    recipe = recipe_of(spec)(spec, Inputs(), "cpu")
    ranks = [recipe._draw(1, "train", t).shape[1] for t in range(400)]
    assert min(ranks) == 4 and 230 < max(ranks) <= 256 and 25 < np.median(ranks) < 40
