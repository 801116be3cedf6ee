"""The promises to users of earlier releases: their records open whole, and nothing retrains."""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from conftest import ROOT, cli, edit, results
from small import guides_book

import tfpaper
from tfpaper._engine.commands import records
from tfpaper.plans import notebooks
from tfpaper.runs.store import Store

FORMAT_1, RELEASES = "17b60d6", {"1ea5c68": "0.1.0", "45ded8d": "0.2.0", "ef8ef54": "0.2.0"}
SMALL = {"panels": "dimension", "dims": 4, "layers": 1, "width": 8, "n_test": 8, "steps": 4}


def checkout(commit, folder):
    if subprocess.run(["git", "-C", ROOT, "archive", "-o", folder / "old.tar", commit]).returncode:
        pytest.skip("needs the repository's history")
    with tarfile.open(folder / "old.tar") as archive:
        archive.extractall(folder / "old", filter="data")
    return folder / "old"


@pytest.mark.parametrize("commit", [FORMAT_1, *RELEASES])
def test_its_published_records_open_whole(commit, tmp_path):
    store = Store(checkout(commit, tmp_path) / "book/records")
    assert store.keys()
    for key in store.keys():  # noqa: SIM118
        record, spec = records.opened(store, key)
        stored = json.loads((store.root / key / "record.json").read_bytes())
        opened = record.as_json()
        provenance, _ = opened.pop("provenance"), opened.pop("short")
        assert spec.key == key and opened.items() <= stored.items()
        kept = stored["provenance"].keys() - {"reads", "patched", "long_probe"}
        assert all(provenance[name] == stored["provenance"][name] for name in kept)


def with_its_example(release):
    """A copy of today's book, with the experiment that a release's guide showed."""
    guide = (release / "book/guide/extending.md").read_text()
    blocks = re.findall(r"```python\n(.*?)```", guide, re.S)
    module, *code = blocks[next(i for i, x in enumerate(blocks) if "class LinePlan" in x) :][:3]
    ((book := guides_book()) / "book/line_plan.py").write_text(module)
    (book / "book/line.ipynb").write_text(notebooks.composed("# A line", code, "parameters"))
    return book


OLD_USE = f"""
import tfpaper
from tfpaper import plans
tables = [
    tfpaper.results("pca/eigenvalues", seeds=0, **{SMALL}),
    tfpaper.results("sparse/selection", steps=5, seeds=0),
    tfpaper.results("sparse/transfer", panels="transfer", steps=5, samples=5, seeds=0),
]"""
OWN_CODE = f"""
own = [
    tfpaper.results("pca/eigenvalues", seeds=0, distribution="mine:f", **{SMALL}),
    tfpaper.results("line", seeds=0),
]
pathlib.Path("own.json").write_text(json.dumps([table.key[0] for table in own]))"""
HALFWAY = f"""
from tfpaper.runs.loop import Loop
from tfpaper.runs.recipe import Inputs
from tfpaper.runs.stored import StoredRuns
spec = next(plans.make_plan("pca/eigenvalues", {SMALL} | {{"seeds": 1}}, {{}}).runs()).spec
StoredRuns(print).checkpoints.put(Loop(spec, Inputs(), "cpu").advance(seconds=0))"""


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.processes
def test_runs_that_it_stored_stay_in_use(release, tmp_path, monkeypatch, capsys):
    old, latest = checkout(release, tmp_path), RELEASES[release] != "0.1.0"
    book = with_its_example(old)
    Path("mine.py").write_text("def f(rng, *n): return rng.random(n)")
    chapters = ["book/pca/eigenvalues", "book/sparse/selection", "book/sparse/transfer"]
    toc = json.loads((book / "_toc.yml").read_text())
    toc["chapters"] += [{"file": chapter} for chapter in chapters]
    (book / "_toc.yml").write_text(json.dumps(toc))
    monkeypatch.setenv("TFPAPER_BOOK", str(book))
    earlier = Path("earlier-book").absolute()
    shutil.copytree(old / "book", earlier / "book", ignore=shutil.ignore_patterns("records"))
    for file in ("_toc.yml", "book/line.ipynb", "book/line_plan.py"):
        shutil.copy(book / file, earlier / file)
    code = f"import json, pathlib{OLD_USE}{OWN_CODE}{HALFWAY * latest}"
    code += f"\nassert tfpaper.__version__ == {RELEASES[release]!r} and 'old' in tfpaper.__file__"
    environment = os.environ | {"PYTHONPATH": str(old), "TFPAPER_BOOK": str(earlier)}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)
    before = results(tmp_path / "cache")

    exec(OLD_USE, names := {})
    assert re.findall(r"(\w+) to train", capsys.readouterr().err) == ["none"] * 3
    assert all(tfpaper.load(table.key[0]) is not None for table in names["tables"])
    own = json.loads(Path("own.json").read_text())
    assert set(tfpaper.curves(own).key) == set(own) and results(tmp_path / "cache") == before
    if not latest:
        return

    assert tfpaper.curves(own).stale.isna().all() and all(tfpaper.load(key) for key in own)
    edit(book / "book/line_plan.py", "3 * x", "4 * x")
    assert tfpaper.curves(own[1]).stale.all() and "Traceback" not in cli("accept").output
    resumed = tfpaper.results("pca/eigenvalues", seeds=1, **SMALL)
    assert "resumes from step 1" in capsys.readouterr().err
    monkeypatch.setenv("TFPAPER_CACHE", str(tmp_path / "empty"))
    assert resumed.equals(tfpaper.results("pca/eigenvalues", seeds=1, **SMALL))
