"""The entries of claims.json: reading them, and putting one into words."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tfpaper import files
from tfpaper.markdown import number, prose, table


def _checked(entries: Any) -> list[dict[str, Any]]:
    return [e | {k: e[k] for k in ("id", "chapter", "verdict", "measured")} for e in entries]


def read(folder: Path) -> list[dict[str, Any]]:
    """The entries of a folder's claims.json, if it has one."""
    return files.read_json(folder / "claims.json", _checked)


def caveats(claim: Mapping[str, Any]) -> str:
    """What must be said beside the verdict of an entry of claims.json."""
    single = claim["measured"].get("seeds") == 1 and claim["verdict"] != "not tested"
    provisional = ["provisional: one seed"] if single else []
    return "; ".join([*provisional, *claim.get("notes", ())])


def verdict(claim: Mapping[str, Any]) -> str:
    """The verdict of an entry of claims.json, with its caveats."""
    return f"{claim['verdict']} ({notes})" if (notes := caveats(claim)) else claim["verdict"]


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
    others = [[k, number(x)] for k, x in named.items() if k.removesuffix(" sd") not in columns]
    by_setting = list(zip(map(prose, labels), *columns.values(), strict=True))
    tables = [table(["Setting", *columns], by_setting)] if columns else []
    return "\n\n".join(tables + ([table(["Measured", "Value"], others)] if others else []))


def basis(claim: Mapping[str, Any]) -> str:
    """All that an entry's verdict rests on: its criterion, seeds, controls and measurements."""
    controls = [f"{name}, *{found}*" for name, found in claim["controls"].items()]
    parts = {
        "Criterion": prose(claim["criterion"]),
        "Evidence": ", ".join(filter(None, [f"scale {claim['scale']}", backing(claim)])),
        "Controls, by the same criterion": "; ".join(controls),
    }
    said = [f"**{title}:** {text}." for title, text in parts.items() if text]
    return "\n\n".join([*said, measurements(claim)])
