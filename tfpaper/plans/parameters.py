"""Parameters are pydantic types. This reads them as people type them, and says what they allow."""

import json
import re
from collections.abc import Mapping
from decimal import Decimal
from numbers import Real
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, Field, TypeAdapter, ValidationError

LONGEST_RANGE = 10_000
T = TypeVar("T")
Schema = dict[str, Any]


def whole(low: int = 1, high: int = 10**12) -> Any:
    """The range of a whole number."""
    return Field(ge=low, le=high)


def real(low: float = 0, high: float = 1e36, *, closed: bool = False) -> Any:
    """The range of a number above `low`, or from it if `closed`. float32 ends near 3e38."""
    return Field(ge=low, le=high) if closed else Field(gt=low, le=high)


def _distinct(values: tuple[T, ...]) -> tuple[T, ...]:
    if len(set(values)) < len(values):
        raise ValueError("an item is repeated")
    return values


Each = Annotated[tuple[T, ...], Field(min_length=1)]  # a list that is read by position
Several = Annotated[Each[T], AfterValidator(_distinct)]
Count = Annotated[int, whole()]
Positive = Annotated[float, real()]
NonNegative = Annotated[float, real(closed=True)]
Seeds = Several[Annotated[int, whole(0, 2**32 - 1)]]
ImportPath = Annotated[
    str, Field(pattern=r"^\w+(\.\w+)*:\w+(\.\w+)*$", description="an import path module:name")
]


def _allowed(schema: Schema) -> str:
    if "anyOf" in schema:
        return ", or ".join(map(_allowed, schema["anyOf"]))
    if "enum" in schema or "const" in schema:
        return "one of " + ", ".join(map(str, schema.get("enum") or [schema["const"]]))
    if "items" in schema:
        return f"a list, each {_allowed(schema['items'])}"
    kinds = {"integer": "a whole number", "number": "a number", "boolean": "true or false"}
    kind = (kinds | {"null": "auto", "string": "text"}).get(schema.get("type", ""), "a value")
    limits = {"minimum": "from", "exclusiveMinimum": "above", "exclusiveMaximum": "and below"}
    limits["maximum"] = "to" if "minimum" in schema else "and at most"
    said = [f"{word} {schema[name]:.10g}" for name, word in limits.items() if name in schema]
    return " ".join([schema.get("description", kind), *said])


def _tidy(text: str) -> str:
    return text.strip().strip("\"'").replace("−", "-").replace("–", "-")


def items(text: str) -> list[Any]:
    """The items of a list that is typed as [5, 10], as 5,10 or as a range.

    >>> items("0-2, 7"), items("[1e-3; 1/3]")
    ([0, 1, 2, '7'], ['1e-3', '1/3'])
    """
    text = _tidy(text)
    text = text[1:-1] if text[:1] + text[-1:] in ("[]", "()") else text
    if re.search(r"\d,0\d\d", text):
        raise ValueError("write it with no thousands separator")
    found: list[Any] = []
    for item in re.split(r"\s*[,;]\s*|\s+", text.strip().removesuffix(",")):
        ends = re.fullmatch(r"(\d+)-(\d+)", _tidy(item))
        if ends and not 0 <= int(ends[2]) - int(ends[1]) < LONGEST_RANGE:
            raise ValueError(f"a range must rise, and hold at most {LONGEST_RANGE:,} numbers")
        found += range(int(ends[1]), int(ends[2]) + 1) if ends else [item]
        _check_length(found)
    return found


def _check_length(values: list[Any]) -> None:
    if len(values) > LONGEST_RANGE:
        raise ValueError(f"a list holds at most {LONGEST_RANGE:,} values")


def alternatives(text: str) -> list[Any]:
    """The values that `--vary` takes in turn. Each may be a list in brackets.

    >>> alternatives("0.1,0.5"), alternatives("[6,4],[8,5]"), alternatives("[[6,4]]")
    (['0.1', '0.5'], ['[6,4]', '[8,5]'], ['[6,4]'])
    """
    text, a_list = _tidy(text), r"[\[(][^\[\]()]*[\])]"
    if re.fullmatch(a_list, text) or not re.search(a_list, text):
        return items(text)
    if re.fullmatch(r"[\[(]\s*[\[(].*[\])]", text):
        text = text[1:-1]
    values: list[Any] = []
    for part in re.split(f"({a_list})", text):
        if re.fullmatch(a_list, part):
            values.append(part)
        elif between := part.strip(",; "):
            values += items(between)
    return values


def _number(value: Any, *, integer: bool) -> Decimal:
    if isinstance(value, bool) or not isinstance(value, str | Real):
        raise ValueError
    if integer and isinstance(value, str) and re.fullmatch(r"\d{1,3}\.\d{3}", value):
        raise ValueError("write it with no thousands separator")
    top, slash, bottom = str(value).partition("/")
    if not abs(float(number := Decimal(top) / Decimal(bottom if slash else 1))) < float("inf"):
        raise ValueError
    return number


def _untyped(value: Any, schema: Schema) -> Any:
    """Undo what pydantic would not read: 2e4, 1/3, auto, capitals, and lists as text."""
    value = value.tolist() if hasattr(value, "tolist") else value
    value = _tidy(value) if isinstance(value, str) else value
    first, *others = schema.get("anyOf", [schema])
    if {"type": "null"} in others and str(value).lower() in ("auto", "none", "null"):
        return None
    if "items" in first:
        if first["items"].get("type") == "number" and re.fullmatch(r"0,\d+", str(value)):
            raise ValueError("write a decimal point, not a comma")
        given = value if isinstance(value, list | tuple | range) else [value]
        flat: list[Any] = []
        for part in given:
            flat += items(part) if isinstance(part, str) else [part]
            _check_length(flat)
        return [_untyped(one, first["items"]) for one in flat]
    words = first.get("enum", [first.get("const")])
    if first.get("type") in ("integer", "number"):
        return _number(value, integer=first["type"] == "integer")
    alike = [word for word in words if str(word).lower() == str(value).lower()]
    return alike[0] if len(alike) == 1 else value


class Rule:
    """One parameter's type. `allowed` says in words what it takes."""

    def __init__(self, annotation: Any) -> None:
        self.adapter: TypeAdapter[Any] = TypeAdapter(annotation)
        self.schema = self.adapter.json_schema()
        self.allowed = _allowed(self.schema)

    def read(self, value: Any) -> Any:
        """The value in its type. A `ValueError` says what is wrong beyond `allowed`, if any."""
        try:
            return self.adapter.validate_python(_untyped(value, self.schema))
        except ValidationError as error:
            raise ValueError(error.errors()[0].get("ctx", {}).get("error", "")) from None
        except ArithmeticError:
            raise ValueError from None


def as_typed(value: Any) -> str:
    """A parameter's value as `-p` reads it."""
    if value is None:
        return "auto"
    if isinstance(value, tuple):
        return ",".join(map(as_typed, value))
    return value if isinstance(value, str) else json.dumps(value)


def as_options(values: Mapping[str, Any]) -> list[str]:
    """The words of a command that set these parameters."""
    return [word for name, value in values.items() for word in ("-p", name, as_typed(value))]
