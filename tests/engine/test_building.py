"""Chapters through papermill and Jupyter Book, for real."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from conftest import ROOT, add_chapter, cli, contents, edit, write_toc
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from small import add_cells, claims, page, small_book, words

from tfpaper import markdown
from tfpaper._engine.site.execute import execute

FIELDS = """answer chapter controls criterion estimate id measured notes ours paper rows scale seeds
settings source statement support verdict"""
LEFT_OUT = """
unseen = claim("Mine", "line-loss", "It holds at rate 9.", "it does")(lambda runs: None)
chapter.claim(__import__("dataclasses").replace(unseen, id="M2"), runs.where(rate=9))
"""


@pytest.mark.processes
def test_an_empty_book_builds_at_once_with_its_results():
    assert cli("copy", "--empty", "mine").exit_code == 0
    result = cli("--book", "mine", "build")
    assert result.exit_code == 0 and len(result.output.splitlines()) == 2, result.output
    assert page("_build", "scoreboard").select_one(".score .verdict").text == "reproduced"
    assert "the longer step gets closer" in page("_build", "line").select_one(".answer").text
    assert claims("_build")["M1"]["controls"] == {"a slope of 0": "not reproduced"}
    assert "value of M1" in Path("_build/html/numbers.tex").read_text()
    links = {a.text: a["href"] for a in page("_build", "line").select("#line-loss a.download")}
    assert list(links) == ["PNG", "SVG", "PDF", "column-width PDF", "numbers", "runs"]
    assert links["column-width PDF"].endswith("line-loss-column.pdf")
    assert not page("_build", "index").find(string=lambda text: "tfpaper" in text)


@pytest.mark.processes
def test_a_build_shows_published_runs_only_and_a_rerun_leaves_the_book_alone(tmp_path):
    book = add_cells(small_book(), LEFT_OUT)
    edit(book / "_config.yml", "claims: {}", "claims: {main: [M1]}")
    cli("--book", book, "train", "--jobs", 1)
    assert cli("--book", book, "build", "--out", "site").exit_code == 0
    soup = page("site", "line")
    assert "Not yet run" in soup.text and not soup.find(id="line-loss").img
    assert [claim["verdict"] for claim in claims("site").values()] == ["pending", "not tested"]
    assert "pending" in page("site", "scoreboard").text

    marks = "<!-- findings -->\n<!-- end of findings -->"
    (readme := book / "front.md").write_text(f"![Loss](book/records/line-loss.png)\n{marks}")
    (book / "README.md").symlink_to(readme.name)
    assert "6 of the book's 6" in cli("--book", book, "publish").output
    assert "Descent finds the slope." in readme.read_text()
    assert (book / "book/records/line-loss.png").read_bytes().startswith(b"\x89PNG")
    published, _ = json.loads((book / "book/records/claims.json").read_text())
    assert published["id"] == "M1" and len(published["measured"]["error"]) == 2

    before = contents(book)
    result = cli("--book", book, "run", "line", "-p", "rates", 0.01, "-p", "seeds", "0,1")
    assert result.exit_code == 0, result.output
    (out,) = tmp_path.glob("_build/runs/*")
    numbers = pd.read_csv(next(out.rglob("line-loss.csv")))
    assert set(zip(numbers.rate, numbers.seed, strict=True)) == {(0.01, 0), (0.01, 1)}
    soup = page(out, "line")
    figure, (changed, care) = soup.find(id="line-loss"), soup.select(".admonition.warning")
    assert figure.img["alt"] and "Scale: custom" in figure.text
    assert "tfpaper run line -p rates 0.01 -p seeds 0,1" in figure.text
    assert "rates 0.05,0.2 0.01" in words(changed) and "describes the published runs" in care.text
    assert "error of the slope came out at 0.47" in soup.find(id="claim-m1").text
    assert "Published" in soup.find(id="claim-m1").text
    answer = soup.select_one(".answer").text
    assert all(x in answer for x in ("the longer step gets", "The verdicts of this run", "M1"))
    assert not soup.select(".stderr") and str(tmp_path) not in str(soup)
    assert sorted(claims(out)["M1"]) == FIELDS.split()
    assert (out / "html/numbers.tex").read_text().count("of M1") == 3
    nbformat.validate(nbformat.read(out / "line.ipynb", 4))
    assert contents(book) == before and not (tmp_path / "_build/html").exists()


@pytest.mark.processes
def test_a_failed_build_names_the_cause_and_keeps_the_last_site(tmp_path, monkeypatch):
    book = small_book()
    (shadow := tmp_path / "jupyter/kernels/python3").mkdir(parents=True)
    (shadow / "kernel.json").write_text('{"argv": ["false"], "display_name": "another"}')
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path / "jupyter"))
    add_chapter(book, "print(6 * 7)")
    assert cli("--book", book, "build").exit_code == 0
    assert "42" in page(tmp_path / "_build", "mine").text
    good = contents(tmp_path / "_build")

    for code, signs in {
        "def inner():\n    return 1 / 0\ninner()": ["Traceback", "inner", "ZeroDivisionError"],
        "x = 1": ["has no outputs"],
        "print(1)\nimport sys\nsys.exit()": ["cell 2 calls sys.exit()"],
    }.items():
        add_chapter(book, code)
        result = cli("--book", book, "build")
        assert result.exit_code == 1
        assert all(sign in result.output for sign in ["chapter mine failed", *signs])
        assert contents(tmp_path / "_build") == good

    add_chapter(book, "print(1)")
    (book / "book/index.md").write_text("# Index\n\n[a link](nowhere.md)\n")
    result = cli("--book", book, "build")
    assert result.exit_code == 1 and "nowhere.md" in result.output
    assert contents(tmp_path / "_build") == good


@pytest.mark.parametrize(("folder", "transport"), [("", "ipc"), ("long" * 30, "tcp")])
@pytest.mark.processes
def test_a_kernel_takes_no_port_unless_its_folder_is_too_long(folder, transport, monkeypatch):
    book = small_book()
    add_chapter(book, "import ipykernel; print(ipykernel.get_connection_info(unpack=True))")
    with tempfile.TemporaryDirectory() as short:
        Path(short, folder).mkdir(exist_ok=True)
        monkeypatch.setattr(tempfile, "tempdir", str(Path(short, folder)))
        notebook, _ = execute("mine", book / "book/mine.ipynb", {}, as_published=True)
    assert f"'transport': '{transport}'" in str(notebook["cells"][-1]["outputs"][0]["text"])


def papermill(*words):
    command = [sys.executable, "-m", "papermill", "in.ipynb", "out.ipynb", *map(str, words)]
    one_thread = os.environ | {"OMP_NUM_THREADS": "1"}  # other tests keep the cores busy
    return subprocess.run(command, capture_output=True, text=True, env=one_thread)


@pytest.fixture
def downloaded(tmp_path_factory, monkeypatch):
    """A book elsewhere, whose chapter is alone in the working folder."""
    book = small_book(tmp_path_factory.mktemp("elsewhere"))
    monkeypatch.setenv("TFPAPER_BOOK", str(book))
    shutil.copy(book / "book/line.ipynb", "in.ipynb")
    return book / "book"


@pytest.mark.processes
def test_a_downloaded_chapter_trains_under_plain_papermill(downloaded, tmp_path):
    plan = downloaded / "line_plan.py"
    edit(plan, "    steps: PositiveInt\n", "    steps: PositiveInt\n    centre: bool = True\n")
    edit(plan, "steps=self.steps", "steps=self.steps, centre=self.centre")
    for notebook in (downloaded / "line.ipynb", Path("in.ipynb")):
        edit(notebook, "steps = 100", "centre = True\\nsteps = 100")
    done = papermill("-y", "{steps: 20, seeds: '[3, 4]', rates: 1e30}", "-p", "centre", "false")
    assert done.returncode == 0, done.stderr
    shown = (tmp_path / "out.ipynb").read_text()
    assert "Diverged" in shown and "not tested" in shown and "diverged at step" not in shown
    (record, *_) = (json.loads(p.read_text()) for p in tmp_path.glob("cache/runs/*/record.json"))
    assert record["spec"]["centre"] is False and record["status"] == "diverged"
    assert {path.name for path in tmp_path.iterdir()} == {"cache", "in.ipynb", "out.ipynb"}


@pytest.mark.parametrize(("name", "value"), [("step", 4), ("steps", "many")])
@pytest.mark.processes
def test_plain_papermill_gets_the_same_errors(downloaded, name, value):
    message = cli("run", "line", "-p", name, value).output.removeprefix("Error: ")
    done = papermill("-p", name, value)
    assert done.returncode == 1 and f"ParameterError: {message}" in done.stderr


@pytest.mark.processes
def test_a_reader_can_restyle_a_figure_and_see_it(downloaded):
    code = "figure = chapter.figures['line-loss']\nfigure.axes[0].set_title('Mine')\nfigure"
    shutil.copy(add_cells(downloaded.parent, code) / "book/line.ipynb", "in.ipynb")
    assert papermill("-p", "seeds", 0).returncode == 0
    assert "image/png" in nbformat.read("out.ipynb", 4).cells[-1].outputs[0].data


def test_a_pdf_with_no_browser_is_refused_before_the_build(monkeypatch, tmp_path):
    monkeypatch.setenv("CHROMIUM", "absent")
    assert "--pdf needs Chromium" in cli("build", "--pdf").output and not list(tmp_path.iterdir())


def test_a_copy_is_a_book():
    assert cli("copy", "mine").exit_code == 0
    assert cli("--book", "mine", "list").output == cli("--book", ROOT, "list").output
    assert "not a book" in cli("--book", ".", "list").output


def test_a_long_name_stands_clear_of_its_title():
    book = add_chapter(small_book(), "1", long := "a-chapter-with-a-very-long-name")
    write_toc(book, "line", long)
    short, other = cli("--book", book, "list").output.splitlines()
    assert other == f"{long}  Mine" and short.index("A line") == other.index("Mine")


@given(st.text("`<>*_$[]()|\\&{}: ab", min_size=1).filter(str.strip))
def test_text_stays_text(text):
    for source in (markdown.code(text), markdown.block(text)):
        (element,) = BeautifulSoup(MarkdownIt().render(source), "html.parser").find_all("code")
        assert element.text.strip() == text.strip()


@given(st.lists(st.sampled_from([*"<>*_$[]()`\\&{}!~ a0", "<script>", "&lt;", "{ref}`a`"])))
def test_a_claim_s_words_stay_words(pieces):
    text = f"If 0<lr {''.join(pieces)} and steps>50"
    shown = BeautifulSoup(MarkdownIt().render(markdown.prose(text)), "html.parser").p
    assert shown.text == text and not shown.find()
