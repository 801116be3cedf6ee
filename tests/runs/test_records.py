"""Records, the store, and replays."""

import json
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from conftest import ROOT, cli, results, tiny_pca
from tfpaper.book.pca.on_images import OnImages
from tfpaper.book.sparse.descent import Selection

from tfpaper import plans
from tfpaper._engine.commands import records
from tfpaper.errors import DamagedError, TfpaperError
from tfpaper.pca import data
from tfpaper.report import kernel
from tfpaper.runs import machine, queue
from tfpaper.runs import record as record_format
from tfpaper.runs.loop import Loop
from tfpaper.runs.recipe import Inputs
from tfpaper.runs.record import Record
from tfpaper.runs.replay import ShortRuns, replay
from tfpaper.runs.store import Store

SMALL = {"n": 9, "d": 2, "D": 3, "j_star": 1, "sigma": 1, "eta": 0.1, "n_test": 5, "seed": 0}
SPEC = Selection(batch_size=4, epochs=3, **SMALL)


def trained(spec=SPEC):
    return Loop(spec, Inputs(), "cpu").advance()


def test_a_record_comes_back_whole(tmp_path):
    store, record = Store(tmp_path), trained()
    assert math.isnan(record.curves["cosine"]["value"][0])
    store.put(record)
    np.testing.assert_equal(vars(store.get(SPEC.key)), vars(record))
    json.loads((tmp_path / SPEC.key / "record.json").read_text(), parse_constant=pytest.fail)


def test_keys_are_stable_and_ignore_new_fields_at_their_default():
    class Later(Selection):
        momentum: float = 0

    fields = SPEC.model_dump()
    assert Later(**fields).key == SPEC.key != Later(**fields, momentum=0.9).key
    book = next(plans.make_plan("sparse/high-dimensions", {}, {}).runs()).spec
    assert book.key == "sparse-selection-95637a28e105"


def test_a_record_of_format_1_opens_whole():
    (folder,) = (ROOT / "tests/format-1").iterdir()
    record, stored = record_format.read(folder), json.loads((folder / "record.json").read_text())
    for name in ("spec", "status", "step", "metrics", "curves", "first_losses"):
        assert record.as_json()[name] == stored[name]
    assert record.provenance.items() >= stored["provenance"].items()
    assert record.weights["W"].shape == (5, 5) and record.arrays["attention"].shape == (3, 3)


@pytest.mark.parametrize("file", ["record.json", "arrays.safetensors", "weights.safetensors"])
@pytest.mark.parametrize("damage", ["flip", "cut", "empty", "delete"])
def test_any_damage_is_noticed(file, damage, tmp_path):
    Store(tmp_path).put(trained())
    content = bytearray((path := tmp_path / SPEC.key / file).read_bytes())
    content[-12] ^= 1
    path.write_bytes({"flip": content, "cut": content[:50]}.get(damage, b""))
    if damage == "delete":
        path.unlink()
    with pytest.raises(DamagedError, match=file):
        Store(tmp_path).get(SPEC.key)


def test_line_endings_are_not_damage_and_a_newer_format_is_not_either(tmp_path, monkeypatch):
    (store := Store(tmp_path)).put(trained())
    path = tmp_path / SPEC.key / "record.json"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert store.get(SPEC.key).status == "finished"
    with monkeypatch.context() as later:
        later.setattr(record_format, "FORMAT", 2)
        store.put(trained())
    with pytest.raises(TfpaperError, match="upgrade tfpaper") as caught:
        store.get(SPEC.key)
    assert not isinstance(caught.value, DamagedError)


def test_a_writer_that_died_between_its_renames_loses_nothing(tmp_path):
    (store := Store(tmp_path)).put(trained())
    (tmp_path / SPEC.key).rename(tmp_path / f".{SPEC.key}.old")
    assert store.get(SPEC.key).step == 9


@pytest.mark.parametrize(
    ("chapter", "given"),
    [
        ("sparse/high-dimensions", {"d": 3, "D": 4, "j_star": 2, "n": 150, "epochs": 3}),
        ("sparse/transfer", {"steps": 4, "samples": 5}),
        ("sparse/transfer", {"panels": "sample-size", "sizes": [2, 3], "limit": 8}),
        ("sparse/dynamics", {"proof_D": [4, 8], "steps": 4}),
        ("sparse/dynamics", {"panels": "blocks", "long_steps": 10}),
        ("pca/eigenvectors", {"steps": 5, "n_test": 8, "width": 8}),
        ("pca/learning-pca", {"steps": 3, "n_test": 8, "panels": "final", "tied_layers": 2}),
        ("pca/bounds", {"steps": 5, "n_test": 8}),
    ],
)
def test_stopping_after_every_step_changes_nothing(chapter, given, tmp_path):
    spec, store = next(plans.make_plan(chapter, given, {}).runs()).spec, Store(tmp_path)
    while (record := store.get(spec.key)) is None or record.status == "running":
        store.put(Loop(spec, Inputs(), "cpu").advance(record, seconds=0))
    np.testing.assert_equal(*(vars(replace(one, provenance={})) for one in (record, trained(spec))))
    assert record.provenance["resumes"] and not record.provenance["reads"]


def test_strict_json_keeps_each_number_and_has_null_for_what_is_not_finite():
    exact = [0.1 + 0.2, 1e22, 5e-324, 2.0, 2**70, True]
    given = {
        "exact": tuple(exact),
        "numpy": [np.float32(0.5), np.array([1, np.inf])],
        "x": math.nan,
    }
    plain = {"exact": exact, "numpy": [0.5, [1.0, None]], "x": None}
    assert repr(record_format.strict_json(given)) == repr(plain)


def test_curves_are_bounded_and_average_the_losses_between_marks():
    record = trained()
    assert record.curves["batch_loss"]["step"] == [3, 6, 9]
    means = np.reshape(record.first_losses, (3, 3)).mean(1)
    assert record.curves["batch_loss"]["value"] == pytest.approx(means)
    assert len(SPEC.model_copy(update={"epochs": 10**9}).marks) < 1000


def test_a_diverged_run_is_recorded_as_such(tmp_path):
    spec = SPEC.model_copy(update={"eta": 1e30})
    Store(tmp_path).put(trained(spec))
    record = Store(tmp_path).get(spec.key)
    assert record.status == "diverged" and record.step < 9 and math.isnan(record.first_losses[-1])


def test_seed_0_of_everything_goes_first():
    specs = [run.spec for run in plans.make_plan("pca/eigenvectors", {}, {}).runs()]
    ordered = queue.in_order(specs)
    assert [spec.seed for spec in ordered] == sorted(spec.seed for spec in ordered)
    assert len(ordered) == len(set(specs)) < len(specs)


def tiny_vectors(**changes):
    given = {"dims": 4, "steps": 4, "n_test": 32, "layers": 1, "width": 8}
    return next(plans.make_plan("pca/eigenvectors", given, {}).runs()).spec.model_copy(
        update=changes
    )


def use_another_lapack(monkeypatch):
    exact = np.linalg.eigh

    def eigh(A):
        values, vectors = exact(A)
        return values, vectors * np.sign(vectors[..., -1:, :])

    monkeypatch.setattr(np.linalg, "eigh", eigh)
    monkeypatch.setattr(machine, "lapack", lambda: "another")


@pytest.mark.parametrize("train_size", [0, 32])
def test_a_record_verifies_under_any_lapack(train_size, monkeypatch):
    record = trained(spec := tiny_vectors(train_size=train_size))
    assert record.provenance["lapack"] == machine.lapack()
    use_another_lapack(monkeypatch)
    assert replay(record, spec, Inputs()) == []
    assert "loss 1 was" in replay(replace(record, arrays={}), spec, Inputs())[0]


def test_a_diverged_record_verifies_under_any_lapack(monkeypatch):
    record = trained(spec := tiny_vectors(rate=1e30))
    assert record.status == "diverged"
    use_another_lapack(monkeypatch)
    assert replay(record, spec, Inputs()) == []


def test_a_test_on_images_keeps_its_signs_even_if_it_diverges():
    source = trained(source_spec := tiny_vectors())
    pixels = np.random.default_rng(0).integers(256, size=(40, 9), dtype=np.uint8)
    spec = OnImages(seed=0, source=dict(source_spec), images="mnist")
    broken = {name: np.full_like(weight, np.nan) for name, weight in source.weights.items()}
    finished, diverged = (
        Loop(spec, Inputs({"pixels": pixels}, weights=weights), "cpu").advance()
        for weights in (source.weights, broken)
    )
    assert (finished.status, diverged.status) == ("finished", "diverged")
    np.testing.assert_array_equal(diverged.arrays["signs/images"], finished.arrays["signs/images"])


def test_an_edit_to_the_signs_of_labels_is_not_taken_for_another_lapack(monkeypatch):
    record = Record({}, short=ShortRuns().of(spec := tiny_vectors()))
    exact = data.eigenvectors
    monkeypatch.setattr(data, "eigenvectors", lambda *arguments: -exact(*arguments))
    assert ShortRuns().differences(record, spec)


def test_runs_that_finish_at_once_each_get_the_short_run():
    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(ShortRuns().of, [spec := tiny_vectors()] * 4))
    assert all(found) and found == [ShortRuns().of(spec)] * 4


def test_weights_do_not_continue_under_other_signs(monkeypatch):
    halfway = Loop(spec := tiny_vectors(), Inputs(), "cpu").advance(seconds=0)
    on_images = Loop(
        OnImages(seed=0, source=dict(spec), images="mnist"),
        Inputs(provenance={"lapack": "mkl"}),
        "cpu",
    )
    use_another_lapack(monkeypatch)
    for step in (
        lambda: Loop(spec, Inputs(), "cpu").advance(halfway),
        on_images.advance,
    ):
        with pytest.raises(TfpaperError, match="NumPy here uses another"):
            step()


@pytest.mark.parametrize("kind", ["runs", "checkpoints"])
def test_what_is_damaged_is_named_set_aside_and_retrained(kind, tmp_path):
    book, cache = tiny_pca(tmp_path / "copy"), tmp_path / "cache"
    cli("--book", book, "train")
    expected = results(cache)
    (key,) = expected
    (name,) = Store(cache / "runs").names(key)
    if kind == "checkpoints":
        (cache / "runs").rename(cache / kind)
    (cache / kind / name / "weights.safetensors").write_bytes(b"oops")
    output = cli("--book", book, "train").output
    assert f"Damaged: {cache / kind / name}" in output and results(cache) == expected
    assert [p.read_bytes() for p in cache.glob("set-aside/*/weights.*")] == [b"oops"]


@pytest.mark.parametrize("kind", ["pca-supervised", "pca-learning"])
def test_the_short_run_tells_adam_from_adamw(kind, monkeypatch):
    store = Store(ROOT / "book/records")
    record, spec = records.opened(store, next(x for x in store.names() if x.startswith(kind)))
    assert ShortRuns().differences(record, spec) == []
    monkeypatch.setattr(torch.optim, "Adam", torch.optim.AdamW)
    assert ShortRuns().differences(record, spec)


def test_a_replay_of_adam_at_a_high_rate_stops_early_and_still_sees_an_edit(monkeypatch):
    runs = kernel.as_published("sparse/deeper").finished()
    run, record = next(x for x in runs if x[0].spec.optimiser == "adam")
    assert run.spec.replayed == 2 and replay(record, run.spec, Inputs(), final_metrics=False) == []
    monkeypatch.setattr(torch.optim, "Adam", torch.optim.Adagrad)
    assert ShortRuns().differences(record, run.spec)
