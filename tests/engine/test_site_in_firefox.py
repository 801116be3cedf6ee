"""The built book's main checks again, in an installed Firefox, which Playwright cannot drive."""

import os
import shutil

import pytest
from built import PAGES, SCROLLED, SITE, served, soup
from marionette_driver import Wait
from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette

pytestmark = pytest.mark.site
SCRIPT_ERRORS = """
    const all = Services.console.getMessageArray();
    Services.console.reset();
    return all.map(String).filter(said => said.startsWith('[JavaScript Error'))
"""


class Reader:
    """Firefox in a window as narrow as it allows, which gets the phone's layout."""

    def __init__(self, driver, home):
        self.driver, self.home = driver, home

    def value(self, expression):
        return self.driver.execute_script(f"return {expression}", sandbox=None)

    def wait_for(self, expression):
        Wait(self.driver, timeout=30).until(lambda _: self.value(expression), message=expression)

    def open(self, name):
        self.errors()
        self.driver.navigate(self.home + name)
        self.value("window.MathJax?.startup?.promise?.then(() => fit())")

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def errors(self):
        with self.driver.using_context("chrome"):
            return [said for said in self.driver.execute_script(SCRIPT_ERRORS) if self.home in said]


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    program = shutil.which(os.environ.get("FIREFOX", "firefox-esr")) or shutil.which("firefox")
    assert program, "Firefox is not on PATH: install it, or set FIREFOX"
    log = str(tmp_path_factory.mktemp("firefox") / "log")
    driver = Marionette(bin=program, port=0, headless=True, gecko_log=log)
    try:
        driver.start_session()
        driver.set_window_rect(width=390, height=900)
        with served() as home:
            yield Reader(driver, home)
    finally:
        driver.cleanup()
        driver.instance.close(clean=True)


def test_an_error_in_a_script_is_seen(reader):
    reader.open("book/primer.html")
    reader.value("document.querySelectorAll = null, dispatchEvent(new Event('resize'))")
    assert "TypeError" in Wait(reader.driver, timeout=30).until(lambda _: reader.errors())[0]


@pytest.mark.parametrize("name", PAGES)
def test_a_page_is_whole(reader, name):
    reader.open(name)
    assert reader.value("[...document.images].every(image => image.naturalWidth > 0)")
    assert reader.value("document.documentElement.scrollWidth <= innerWidth && innerWidth < 600")
    assert not reader.value("document.querySelector('mjx-merror, .math:not(:has(mjx-container))')")
    assert reader.value(SCROLLED) == [] and reader.errors() == []


@pytest.mark.parametrize(
    "name", [name for name in PAGES if soup(SITE / name).select(".live, .slider")]
)
def test_each_slider_moves_its_figure_and_agrees_with_it_after_back(reader, name):
    state = """[...document.querySelectorAll('article input[type=range]')]
        .map(e => [e.value, e.closest('.live, .slider').innerText])"""
    reader.open(name)
    at_first = reader.value(state)
    for slider in reader.driver.find_elements("css selector", "article input[type=range]"):
        reader.driver.execute_script("arguments[0].focus()", [slider])
        reader.driver.actions.sequence("key", "keys").send_keys(Keys.END).perform()
    moved = reader.value(state)
    assert all(old[1] != new[1] for old, new in zip(at_first, moved, strict=True))
    assert reader.errors() == []
    reader.open("book/guide/data.html")
    reader.driver.go_back()
    assert reader.value(state) in (at_first, moved)


def test_the_header_works_and_leaves_the_page_where_it_was(reader):
    reader.open("book/primer.html")
    reader.value("scrollTo({top: 1500, behavior: 'instant'})")
    for name in ("primary-toggle", "secondary-toggle", "search-button", "theme-switch-button"):
        reader.find(f".bd-header-article .{name}").click()
        if name != "theme-switch-button":
            reader.wait_for("document.querySelector('dialog[open]')")
            reader.driver.actions.sequence("key", "keys").send_keys(Keys.ESCAPE).perform()
        reader.wait_for(f"document.activeElement.matches('.{name}')")
        assert reader.value("new Promise(done => setTimeout(() => done(scrollY), 200))") == 1500
    assert reader.value("document.documentElement.dataset.theme") == "dark"
    reader.value("localStorage.clear()")


def test_a_search_leads_to_a_table(reader):
    reader.open("search.html?q=Table+1")
    reader.wait_for("document.querySelector('ul.search .context')")
    reader.find("ul.search a").click()
    reader.wait_for(
        "Math.abs(document.querySelector('#pca-table-1')?.getBoundingClientRect().top) < 200"
    )
