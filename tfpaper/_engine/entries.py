"""The entries of claims.json: reading them, and putting one into words."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tfpaper._engine import files
from tfpaper.markdown import number, prose, table

ANSWERS = {
    "reproduced": "yes",
    "holds": "yes",
    "partly": "in part",
    "holds after repair": "in part",
    "not reproduced": "no",
    "fails as printed": "no",
}


def _checked(entries: Any) -> list[dict[str, Any]]:
    return [e | {k: e[k] for k in ("id", "chapter", "verdict", "measured")} for e in entries]


def read(folder: Path) -> list[dict[str, Any]]:
    """The entries of a folder's claims.json, if it has one."""
    return files.read_json(folder / "claims.json", _checked)


def provisional(claim: Mapping[str, Any]) -> bool:
    """Whether a verdict rests on one seed."""
    return claim["measured"].get("seeds") == 1 and claim["verdict"] != "not tested"


def word(claim: Mapping[str, Any]) -> str:
    """A verdict as pages give it. The book's own claims are questions, and get a yes or a no."""
    said: str = claim["verdict"]
    said = ANSWERS.get(said, said) if claim.get("ours") else said
    return f"{said}, provisional" if provisional(claim) else said


def verdict(claim: Mapping[str, Any]) -> str:
    """The verdict of an entry of claims.json, as the terminal gives it."""
    return f"{claim['verdict']} (provisional: one seed)" if provisional(claim) else claim["verdict"]


def backing(claim: Mapping[str, Any]) -> str:
    """An entry's seeds and support, where it has them.

    >>> backing({"seeds": 3, "support": 0.799}), backing({"seeds": 1, "support": None})
    ('3 seeds, support 79%', '1 seed')
    """
    seeds, support = claim["seeds"], claim["support"]
    parts = [f"{seeds} {'seeds' if seeds > 1 else 'seed'}"] if seeds else []
    return ", ".join(parts + ([] if support is None else [f"support {int(100 * support + 1e-9)}%"]))


def measurements(claim: Mapping[str, Any]) -> str:
    """An entry's measured numbers as tables: one with a row for each setting, and the rest."""
    named = {name.replace("_", " "): x for name, x in claim["measured"].items() if name != "seeds"}
    labels, columns = claim.get("rows", ()), {}
    for name, values in named.items():
        if labels and isinstance(values, list) and not name.endswith(" sd"):
            spread = [
                f" ± {x:.2g}" if x else "" for x in named.get(f"{name} sd", [0] * len(labels))
            ]
            columns[name] = [number(x) + sd for x, sd in zip(values, spread, strict=True)]
    others = [
        [prose(k), number(x)] for k, x in named.items() if k.removesuffix(" sd") not in columns
    ]
    by_setting = list(zip(map(prose, labels), *columns.values(), strict=True))
    tables = [table(["Setting", *map(prose, columns)], by_setting)] if columns else []
    return "\n\n".join(tables + ([table(["Measured", "Value"], others)] if others else []))


def basis(claim: Mapping[str, Any]) -> str:
    """All that a verdict rests on: its notes, criterion, seeds, controls and measurements."""
    controls = [f"{prose(name)}, *{found}*" for name, found in claim["controls"].items()]
    parts = {
        "Criterion": prose(claim["criterion"]),
        "Evidence": ", ".join(filter(None, [f"scale {claim['scale']}", backing(claim)])),
        "Controls, by the same criterion": "; ".join(controls),
    }
    said = [f"**{title}:** {text}." for title, text in parts.items() if text]
    return "\n\n".join([*map(prose, claim["notes"]), *said, measurements(claim)])
