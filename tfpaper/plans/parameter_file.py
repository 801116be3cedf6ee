"""Reading a YAML or JSON file of parameters, however an editor saved it."""

import json
import math
import re
from collections import Counter
from pathlib import Path
from typing import Any

import charset_normalizer
import yaml

from tfpaper.errors import ParameterError

LARGEST_BYTES = 64_000
_NESTED = "a value must be one word or number, or a list of those, with nothing nested"
# Only comments can hold what is not ASCII, so these code pages can stand for all others.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "latin_1"]
# What word processors and web pages put in place of spaces, quotes and minus signs.
_PLAIN = str.maketrans(
    {"\u00a0": " ", "\u200b": "", "\ufeff": "", "\x1a": "", "−": "-"}
    | {"“": '"', "”": '"', "‘": "'", "’": "'"}
)


def _decode(content: bytes) -> str:
    found = charset_normalizer.from_bytes(content, threshold=math.inf, cp_isolation=_ENCODINGS)
    return str(found.best()).translate(_PLAIN).expandtabs(4)


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for name, value in pairs:
        parts = [name, *value] if isinstance(value, list) else [name, value]
        if any(isinstance(part, list | dict) for part in parts):
            raise ValueError(_NESTED)
    for name, count in Counter(name for name, _ in pairs).items():
        if count > 1:
            raise ValueError(f"{name!r} is set twice")
    return dict(pairs)


class _Loader(yaml.BaseLoader):
    """Leaves each value as text for its parameter's type to read: YAML takes 1e-3 for a word."""

    def construct_scalar(self, node: yaml.ScalarNode) -> Any:
        null = node.style is None and node.value in ("", "~")
        return None if null else super().construct_scalar(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        return _once_each(self.construct_pairs(node, True))


def read_parameters(path: Path) -> dict[str, Any]:
    """The names and values in a file."""
    try:
        with path.open("rb") as file:
            if len(content := file.read(LARGEST_BYTES + 1)) > LARGEST_BYTES:
                raise ValueError(f"a file of parameters has at most {LARGEST_BYTES // 1000} kB")
        text = _decode(content)
        try:
            values = json.loads(text, object_pairs_hook=_once_each)
        except json.JSONDecodeError:
            values = yaml.load(text, _Loader)
    except OSError as error:
        raise ParameterError(f"cannot read {path}: {error.strerror}") from error
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ParameterError(f"{path}{line} is not YAML or JSON: {error.problem}") from error
    except yaml.YAMLError as error:
        raise ParameterError(f"{path} is not a text file: save it as plain text") from error
    except RecursionError:
        raise ParameterError(f"{path}: {_NESTED}") from None
    except ValueError as error:
        raise ParameterError(f"{path}: {error}") from error
    if not values:
        raise ParameterError(f"{path} is empty: it sets no parameter")
    if not any(map(str.isascii, text)):
        raise ParameterError(f"{path} is not a text file: save it as plain text")
    if not isinstance(values, dict):
        raise ParameterError(f"{path} must hold one `name: value` per line, or a JSON object")
    for name, value in values.items():
        if isinstance(value, str) and re.fullmatch(r"[1-9]\d{0,2}([, ]\d{3})+", value.strip()):
            parts = re.findall(r"\d+", value)
            raise ParameterError(
                f"{path}: `{name}: {value}` is ambiguous. Write {''.join(parts)} for one number, "
                f"or [{', '.join(str(int(part)) for part in parts)}] for a list."
            )
    return values
