"""A reader's secrets and paths reach no record, notebook or page."""

import hashlib
import json
from pathlib import Path

import pytest
from conftest import cli, edit
from small import small_book

from tfpaper.runs.spec import digest

pytestmark = pytest.mark.processes
TOKEN, PASSWORD, FOLDER = "hf_FAKE123", "hunter2-planted", "patients-of-dr-x"
PLANTED = f"""
import os, pathlib
os.environ.setdefault("HF_TOKEN", {TOKEN!r})
TABLE = pathlib.Path(os.environ["TABLES"], "table.csv")
USED = os.environ["HF_TOKEN"], os.environ["DB_PASSWORD"], TABLE.read_text()
"""


def leaks(*folders, also=()):
    hashed = hashlib.sha256(PASSWORD.encode()).hexdigest()[:12]
    words = TOKEN, PASSWORD, hashed, FOLDER, "HF_TOKEN", "DB_PASSWORD", "table.csv", *also
    files = [path for folder in folders for path in Path(folder).rglob("*") if path.is_file()]
    assert {".json", ".html", ".ipynb"} <= {path.suffix for path in files}
    return [(x.name, word) for x in files for word in words if word.encode() in x.read_bytes()]


@pytest.mark.parametrize("listed", ["READS = [TABLE]", ""])
def test_none_is_in_what_a_command_writes(listed, tmp_path, monkeypatch):
    (tables := tmp_path / FOLDER).mkdir()
    (tables / "table.csv").write_text("1")
    for name, value in {"TABLES": str(tables), "DB_PASSWORD": PASSWORD, "HF_TOKEN": ""}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("HF_TOKEN")
    edit((book := small_book()) / "book/line_plan.py", "READS = []", PLANTED + listed)
    result = cli("--book", book, "run", "line", "--jobs", 1, "--out", "out")
    assert "M1: reproduced" in result.output and cli("--book", book, "publish").exit_code == 0
    assert not leaks("out", "cache/runs", book / "book/records", also=[str(tmp_path)])


def test_a_page_shows_none_that_an_earlier_release_stored():
    cli("copy", "--empty", book := Path("my-book"))
    for path in book.glob("book/records/*/record.json"):
        fields = json.loads(path.read_bytes())
        del fields["checksum"]
        fields["provenance"]["reads"] = {f"/{FOLDER}/table.csv": "0123", "$HF_TOKEN": TOKEN}
        path.write_text(json.dumps(fields | {"checksum": digest(fields)}))
    edit(book / "book/line_plan.py", "READS = []", "")
    assert cli("--book", book, "accept").exit_code == 0
    assert cli("--book", book, "build").exit_code == 0
    (download,) = Path("_build").rglob("line-loss-runs.json")
    assert len(json.loads(download.read_bytes())) == 6
    assert not [x for x in Path("_build").rglob("*.*") if TOKEN.encode() in x.read_bytes()]
