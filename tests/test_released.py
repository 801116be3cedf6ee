"""The promises to users of the last release: its records open and verify, and its book builds."""

import json
import subprocess
import tarfile
from pathlib import Path

import pytest
from conftest import ROOT, cli

from tfpaper import plans
from tfpaper.commands import records
from tfpaper.plans import notebooks
from tfpaper.runs.store import Store

RELEASE = "17b60d6"


@pytest.fixture
def old_book(tmp_path):
    """What `tfpaper copy` gave at that commit."""
    words = "archive", "-o", tmp_path / "old.tar", RELEASE, "book", "_config.yml", "_toc.yml"
    if subprocess.run(["git", "-C", ROOT, *words], capture_output=True).returncode:
        pytest.skip("needs the repository's history")
    with tarfile.open("old.tar") as archive:
        archive.extractall("old", filter="data")
    return Path("old").absolute()


def test_its_records_open_whole_and_its_parameters_ask_for_them(old_book):
    store, wanted = Store(old_book / "book/records"), set()
    for name, path in notebooks.chapters(old_book).items():
        cell = {key: line.value for key, line in notebooks.defaults(path).items()}
        plan = plans.make_plan(name, {}, cell)
        assert plan.scale == "paper"
        wanted |= {r.spec.key for r in plan.runs() if not (r.optional or r.spec.live)}
    keys = store.keys()
    assert wanted == set(keys) and len(keys) == 177
    for key in keys:
        record, spec = records._open(store, key)
        stored = json.loads((store.root / key / "record.json").read_bytes())
        assert spec.key == key and record.as_json().items() <= stored.items()


@pytest.mark.released
def test_its_book_builds(old_book):
    result = cli("--book", old_book, "build")
    assert result.exit_code == 0, result.output
    verdicts = [c["verdict"] for c in json.loads(Path("_build/html/claims.json").read_bytes())]
    assert len(verdicts) == 41 and "pending" not in verdicts
