"""The built book, and a browser to read it in. Run `make book` first."""

import contextlib
import functools
import http.server
import os
import shutil
import threading

import pytest
from bs4 import BeautifulSoup
from conftest import ROOT
from playwright.sync_api import sync_playwright

SITE = ROOT / "_build/html"
PAGES = sorted(path.relative_to(SITE).as_posix() for path in SITE.glob("book/**/*.html"))
SCROLLED = """[...document.querySelectorAll('article *')]
    .filter(e => e.checkVisibility() && e.scrollWidth > e.clientWidth + 2)
    .filter(e => /auto|scroll/.test(getComputedStyle(e).overflowX)).map(e => e.textContent)"""


class Quiet(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *args):
        pass


@contextlib.contextmanager
def served():
    """The address of the built book, on this machine."""
    assert PAGES, "there is no built book: run `make book`"
    handler = functools.partial(Quiet, directory=SITE)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@functools.cache
def soup(path):
    return BeautifulSoup(path.read_text(), "html.parser")


@pytest.fixture(scope="module")
def visit():
    """Opens a page at a phone's width. Lists script errors, and failed or outside requests."""
    chromium = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    assert chromium, "Chromium is not on PATH: install it, or set CHROMIUM"
    flags = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with served() as home, sync_playwright() as p:
        faults = []
        browser = p.chromium.launch(executable_path=chromium, args=flags)
        page = browser.new_page(viewport={"width": 390, "height": 800}, has_touch=True)
        page.route(
            lambda url: not url.startswith((home, "file:", "blob:")),
            lambda route: (faults.append(route.request.url), route.abort()),
        )
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("response", lambda reply: reply.status < 400 or faults.append(reply.url))

        def open_page(name):
            faults.clear()
            page.goto(name if name.startswith("file:") else home + name)
            page.evaluate("() => window.MathJax?.startup?.promise?.then(() => fit())")
            return page, faults

        yield open_page
