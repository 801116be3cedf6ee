"""The built book under a reader's hands: the header, the keyboard, search and the Back button."""

import json
import re
from pathlib import Path

import built
import pytest
from built import PAGES, SITE, soup
from conftest import ROOT
from playwright.sync_api import expect

from tfpaper._engine.outline import outline

pytestmark = pytest.mark.site
visit = built.visit
BUTTONS = ["theme-switch-button", "search-button", "primary-toggle", "secondary-toggle"]
SETTLED = "() => new Promise(done => setTimeout(() => requestAnimationFrame(done), 200))"


@pytest.mark.parametrize("name", BUTTONS)
def test_a_button_of_the_header_leaves_the_page_where_it_was(visit, name):
    page, _ = visit("book/primer.html")
    page.evaluate("scrollTo({top: 1500, behavior: 'instant'})")
    button = page.locator(f".bd-header-article .{name}")
    for press in (lambda: button.dispatch_event("click"), lambda: page.keyboard.press("Enter")):
        press()
        page.evaluate(SETTLED)
        if name != "theme-switch-button":
            expect(page.get_by_role("dialog")).to_have_accessible_name(re.compile(r"\w"))
            page.keyboard.press("Escape")
        expect(button).to_be_focused()
        page.evaluate(SETTLED)
        assert page.evaluate("scrollY") == 1500
    expect(button).to_have_css("outline-style", "solid")
    page.evaluate("localStorage.clear()")


def test_after_a_link_in_the_contents_the_keyboard_goes_on_from_its_section(visit):
    page, _ = visit("book/pca/power-method.html")
    page.locator(".secondary-toggle:visible").press("Enter")
    page.locator("dialog[open]").get_by_role("link", name="Exercises").press("Enter")
    expect(page.locator("#exercises")).to_be_focused()
    expect(page.locator("#exercises h2")).to_be_in_viewport()
    page.keyboard.press("Tab")
    expect(page.locator("#exercises :focus")).to_have_count(1)


def test_formulas_are_no_tab_stops(visit):
    page, _ = visit("book/primer.html")
    stops = page.locator("mjx-container").evaluate_all("all => all.map(e => e.tabIndex)")
    assert set(stops) == {-1}


def test_the_copy_button_shows_on_a_touch_screen(visit):
    page, _ = visit("book/guide/install.html")
    expect(page.locator(".copybtn").first).to_have_css("opacity", "1")


def results(visit, query):
    page, _ = visit(f"search.html?q={query}")
    page.get_by_text("Search finished").wait_for()
    return page, page.locator("ul.search a")


@pytest.mark.parametrize(
    ("query", "anchors"),
    [
        ("Table 1", {"pca-table-1"}),
        ("figure 3", {"pca-figure-3", "sparse-figure-3"}),
        ("P6", {"claim-p6"}),
        ("Lemma C.9", {"lemma-c-9"}),
        ("Theorem 3.1", {"theorem-3-1"}),
    ],
)
def test_a_search_for_a_label_leads_to_the_thing_itself(visit, query, anchors):
    page, links = results(visit, query)
    first = {link.get_attribute("href").partition("#")[2] for link in links.all()[: len(anchors)]}
    assert first == anchors
    links.first.click()
    page.wait_for_url("**/book/**")
    page.evaluate("() => window.MathJax?.startup?.promise")
    page.evaluate(SETTLED)
    page.wait_for_function(
        "Math.abs(document.querySelector(':target').getBoundingClientRect().top) < 200"
    )


@pytest.mark.parametrize("query", ["figure 3", "Theorem 3.1", "attention"])
def test_a_result_names_the_paper_of_its_page(visit, query):
    papers, named = outline(ROOT).papers, set()
    for link in results(visit, query)[1].all():
        paper = papers.get(Path(link.get_attribute("href").partition("#")[0]).parent.name)
        start = link.inner_text().partition(" > ")[0]
        assert start == paper if paper else start not in papers.values()
        named.add(paper)
    assert named >= set(papers.values())


def test_the_search_knows_the_box_of_every_claim():
    index = json.loads((SITE / "searchindex.js").read_text().removeprefix("Search.setIndex(")[:-1])
    for claim in json.loads((SITE / "claims.json").read_bytes()):
        ((number, anchor, _),) = index["indexentries"][claim["id"].lower()]
        page = soup(SITE / f"{index['docnames'][number]}.html")
        box = page.find(id=anchor, class_="claim")
        row = box.find_parent("table", class_="verdicts") and box.find_parent("tbody")
        assert f"How {claim['id']} was judged" in (row or box).text


def test_any_other_result_opens_at_the_word(visit):
    page, links = results(visit, "walltime")
    links.first.click()
    expect(page.get_by_text("walltime").first).to_be_in_viewport()
    assert page.evaluate("scrollY") > 800


@pytest.mark.parametrize(
    "name", [name for name in PAGES if soup(SITE / name).select(".live, .slider")]
)
def test_after_back_each_slider_agrees_with_its_figure(visit, name):
    page, _ = visit(name)
    sliders = page.locator("article input[type=range]")
    state = "all => all.map(e => [e.value, e.closest('.live, .slider').innerText])"
    at_first = sliders.evaluate_all(state)
    for slider in sliders.all():
        slider.press("End")
    moved = sliders.evaluate_all(state)
    visit("book/guide/data.html")
    page.go_back()
    page.evaluate(SETTLED)
    assert moved != at_first and sliders.evaluate_all(state) in (at_first, moved)


@pytest.mark.parametrize(
    ("height", "near", "lost"), [(0.3, 0, 0), (0.399, 1, 0), (0.399999998, 1, 1)]
)
def test_the_live_model_warns_of_a_near_tie(visit, height, near, lost):
    page, _ = visit("book/pca/real-tables.html")
    live = page.locator(".live-tied")
    points = [[x, y] for x in (-0.4, 0, 0.4) for y in (-height, 0, height)]
    live.evaluate("(root, points) => root.state.points.splice(0, 9, ...points)", points)
    live.get_by_label("Layer", exact=False).last.press("End")
    said = live.locator("output").inner_text()
    assert ("nearly tied" in said) == near and ("too few" in said) == lost
    assert (float(re.search(r"(\S+)°", said)[1]) > 1) == lost
