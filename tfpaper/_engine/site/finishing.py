"""What a built site gets that Sphinx does not give it. `book.js` makes use of the last two."""

import base64
import html
import json
import re
from pathlib import Path

from PIL import Image
from pylatexenc.latex2text import LatexNodes2Text

INLINE_MATH = re.compile(r'<span class="math notranslate nohighlight">\\\((.*?)\\\)</span>', re.S)
WEBP_SIDE = 16383  # the most pixels that the format allows
STATEMENT = re.compile(r"(?:Lemma|Theorem|Proposition|Corollary|Definition|Remark) [\w.]*\d")
# It weighs 1.5 MB, and only redraws as SVG the icons that the theme's font has already.
ICON_SCRIPT = re.compile(r"<script[^>]*scripts/fontawesome\.js[^>]*></script>")


def plain(tex: str) -> str:
    r"""A formula as plain text.

    >>> plain(r"\lambda_1 \le \|X^\top v\|")
    'λ_1 ≤‖X^⊤ v‖'
    """
    return str(LatexNodes2Text().latex_to_text(tex.replace(r"\|", "‖").replace(r"\top", "⊤")))


def _index_statements(site: Path) -> None:
    """Let a search find "Lemma C.9" on each page that has it. Sphinx would split it at the dot."""
    script = site / "searchindex.js"
    index = json.loads(script.read_text("utf-8").removeprefix("Search.setIndex(")[:-1])
    for number, name in enumerate(index["docnames"]):
        for statement in set(STATEMENT.findall((site / f"{name}.html").read_text("utf-8"))):
            index["indexentries"].setdefault(statement.lower(), []).append([number, "", True])
    script.write_text(f"Search.setIndex({json.dumps(index)})", "utf-8")


def finish(site: Path, assets: Path) -> None:
    """Add the pictures, formulas as text for search results, and downloads that work offline."""
    (site / "_images").mkdir(exist_ok=True)
    for picture in assets.glob("*.png"):
        with Image.open(picture) as image:  # a page shows the same pixels, at half of the bytes
            image.thumbnail((WEBP_SIDE, WEBP_SIDE))
            image.save(site / "_images" / f"{picture.stem}.webp", lossless=True)
    _index_statements(site)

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
