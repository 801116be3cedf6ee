"""The promises to users of earlier releases: their records open whole, and nothing retrains."""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import pytest
from conftest import ROOT, cli, edit
from test_experiments import guides_book

import tfpaper
from tfpaper._engine.commands import records
from tfpaper.runs.store import Store

FORMAT_1, RELEASE = "17b60d6", "1ea5c68"
SMALL = {"panels": "dimension", "dims": 4, "layers": 1, "width": 8, "n_test": 8, "steps": 4}


def checkout(commit, folder):
    if subprocess.run(["git", "-C", ROOT, "archive", "-o", folder / "old.tar", commit]).returncode:
        pytest.skip("needs the repository's history")
    with tarfile.open(folder / "old.tar") as archive:
        archive.extractall(folder / "old", filter="data")
    return folder / "old"


@pytest.mark.parametrize("commit", [FORMAT_1, RELEASE])
def test_its_published_records_open_whole(commit, tmp_path):
    store = Store(checkout(commit, tmp_path) / "book/records")
    assert store.keys()
    for key in store.keys():  # noqa: SIM118
        record, spec = records.opened(store, key)
        stored = json.loads((store.root / key / "record.json").read_bytes())
        assert spec.key == key and record.as_json().items() <= stored.items()


def test_runs_that_it_stored_are_used_until_their_code_is_edited(tmp_path, monkeypatch, capsys):
    old = checkout(RELEASE, tmp_path)
    book = guides_book(old / "book/guide/extending.md")
    Path("sizes.py").write_text("SCALE = 1")
    Path("mine.py").write_text("import sizes\ndef f(rng, *n): return sizes.SCALE * rng.random(n)")
    calls = f"""
tables = [
    tfpaper.results("pca/eigenvalues", seeds=0, **{SMALL}),
    tfpaper.results("pca/eigenvalues", seeds=0, distribution="mine:f", **{SMALL}),
    tfpaper.results("sparse/selection", steps=5, seeds=0),
    tfpaper.results("line", seeds=0),
]"""
    toc = json.loads((book / "_toc.yml").read_text())
    toc["chapters"] += [{"file": "book/pca/eigenvalues"}, {"file": "book/sparse/selection"}]
    (book / "_toc.yml").write_text(json.dumps(toc))
    monkeypatch.setenv("TFPAPER_BOOK", str(book))
    code = f"import tfpaper; assert tfpaper.__version__ == '0.1.0'{calls}"
    earlier = shutil.copytree(book, Path("earlier-book").absolute())
    for chapter in ("book/pca/eigenvalues.ipynb", "book/sparse/selection.ipynb"):
        shutil.copy(old / chapter, earlier / chapter)
    environment = os.environ | {"PYTHONPATH": str(old), "TFPAPER_BOOK": str(earlier)}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)

    exec(calls, names := {"tfpaper": tfpaper})
    assert re.findall(r"(\w+) to train", capsys.readouterr().err) == ["none"] * 4
    assert all(tfpaper.load(table.key[0]) is not None for table in names["tables"])

    time.sleep(1)  # a record's date has whole seconds
    edit(Path("sizes.py"), "1", "2")
    edit(book / "book/line_plan.py", "3 * x", "4 * x")
    exec(calls, names)
    assert re.findall(r"(\w+) to train", capsys.readouterr().err) == ["none", "1", "none", "2"]
    assert "Traceback" not in cli("accept").output
