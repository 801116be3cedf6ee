"""`READS`: a run is reused while the listed files are unchanged, and with no list never."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from conftest import cli, edit
from own_code import error, forget_own_modules, from_nothing, row, sampler, trained
from safetensors.numpy import save_file
from small import small_book

import tfpaper
from tfpaper import plans
from tfpaper._engine.commands import records
from tfpaper.report import kernel
from tfpaper.runs import reads
from tfpaper.runs.loop import Loop
from tfpaper.runs.recipe import Inputs
from tfpaper.runs.stored import StoredRuns

QUERY = """
import contextlib, sqlite3
def query():
    with contextlib.closing(sqlite3.connect("files/db")) as database:
        return database.execute("select x from t").fetchone()[0]
"""
IN_A_THREAD = """
from concurrent.futures import ThreadPoolExecutor
def fetched():
    with ThreadPoolExecutor() as pool:
        return pool.submit(np.loadtxt, "files/table").result()
"""
LAZY = """
TABLES = {}
def table():
    if not TABLES:
        TABLES["it"] = np.loadtxt("files/table")
    return TABLES["it"]
"""
WAYS_TO_READ = {
    "a table": ("np.loadtxt('files/table')", ""),
    "on import": ("T", "T = np.loadtxt('files/table')"),
    "into a dict, once": ("table()", LAZY),
    "SQLite": ("query()", QUERY),
    "native code": ("load_file('files/st')['x']", "from safetensors.numpy import load_file"),
    "a thread": ("fetched()", IN_A_THREAD),
    "a folder that grows": ("len(os.listdir('files/parts'))", ""),
}


def provide(value):
    Path("files/parts").mkdir(parents=True, exist_ok=True)
    Path("files/table").write_text(f"{value}\n")
    Path(f"files/parts/{value}").touch()
    save_file({"x": np.array([value])}, "files/st")
    with closing(sqlite3.connect("files/db")) as database:
        database.executescript(f"drop table if exists t; create table t as select {value} x")


@pytest.mark.parametrize("declared", [True, False])
@pytest.mark.parametrize("way", WAYS_TO_READ)
def test_a_corrected_file_gives_a_new_number_however_it_is_read(way, declared, capsys):
    scale, top = WAYS_TO_READ[way]
    sampler(scale, top + "\nREADS = ['files']" * declared, late=True)
    provide(1)
    first = error(seeds="0-1")
    provide(2)
    second = error(seeds=1)
    assert first != second == from_nothing(lambda: error(seeds=1))
    capsys.readouterr()
    assert error(seeds=1) == second and trained(capsys) == (not declared)


def test_with_no_list_a_run_is_not_reused_but_is_read_loaded_and_continued(capsys):
    sampler("1", top="")
    first = row(distribution="mine:draw", seeds="0-1")
    assert capsys.readouterr().err.count("`READS = []`") == 1
    assert tfpaper.metrics(first.key).stale.isna().all() and tfpaper.load(first.key)
    later = row(distribution="mine:draw", seeds=1, start=first.key)
    assert trained(capsys) == 1
    assert later.error == error(seeds=1, steps=12)


def test_undoing_a_correction_finds_the_earlier_run(capsys):
    sampler("np.loadtxt('table')", "READS = ['table']")
    found = []
    for value in "121":
        Path("table").write_text(value)
        found.append(error())
    assert found[0] == found[2] != found[1] and trained(capsys) == 2


def test_a_module_that_the_reader_imported_first_is_read_again(monkeypatch):
    sampler("T", "READS = ['table']\nT = np.loadtxt('table')", late=True)
    Path("table").write_text("1")
    for file in ("mine.py", "table"):
        os.utime(file, (0, 0))
    monkeypatch.syspath_prepend(Path.cwd())
    __import__("mine")
    first = error()
    Path("table").write_text("2")
    assert first != error() == from_nothing(error)


@pytest.mark.parametrize(
    "chore",
    [
        "pathlib.Path('log').write_text(str(os.times()))",
        "CALLS.update(draw=CALLS.get('draw', 0) + 1)",
        "os.rmdir(__import__('tempfile').mkdtemp())",
        "os.getenv('HOME'), os.getenv('MKL_NUM_THREADS')",
    ],
)
def test_what_is_not_listed_throws_no_work_away(chore, monkeypatch, capsys):
    sampler("chore()", f"READS, CALLS = [], {{}}\ndef chore():\n    {chore}\n    return 1")
    first = error()
    capsys.readouterr(), forget_own_modules()
    for name in ("HOME", "MKL_NUM_THREADS"):
        monkeypatch.setenv(name, "3")
    assert error() == first and not trained(capsys)


@pytest.mark.parametrize(
    ("listed", "said"), [("['absent']", "absent, which does not exist"), ("'a'", "must be a list")]
)
def test_a_faulty_list_is_named_before_any_training(listed, said):
    sampler("1", f"READS = {listed}")
    with pytest.raises(tfpaper.errors.TfpaperError, match=said):
        error()


def test_a_listed_file_that_the_run_writes_is_named():
    Path("log").touch()
    sampler("pathlib.Path('log').write_text('written')", "READS = ['log']")
    with pytest.raises(tfpaper.errors.TfpaperError, match="take it out of the list"):
        error()


def test_a_file_that_is_replaced_with_its_size_and_time_kept_is_seen(monkeypatch):
    monkeypatch.setattr(reads, "SETTLED_SECONDS", 0)
    sampler("np.loadtxt('table')", "READS = ['table']")
    found = set()
    for value in "12":
        Path("table").write_text(value)
        os.utime("table", (0, 0))
        found.add(error())
    assert len(found) == 2


@pytest.fixture(params=["READS = ['gain']", ""], ids=["with READS", "with none"])
def line(request, monkeypatch):
    """The guide's experiment, whose score reads a file and whose log is named after a job."""
    monkeypatch.setenv("TFPAPER_BOOK", str(book := small_book()))
    plan = book / "book/line_plan.py"
    edit(plan, "READS = []", f"import os, pathlib\n{request.param}")
    edit(plan, "abs(self.w[0] - 3)", "pathlib.Path(__file__).with_name('gain').read_text()")
    log = "pathlib.Path(os.getenv('SLURM_JOB_ID', 'no') + '.log').touch()"
    edit(plan, "        x = stream", f"        {log}\n        x = stream")
    (book / "book/gain").write_text("1")
    return book / "book"


def test_an_interrupted_run_resumes_in_another_job(line, monkeypatch):
    spec = next(plans.make_plan("line", {}, {}).runs()).spec
    monkeypatch.setenv("SLURM_JOB_ID", "1")
    StoredRuns(print).checkpoints.put(Loop(spec, Inputs(), "cpu").advance(seconds=0))
    monkeypatch.setenv("SLURM_JOB_ID", "2")
    assert "resumes from step 1" in cli("train", "--jobs", 1).output


def test_publish_takes_the_newest_run(line):
    for gain in (1, 2):
        (line / "gain").write_text(str(gain))
        cli("train", "--fresh", "--jobs", 1)
        records.publish_runs()
        assert kernel.as_published("line").mean("error") == gain


@pytest.mark.parametrize("line", ["READS = ['gain']"], indirect=True)
def test_a_build_fails_on_a_stale_record_and_does_without_an_absent_file(line):
    cli("train", "--jobs", 1)
    records.publish_runs()
    (line / "gain").write_text("2")
    result = cli("build")
    assert result.exit_code == 1 and "a file in READS has changed" in result.output
    (line / "gain").unlink()
    assert kernel.as_published("line").mean("error") == 1
    edit(line / "line_plan.py", "3 * x", "4 * x")
    assert "other code made it" in cli("build").output
