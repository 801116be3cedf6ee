"""What some chapters show in a rerun. Their cells run in this process, and make no page."""

import io
import re
from pathlib import Path

import matplotlib as mpl
import pandas as pd
import pytest
from conftest import ROOT

import tfpaper
from tfpaper.plans import notebooks
from tfpaper.report import exhibits as outputs


@pytest.fixture
def exhibits(monkeypatch):
    def run(name, **parameters):
        shown, namespace = [], {}
        monkeypatch.setattr(outputs, "display", lambda _, metadata, raw: shown.append(metadata))
        with mpl.rc_context():
            for cell in notebooks.load(ROOT / f"book/{name}.ipynb")["cells"]:
                if cell["cell_type"] == "code" and "solution" not in cell["metadata"].get(
                    "tags", []
                ):
                    exec(cell["source"], namespace)
                    namespace |= parameters
        details = [metadata["tfpaper"] for metadata in shown]
        figures = {own["anchor"]: own for own in details if "alt" in own}
        return figures, namespace["chapter"]

    return run


def test_a_rerun_moves_the_bright_row(exhibits):
    figures, shown = exhibits("sparse/selection", j_star=4, seeds=[0, 1])
    numbers = pd.read_csv(io.StringIO(figures["sparse-figure-2"]["csv"]))
    rows = numbers.pivot_table("mean_attention", "group", "setting")
    assert (rows.idxmax() == 4).all() and (rows.loc[4] > 0.9).all()
    assert "group 4" in shown.findings["S4"].text.lower()


def test_without_data_cifar_has_its_photographs_and_the_recorded_figure(exhibits, tmp_path):
    figures, _ = exhibits("sparse/cifar")
    photographs, recorded = figures["sparse-figure-5"], figures["sparse-figure-6"]
    assert "Krizhevsky" in photographs["caption"]
    assert set(pd.read_csv(io.StringIO(photographs["csv"])).picture) == {"frog", "airplane"}
    assert recorded["stamp"].startswith("Scale: **paper** · seeds 0")
    assert "1,600 steps" in recorded["stamp"] and not list(tmp_path.glob("cache/runs/*"))


def test_the_pca_paper_s_figure_3_has_its_own_curves_and_one_control(exhibits):
    figure = exhibits("pca/eigenvectors")[1].figures["pca-figure-3"]
    colours = [mpl.colors.to_hex(line.get_color()) for line in figure.legends[0].get_lines()]
    assert [len(ax.lines) for ax in figure.axes] == [2, 3, 2]
    assert len(colours) == len(set(colours)) == 5


@pytest.mark.parametrize("name", ["eigenvalues", "eigenvectors"])
def test_a_reader_s_model_has_its_own_name_and_no_layers(name, exhibits):
    layers = "nn.Flatten(), nn.Linear(N * D, k)"
    Path("mine.py").write_text(
        f"from torch import nn\ndef f(N, D, k): return nn.Sequential({layers})"
    )
    figures, shown = exhibits(f"pca/{name}", model="mine:f", profile="quick", steps=2, n_test=8)
    figure = shown.figures[f"pca-figure-{2 if name == 'eigenvalues' else 3}"]
    labels = " ".join(text.get_text() for text in figure.findobj(mpl.text.Text))
    assert "mine:f" in labels and not re.search("transformer|heads", labels)
    assert not re.search(r"\d[- ]layer", " ".join(own["caption"] for own in figures.values()))
    assert {found.text for found in shown.findings.values()} == {"A quick run gives no verdict."}


def test_a_run_that_goes_on_is_drawn_and_judged_from_where_it_began(exhibits):
    small = {"seeds": [0], "n": 200, "d": 2, "D": 4}
    first = tfpaper.results("sparse/selection", steps=300, **small).key[0]
    figures, later = exhibits("sparse/selection", steps=100, start=[first], **small)
    steps = pd.read_csv(io.StringIO(figures["sparse-figure-1"]["csv"])).step
    assert (steps.min(), steps.max()) == (300, 400) and later.findings["S2"].verdict == "not tested"
    whole = exhibits("sparse/selection", **small)[1]
    assert later.findings["S1"].text == whole.findings["S1"].text
