"""The PCA experiments' data, model, losses, controls and trainer."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar
from tfpaper.book.pca.bounds import after_deflation, best_tradeoff, generalisation_bound

from tfpaper import plans
from tfpaper.pca import baselines, data, metrics
from tfpaper.pca.model import Block, Transformer
from tfpaper.pca.rivals import RIVALS, MeanBlock
from tfpaper.pca.training import Batches
from tfpaper.runs.loop import Loop
from tfpaper.runs.recipe import Inputs, recipe_of

seeds = st.integers(0, 10**6)


def one_spec(chapter, **given):
    return next(plans.make_plan(chapter, given, {}).runs()).spec


@given(st.integers(3, 9), st.integers(2, 9), seeds)
def test_labels_match_one_covariance_at_a_time(N, D, seed):
    X = data.gaussian(np.random.default_rng(seed), 3, N, D)
    for x, values, vectors in zip(X, data.eigenvalues(X, 2), data.eigenvectors(X, 2), strict=True):
        C = np.cov(x.T)
        np.testing.assert_allclose(values, np.linalg.svdvals(C)[:2], atol=1e-12)
        np.testing.assert_allclose(vectors @ C, values[:, None] * vectors, atol=1e-10)
    np.testing.assert_allclose(
        data.eigenvalues(X, 2, centre=False), np.linalg.svdvals(X)[:, :2] ** 2 / (N - 1), atol=1e-12
    )


def test_k_above_the_rank_is_refused():
    with pytest.raises(ValueError, match="from 1 to 4"):
        data.eigenvectors(np.ones((1, 5, 10)), 5)


@pytest.mark.parametrize("name", data.SAMPLERS)
def test_every_distribution_has_its_stated_variance(name):
    X = data.SAMPLERS[name](np.random.default_rng(0), 4000, 10, 6)
    assert X.var() == pytest.approx(6.01 if name == "unscaled" else 1, rel=0.05)


def test_the_unscaled_samples_have_a_tenth_of_the_identity_in_their_mixing_matrix():
    X = data.unscaled(np.random.default_rng(0), 1, 4, 3)[0]
    rng = np.random.default_rng(0)
    Z, L = rng.standard_normal((4, 3)), rng.standard_normal((3, 3))
    np.testing.assert_allclose(X, [L @ z + z / 10 for z in Z])


def test_image_blocks_are_principal_scores():
    rng = np.random.default_rng(0)
    pixels = rng.integers(256, size=(30, 4, 4), dtype=np.uint8)
    (block,) = data.image_blocks(pixels, rng, (1, 30, 3))
    flat = pixels.reshape(30, -1) - pixels.reshape(30, -1).mean(0)
    variances = np.linalg.svdvals(flat)[:3] ** 2
    expected = np.diag(variances / variances.mean())
    np.testing.assert_allclose(block.T @ block / 30, expected, atol=1e-10)


def test_a_softmax_block_is_torch_s_own():
    torch.manual_seed(0)
    block = Block(8, 2, "softmax", True).double()
    theirs = torch.nn.TransformerEncoderLayer(
        8, 2, 32, 0, "gelu", batch_first=True, norm_first=True
    )
    theirs.linear1, theirs.linear2 = block.mlp_in, block.mlp_out
    theirs.self_attn.in_proj_weight, theirs.self_attn.in_proj_bias = block.qkv.parameters()
    theirs.self_attn.out_proj = block.attention_out
    h = torch.randn(3, 5, 8).double()
    torch.testing.assert_close(block(h), theirs.double()(h))


@pytest.mark.parametrize(("attention", "divisor"), [("relu", 1), ("relu-mean", 3)])
def test_relu_attention_as_a_literal_loop(attention, divisor):
    torch.manual_seed(0)
    block, h = Block(4, 2, attention, False).double(), torch.randn(3, 4).double()
    (q, k, v), mixed = block.qkv(h).split(4, -1), torch.zeros(3, 4).double()
    for head in (slice(0, 2), slice(2, 4)):
        for i in range(3):
            for j in range(3):
                mixed[i, head] += (q[i, head] @ k[j, head] / 2**0.5).relu() * v[j, head] / divisor
    after = h + block.attention_out(mixed)
    expected = after + block.mlp_out(torch.nn.functional.gelu(block.mlp_in(after)))
    torch.testing.assert_close(block(h[None])[0], expected)


def test_initial_weights_owe_nothing_to_torch_s_generator():
    first, second = Transformer(4, 3, 2), Transformer(4, 3, 2)
    for model in (first, second):
        model.initialise(np.random.default_rng(0))
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)


def test_losses_on_cases_worked_out_by_hand():
    found = metrics.scores(torch.tensor([[3.0, 1]]), torch.tensor([[2.0, 1]]))
    assert found == pytest.approx({"error": 0.125, "error_1": 0.25, "error_2": 0})
    guess, vectors = torch.tensor([[-5.0, 0, 3, 4]]), torch.eye(2)[None]
    found = metrics.scores(guess, vectors)
    assert [found[n] for n in ("cosine_1", "cosine_2", "abs_cosine")] == pytest.approx(
        [-1, 0.8, 0.9]
    )
    assert metrics.loss(guess, vectors) == pytest.approx(1.1)


def test_controls():
    rng = np.random.default_rng(0)
    X = data.gaussian(rng, 200, 8, 5)
    values, vectors = data.eigenvalues(X, 1), data.eigenvectors(X, 2)
    guesses = dict(baselines.controls(X, values, X, centre=True, rng=rng))
    for name, feature in (("constant", np.ones(200)), ("trace", X.var(1).sum(1))):
        best = minimize_scalar(lambda c, f=feature: np.mean((1 - c * f / values[:, 0]) ** 2)).x
        np.testing.assert_allclose(guesses[name][:, 0], best * feature, rtol=1e-5)
    guesses = dict(baselines.controls(X, vectors, X, centre=True, rng=rng))
    assert np.abs((guesses["power32"] * vectors).sum(-1)).mean() > 0.99
    longest = baselines.longest_samples(np.array([[[3.0, 0], [2.5, 1], [0, -2]]]), 2)
    np.testing.assert_allclose(longest, [[[1, 0], [0, -1]]])


def test_batches_prepared_ahead_are_the_same_batches():
    def make(step):
        return np.full(2, step), np.full(1, -step)

    ahead = Batches(make, "cpu", 4)
    for step in (0, 1, 2, 9, 3):
        assert [part.tolist() for part in ahead[step]] == [[step, step], [-step]]
        assert len(ahead.coming) == 4


def test_training_beats_the_constant():
    spec = one_spec("pca/eigenvalues", panels="dimension", dims=3, layers=1, width=16, steps=400)
    found = Loop(spec, Inputs(), "cpu").advance().metrics
    assert found["error"] < 0.5 * found["constant/error"]


def test_the_large_model_takes_a_few_steps():
    settings = {"panels": "count", "large": True, "steps": 3, "batch_size": 4, "n_test": 8}
    record = Loop(one_spec("pca/eigenvectors", **settings), Inputs(), "cpu").advance()
    assert record.status == "finished" and len(set(record.first_losses)) == 3
    assert record.weights["blocks.11.qkv.weight"].shape == (768, 256)


@pytest.mark.parametrize(
    ("given", "steps", "rate"),
    [({"N": 5}, 20_000, 1e-3), ({"N": 10}, 20_000, 5e-3), ({"N": 20}, 60_000, 5e-3)],
)
def test_settings_follow_table_2(given, steps, rate):
    spec = one_spec("pca/eigenvectors", **given)
    assert (spec.steps, spec.rate, spec.batch_size) == (steps, rate, 64)


OWN = """
import torch
def uniform(rng, count, N, D): return rng.uniform(-1, 1, (count, N, D))
def flat(rng, count, N, D): return rng.uniform(-1, 1, (count, N))
def mlp(N, D, outputs):
    layers = torch.nn.Flatten(), torch.nn.Dropout(), torch.nn.Linear(N * D, outputs)
    return torch.nn.Sequential(*layers)
"""


def test_a_researcher_s_own_sampler_and_model(tmp_path):
    (tmp_path / "researcher.py").write_text(OWN)
    own = {"distribution": "researcher:uniform", "model": "researcher:mlp", "steps": 4, "n_test": 8}
    spec = one_spec("pca/eigenvalues", **own)
    whole = Loop(spec, Inputs(), "cpu").advance()
    halfway = Loop(spec, Inputs(), "cpu").advance(seconds=0)
    assert Loop(spec, Inputs(), "cpu").advance(halfway).metrics == whole.metrics
    assert set(whole.weights) == {"2.weight", "2.bias"}

    wrong = one_spec("pca/eigenvalues", **own | {"distribution": "researcher:flat"})
    with pytest.raises(ValueError, match=r"researcher:flat.* shape \(64, 50, 20\)"):
        Loop(wrong, Inputs(), "cpu").advance()
    (tmp_path / "researcher.py").write_text(OWN + "# edited")
    assert one_spec("pca/eigenvalues", **own).key == spec.key


def test_an_edited_plugin_is_trained_as_edited(tmp_path):
    def planned(scale):  # the files have one size, and are written within a second
        sampler = f"def draw(rng, count, N, D): return {scale} * rng.normal(size=(count, N, D))"
        (tmp_path / "edited.py").write_text(sampler)
        return one_spec("pca/eigenvalues", distribution="edited:draw")

    def size(spec):
        return recipe_of(spec)(spec, Inputs(), "cpu").draw(8, "test")[0].std()

    before = size(first := planned(1))
    assert planned(7) == first  # a key holds no hash of code
    assert size(first) == pytest.approx(7 * before)


@pytest.mark.parametrize(
    ("changes", "rate"), [({}, 1 / 10), ({"loss_power": 2}, 1 / 6), ({"depth_power": 2}, 1 / 12)]
)
def test_the_optimised_corollary_has_the_rates_found_by_hand(changes, rate):
    ratio = best_tradeoff(1e12, **changes) / best_tradeoff(1e6, **changes)
    assert ratio == pytest.approx(1e6**-rate, rel=1e-4)


def test_deflation_can_break_the_repaired_bound_where_that_is_above_one():
    error, _, repaired = after_deflation(
        np.array([[10.0, 1]]), np.array([[8.9]]), np.eye(1, 2)[None]
    )
    assert (error[0], repaired[0]) == pytest.approx((2**0.5, 1.1))


def test_proposition_1_s_bound_by_hand():
    squared = generalisation_bound(np.array(100), k=2, layers=3, heads=5, d=7) ** 2
    assert 100 * squared == pytest.approx(8 * 3 * 5 * 49 + np.log(1 / 0.05))


def test_blocks_start_as_gpt_2_s_do():
    weights = dict(Transformer(10, 5, 1, seed=0).blocks.named_parameters())
    for name, weight in weights.items():
        if weight.ndim == 2:  # three layers add to the stream six times
            expected = 0.02 / np.sqrt(6) if "_out" in name else 0.02
            assert weight.std().item() == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("name", RIVALS)
@pytest.mark.parametrize(("N", "D", "layers"), [(10, 10, 3), (10, 40, 3), (50, 20, 1)])
def test_a_rival_has_as_many_weights_as_the_transformer_and_uses_them_all(name, N, D, layers):
    rival = RIVALS[name](N, D, D, layers=layers, width=64, layer_norm=True)
    rival.initialise(rng := np.random.default_rng(0))
    ours, theirs = (
        sum(weight.numel() for weight in model.parameters())
        for model in (Transformer(N, D, D, layers=layers), rival)
    )
    rival(data.gaussian(rng, 2, N, D)).square().sum().backward()
    assert theirs == pytest.approx(ours, rel=0.02)
    assert all(weight.grad.any() for weight in rival.parameters())


def test_the_even_mean_gives_each_token_the_mean_of_the_values():
    block, h = MeanBlock(4, layer_norm=False), torch.randn(2, 3, 4)
    mixed = h + block.attention_out(block.value(h.mean(1, keepdim=True)))
    expected = mixed + block.mlp_out(torch.nn.functional.gelu(block.mlp_in(mixed)))
    torch.testing.assert_close(block(h), expected)


@pytest.mark.parametrize("standardised", [False, True])
def test_image_blocks_have_a_mean_variance_of_1_and_if_standardised_equal_ones(standardised):
    rng = np.random.default_rng(0)
    pixels = (rng.random((50, 4)) * [250, 90, 30, 10]).astype(np.uint8)
    variances = data.image_blocks(pixels, rng, (1, 50, 3), standardised=standardised)[0].var(0)
    assert variances.mean() == pytest.approx(1) and np.allclose(variances, 1) == standardised
