"""The built book in headless Chromium, with no network. Run `make book` first."""

import functools
import http.server
import json
import os
import re
import shutil
import threading
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from bs4 import BeautifulSoup
from conftest import ROOT

pytestmark = pytest.mark.site
SITE = ROOT / "_build/html"
PAGES = sorted(path.relative_to(SITE).as_posix() for path in SITE.glob("book/**/*.html"))
ANCHORS = [f"pca-figure-{i}" for i in range(1, 8)] + ["pca-table-1", "pca-table-2"]
ANCHORS += [f"sparse-figure-{i}" for i in range(1, 7)]


class Quiet(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *args):
        pass


@functools.cache
def soup(path):
    return BeautifulSoup(path.read_text(), "html.parser")


@pytest.fixture(scope="module")
def visit():
    """Opens a page at a phone's width. Lists script errors, and failed or outside requests."""
    from playwright.sync_api import sync_playwright

    assert PAGES, "there is no built book: run `make book`"
    chromium = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    assert chromium, "Chromium is not on PATH: install it, or set CHROMIUM"
    handler = functools.partial(Quiet, directory=SITE)
    flags = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with (
        http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server,
        sync_playwright() as p,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        home, faults = f"http://127.0.0.1:{server.server_port}/", []
        browser = p.chromium.launch(executable_path=chromium, args=flags)
        page = browser.new_page(viewport={"width": 390, "height": 800})
        page.route(
            lambda url: not url.startswith(home),
            lambda route: (faults.append(route.request.url), route.abort()),
        )
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("response", lambda reply: reply.status < 400 or faults.append(reply.url))

        def open_page(name):
            faults.clear()
            page.goto(home + name)
            page.evaluate("() => window.MathJax?.startup?.promise?.then(() => null)")
            return page, faults

        yield open_page
        server.shutdown()


@pytest.mark.parametrize("name", PAGES)
def test_a_page_is_whole(visit, name):
    page, faults = visit(name)
    assert not faults
    assert page.evaluate("[...document.images].every(i => i.naturalWidth > 0 && i.alt)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert not page.locator("mjx-merror, .math:not(:has(mjx-container)), .stderr").count()
    page.evaluate(
        "document.querySelectorAll('.cell_input, .highlight-bash').forEach(e => e.remove())"
    )
    text = page.locator("article").inner_text()
    assert not re.search(r"Traceback|Warning:|\\frac|\$[^$\n(]+\$|:::|\*\*|<!--|\bnan\b", text)
    source = (SITE / name).read_text()
    assert str(ROOT) not in source and f"{Path.home()}/" not in source

    for link in soup(SITE / name).select("a[href]"):
        url = urlsplit(link["href"])
        if not url.scheme:
            target = ((SITE / name).parent / unquote(url.path)) if url.path else SITE / name
            assert target.is_file(), link
            assert not url.fragment or soup(target.resolve()).find(id=url.fragment), link


@pytest.mark.parametrize("name", ["pca/construction", "sparse/dynamics"])
def test_a_slider_moves_its_picture(visit, name):
    page, faults = visit(f"book/{name}.html")
    seen = []
    for key in ("Home", "ArrowRight", "End"):
        page.locator(".slider input").press(key)
        picture = page.locator(".slider img:visible")
        assert picture.count() == 1
        assert picture.get_attribute("alt").endswith(page.locator(".slider output").inner_text())
        seen.append(picture.screenshot())
    assert len(set(seen)) == 3 and not faults


def test_a_phone_reaches_another_chapter_and_a_section(visit):
    page, faults = visit("book/primer.html")
    page.locator(".primary-toggle:visible").click()
    page.locator("dialog[open]").get_by_role("link", name="The power method").click()
    page.wait_for_url("**/power-method.html")
    page.locator(".secondary-toggle:visible").click()
    page.locator("dialog[open]").get_by_role("link", name="Exercises").click()
    assert page.url.endswith("#exercises") and not faults


def test_folded_code_and_solutions_open(visit):
    page, _ = visit("book/pca/power-method.html")
    for label in ("Show the parameters", "Solution"):
        box = page.locator("details").filter(has_text=label).first
        content = box.locator("pre, p").last
        assert not content.is_visible()
        box.locator("summary").click()
        assert content.is_visible()


def test_there_is_one_search_box():
    assert len(soup(SITE / "book/primer.html").select(".search-button-field")) == 1


def test_search_finds_the_power_method(visit):
    page, _ = visit("search.html?q=power+method")
    assert "power-method" in page.locator("ul.search a").first.get_attribute("href")


@pytest.mark.parametrize("anchor", ANCHORS)
def test_each_figure_and_table_of_the_papers_is_in_the_book_and_on_the_map(anchor):
    assert sum(bool(soup(SITE / name).find(id=anchor)) for name in PAGES) == 1
    assert soup(SITE / "book/figures.html").select(f"article a[href$='#{anchor}']")


def test_the_built_verdicts_are_the_published_ones():
    built, published = (
        {
            claim["id"]: (claim["verdict"], claim["criterion"])
            for claim in json.loads(p.read_bytes())
        }
        for p in (SITE / "claims.json", ROOT / "book/records/claims.json")
    )
    assert built == published
    for series, last in (("S", 11), ("P", 13), ("ST", 8), ("PT", 8), ("B", 1)):
        assert {f"{series}{number}" for number in range(1, last + 1)} <= set(built)
