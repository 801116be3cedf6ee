"""A table in the forms that a reader takes away: plain text, CSV and LaTeX."""

import math
import re
import string
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from pylatexenc.latexencode import RULE_REGEX, UnicodeToLatexConversionRule, UnicodeToLatexEncoder

from tfpaper import markdown

COLUMN, PAGE = 229, 344  # the points in one of two columns, and in an article's line
GAP = 12  # between two columns of a table
# The most points that a character takes in LaTeX's usual font. Any other may take WIDEST.
POINTS = {
    **dict.fromkeys(string.ascii_uppercase.replace("W", "") + "+=±−", 7.9),
    **dict.fromkeys(string.ascii_lowercase, 5.6),
    **dict.fromkeys(string.digits + "acegoz", 5.0),
    **dict.fromkeys("frst()I", 4.0),
    **dict.fromkeys(" \xa0ijl.,:;[]|", 3.4),
    **dict.fromkeys("mwM%", 9.2),
}
WIDEST = 10.3
LONG_WORD = re.compile(r"[^ ]{15}(?=[^ ])")  # two such pieces always fit a line
BREAK = "\u200b"  # where a word may be broken
TINY, SMALL = 1e-4, 1e-2
PACKAGES = "amssymb,booktabs,tabularx"
ACCENTS = {"\u0302": "hat", "\u0303": "tilde", "\u0304": "bar", "\u0307": "dot", "\u20d7": "vec"}
SYMBOLS = {"|": "|", "‖": r"\|", "⊤": r"\top", "∗": r"\ast", "⟂": r"\perp"}
FORMS = {"<super>": "textsuperscript", "<sub>": "textsubscript"}
NUMBER = re.compile(r"[-−+]?[\d∞][-+\d.,e%]*")
Columns = Sequence[Sequence[str]]  # each with its header first


def _with_index(frame: pd.DataFrame) -> pd.DataFrame:
    """A table with its index among the columns, unless that only counts the rows."""
    counts = pd.api.types.is_integer_dtype(frame.index) and frame.index.name is None
    return frame if counts else frame.reset_index(allow_duplicates=True)


def csv(frame: pd.DataFrame) -> str:
    """A table in full precision."""
    return str(_with_index(frame).to_csv(index=False, lineterminator="\n"))


def _measured(value: Any) -> bool:
    return isinstance(value, float) and math.isfinite(value)


def _decimals(sizes: Iterable[float]) -> int:
    """The most that any of these numbers needs."""
    usual = (Decimal(markdown.number(size).replace(",", "")) for size in sizes)
    return max([0, *(-int(x.as_tuple().exponent) for x in usual)])


def _formats(columns: Sequence[Sequence[Any]]) -> list[str]:
    """The format of each column's measured numbers, or "" for whole ones.

    Columns within ±1 share their decimals. If a value is tiny, each column with small values has
    powers of ten.

    >>> _formats([[0.999994], [0.5, 1.0], [12.5], [2.0]]), _formats([[3e-9], [0.002], [0.25]])
    ([',.5f', ',.5f', ',.1f', ''], ['.2e', '.2e', ',.2f'])
    """
    sizes = [[abs(x) for x in column if _measured(x) and x] for column in columns]
    tiny = any(x < TINY for own in sizes for x in own)

    def has_powers(own: list[float]) -> bool:
        return tiny and any(x < SMALL for x in own)

    def within_one(own: list[float]) -> bool:
        return all(round(x, 6) <= 1 for x in own)

    shared = _decimals(x for own in sizes if within_one(own) and not has_powers(own) for x in own)

    def form(own: list[float]) -> str:
        decimals = shared if within_one(own) else _decimals(own)
        return ".2e" if has_powers(own) else f",.{decimals}f" if decimals else ""

    return list(map(form, sizes))


def _text(value: Any, form: str) -> str:
    if not (form and _measured(value)):
        return markdown.cell(value)
    if form.endswith("e"):
        return markdown.signed(format(Decimal(value), form)) if value else "0"
    return markdown.signed(format(value, f"z{form}"))


def as_text(frame: pd.DataFrame) -> list[list[str]]:
    """A table's header and rows as plain text. An index holds settings, and shares no format."""
    width, frame = len(frame.columns), _with_index(frame)
    names = (name if isinstance(name, tuple) else [name] for name in frame.columns)
    header = [" ".join(map(str, parts)).strip() for parts in names]
    columns = frame.astype(object).where(frame.notna(), None).to_numpy().T
    index, body = np.split(columns, [len(columns) - width])
    forms = [*(_formats([level])[0] for level in index), *_formats(list(body))]
    return [header, *(list(map(_text, row, forms)) for row in columns.T)]


def _accented(match: re.Match[str]) -> str:
    letter = match[1] if match[1].isascii() else _tex(match[1])
    return rf"\ensuremath{{\{ACCENTS[match[2]]}{{{letter}}}}}"


def _unknown(character: str) -> str:
    """A raised or lowered letter, or else the character's name: pdflatex would stop at it."""
    form, _, _ = unicodedata.decomposition(character).partition(" ")
    if (plain := unicodedata.normalize("NFKC", character)) == character:
        return f"[U+{ord(character):04X}]"
    return rf"\{FORMS[form]}{{{_tex(plain)}}}" if form in FORMS else _tex(plain)


def _tex(text: str) -> str:
    r"""Plain text as LaTeX, in ASCII.

    >>> print(_tex("x̄ᵀ -1"))
    \ensuremath{\bar{x}}\textsuperscript{T} \ensuremath{-}1
    """
    ours = [
        (re.compile(rf"(\w)([{''.join(ACCENTS)}])"), _accented),
        (re.compile(f"[{''.join(SYMBOLS)}]"), lambda m: rf"\ensuremath{{{SYMBOLS[m[0]]}}}"),
        (re.compile(r"(?<![\w-])-(?=\d)"), lambda _: r"\ensuremath{-}"),
        (re.compile(BREAK), lambda _: r"\allowbreak{}"),
    ]
    encoder = UnicodeToLatexEncoder(
        conversion_rules=[UnicodeToLatexConversionRule(RULE_REGEX, ours), "defaults"],
        replacement_latex_protection="braces",
        unknown_char_policy=_unknown,
        unknown_char_warning=False,
    )
    return str(encoder.unicode_to_latex(text))


def _points(text: str) -> int:
    return max(1, math.ceil(sum(POINTS.get(character, WIDEST) for character in text)))


def _widths(columns: Columns, room: int) -> list[int] | None:
    """Columns wrap, the widest first and never within a word, until they fit. None if none do."""
    whole = [max(map(_points, column)) for column in columns]
    words = [max(map(_points, re.split(f"[ {BREAK}]", " ".join(column)))) for column in columns]
    for most in range(room, -1, -1):
        widths = [min(full, max(word, most)) for full, word in zip(whole, words, strict=True)]
        if sum(widths) + GAP * (len(columns) - 1) <= room:
            return widths
    return None


def _pieces(columns: Columns) -> list[tuple[Columns, list[int]]]:
    """The fewest like tables that fit a line, with their widths. Each repeats the first column.

    Only where not even two columns fit are long words broken.
    """
    first, *rest = columns
    for count in range(1, max(1, len(rest)) + 1):
        ends = [math.ceil(len(rest) * number / count) for number in range(count + 1)]
        pieces: list[Columns] = [[first, *rest[start:end]] for start, end in pairwise(ends)]
        fitting = [(piece, widths) for piece in pieces if (widths := _widths(piece, PAGE))]
        if len(fitting) == count:
            return fitting
    return _pieces([[LONG_WORD.sub(rf"\g<0>{BREAK}", x) for x in column] for column in columns])


def _tabular(columns: Columns, widths: Sequence[int]) -> str:
    right = [all(NUMBER.fullmatch(cell) for cell in filter(None, own[1:])) for own in columns]
    if widths == [max(map(_points, column)) for column in columns]:
        name, types = "tabular", "".join("r" if numbers else "l" for numbers in right)
    else:
        name = "tabularx"
        types = "".join(
            rf">{{\hsize={math.floor(1e4 * len(widths) * width / sum(widths)) / 1e4}\hsize"
            rf"\ragged{'left' if numbers else 'right'}\arraybackslash}}X"
            for width, numbers in zip(widths, right, strict=True)
        )
    line = r"{\linewidth}" * (name == "tabularx")
    # After the line before, a first [ or * would be read as an option.
    top, *body = ("{}" + " & ".join(map(_tex, row)) + r" \\" for row in zip(*columns, strict=True))
    begin = rf"\noindent\begin{{{name}}}{line}{{@{{}}{types}@{{}}}}"
    return "\n".join(
        [begin, r"\toprule", top, r"\midrule", *body, r"\bottomrule", rf"\end{{{name}}}"]
    )


def latex(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    r"""A table of plain text as LaTeX, in the paper's font size. It wraps, or is cut, to fit.

    >>> print(latex(["|cos|", "a_b"], [["1 ± 2", "5%"]]).splitlines()[5])
    {}1~\ensuremath{\pm}~2 & 5\% \\
    """
    columns = [
        [" ".join(cell.split()).replace(" ± ", "\xa0±\xa0") for cell in column]
        for column in zip(header, *rows, strict=True)
    ]
    needs = rf"% needs \usepackage{{{PACKAGES}}}"
    if widths := _widths(columns, COLUMN):
        return f"{needs}\n{_tabular(columns, widths)}\n"
    parts = "\n\n\\medskip\n".join(_tabular(*piece) for piece in _pieces(columns))
    return f"{needs}, and table* in two columns\n{parts}\n"
