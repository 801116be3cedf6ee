"""Publishing runs, and verifying them against today's code."""

import shutil
from dataclasses import replace

import pytest
from conftest import ROOT, cli, make_book, results, tiny_pca

from tfpaper import plans
from tfpaper._engine.commands import records
from tfpaper.plans import notebooks
from tfpaper.runs import machine
from tfpaper.runs.loop import Loop
from tfpaper.runs.recipe import Inputs
from tfpaper.runs.record import Record
from tfpaper.runs.store import Store
from tfpaper.runs.stored import StoredRuns


@pytest.fixture
def published(tmp_path, monkeypatch):
    """A small book, with one published run that keeps its weights."""
    book = tiny_pca(tmp_path / "copy", panels=["ranks"], layers=3, width=64, many_N=11, steps=4)
    monkeypatch.setenv("TFPAPER_BOOK", str(book))
    assert cli("train").exit_code == 0
    records.publish_runs()
    shutil.rmtree(tmp_path / "cache")
    store = Store(book / "book/records")
    return store, store.get(*store.keys())


def test_verify_passes_and_a_full_retraining_agrees(published):
    assert "1 passed, 0 failed" in cli("verify").output
    assert "stored with the book" in cli("train", "--dry-run").output
    assert "1 of 1 runs would train" in cli("train", "--dry-run", "--fresh").output
    store, record = published
    assert cli("verify", "--full", record.key[:18]).exit_code == 0
    store.put(replace(record, metrics=record.metrics | {"error": 10 * record.metrics["error"]}))
    result = cli("verify", "--full", record.key)
    assert result.exit_code == 1 and "DIFFERS" in result.output


@pytest.mark.processes
def test_many_records_are_verified_side_by_side(published, monkeypatch):
    store, record = published
    spec = next(plans.make_plan("sparse/selection", {"steps": 3}, {}).runs()).spec
    other = Loop(spec, Inputs(), "cpu").advance()
    store.put(replace(other, metrics=other.metrics | {"test_loss": 9}))
    monkeypatch.setattr(records, "MANY_RUNS", 2)
    monkeypatch.setattr(machine, "cores", lambda: 2)
    output = cli("verify").output
    assert f"passed  {record.key}" in output and f"failed  {other.key}: test_loss was 9" in output


def test_verify_fails_on_a_changed_final_metric(published):
    store, record = published
    path, value = store.root / record.key / "record.json", record.metrics["error"]
    path.write_text(path.read_text().replace(repr(value), repr(0.9 * value)))
    result = cli("verify")
    assert result.exit_code == 1 and "checksum" in result.output
    store.put(replace(record, metrics=record.metrics | {"error": 0.9 * value}))  # a new checksum
    result = cli("verify")
    assert result.exit_code == 1 and "error was" in result.output


def test_verify_fails_on_a_changed_recipe(published, monkeypatch):
    from tfpaper.pca.training import Trainer

    original = Trainer.__init__

    def faster(self, model, rate, *others, **named):
        original(self, model, 1.1 * rate, *others, **named)

    monkeypatch.setattr(Trainer, "__init__", faster)
    result = cli("verify")
    assert result.exit_code == 1 and "in its short run" in result.output
    monkeypatch.setattr(type(plans.stored_spec(published[1].spec)), "recipe", 2)
    assert "made by recipe 1" in cli("verify").output


def test_a_read_only_cache_still_gives_the_published_runs(published, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TFPAPER_CACHE", str(tmp_path / "file/cache"))  # not even root can write
    assert "1 stored, none to train" in cli("train").output
    result = cli("train", "--fresh")
    assert result.exit_code == 1 and "TFPAPER_CACHE" in result.output


def test_verify_names_a_run_whose_data_are_absent(tmp_path):
    book = make_book(tmp_path / "copy", "sparse/cifar")
    key = list(plans.make_plan("sparse/cifar", {}, {}).runs())[1].spec.key
    shutil.copytree(ROOT / "book/records" / key, book / "book/records" / key)
    result = cli("--book", book, "verify")
    assert result.exit_code == 0 and f"skipped {key}" in result.output
    assert cli("--book", book, "verify", "--no-skip").exit_code == 1


def test_a_run_on_images_follows_its_model(real_data, tmp_path):
    small = {"panels": ["eigenvectors"], "datasets": ["mnist"], "seeds": [0], "width": 8}
    book = make_book(tmp_path / "copy", "pca/real-data", steps=3, n_test=8, **small)
    assert "2 to train" in cli("--book", book, "train", "--jobs", 1).output
    stored = StoredRuns(print)
    source = stored.runs.get(name := next(x for x in stored.runs.names() if "super" in x))
    stored.runs.put(replace(source, weights={k: 2 * w for k, w in source.weights.items()}), name)
    output = cli("--book", book, "train", "--jobs", 1).output
    assert "other weights" in output and "1 stored, 1 to train" in output


def test_a_run_on_images_verifies_though_its_model_is_not_published(real_data, tmp_path):
    small = {"panels": ["eigenvectors"], "datasets": ["mnist"], "seeds": [0], "width": 8}
    book = make_book(tmp_path / "copy", "pca/real-data", steps=3, n_test=8, **small)
    cli("--book", book, "train", "--jobs", 1)
    records.publish_runs()
    result = cli("--book", book, "verify", "--no-skip")
    assert result.exit_code == 0 and "its model is not published" in result.output
    store = Store(book / "book/records")
    record = store.get(store.keys()[0])
    store.put(replace(record, provenance=record.provenance | {"data": "other+weights"}))
    assert "other data" in cli("--book", book, "verify").output


def test_a_new_test_of_a_model_with_no_published_weights_trains_it_again(real_data, tmp_path):
    small = {"panels": ["eigenvectors"], "datasets": ["mnist"], "seeds": [0], "width": 8}
    book = make_book(tmp_path / "copy", "pca/real-data", steps=3, n_test=8, **small)
    train = "--book", book, "train", "pca/real-data", "--jobs", 1
    both = *train, "-p", "datasets", "mnist,fashion-mnist"
    cli(*both)
    from_nothing = results(tmp_path / "cache")
    records.publish_runs()
    shutil.rmtree(tmp_path / "cache")
    assert "none to train" in cli(*train).output
    assert "3 of 3 runs would train" in cli(*both, "--dry-run").output
    assert cli(*both).exit_code == 0 and results(tmp_path / "cache") == from_nothing != {}


def test_the_published_records_are_whole_used_and_small():
    store = Store(ROOT / "book/records")
    planned = (plans.make_plan(name, {}, {}).runs() for name in notebooks.chapters(ROOT))
    wanted = {run.spec.key for runs in planned for run in runs}
    keys = store.keys()
    assert keys and set(keys) <= wanted
    for record in map(store.get, keys):
        assert isinstance(record, Record) and record.status != "running" and record.short
        assert "lapack" in record.provenance or not any("signs" in a for a in record.arrays)
    assert sum(p.stat().st_size for p in store.root.rglob("*") if p.is_file()) < 25e6
