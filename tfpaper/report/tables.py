"""A table in the forms that a reader takes away: plain text, CSV and LaTeX."""

import math
import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import pandas as pd
from pylatexenc.latexencode import RULE_REGEX, UnicodeToLatexConversionRule, UnicodeToLatexEncoder

from tfpaper import markdown

COLUMN, PAGE = 46, 66  # about how many characters fit one of two columns, and an article's line
GAP = 2.4  # between two columns of a table, in characters
MOST_DECIMALS = 5
PACKAGES = "amssymb,booktabs,tabularx"
ACCENTS = {"\u0302": "hat", "\u0303": "tilde", "\u0304": "bar", "\u0307": "dot", "\u20d7": "vec"}
SYMBOLS = {"|": "|", "‖": r"\|", "⊤": r"\top", "∗": r"\ast", "⟂": r"\perp"}
FORMS = {"<super>": "textsuperscript", "<sub>": "textsubscript"}
NUMBER = re.compile(r"[-−+]?[\d∞][-+\d.,e%]*")


def _with_index(frame: pd.DataFrame) -> pd.DataFrame:
    """A table with its index among the columns, unless that only counts the rows."""
    counts = pd.api.types.is_integer_dtype(frame.index) and frame.index.name is None
    return frame if counts else frame.reset_index(allow_duplicates=True)


def csv(frame: pd.DataFrame) -> str:
    """A table in full precision."""
    return str(_with_index(frame).to_csv(index=False, lineterminator="\n"))


def _even(column: Sequence[Any]) -> list[str]:
    """A column as text, with as many decimals in each measured number as any of them needs.

    >>> _even([0.976, 0.97, 1.0, None]), _even([3e-9, 0.5, 0.0]), _even([2.0, 20000.0])
    (['0.976', '0.970', '1.000', ''], ['3.00e-9', '5.00e-1', '0'], ['2', '20,000'])
    """

    def measured(value: Any) -> bool:
        return isinstance(value, float) and math.isfinite(value)

    usual = [Decimal(markdown.number(abs(x)).replace(",", "")) for x in column if measured(x)]
    decimals = max((-int(x.as_tuple().exponent) for x in usual), default=0)
    near_one = all(x >= 0.5 for x in usual)

    def text(value: float) -> str:
        if decimals <= MOST_DECIMALS or near_one:
            return markdown.signed(f"{value:,.{decimals}f}")
        return markdown.signed(f"{Decimal(value):.2e}") if value else "0"

    return [text(x) if measured(x) and decimals > 0 else markdown.cell(x) for x in column]


def as_text(frame: pd.DataFrame) -> list[list[str]]:
    """A table's header and rows as plain text."""
    frame = _with_index(frame)
    names = (name if isinstance(name, tuple) else [name] for name in frame.columns)
    header = [" ".join(map(str, parts)).strip() for parts in names]
    columns = frame.astype(object).where(frame.notna(), None).to_numpy().T
    return [header, *map(list, zip(*map(_even, columns), strict=True))]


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
    ]
    encoder = UnicodeToLatexEncoder(
        conversion_rules=[UnicodeToLatexConversionRule(RULE_REGEX, ours), "defaults"],
        replacement_latex_protection="braces",
        unknown_char_policy=_unknown,
        unknown_char_warning=False,
    )
    return str(encoder.unicode_to_latex(text))


def _widths(columns: Sequence[Sequence[str]], room: int) -> list[int] | None:
    """Columns wrap, the widest first and never within a word, until they fit. None if none do."""
    whole = [max(1, *map(len, column)) for column in columns]
    words = [max(1, *map(len, " ".join(column).split(" "))) for column in columns]
    for most in range(max(whole), -1, -1):
        widths = [min(full, max(word, most)) for full, word in zip(whole, words, strict=True)]
        if sum(widths) + GAP * (len(columns) - 1) <= room:
            return widths
    return None


def _layout(columns: Sequence[Sequence[str]]) -> tuple[str, str, bool]:
    """A table's environment, its arguments, and whether it fits one of two columns."""
    right = [all(NUMBER.fullmatch(cell) for cell in filter(None, own[1:])) for own in columns]
    narrow = _widths(columns, COLUMN)
    widths = narrow or _widths(columns, PAGE)
    if not widths or widths == [max(1, *map(len, column)) for column in columns]:
        types = "".join("r" if numbers else "l" for numbers in right)
        return "tabular", f"{{@{{}}{types}@{{}}}}", bool(narrow)
    types = "".join(
        rf">{{\hsize={len(widths) * width / sum(widths):.3f}\hsize"
        rf"\ragged{'left' if numbers else 'right'}\arraybackslash}}X"
        for width, numbers in zip(widths, right, strict=True)
    )
    return "tabularx", rf"{{\linewidth}}{{@{{}}{types}@{{}}}}", bool(narrow)


def latex(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    r"""A table of plain text as LaTeX. It keeps the paper's font size, and wraps to fit the line.

    >>> print(latex(["|cos|", "a_b"], [["1 ± 2", "5%"]]).splitlines()[5])
    {}1~\ensuremath{\pm}~2 & 5\% \\
    """
    lines = [
        [" ".join(cell.split()).replace(" ± ", "\xa0±\xa0") for cell in line]
        for line in (header, *rows)
    ]
    name, arguments, narrow = _layout(list(zip(*lines, strict=True)))
    # After the line before, a first [ or * would be read as an option.
    top, *body = ("{}" + " & ".join(map(_tex, line)) + r" \\" for line in lines)
    needs = rf"% needs \usepackage{{{PACKAGES}}}" + (
        "" if narrow else ", and table* in two columns"
    )
    rules = [r"\toprule", top, r"\midrule", *body, r"\bottomrule"]
    return "\n".join(
        [needs, rf"\noindent\begin{{{name}}}{arguments}", *rules, f"\\end{{{name}}}\n"]
    )
