"""Small pieces of Markdown, shared by the notebooks and the site."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any


def _fence(text: str, mark: str, least: int) -> str:
    longest = max(map(len, re.findall(f"{mark}+", text)), default=0)
    return mark * max(least, longest + 1)


def code(text: str) -> str:
    """Text as inline code, whatever it holds."""
    fence = _fence(text, "`", 1)
    return f"{fence} {' '.join(text.splitlines())} {fence}"


def block(text: str, language: str = "text") -> str:
    """Text as a block of code, whatever it holds."""
    fence = _fence(text, "`", 3)
    return f"{fence}{language}\n{text}\n{fence}"


def directive(name: str, argument: str, body: str, options: Mapping[str, str] | None = None) -> str:
    """A MyST directive, fenced so that it can hold others."""
    fence = _fence(body, ":", 3)
    lines = "".join(f":{key}: {value}\n" for key, value in (options or {}).items())
    return f"{fence}{{{name}}} {argument}\n{lines}\n{body}\n{fence}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A table whose cells are Markdown."""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(
        "| " + " | ".join(c.replace("|", r"\|") for c in line) + " |" for line in lines
    )


def signed(text: str) -> str:
    """A formatted number with a minus sign, where Python writes a hyphen.

    >>> signed("-0.5"), signed("1e-3")
    ('−0.5', '1e-3')
    """
    return re.sub("^-", "−", text)


def number(value: Any) -> str:
    """A measured value to three significant digits, or more where those would round it to 1.

    >>> number(0.123456), number([0.99987, 1.0]), number(20000), number(3.2e-7), number(None)
    ('0.123', '0.9999, 1', '20,000', '3.2e-7', 'none')
    """
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return ", ".join(map(number, value))
    if value is None or not math.isfinite(value):
        return "none"
    if 1000 <= abs(value) < 1e7:
        return signed(f"{value:,.0f}")
    digits = next((n for n in range(3, 7) if f"{value:.{n}g}" != "1"), 3)
    return signed(re.sub(r"e\+?(-?)0?", r"e\1", f"{value:.{digits}g}"))


def rounded(value: float) -> str:
    """A number to the two significant digits that a sentence needs.

    >>> rounded(2.625e-14), rounded(-0.104)
    ('2.6e-14', '−0.1')
    """
    return number(float(f"{value:.2g}"))


def bounded(numbers: Sequence[float]) -> list[str]:
    """A value and the ends of its interval, each to the digits that the interval fixes.

    >>> bounded([0.97, 0.9581, 0.9819]), bounded([0.97])
    (['0.970', '0.958', '0.982'], ['0.97'])
    """
    if not 1e-6 < (width := max(numbers) - min(numbers)) < 1e3:
        return list(map(number, numbers))
    decimals = max(0, 1 - math.floor(math.log10(width / 2)))
    return [signed(f"{x:z.{decimals}f}") for x in numbers]


def cell(value: Any) -> str:
    """Any value of a table as plain text. Four digits, as in a year, get no separator.

    >>> [cell(value) for value in (2024, 20000, True, 0.12345, None, datetime(2024, 5, 1))]
    ['2024', '20,000', 'True', '0.123', '', '2024-05-01']
    """
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return ", ".join(map(cell, value))
    if value is None:
        return ""
    if isinstance(value, datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    if 1000 <= abs(value) < 10_000:
        return signed(f"{value:.0f}")
    return signed(f"{value:,}") if isinstance(value, int) else number(value)


def literal(text: str) -> str:
    r"""Plain text as Markdown that shows just that text, on one line of the source.

    >>> print(literal("<a_b>\n$5"))
    \<a\_b\><br>\$5
    """
    escaped = re.sub(r"[\\`*_{}\[\]<>$&~^#!]", r"\\\g<0>", text)
    return "<br>".join(escaped.splitlines())


def listing(values: Iterable[Any]) -> str:
    """Numbers or words in a sentence. If all are alike, it is said once.

    >>> listing([0.5, 0.5]), listing([1, 2, 3]), listing(["a", "b"])
    ('0.5', '1, 2 and 3', 'a and b')
    """
    *first, last = [value if isinstance(value, str) else number(value) for value in values]
    return f"{', '.join(first)} and {last}" if set(first) - {last} else last


def prose(text: str) -> str:
    r"""A plain sentence as Markdown that shows just that sentence, but with its powers raised.

    >>> print(prose("j* < n^(1/2)"))
    j\* \< n<sup>1/2</sup>
    """
    return re.sub(r"\\\^\(([^()]*)\)", r"<sup>\1</sup>", literal(" ".join(text.splitlines())))
