"""The mathematics and the claims of the chapter on real tables."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import claims
from evidence import VERDICTS, made_up, published
from hypothesis import given
from hypothesis import strategies as st

from tfpaper import plans
from tfpaper.pca.data import random_spectra
from tfpaper.pca.learners import Tied
from tfpaper.pca.power import power_method, repeated_squaring
from tfpaper.runs.loop import Loop
from tfpaper.runs.recipe import Inputs, recipe_of

seeds = st.integers(0, 10**6)


@given(seeds, st.sampled_from([(9, 4), (4, 9), (5, 5)]), st.integers(0, 2))
def test_the_model_on_singular_values_is_the_whole_model(seed, shape, unscaled):
    rng, model = np.random.default_rng(seed), Tied(2, 3, 2, 5, unscaled).double()
    model.initialise(rng)
    U, s, Vt = torch.linalg.svd(X := torch.tensor(rng.normal(size=(3, *shape))), False)
    assert model.outputs(X).abs().max() > 1e-3
    torch.testing.assert_close(model.outputs(X), U @ (model.outputs(s[..., None], True) * Vt))


def test_the_tied_model_forms_no_matrix_of_rows_against_rows():
    assert Tied(1, 1, 1, 1)(torch.ones(1, 10**6, 2)).shape == (1, 10**6, 1, 2)  # 4 TB if it did


@given(seeds)
def test_spectra_keep_to_their_ratios(seed):
    spectra = random_spectra(np.random.default_rng(seed), 200, 6, 0.01, 0.9)
    ratios = (spectra[:, 1:] / spectra[:, :-1]) ** 2
    assert 0.01 <= ratios.min() < 0.02 and 0.89 < ratios.max() <= 0.9


@given(seeds, st.integers(0, 4))
def test_squaring_takes_the_power_methods_steps(seed, squarings):
    rng = np.random.default_rng(seed)
    X, starts = rng.normal(size=(2, 5, 9)), rng.normal(size=(2, 3, 5))
    expected = power_method(X @ X.mT, starts, 2**squarings)[1]
    np.testing.assert_allclose(repeated_squaring(X @ X.mT, starts, squarings), expected, atol=1e-8)


def test_a_run_on_spectra_resumes_exactly_and_ends_at_its_best(monkeypatch):
    given = {"panels": "looped", "loop_steps": 60, "loop_rank": 6}
    spec = next(plans.make_plan("pca/real-tables", given, {}).runs()).spec
    whole, record = Loop(spec, Inputs(), "cpu").advance(), None
    while record is None or record.status == "running":
        record = Loop(spec, Inputs(), "cpu").advance(record, seconds=0)
    assert record.metrics == whole.metrics

    trainer = recipe_of(spec)(spec, Inputs(), "cpu").trainer
    best = trainer.model.qkv.detach().clone()
    for score in (1, 2):
        trainer.remember(torch.tensor(score))
        trainer.step([[1, 0.5]], ())
    assert not trainer.model.qkv.equal(best)
    trainer.recall_best()
    assert trainer.model.qkv.equal(best)


@pytest.mark.parametrize(("missed", "verdict"), list(zip([0, 2, 3], VERDICTS, strict=True)))
def test_real_tables_can_get_each_verdict(missed, verdict):
    module = plans.module("pca/real-tables")
    kinds = module.TRAINED, module.RANDOM, module.ONES, module.CUBING
    rows = [
        (kind, seed, passes, table, 0.989 if passes == 1 and table < lacking else 0.991)
        for kind, lacking in zip(kinds, (missed, 7, 5, 3), strict=True)
        for seed, passes, table in product(range(3), (1, 2), range(10))
    ]
    scores = pd.DataFrame(rows, columns=["block", "seed", "passes", "table", "lowest"])
    runs = made_up(
        "pca/real-tables", lambda r: {"unchanged_loss": 1, "parameters": 1}, design="looped"
    )
    found = claims.B2(runs, scores)
    assert found.verdict == verdict
    assert found.measured["by_the_best_untrained_random_block"] == [3, 10]
    assert set(found.controls.values()) == {"not reproduced"}


def test_the_block_of_ones_needs_no_training_to_solve_the_real_tables():
    module = plans.module("pca/real-tables")
    ones = module.blocks(published("pca/real-tables", design="looped"), 0)[module.ONES, 0]
    solved = module.on_tables({(module.ONES, 0): ones}, [1, 2]).groupby("passes").lowest.min()
    assert solved[1] < 0.99 < solved[2]
