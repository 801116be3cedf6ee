"""Commands and kernels in awkward folders, terminals and sessions, and when they are stopped."""

import os
import resource
import signal
import sys
from pathlib import Path

import psutil
import pytest
from conftest import add_chapter, cli, edit, finish, gone, start, wait_for, write_toc
from small import add_cells, small_book

from tfpaper.report import Chapter
from tfpaper.report.kernel import read_plan
from tfpaper.runs import workers

CELL = "j_star = 2\nprofile = 'paper'\ndevice = 'auto'"
PLUGIN = """\
    distribution: str = "own:draw"

    @property
    def import_paths(self):
        return (self.distribution,)
"""
DRAW = 'plugins.load("own:draw")["own:draw"](stream(self.spec.seed, "train", t))'


def short(output):
    return "Traceback" not in output and len(output.splitlines()) <= 6


@pytest.mark.processes
def test_an_awkward_folder_shell_and_terminal(tmp_path):
    book = small_book("my {book} $HOME")
    code = "import helper, matplotlib.pyplot as plt\nplt.plot([1, 2])\nprint(open('a.txt').read())"
    add_chapter(book, code, "mine-η")
    (book / "book/a.txt").write_text("lying beside it")
    (book / "book/helper.py").touch()
    for folder in (tmp_path, book / "book"):
        (folder / "random.py").write_text("raise SystemExit('the stray module ran')")
    odd = {"PYTHONIOENCODING": "cp1252", "MPLBACKEND": "Agg", "IPYTHONDIR": str(tmp_path / "ipy")}
    finish(start("--book", book, "run", "mine-η", "--out", "{out}", env=os.environ | odd))
    page = (tmp_path / "{out}/html/book/mine-η.html").read_text()
    assert "lying beside it" in page and "_images/" in page
    assert not (tmp_path / "ipy").exists()


@pytest.mark.processes
def test_workers_and_kernels_find_a_plugin_beside_a_stray_module(tmp_path):
    Path("random.py").write_text("raise SystemExit('the stray module ran')")
    Path("own.py").write_text("def draw(rng): return rng.normal(size=32)")
    plan = (book := small_book()) / "book/line_plan.py"
    edit(plan, "from pydantic", "from tfpaper import plugins\nfrom pydantic")
    edit(plan, "    @property\n", f"{PLUGIN}\n    @property\n")
    edit(plan, 'stream(self.spec.seed, "train", t).normal(size=32)', DRAW)
    relative = os.environ | {"TFPAPER_CACHE": "cache"}
    finish(start("--book", book, "run", "line", "--jobs", 2, env=relative))
    assert not list(book.rglob("cache"))


def book_of(folder, code, names):
    book = small_book(folder)
    for name in names:
        add_chapter(book, code, name)
    write_toc(book, *names)
    return book


@pytest.mark.processes
def test_kernels_share_nothing_and_see_their_own_folder(tmp_path):
    code = """
import os
import helper, matplotlib.pyplot as plt, numpy
plt.plot([1, 2])
print("found", hasattr(numpy, "mark"), "MARK" in os.environ, open("a.txt").read())
numpy.mark = os.environ["MARK"] = "left behind"
"""
    book = book_of(tmp_path / "my {book} $HOME", code, ["one", "two-η"])
    (book / "book/a.txt").write_text("beside it")
    (book / "book/helper.py").touch()
    for folder in (tmp_path, book / "book"):
        (folder / "random.py").write_text("raise SystemExit('the stray module ran')")
    output = finish(start("--book", book, "build", "--jobs", 1, "--out", "out"))
    assert short(output)
    for name in ("one", "two-η"):
        page = (tmp_path / f"out/html/book/{name}.html").read_text()
        assert "found False False beside it" in page
        assert "_images/" in page


@pytest.mark.parametrize("how", ["SIGTERM", "SIGINT", "SIGKILL", "the kernel is killed"])
@pytest.mark.processes
def test_no_kernel_outlives_its_command(how, tmp_path):
    mark = f"pathlib.Path({str(tmp_path)!r}, f'{{os.getpid()}}.pid').touch()"
    book = book_of(
        tmp_path / "copy", f"import os, pathlib, time\n{mark}\ntime.sleep(600)", ["one", "two"]
    )
    process = start("--book", book, "build", "--jobs", 1)
    kernel = psutil.Process(int(wait_for(lambda: next(tmp_path.glob("*.pid"), None)).stem))
    family = psutil.Process(process.pid).children(recursive=True)
    if how.startswith("SIG"):
        process.send_signal(getattr(signal, how))
    else:
        kernel.kill()
    output = finish(process, {"SIGTERM": 143, "SIGINT": 130, "SIGKILL": -9}.get(how, 1))
    assert short(output) and (how.startswith("SIG") or "kernel died or was killed" in output)
    wait_for(lambda: all(map(gone, [kernel, *family])))


@pytest.mark.processes
def test_results_out_of_range_end_in_a_short_message():
    code = 'chapter.table("gain", runs, caption="")(lambda: 1 / runs.mean("error"))'
    words = "run", "line", "-p", "rates", 0.5, "--jobs", 1  # at which the error falls to 0
    result = cli("--book", add_cells(small_book(), code), *words)
    assert result.exit_code == 1 and "Traceback" not in result.output
    assert "rates = 0.5" in result.output.splitlines()[-1]


def test_a_list_of_claims_that_was_cut_short():
    book = small_book()
    (book / "book/records").mkdir()
    (book / "book/records/claims.json").write_text('[\n{"id": "P1", "pa')
    result = cli("--book", book, "run", "line")
    assert result.exit_code == 1 and "claims.json is damaged" in result.output


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the address space")
@pytest.mark.processes
def test_a_limit_on_memory_is_respected():
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (6 * 10**9, 6 * 10**9))

    words = "run", "sparse/selection", "-p", "n", "2e7", "-p", "d", 4, "-p", "D", 6
    output = finish(start(*words, preexec_fn=limit), 2)
    assert short(output) and "GB of memory" in output


@pytest.mark.processes
def test_memory_that_runs_out_all_the_same_is_named(monkeypatch):
    import torch

    monkeypatch.setattr(workers.Loop, "advance", lambda *_: torch.empty(2**58))
    book = small_book()
    assert "ran out of memory" in cli("--book", book, "train", "--jobs", 1).output
    add_chapter(book, "bytearray(2**60)")
    output = cli("--book", book, "build").output
    assert short(output) and "ran out of memory" in output


def test_a_parameters_cell_edited_in_jupyter_is_checked():
    cell = CELL.replace("j_star = 2", "jstar = 4")
    namespace = {"jstar": 4, "scratch": 1, "In": ["%time 1", cell, "scratch = 1"]}
    with pytest.raises(ValueError, match="Did you mean j_star"):
        read_plan("sparse/selection", namespace)
    namespace |= {"j_star": 4, "In": [*namespace["In"], cell.replace("jstar", "j_star")]}
    assert read_plan("sparse/selection", namespace).changed == {"j_star": (2, 4)}


@pytest.mark.parametrize(
    "cells",
    [
        [CELL, "import math", "# Parameters\ncolour = 'red'"],
        [CELL, "# Parameters of my plot\ncolour = 'red'"],
        [CELL, "# Parameters\nj_star = 3", "# Parameters\ncolour = 'red'"],
        [f"# Parameters\n{CELL}", f"# Parameters\n{CELL}"],
    ],
)
def test_a_reader_s_own_cell_may_be_headed_parameters(cells):
    namespace = {"j_star": 3, "colour": "red", "In": cells}
    assert read_plan("sparse/selection", namespace).changed == {"j_star": (2, 3)}


def test_a_changed_parameter_never_shows_the_old_runs():
    namespace = {"j_star": 2, "steps": 5, "seeds": [0], "In": [CELL]}
    chapter = Chapter("sparse/selection", namespace)
    namespace["plan"], old = chapter.plan, chapter.runs()
    namespace["j_star"] = 4
    with pytest.raises(ValueError, match="j_star changed"):
        chapter.claim(chapter.module.S4, old)
    assert chapter.runs().spec.j_star == namespace["plan"].j_star == 4
    with pytest.raises(ValueError, match="Run them again"):
        chapter.table("anchor", old, caption="")(old.metrics)
