"""Parameter types. Each reads a value as people type it, or says what it would accept."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Annotated, Any

LARGEST = 1e36  # training is in float32, which ends near 3e38


@dataclass(frozen=True)
class Rule:
    """A type with its range. `read` raises `ValueError` on anything outside them."""

    allowed: str
    read: Callable[[Any], Any]


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError
    return value.strip().strip("\"'").replace("−", "-")


def _number(value: Any) -> Decimal:
    if isinstance(value, Real) and not isinstance(value, bool):
        value = str(value)
    top, slash, bottom = _text(value).partition("/")
    try:
        number = Decimal(top) / Decimal(bottom) if slash else Decimal(top)
    except ArithmeticError as error:
        raise ValueError from error
    if not number.is_finite() or not math.isfinite(number):
        raise ValueError
    return number


def whole(low: int = 1, high: int = 10**12) -> Rule:
    """A whole number, which may be typed as 20000, 20_000 or 2e4."""

    def read(value: Any) -> int:
        if isinstance(value, str) and re.fullmatch(r"\s*\d{1,3}\.\d{3}\s*", value):
            raise ValueError("write it with no thousands separator")
        number = _number(value)
        if not low <= number <= high or number != int(number):
            raise ValueError
        return int(number)

    return Rule(f"a whole number from {low} to {'1e12' if high == 10**12 else high}", read)


def real(low: float = 0, high: float = LARGEST, *, closed: bool = False) -> Rule:
    """A finite number above `low` (or equal to it, if `closed`), typed as 0.001, 1e-3 or 1/3."""

    def read(value: Any) -> float:
        number = float(_number(value))
        if not (low < number <= high or (closed and number == low)):
            raise ValueError
        return number

    return Rule(
        f"a number {'of at least' if closed else 'above'} {low:g} and at most {high:g}", read
    )


def _flag(value: Any) -> bool:
    word = _text(str(value)).lower()
    if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise ValueError
    return word in ("true", "yes", "on", "1")


def choice(*options: str, or_import_path: bool = False) -> Rule:
    """One of a few words, in any case; or, where allowed, the import path of the user's code."""

    def read(value: Any) -> str:
        text = _text(value)
        if text.lower() in options:
            return text.lower()
        if or_import_path and re.fullmatch(r"\w+(\.\w+)*:\w+(\.\w+)*", text):
            return text
        raise ValueError

    tail = ", or an import path module:name" if or_import_path else ""
    return Rule(f"one of {', '.join(options)}{tail}", read)


def or_auto(rule: Rule) -> Rule:
    """A value, or the word "auto", which is read as None and leaves the choice to the plan."""

    def read(value: Any) -> Any:
        return None if str(value).strip().lower() in ("auto", "none", "null") else rule.read(value)

    return Rule(f"{rule.allowed}, or auto", read)


def listed(item: Rule, *, distinct: bool = True) -> Rule:
    """A list that is not empty, typed as [5, 10], as 5,10 or as one value."""

    def read(value: Any) -> tuple[Any, ...]:
        if isinstance(value, str):
            text = _text(value)
            if text[:1] + text[-1:] in ("[]", "()"):
                text = text[1:-1]
            if re.search(r"\d,0\d\d", text):
                raise ValueError("write it with no thousands separator")
            if "," in text and re.fullmatch(r"0,\d+", text) and item.allowed.startswith("a num"):
                raise ValueError("write a decimal point, not a comma")
            value = re.split(r"\s*[,;]\s*|\s+", text.strip().removesuffix(","))
        elif hasattr(value, "tolist"):
            value = value.tolist()
        items = tuple(map(item.read, value if isinstance(value, list | tuple | range) else [value]))
        if not items:
            raise ValueError("the list is empty")
        if distinct and len(set(items)) < len(items):
            raise ValueError("an item is repeated")
        return items

    return Rule(f"a list, each {item.allowed}", read)


Count = Annotated[int, whole()]
Counts = Annotated[tuple[int, ...], listed(whole())]
Positive = Annotated[float, real()]
NonNegative = Annotated[float, real(closed=True)]
Flag = Annotated[bool, Rule("true or false", _flag)]
Seeds = Annotated[tuple[int, ...], listed(whole(0, 2**32 - 1))]
