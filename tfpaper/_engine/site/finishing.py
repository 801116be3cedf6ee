"""What a built site gets that Sphinx does not give it. `book.js` makes use of the last two."""

import base64
import html
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from bs4 import BeautifulSoup
from PIL import Image
from pylatexenc.latex2text import LatexNodes2Text

INLINE_MATH = re.compile(r'<span class="math notranslate nohighlight">\\\((.*?)\\\)</span>', re.S)
WEBP_SIDE = 16383  # the most pixels that the format allows
STATEMENTS = "Lemma|Theorem|Proposition|Corollary|Definition|Remark|Assumption|Algorithm"
NUMBERED = re.compile(rf"(?:{STATEMENTS}|Figure|Table) [\w.]*\d")
# It weighs 1.5 MB, and only redraws as SVG the icons that the theme's font has already.
ICON_SCRIPT = re.compile(r"<script[^>]*scripts/fontawesome\.js[^>]*></script>")


def plain(tex: str) -> str:
    r"""A formula as plain text.

    >>> plain(r"\lambda_1 \le \|X^\top v\|")
    'λ_1 ≤‖X^⊤ v‖'
    """
    return str(LatexNodes2Text().latex_to_text(tex.replace(r"\|", "‖").replace(r"\top", "⊤")))


def _labels(page: BeautifulSoup) -> Iterator[tuple[str, str]]:
    """Each label on a page, such as its title, "Table 1", "Lemma C.9" or "P6", with its anchor.

    A label that the page only mentions ends in a space. Sphinx scores an entry by the share of it
    that the query covers, so the page that holds the thing itself comes first.
    """
    held = {str(box["id"]).removeprefix("claim-"): box["id"] for box in page.select(".claim[id]")}
    for caption in page.select(".exhibit[id] > p > strong:first-child"):
        if (label := NUMBERED.match(caption.text)) and (exhibit := caption.find_parent(id=True)):
            held[label[0].lower()] = exhibit["id"]
    for whole in page.select("article section[id]:has(> h1)"):  # or any heading would score alike
        held[whole.select("h1")[0].text.rstrip("#").partition(" (")[0].lower()] = whole["id"]
    mentioned: dict[str, str] = {}
    for text in (page.article or page).find_all(string=NUMBERED):
        section = text.find_parent("section", id=True)
        for name in map(str.lower, NUMBERED.findall(text)):
            mentioned.setdefault(name, str(section["id"]) if section else "")
    for name, anchor in mentioned.items():
        if page.find(id=(own := re.sub(r"\W", "-", name))):
            held.setdefault(name, own)
        elif name not in held:
            yield f"{name} ", anchor
    yield from ((name, str(anchor)) for name, anchor in held.items())


def _extend_index(site: Path, papers: Mapping[str, str]) -> None:
    """Let a search go straight to a label, and say which paper each page belongs to.

    Sphinx would drop a label's number, or split it at the dot.
    """
    script = site / "searchindex.js"
    index = json.loads(script.read_text("utf-8").removeprefix("Search.setIndex(")[:-1])
    for number, name in enumerate(index["docnames"]):
        page = BeautifulSoup((site / f"{name}.html").read_text("utf-8"), "html.parser")
        for label, anchor in _labels(page):
            index["indexentries"].setdefault(label, []).append([number, anchor, True])
    index["papers"] = {
        name: html.escape(paper)
        for name in index["docnames"]
        for folder, paper in papers.items()
        if name.startswith(f"book/{folder}/")
    }
    script.write_text(f"Search.setIndex({json.dumps(index)})", "utf-8")


def finish(site: Path, assets: Path, papers: Mapping[str, str]) -> None:
    """Add the pictures, what a search needs, and downloads that work offline.

    `papers` are the papers' names, by the folder of their chapters.
    """
    (site / "_images").mkdir(exist_ok=True)
    for picture in assets.glob("*.png"):
        with Image.open(picture) as image:  # a page shows the same pixels, at half of the bytes
            image.thumbnail((WEBP_SIDE, WEBP_SIDE))
            image.save(site / "_images" / f"{picture.stem}.webp", lossless=True)
    _extend_index(site, papers)

    def with_text(formula: re.Match[str]) -> str:
        text = html.escape(plain(html.unescape(formula[1])))
        return formula[0].replace("<span", f'<span data-plain="{text}"', 1)

    for page in [*site.glob("*.html"), *site.glob("book/**/*.html")]:
        text = ICON_SCRIPT.sub("", page.read_text("utf-8"))
        page.write_text(INLINE_MATH.sub(with_text, text), "utf-8")
    # From file://, a browser would open these and not save them. A page can read only scripts.
    for file in [path for path in site.glob("_downloads/*/*") if path.suffix != ".whl"]:
        content = base64.b64encode(file.read_bytes()).decode()
        Path(f"{file}.js").write_text(f'document.currentScript.save("{content}");')
