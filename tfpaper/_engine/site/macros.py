"""numbers.tex: each claim's estimate as a LaTeX macro, so that a quoted number follows a rerun."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from tfpaper import markdown

HEADER = r"""% After \input{numbers}, \claimvalue{ID} is a claim's estimate, and \claimlow{ID} and
% \claimhigh{ID} are the ends of its 95% interval. One that is not listed here is an error.
\providecommand{\tfpapernumber}[1]{\ifcsname tfpaper #1\endcsname\csname tfpaper #1\endcsname
  \else\PackageError{tfpaper}{numbers.tex has no #1}{}\fi}
\providecommand{\claimvalue}[1]{\tfpapernumber{value of #1}}
\providecommand{\claimlow}[1]{\tfpapernumber{low of #1}}
\providecommand{\claimhigh}[1]{\tfpapernumber{high of #1}}"""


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
                rf"\expandafter\def\csname tfpaper {part} of {claim['id']}\endcsname"
                f"{{{_tex(text)}}}"
                for part, text in zip(parts, markdown.bounded([*parts.values()]), strict=True)
            ]
    return "\n".join([*lines, ""])
