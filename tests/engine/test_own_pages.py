"""Notebooks, tables and styles as people write them."""

import base64
import io
import json
import os
import re
import shutil
from pathlib import Path

import matplotlib as mpl
import nbformat
import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, add_chapter, cli, edit
from PIL import Image
from small import TEXTS, add_cells, page, small_book

from tfpaper.report import controls, exports, style

TABLE = f"""
import pandas as pd
from tfpaper.report import Chapter
chapter = Chapter("line", {{}})
frame = pd.DataFrame({{"<b>": {[*TEXTS, "two" + chr(10) + "lines"]!r}}})
frame = frame.assign(year=2024, ok=True, day=pd.Timestamp("2024-05-01"), gap=pd.NaT)
chapter.table("mine", caption="Mine.")(lambda: frame.rename_axis("row"))
"""


@pytest.mark.processes
def test_a_table_pictures_a_logo_and_a_glob():
    book = small_book()
    (book / "book/own").mkdir()
    add_chapter(book, TABLE, "own/one")
    picture = shutil.copy(ROOT / "book/sparse/thumbnails/frog.png", book / "book/own")
    notebook = nbformat.read(path := book / "book/own/one.ipynb", 4)
    notebook.cells[0].source += "\n\n![pasted](attachment:my%20frog.png)"
    notebook.cells[0].source += " ![beside](frog.png) ![far](linked/frog.png)"
    content = base64.b64encode(Path(picture).read_bytes()).decode()
    notebook.cells[0].attachments = {"my frog.png": {"image/png": content}}
    nbformat.write(notebook, path)
    toc = {"format": "jb-book", "root": "book/index", "chapters": [{"glob": "book/own/*"}]}
    (book / "_toc.yml").write_text(json.dumps(toc))
    shutil.copy(picture, book / "logo.png")
    edit(book / "_config.yml", "title:", "logo: logo.png\ntitle:")
    Path("elsewhere").mkdir()
    shutil.copy(picture, "elsewhere")
    (book / "book/own/linked").symlink_to(Path("elsewhere").absolute())
    Path("elsewhere/back").symlink_to(book / "book")

    for words in (["build"], ["run", "own/one"]):
        result = cli("--book", book, *words, "--out", words[0])
        assert result.exit_code == 0, result.output
        shown = page(words[0], "own/one")
        assert content in shown.find(alt="pasted")["src"] and shown.find(alt="beside")
        for image in (shown.find(alt="far"), shown.select_one("img.logo__image")):
            file = Path(words[0], "html/book/own", image["src"])
            assert file.read_bytes() == Path(picture).read_bytes() and not file.is_symlink()
    header, *rows = (
        [cell.get_text("\n" if cell.br else "") for cell in row.select("th, td")]
        for row in shown.select("#mine tr")
    )
    assert header == ["row", "<b>", "year", "ok", "day", "gap"]
    assert [row[1] for row in rows] == [*TEXTS, "two\nlines"]
    assert rows[0][2:] == ["2024", "True", "2024-05-01", ""]
    assert "row" in pd.read_csv(next(Path("run").rglob("mine.csv")))


@pytest.mark.processes
def test_cells_as_people_write_them(monkeypatch):
    monkeypatch.setenv("PATH", os.defpath)

    def cell(code, **metadata):
        return nbformat.v4.new_code_cell(code, metadata=metadata)

    plot = "import matplotlib.pyplot as plt\nplt.plot([1, 2]);"
    chart = {"application/vnd.plotly.v1+json": {}, "text/html": "<b id='chart'>A chart</b>"}
    told = {"figure": {"caption": "My *caption*", "name": "mine"}, "image": {"alt": "A slope"}}
    add_cells(
        book := add_chapter(small_book(), "print('first')"),
        cell(plot, mystnb=told),
        cell(plot, mystnb={"image": {"alt": "Folded away"}}, tags=["solution"]),
        cell("!python -c \"import tfpaper; print('found', 'it')\""),
        cell("import time, tqdm\nfor _ in tqdm.trange(8, desc='my' + 'bar'): time.sleep(0.12)"),
        cell("1 / 0", tags=["raises-exception"]),
        cell(f"display({chart}, raw=True)"),
        cell("print('the', 'end')"),
        name="mine",
    )
    result = cli("--book", book, "build")
    assert result.exit_code == 0, result.output
    shown = page("_build", "mine")
    assert "My caption" in shown.figcaption.text and shown.figure.find(alt="A slope")
    assert shown.select_one("details img")["alt"] == "Folded away"
    assert "found it" in shown.text and shown.text.count("mybar") == 1
    assert "ZeroDivisionError" in shown.text and shown.find(id="chart") and "the end" in shown.text


@pytest.mark.processes
def test_a_table_of_verdicts_an_appendix_and_a_gallery():
    book, markdown = small_book(), nbformat.v4.new_markdown_cell
    later = markdown("## More\n\nFor doubters.", metadata={"tags": ["appendix"]})
    table = 'chapter.table("late", caption="Late.")(lambda: runs.metrics()[["seed"]])'
    add_cells(book, markdown("<!-- verdicts -->"), later, table)
    parts = [
        "appendix of line",
        "exhibit of line-loss",
        "verdicts of line-loss",
        "appendix of none",
    ]
    comments = "\n\n".join(f"<!-- {part} -->" for part in parts)
    (book / "book/index.md").write_text(f"# Front\n\n{comments}")
    for command in (["build", "--fresh"], ["run", "line"]):
        result = cli("--book", book, *command, "--out", command[0])
        assert result.exit_code == 0, result.output
    front, chapter, alone = page("build", "index"), page("build", "line"), page("run", "line")
    assert front.find(id="late") and alone.find(id="late") and not chapter.find(id="late")
    assert "For doubters." in front.text and "For doubters." not in chapter.text
    assert front.select("img[src$='line-loss.webp']") and "<!--" not in front.article.decode()
    assert front.select_one(".verdicts a")["href"] == "line.html#claim-m1"
    row = chapter.find(id="claim-m1").find_parent("tbody")
    assert row.select_one(".verdict").text == "reproduced" and "Criterion" in row.details.text
    assert not chapter.select(".admonition.claim")


@pytest.mark.parametrize("entry", [{"file": "book/notes"}, {"glob": "book/n*"}])
def test_a_myst_notebook_is_refused_by_name_if_it_is_in_the_book(entry):
    book = small_book()
    text = "---\nfile_format: mystnb\n---\n# Notes\n```{code-cell}\n1 + 1\n```\n"
    (book / "book/notes.md").write_text(text)
    assert cli("--book", book, "build", "--dry-run").exit_code == 0
    toc = {"format": "jb-book", "root": "book/index", "chapters": [entry]}
    (book / "_toc.yml").write_text(json.dumps(toc))
    result = cli("--book", book, "build")
    assert result.exit_code == 1 and "notes.md is a MyST Markdown notebook" in result.output


def test_each_call_that_the_guide_shows_does_what_it_says(monkeypatch):
    monkeypatch.setenv("TFPAPER_BOOK", str(book := small_book()))
    calls = (ROOT / "book/guide/extending.md").read_text().partition("## The calls that")[2]
    cells = [cell.source for cell in nbformat.read(book / "book/line.ipynb", 4).cells[1:]]
    names = {"__name__": "__main__"}
    exec("\n".join(cells + re.findall(r"```python\n(.*?)```", calls, re.S)), names)
    chapter, runs = names["chapter"], names["runs"]
    assert [found.verdict for found in chapter.findings.values()] == ["reproduced"] * 2
    slow, fast = runs.by_seed("error", "rate").mean(0)
    dull = {name: c(runs)[0].where(rate=0.05).mean("error") for name, c in names["dull"].items()}
    (early,) = names["dull"]["the first step"](runs)
    assert early.mean("batch_loss") > 1 and dull.pop("the first step") == slow  # it has no curve
    assert dull == {"a slope of 0": 3, "the other rate": fast, "twice the error": 2 * slow}
    with pytest.raises(ValueError, match="nothing is stored as zeros/NAME"):
        controls.stored("zeros")(runs)


def test_a_reader_s_fonts_are_kept_however_often_the_style_is_applied():
    with mpl.rc_context():
        style.use()
        mpl.rcParams.update({"font.family": "STIXGeneral", "font.size": 14, "ytick.labelsize": 5})
        for _ in range(2):
            style.use()
            _, ((ax,),) = style.panels()
            label = ax.set_xlabel("step")
            assert (label.get_fontname(), label.get_size()) == ("STIXGeneral", pytest.approx(14))
            assert ax.get_yticklabels()[0].get_size() == 5


def test_a_dark_style_leaves_figures_dark_on_white():
    with mpl.rc_context(), mpl.style.context("dark_background"):
        style.use()
        figure, ((ax,),) = style.panels()
        ax.set_title("A title")
        pixels = Image.open(io.BytesIO(base64.b64decode(exports.encoded(figure)))).convert("L")
    assert np.median(pixels) == 255 and np.min(pixels) < 60


@pytest.mark.parametrize("scale", ["linear", "log", "symlog"])
def test_a_band_has_the_plain_mean_on_any_axis(scale):
    _, ((ax,),) = style.panels()
    ax.set_yscale(scale)
    style.band(ax, pd.DataFrame({"x": [1, 1, 2, 2], "y": [1, 100, 3, 5]}), "x", "y")
    assert ax.lines[0].get_ydata() == pytest.approx([50.5, 4])
    edge = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert sorted(set(edge.round(6))) == [1, 3, 5, 100]
