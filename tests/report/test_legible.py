"""The check of a figure finds each fault, and the exports of crowded figures have none."""

import legible
import matplotlib as mpl
import numpy as np
import pytest

from tfpaper.report import exports, style

LABELS = ["transformer, signed", "best multiple of the trace", "longest sample, |cos|", "4 steps"]


@pytest.fixture(autouse=True)
def styled():
    with mpl.rc_context():
        style.use()
        yield


def curves(ax):
    for label in LABELS:
        ax.plot([0, 1], label=label)
    ax.set(title="a setting", xlabel="rank of the eigenvalue", ylabel="relative squared error")


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (lambda ax: None, ""),
        (lambda ax: ax.text(5, 5, "unseen", clip_on=True, visible=False), ""),
        (lambda ax: ax.set_xticks([0.5, 0.51], ["one", "two"]), "'one' overlaps 'two'"),
        (lambda ax: ax.set_ylabel("a long label " * 9), "label ' is clipped"),
        (lambda ax: ax.legend(loc=(0.9, 0.5)), "the legend of 'transformer, signed' is clipped"),
        (lambda ax: ax.legend(loc=(0.2, -0.3)), "eigenvalue' overlaps the legend"),
        (lambda ax: ax.figure.legend(loc="center"), "lies over panel 1"),
        (lambda ax: ax.imshow(np.ones((9, 2))), "the heat map of panel 1 is 11 mm wide"),
        (lambda ax: ax.set_position((0.2, 0.3, 0.7, 0.1)), "panel 1 is 7 mm high"),
        (lambda ax: ax.text(0, 0.5, "small", fontsize=6), "'small' has 6 points"),
        (lambda ax: ax.figure.set_figheight(9), "9.0 inches high"),
    ],
)
def test_each_fault_is_found_as_a_figure_is_saved(spoil, fault):
    figure, ((ax,),) = style.panels()
    curves(ax)
    with exports.laid_out(figure):
        ax.set_position((0.15, 0.22, 0.8, 0.65))
        spoil(ax)
        with legible.watching(figure, column=True) as found:
            exports.encoded(figure, "pdf")
    assert fault in " ".join(found) and bool(fault) == bool(found), found


def legends_below_six_panels():
    figure, axes = style.panels(2, 3)
    for ax in axes.flat:
        curves(ax)
    for ax in axes[:, 2]:
        ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.4), title="Methods")
    return figure


def heat_maps_among_six_panels():
    figure, axes = style.panels(2, 3)
    for first, middle, last in axes:
        curves(first), curves(last), style.heat_map(middle, np.eye(49))
        middle.set(xlabel="query", ylabel="group attended to")
        figure.colorbar(middle.collections[0], label="weight")
    style.legend(figure)
    return figure


def a_legend_wider_than_the_page():
    figure, ((ax,),) = style.panels()
    curves(ax)
    ax.plot([0], label="a label that is longer than a column of a paper could ever be")
    style.legend(figure, 5)
    return figure


@pytest.mark.parametrize(
    "draw", [legends_below_six_panels, heat_maps_among_six_panels, a_legend_wider_than_the_page]
)
def test_a_crowded_figure_is_legible_in_each_form(draw, monkeypatch):
    encoded, faults = exports.encoded, []

    def saved(figure, *rest):
        column = rest[0] == "pdf" and figure.get_figwidth() == exports.COLUMN_INCHES
        with legible.watching(figure, column=column) as found:
            encoded(figure, *rest)
        faults.append(found)

    monkeypatch.setattr(exports, "encoded", saved)
    exports.figure_files(draw(), for_site=True, for_phones=True)
    assert faults == [[]] * 5


def test_a_legend_that_is_moved_keeps_its_title_and_entries():
    legends = [ax.get_legend() for ax in exports.narrow(legends_below_six_panels()).axes]
    texts = [[x.get_title(), *x.get_texts()] for x in legends if x]
    assert [[text.get_text() for text in own] for own in texts] == [["Methods", *LABELS]] * 2
