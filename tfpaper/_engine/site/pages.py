"""Turning an executed chapter into a page: anchors, captions, stamps, downloads and verdicts."""

import base64
import html
import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

from tfpaper import markdown
from tfpaper._engine.site import badges
from tfpaper.markdown import directive

ASSETS = "_assets"
PROMPTS = {"parameters": "Show the parameters", "injected-parameters": "Show the overrides"}
SOLUTION = {"code_prompt_show": "Solution", "code_prompt_hide": "Hide the solution"}
FORMS = {".png": "PNG", ".svg": "SVG", ".pdf": "PDF", "-column.pdf": "column-width PDF"}
# The kinds of output that a page can show. A library may add its own, for its Jupyter extension.
SHOWN = re.compile(
    r"text/(plain|html|latex|markdown)|image/(png|jpeg|gif|svg\+xml)"
    r"|application/(pdf|javascript|vnd\.jupyter\.widget-view\+json)"
)
VERDICTS = "<!-- verdicts -->"  # the table of a paper's claims, whose rows take the place of boxes
LAYOUT = re.compile(r"\b(Left|Middle|Right):")
ON_PHONES = "On this screen the panels stand in one column, with the left one on top."


@dataclass
class Page:
    """One chapter on its way into the site at `stage`."""

    name: str
    stage: Path
    seconds: float
    claims: list[dict[str, Any]] = field(default_factory=list)
    runs: dict[str, dict[str, Any]] = field(default_factory=dict)
    prose: dict[str, str] = field(default_factory=dict)
    answer: str = ""  # as plain text, where the page gives one for the terminal
    exhibits: dict[str, dict[str, str]] = field(default_factory=dict)  # an `alt`, or a `body`
    appendix: str = ""  # its cells from the one that is tagged so, for another page to show
    _tabled: bool = False
    _checked: bool = False  # whether its prose tells of this very build
    _opening: list[str] = field(default_factory=list)
    _picture: dict[str, Any] = field(default_factory=dict)

    def write(self, notebook: dict[str, Any], source: Path) -> None:
        """Write the page. The outputs of `report.Chapter` become Markdown cells."""
        cells: list[dict[str, Any]] = []
        texts = [cell["source"] for cell in notebook["cells"] if cell["cell_type"] == "markdown"]
        self._tabled = any(VERDICTS in text for text in texts)
        for cell in notebook["cells"]:
            outputs = cell.get("outputs", [])
            ours = [out for out in outputs if "tfpaper" in out.get("metadata", {})]
            cell = {**cell, "metadata": _metadata(cell)}
            if attachments := cell.pop("attachments", None):
                cell["source"] = _with_pictures(cell["source"], attachments)
            if outputs:
                cell["outputs"] = [_shown(x) for x in outputs if not any(x is o for o in ours)]
            cells.append(cell)
            if text := "\n\n".join(filter(None, map(self._render, ours))):
                cells.append(_markdown_cell(text))
        cells = self._without_appendix(cells)
        table = badges.table([x for x in self.claims if not x["entry"]["ours"]], home=True)
        for cell in (cell for cell in cells if cell["cell_type"] == "markdown"):
            cell["source"] = cell["source"].replace(VERDICTS, table)
        download = self._asset(f"{self.name}.ipynb", source.read_bytes(), "Download this chapter")
        cells[1:1] = [_markdown_cell("\n\n".join([*self._opening, self._answer()]))]
        cells.append(_markdown_cell(directive("container", "offer", f"{download} as a notebook.")))
        for index, cell in enumerate(cells):
            cell["id"] = f"cell-{index}"
        page = {**notebook, "cells": cells, "nbformat_minor": 5}
        target = self.stage / "book" / f"{self.name}.ipynb"
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(json.dumps(page))

    def _without_appendix(self, cells: list[dict[str, Any]]) -> list[dict[str, Any]]:
        tagged = ["appendix" in cell["metadata"].get("tags", []) for cell in cells]
        first = tagged.index(True) if any(tagged) else len(cells)
        texts = (cell["source"] for cell in cells[first:] if cell["cell_type"] == "markdown")
        self.appendix = "\n\n".join(texts)
        return cells[:first]

    def _asset(self, file: str, content: bytes, label: str) -> str:
        (self.stage / ASSETS / file).parent.mkdir(parents=True, exist_ok=True)
        (self.stage / ASSETS / file).write_bytes(content)
        return f"{{download}}`{label} </{ASSETS}/{file}>`"

    def _answer(self) -> str:
        listed = [] if self._tabled else self.claims
        items = "\n".join(f"- {badges.headline(claim['entry'])}" for claim in listed)
        if (told := self.prose.get("answer")) and items:
            items = "" if self._checked else f"**The verdicts of this run:**\n\n{items}"
        body = "\n\n".join(filter(None, [told, items]))
        return directive("admonition", "The answer", body, {"class": "answer"}) if body else ""

    def _render(self, output: dict[str, Any]) -> str:
        details, text = output["metadata"]["tfpaper"], output["data"].get("text/markdown", "")
        match details["kind"]:
            case "picture" | "drawing":
                self._picture = {mime: "".join(part) for mime, part in output["data"].items()}
                self._picture["files"] = details.pop("files", {})  # the notebook need not keep them
                return ""
            case "diagram":
                drawn = directive("raw", "html", self._picture["text/html"])
                return directive("container", "exhibit diagram", f"{drawn}\n\n{''.join(text)}")
            case "note":
                box = directive(
                    "admonition", details["title"], details["text"], {"class": "warning"}
                )
                if not details["top"]:
                    return box
                self._opening.append(box)
                return ""
            case "prose":
                self.prose[details["name"]], self._checked = "".join(text), details["checked"]
                self.answer = details.get("plain", self.answer)
                if details["name"] == "answer":
                    return ""
            case "exhibit":
                return self._exhibit(details)
            case "empty":
                return _anchored(details["anchor"], "".join(text))
            case "claim":
                self.claims.append(details)
                return badges.box(details) if details["entry"]["ours"] or not self._tabled else ""
        return "".join(text)

    def _figure(self, anchor: str, alt: str) -> tuple[str, list[str]]:
        """A figure's HTML, and the links to its files."""
        files = {".png": self._picture["image/png"], **self._picture["files"]}
        links = {
            suffix: self._asset(anchor + suffix, base64.b64decode(content), FORMS.get(suffix, ""))
            for suffix, content in files.items()
        }
        shown = picture(anchor, alt, self.name, for_phones="-narrow.png" in files)
        if moving := self._picture.get("text/html"):
            still = f'<div class="still" style="display: none">{shown}</div>'
            shown = f'<div class="interactive">{moving}</div>{still}'
        return directive("raw", "html", shown), [links[suffix] for suffix in FORMS]

    def _exhibit(self, details: dict[str, Any]) -> str:
        anchor = details["anchor"]
        self.exhibits[anchor] = {name: details[name] for name in details.keys() & {"alt", "body"}}
        if "alt" in details:
            figure, links = self._figure(anchor, details["alt"])
            parts = [figure, details["caption"]]
            if "-narrow.png" in self._picture["files"] and LAYOUT.search(details["caption"]):
                parts.append(f'<p class="on-phones" style="display: none">{ON_PHONES}</p>')
            if details["still"]:
                links = [f"{details['still']} ({', '.join(links)})"]
        else:
            links = [self._asset(f"{anchor}.tex", details["tex"].encode(), "LaTeX")]
            parts = [details["caption"], details["body"]]
        links.append(self._asset(f"{anchor}.csv", details["csv"].encode(), "numbers"))
        if details["runs"]:
            self.runs |= {run["key"]: run for run in details["runs"]}
            runs = json.dumps(details["runs"], indent=1).encode()
            links.append(self._asset(f"{anchor}-runs.json", runs, "runs"))
        stamp = (
            f"{details['stamp']}\n\nRerun: {markdown.code(details['command'])}\n\n"
            f"Download: {' · '.join(links)}"
        )
        title = f"{details['stamp_line']} · rerun or download"
        fold = directive("dropdown", title, stamp, {"class-container": "stamp"})
        return _anchored(anchor, "\n\n".join([*parts, fold]))


def picture(anchor: str, alt: str, page: str, *, for_phones: bool = True) -> str:
    """The HTML that shows a figure on a page, which is named as a chapter is."""
    path = html.escape("../" * (page.count("/") + 1) + f"_images/{anchor}")
    phone = f'<source media="screen and (max-width: 600px)" srcset="{path}-narrow.webp">'
    image = f'<img src="{path}.webp" alt="{html.escape(alt)}" style="max-width: 100%">'
    return f"<picture>{phone if for_phones else ''}{image}</picture>"


def _metadata(cell: dict[str, Any]) -> dict[str, Any]:
    """A cell's own metadata, such as a caption, and the words on the button that unfolds it."""
    own = dict(cell["metadata"])
    tags, prompts = own.get("tags", []), {}
    if "hide-input" in tags and "= Chapter(" in cell["source"]:
        prompts = {"code_prompt_show": "Show the imports"}
    for tag in PROMPTS.keys() & tags:
        tags, prompts = ["hide-input"], {"code_prompt_show": PROMPTS[tag]}
    if "solution" in tags:
        tags, prompts = [*tags, "hide-cell"], SOLUTION
    return own | {"tags": tags, "mystnb": prompts | own.get("mystnb", {})}


def _shown(output: dict[str, Any]) -> dict[str, Any]:
    """An output in the forms that a page can show. If it has none, Jupyter Book will say so."""
    forms = {kind: x for kind, x in output.get("data", {}).items() if SHOWN.fullmatch(kind)}
    return {**output, "data": forms} if forms else output


def _with_pictures(text: str, attachments: dict[str, dict[str, str]]) -> str:
    """A Markdown cell with the pictures that were pasted into it as data addresses."""
    for name in sorted(attachments, key=len, reverse=True):
        kind, content = next(iter(attachments[name].items()))
        address = f"data:{kind};base64,{''.join(''.join(content).split())}"
        for spelling in (name, quote(name)):
            text = text.replace(f"attachment:{spelling}", address)
    return text


def _anchored(anchor: str, body: str) -> str:
    return directive("container", "exhibit", body, {"name": anchor})


def _markdown_cell(text: str) -> dict[str, Any]:
    return {"cell_type": "markdown", "metadata": {}, "source": text}
