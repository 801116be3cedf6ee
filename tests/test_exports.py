"""What a reader takes away: figures, tables and the package."""

import base64
import io
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from pypdf import PdfReader
from tfpaper.book.sparse import plots

from tfpaper._engine.site import sharing
from tfpaper.errors import TfpaperError
from tfpaper.report import drawn, exports, style


def three_panels():
    figure, axes = style.panels(1, 3, sharey=True)
    for ax in axes[0]:
        ax.plot([0, 1], label="a line")
    axes[0, 0].set_ylabel(r"$\alpha$")
    axes[0, 1].set_title("a setting")
    style.legend(figure)
    return figure


def test_each_kind_of_mark_is_read_back_from_a_figure():
    figure, ((lines, bars, heat),) = style.panels(1, 3)
    style.band(lines, pd.DataFrame({"x": [1, 1, 2, 2], "y": [1, 3, 4, 8]}), "x", "y", label="model")
    lines.axhline(7, label="control")
    lines.plot(5, 6, "*", label="star")
    bars.bar(["a", "b"], [0.25, 0.5], label="bars")
    plots.attention_map(heat, np.array([[0.1, 0.2], [0.9, 0.8]]))
    by_name = {
        name: own.dropna(axis=1, how="all") for name, own in drawn.points(figure).groupby("series")
    }
    assert by_name["model"].y.dropna().tolist() == [2, 6]
    assert by_name["model"][["low", "high"]].dropna().values.tolist() == [[1, 3], [4, 8]]
    assert by_name["control"].y.tolist() == [7] and "x" not in by_name["control"]
    assert by_name["star"][["x", "y"]].values.tolist() == [[5, 6]]
    assert by_name["bars"].y.tolist() == [0.25, 0.5]
    assert by_name["unnamed 1"].set_index(["row", "column"]).value[2, 1] == 0.9


def test_a_pdf_has_no_type_3_font():
    page = PdfReader(io.BytesIO(base64.b64decode(exports.encoded(three_panels(), "pdf")))).pages[0]
    fonts = page["/Resources"]["/Font"]
    assert {fonts[name]["/Subtype"] for name in fonts} == {"/Type0"}


def test_a_phone_gets_one_column_with_every_label():
    narrow = exports.narrow(wide := three_panels())
    narrow.draw_without_rendering()
    assert wide.get_figwidth() == 8 and not wide.axes[2].get_ylabel()
    assert len({round(ax.get_position().x0, 3) for ax in narrow.axes}) == 1
    for ax in narrow.axes:
        assert (ax.get_title(), ax.get_ylabel()) == ("a setting", r"$\alpha$")
        pixels = ax.get_yticklabels()[0].get_fontsize() / 72 * 358 / narrow.get_figwidth()
        assert pixels > 10.5


def test_the_offered_wheel_installs_and_holds_the_book(tmp_path):
    assert sharing.WHEEL in sharing.how_to_install({}, tmp_path)
    (wheel,) = tmp_path.rglob("*.whl")
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "-t", "lib", wheel]
    subprocess.run(pip, check=True, capture_output=True)
    assert "tfpaper/_book/book/pca/tied.js" in zipfile.ZipFile(wheel).namelist()
    code = (
        "import tfpaper, tfpaper.estimators as e; X = [[0, 1], [2, 1], [1, 5]];"
        "print(tfpaper.__file__, e.TransformerPCA(1).fit(X).reliable_,"
        "tfpaper.load(tfpaper.results('pca/real-tables').key[0])(X).shape)"
    )
    said = subprocess.check_output([sys.executable, "-c", code], text=True, cwd="lib")
    assert said.startswith(str(tmp_path)) and said.endswith("[ True] torch.Size([4, 2])\n")


def test_the_repository_takes_the_place_of_the_download(tmp_path):
    (tmp_path / "_config.yml").write_text("repository:\n  url: https://example.org/a/b/\n")
    text = sharing.how_to_install(sharing.read_config(tmp_path), tmp_path)
    assert "%pip install git+https://example.org/a/b\n" in text and not list(
        tmp_path.rglob("*.whl")
    )
    (tmp_path / "_config.yml").write_text("repository:\n  url: a/b\n")
    with pytest.raises(TfpaperError, match="must be https"):
        sharing.read_config(tmp_path)
