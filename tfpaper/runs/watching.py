"""Seeing which files a reader's code opens and executes, through Python's audit hook."""

import ast
import hashlib
import os
import sys
import sysconfig
import threading
from collections.abc import Iterator
from contextlib import chdir, contextmanager, nullcontext, suppress
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any

from tfpaper import locations
from tfpaper.runs.normal_form import code_digest

ABSENT = "absent"
LARGE_BYTES = 1e6  # a larger file is hashed again only when its size or its times change
ENGINE = tuple(str(locations.PACKAGE / part) for part in ("runs", "plans", "report", "_engine"))
NOT_THEIRS = [locations.PACKAGE, Path(sysconfig.get_path("stdlib")).parent]
NOT_THEIRS += map(Path, ("/proc", "/sys", "/dev"))

named: set[Path] = set()  # the packages that parameters name, which are the reader's anywhere
#: By the file of the code that opened them: paths as they were given, with their digests then.
#: They are kept as long as that code is, since it may hold on to what it read.
opened: dict[Path, dict[Path, str]] = {}
written: set[Path] = set()  # by the reader's code, so that they are no input to it
_watches: list[set[Path]] = []
_thread = threading.local()


@cache
def _distributed(folder: Path) -> set[str]:
    """What pip has installed in a folder."""
    lists = (path.read_text(encoding="utf-8") for path in folder.glob("*.dist-info/RECORD"))
    return {line.split(",")[0].split("/")[0] for text in lists for line in text.splitlines()}


@cache
def installed(path: Path) -> bool:
    """Whether a file belongs to Python, to this package or to an installed distribution."""
    if {"site-packages", "dist-packages"} & set(path.parts):
        return True
    if any(map(path.is_relative_to, NOT_THEIRS)):
        return True
    return any(part.name in _distributed(part.parent) for part in (path, *path.parents))


def is_readers(path: Path) -> bool:
    """Whether a run that uses a file depends on its content, and not merely on a version."""
    return not installed(path) or any(map(path.is_relative_to, named))


@cache
def _code_digest(content: bytes) -> str:
    with suppress(SyntaxError, ValueError):
        return code_digest(ast.parse(content))
    return hashlib.sha256(content).hexdigest()


@cache
def _large_digest(path: Path, *_: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(path: Path) -> str:
    """A hash of a file as it is now. That of Python code ignores comments and layout."""
    if not (path := locations.caller() / path).is_file():
        return ABSENT
    if path.suffix == ".py":
        return _code_digest(path.read_bytes())[:16]
    if (status := path.stat()).st_size < LARGE_BYTES:
        return hashlib.sha256(path.read_bytes()).hexdigest()[:16]
    return _large_digest(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)[:16]


def _asker(frame: FrameType | None, *, importing: bool) -> Path | None:
    """The reader's file on whose behalf a frame works. An import works for itself."""
    while frame and not (file := frame.f_code.co_filename).startswith(ENGINE):
        if file.startswith("<frozen importlib") and not importing:
            return None
        if not file.startswith("<") and is_readers(Path(file).absolute()):
            return Path(file).absolute()
        frame = frame.f_back
    return None


def _note(event: str, arguments: tuple[Any, ...], frame: FrameType) -> None:
    name = getattr(arguments[0], "co_filename", "<") if event == "exec" else arguments[0]
    if isinstance(name, int) or (name := os.fsdecode(name)).startswith("<"):
        return
    if not (asker := _asker(frame, importing=event == "exec")):
        return
    if not is_readers(whole := (path := Path(name)).absolute()) or whole in written:
        return
    if event == "open" and arguments[2] & (os.O_WRONLY | os.O_CREAT):
        written.add(whole)
        for files in opened.values():
            files.pop(path, None)
        return
    if path not in (files := opened.setdefault(asker, {})):
        files[path] = digest(path)
    for watch in _watches:
        watch.add(path)


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    if _watches and event in ("open", "exec") and not getattr(_thread, "busy", False):
        _thread.busy = True
        try:
            with suppress(OSError):  # the call that was heard will raise it itself
                _note(event, arguments, sys._getframe(1))
        finally:
            _thread.busy = False


_listen = cache(lambda: sys.addaudithook(_hear))  # a hook cannot be taken away again


@contextmanager
def watched() -> Iterator[set[Path]]:
    """Note what the reader's code opens, with the command's folder as the working one."""
    _listen()
    _watches.append(seen := set[Path]())
    try:
        with nullcontext() if locations.caller() == Path.cwd() else chdir(locations.caller()):
            yield seen
    finally:
        _watches[:] = [watch for watch in _watches if watch is not seen]
