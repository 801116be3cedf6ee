"""A hash of Python code that ignores layout, comments, docstrings and the version of Python."""

import ast
import hashlib
import json


def _is_idle(node: object, parent: ast.AST) -> bool:
    """A docstring, or an empty piece of an f-string, which only some versions make."""
    if isinstance(parent, ast.JoinedStr):
        return isinstance(node, ast.Constant) and node.value == ""
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _plain(node: object) -> object:
    """Fields that are empty are left out, since each version of Python adds some."""
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if not isinstance(node, ast.AST):
        return node
    fields = {}
    for name, value in ast.iter_fields(node):
        items = value if isinstance(value, list) else [value]
        kept = [_plain(item) for item in items if not _is_idle(item, node)]
        if kept and value is not None:
            fields[name] = kept
    return [type(node).__name__, fields]


def code_digest(tree: ast.Module) -> str:
    """SHA-256 of a module's syntax tree in its normal form."""
    return hashlib.sha256(json.dumps(_plain(tree), sort_keys=True).encode()).hexdigest()
