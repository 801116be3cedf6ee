"""Turning an executed chapter into a page: anchors, captions, stamps, downloads and verdicts."""

import base64
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tfpaper import markdown
from tfpaper.markdown import directive

ASSETS = "_assets"
PROMPTS = {"parameters": "Show the parameters", "injected-parameters": "Show the overrides"}
TONES = {
    "reproduced": "good",
    "holds": "good",
    "partly": "mixed",
    "holds after repair": "mixed",
    "vacuous here": "mixed",
    "not reproduced": "bad",
    "fails as printed": "bad",
}


def _tone(entry: dict[str, Any]) -> str:
    """The colour of a verdict. One with a caveat is neither green nor red."""
    tone = TONES.get(entry["verdict"], "open")
    return "mixed" if tone != "open" and markdown.caveats(entry) else tone


def badge(entry: dict[str, Any]) -> str:
    """A verdict as a coloured label, with its caveats."""
    notes = markdown.prose(markdown.verdict(entry).removeprefix(entry["verdict"]))
    return f'<span class="verdict {_tone(entry)}">{entry["verdict"]}</span>{notes}'


def link(entry: dict[str, Any]) -> str:
    """A claim's id, as a link to its box."""
    return f"[{entry['id']}](#claim-{entry['id'].lower()})"


def headline(entry: dict[str, Any]) -> str:
    """A claim and its verdict in one line."""
    return f"{link(entry)} {markdown.prose(entry['statement'])} {badge(entry)}"


@dataclass
class Page:
    """One chapter on its way into the site at `stage`."""

    name: str
    stage: Path
    seconds: float
    claims: list[dict[str, Any]] = field(default_factory=list)
    runs: dict[str, dict[str, Any]] = field(default_factory=dict)
    _opening: list[str] = field(default_factory=list)
    _answers: list[str] = field(default_factory=list)
    _picture: dict[str, str] = field(default_factory=dict)

    def write(self, notebook: dict[str, Any], source: Path) -> None:
        """Write the page. The outputs of `report.Chapter` become Markdown cells."""
        cells: list[dict[str, Any]] = []
        for cell in notebook["cells"]:
            outputs = cell.get("outputs", [])
            ours = [out for out in outputs if "tfpaper" in out.get("metadata", {})]
            cell = {**cell, "metadata": {"tags": cell["metadata"].get("tags", [])}}
            if ours:
                cell["outputs"] = [out for out in outputs if not any(out is o for o in ours)]
            for tag in PROMPTS.keys() & cell["metadata"]["tags"]:
                prompt = {"code_prompt_show": PROMPTS[tag]}
                cell["metadata"] = {"tags": ["hide-input"], "mystnb": prompt}
            cells.append(cell)
            if text := "\n\n".join(filter(None, map(self._render, ours))):
                cells.append(_markdown_cell(text))
        download = self._asset(source.name, source.read_bytes(), "Download this chapter")
        cells[1:1] = [_markdown_cell("\n\n".join([*self._opening, self._answer()]))]
        cells.append(_markdown_cell(f"{download} as a notebook."))
        for index, cell in enumerate(cells):
            cell["id"] = f"cell-{index}"
        page = {**notebook, "cells": cells, "nbformat_minor": 5}
        target = self.stage / "book" / f"{self.name}.ipynb"
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(json.dumps(page))

    def _asset(self, file: str, content: bytes, label: str) -> str:
        (self.stage / ASSETS).mkdir(exist_ok=True)
        (self.stage / ASSETS / file).write_bytes(content)
        return f"{{download}}`{label} </{ASSETS}/{file}>`"

    def _answer(self) -> str:
        items = "\n".join(f"- {headline(claim['entry'])}" for claim in self.claims)
        body = "\n\n".join(filter(None, [items, *self._answers]))
        return directive("admonition", "The answer", body, {"class": "answer"}) if body else ""

    def _render(self, output: dict[str, Any]) -> str:
        details, text = output["metadata"]["tfpaper"], output["data"].get("text/markdown", "")
        match details["kind"]:
            case "picture":
                self._picture = {mime: "".join(part) for mime, part in output["data"].items()}
                return ""
            case "note":
                box = directive(
                    "admonition", details["title"], details["text"], {"class": "warning"}
                )
                self._opening += [box] * details["top"]
                return "" if details["top"] else box
            case "answer":
                self._answers.append("".join(text))
            case "exhibit":
                return self._exhibit(details)
            case "empty":
                return _anchored(details["anchor"], "".join(text))
            case "claim":
                self.claims.append(details)
                entry = details["entry"]
                options = {
                    "class": f"claim {_tone(entry)}",
                    "name": f"claim-{entry['id'].lower()}",
                }
                title = f"{entry['id']}: {markdown.prose(markdown.verdict(entry))}"
                return directive("admonition", title, details["body"], options)
        return "".join(text)

    def _exhibit(self, details: dict[str, Any]) -> str:
        anchor, links = details["anchor"], []
        if "alt" in details:
            png = base64.b64decode(self._picture["image/png"])
            links.append(self._asset(f"{anchor}.png", png, "picture"))
            options = {"alt": details["alt"], "width": "100%"}
            image = directive("image", f"/{ASSETS}/{anchor}.png", "", options)
            slider = self._picture.get("text/html")
            parts = [directive("raw", "html", slider) if slider else image, details["caption"]]
        else:
            parts = [details["caption"], details["body"]]
        links.append(self._asset(f"{anchor}.csv", details["csv"].encode(), "numbers"))
        if details["runs"]:
            self.runs |= {run["key"]: run for run in details["runs"]}
            runs = json.dumps(details["runs"], indent=1).encode()
            links.append(self._asset(f"{anchor}-runs.json", runs, "runs"))
        stamp = (
            f"{details['stamp']}\n\nDownload the {markdown.listing(links)}. "
            f"Rerun: {markdown.code(details['command'])}"
        )
        return _anchored(anchor, "\n\n".join([*parts, directive("container", "stamp", stamp)]))


def _anchored(anchor: str, body: str) -> str:
    return directive("container", "exhibit", body, {"name": anchor})


def _markdown_cell(text: str) -> dict[str, Any]:
    return {"cell_type": "markdown", "metadata": {}, "source": text}
