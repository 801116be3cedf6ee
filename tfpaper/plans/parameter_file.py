"""Reading a YAML or JSON file of parameters, however an editor saved it."""

import codecs
import json
from pathlib import Path
from typing import Any

import yaml

from tfpaper.errors import ParameterError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# What word processors and web pages put in place of spaces, quotes and minus signs.
_PLAIN = str.maketrans(
    {"\u00a0": " ", "\u200b": "", "\ufeff": "", "\x1a": "", "−": "-"}
    | {"“": '"', "”": '"', "‘": "'", "’": "'"}
)


def _decode(content: bytes) -> str:
    encoding = next((name for mark, name in _MARKS if content.startswith(mark)), "utf-8")
    if encoding == "utf-8" and b"\0" in content[:2]:
        encoding = "utf-16-be" if content[0] == 0 else "utf-16-le"
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError:
        text = content.decode("cp1252", errors="replace")  # only comments can hold such bytes
    return text.translate(_PLAIN).expandtabs(4)


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    names = [name for name, _ in pairs]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"{twice[0]!r} is set twice")
    return dict(pairs)


class _Loader(yaml.BaseLoader):
    """Leaves each value as text for its parameter's type to read: YAML takes 1e-3 for a word."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        return _once_each([(str(key), value) for key, value in self.construct_pairs(node, True)])


def read_parameters(path: Path) -> dict[str, Any]:
    """The names and values in a file."""
    try:
        text = _decode(path.read_bytes())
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
    except ValueError as error:
        raise ParameterError(f"{path}: {error}") from error
    if not values:
        raise ParameterError(f"{path} is empty: it sets no parameter")
    if not isinstance(values, dict):
        raise ParameterError(f"{path} must hold one `name: value` per line, or a JSON object")
    return values
