"""The built site as one PDF, printed by Chromium."""

import os
import shutil
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import urldefrag, urljoin

from bs4 import BeautifulSoup

from tfpaper.errors import TfpaperError

NAME = "tfpaper.pdf"
BROWSERS = ("chromium", "chromium-browser", "google-chrome", "chrome", "msedge")
FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
FOLDED_CODE = ".tag_hide-input details, .tag_hide-input:not(:has(.cell_output)), .hide .expanded"
FOR_SCREENS = f"{FOLDED_CODE}, .interactive, .headerlink"
FOOTER = '<div style="font-size: 8pt; width: 100%; text-align: center" class="pageNumber"></div>'


def browser() -> str:
    """The program that prints. Its absence is an error, which should come before a long build."""
    if not (find_spec("playwright") and find_spec("pypdf")):
        raise TfpaperError('--pdf needs the extra "pdf": pip install ".[pdf]"')
    names = [os.environ["CHROMIUM"]] if os.environ.get("CHROMIUM") else BROWSERS
    if found := next(filter(None, map(shutil.which, names)), None):
        return found
    raise TfpaperError("--pdf needs Chromium, Chrome or Edge: put it on PATH, or set CHROMIUM")


def _read(url: str, site: Path) -> Any:
    return BeautifulSoup((site / url).read_bytes(), "html.parser")


def _anchor(url: str) -> str:
    page, fragment = urldefrag(url)
    return f"{page.removesuffix('.html').replace('/', '-')}--{fragment}"


def _chapter(url: str, site: Path) -> Any:
    """A page's article, with names that are its own and links that stay within the one file."""
    article = _read(url, site).article
    for element in article.select(f"{FOR_SCREENS}, .stamp p:has(a.download), .offer"):
        element.extract()
    for element in article.select("[id]"):
        element["id"] = _anchor(f"{url}#{element['id']}")
    for link in article.select("a[href]:not([href*='://'])"):
        link["href"] = f"#{_anchor(urljoin(url, link['href']))}"
    for picture in article.select("img[src]"):
        picture["src"] = (site / urljoin(url, picture["src"])).as_uri()
    for element in article.select("source"):
        element.extract()
    for element in article.select("details"):
        element["open"] = ""
    article["id"] = _anchor(url)
    return article


def _whole_book(site: Path) -> Any:
    front = "book/index.html"
    book = _read(front, site)
    contents = book.select_one("nav.bd-links .bd-toc-item").extract()
    urls = {link: urljoin(front, link["href"]).rstrip("#") for link in contents.select("a")}
    for link, url in urls.items():
        link["href"] = f"#{_anchor(url)}"
    chapters = [_chapter(url, site) for url in dict.fromkeys([front, *urls.values()])]
    title = BeautifulSoup("<h1></h1><h2>Contents</h2>", "html.parser")
    title.select("h1")[0].append(book.title.get_text().partition(" — ")[0])
    contents.attrs = {"class": "contents-page"}
    contents.insert(0, title)
    book.body.clear()
    book.body.append(main := book.new_tag("main", attrs={"class": "bd-content whole-book"}))
    main.extend([contents, *chapters])
    for script in book.select("script:not([src*='mathjax'])"):
        if "MathJax" not in script.get_text():
            script.extract()
    book.html["data-theme"] = "light"
    return book


def write(site: Path) -> None:
    """Print the pages in the order of the menu, twice: the first time finds their numbers."""
    from playwright.sync_api import Error, sync_playwright
    from pypdf import PdfReader

    (source := site / "book" / ".whole.html").write_text(str(_whole_book(site)), "utf-8")
    layout: dict[str, Any] = {"prefer_css_page_size": True, "print_background": True}
    footer: dict[str, Any] = {
        "display_header_footer": True,
        "header_template": "<p>",
        "footer_template": FOOTER,
    }
    try:
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=browser(), args=FLAGS).new_page()
            page.emulate_media(media="print")
            page.goto(source.as_uri(), timeout=300_000)
            page.evaluate(
                "() => window.MathJax?.startup?.promise?.then(() => document.fonts.ready)"
            )
            page.pdf(path=site / NAME, **layout)
            draft = PdfReader(site / NAME)
            numbers = {
                name.lstrip("/"): (draft.get_destination_page_number(place) or 0) + 1
                for name, place in draft.named_destinations.items()
            }
            page.eval_on_selector_all(
                ".contents-page a",
                "(links, numbers) => links.forEach(a => a.dataset.page = numbers[a.hash.slice(1)])",
                numbers,
            )
            page.pdf(path=site / NAME, outline=True, tagged=True, **layout, **footer)
    except Error as error:
        raise TfpaperError(f"the browser could not print the book: {error.message}") from error
    source.unlink()
