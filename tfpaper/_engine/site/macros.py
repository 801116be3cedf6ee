"""numbers.tex: each claim's estimate as a LaTeX macro, so that a quoted number follows a rerun."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from tfpaper import markdown

HEADER = r"""% After \input{numbers}, \claimvalue{ID} is a claim's estimate, and \claimlow{ID} and
% \claimhigh{ID} are the ends of its 95% interval. One that is not listed here is an error.
% For a second file, put \def\claimset{NAME} before its \input, and write \claimvalue[NAME]{ID}.
\providecommand{\claimset}{}
\providecommand{\tfpapernumber}[2]{\ifcsname tfpaper #1 #2\endcsname\csname tfpaper #1 #2\endcsname
  \else\PackageError{tfpaper}{numbers.tex has no #2}{}\fi}
\providecommand{\tfpaperdefine}[2]{\ifcsname tfpaper \claimset\space #1\endcsname
  \PackageError{tfpaper}{two files give the #1: set \string\claimset\space for the second}{}\fi
  \expandafter\def\csname tfpaper \claimset\space #1\endcsname{#2}}
\providecommand{\claimvalue}[2][]{\tfpapernumber{#1}{value of #2}}
\providecommand{\claimlow}[2][]{\tfpapernumber{#1}{low of #2}}
\providecommand{\claimhigh}[2][]{\tfpapernumber{#1}{high of #2}}"""
FOOTER = r"\def\claimset{}"


def _tex(number: str) -> str:
    r"""A number for text or for a formula.

    >>> print(_tex("−3.2e-7"), _tex("20,000"))
    \ensuremath{-3.2\times10^{-7}} \ensuremath{20{,}000}
    """
    text = re.sub(r"e(.+)", r"\\times10^{\1}", number).replace(",", "{,}").replace("−", "-")
    return rf"\ensuremath{{{text}}}"


def numbers(claims: Iterable[Mapping[str, Any]]) -> str:
    """The text of numbers.tex for the entries of claims.json."""
    lines = [HEADER]
    for claim in claims:
        estimate = claim.get("estimate") or {}
        parts = {k: x for k in ("value", "low", "high") if (x := estimate.get(k)) is not None}
        if parts:
            lines.append(" ".join(f"% {claim['id']}: {estimate['label']}".split()))
            lines += [
                rf"\tfpaperdefine{{{part} of {claim['id']}}}{{{_tex(text)}}}"
                for part, text in zip(parts, markdown.bounded([*parts.values()]), strict=True)
            ]
    return "\n".join([*lines, FOOTER, ""])
