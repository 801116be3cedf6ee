"""An output folder, in which only what tfpaper wrote, and nobody changed since, is replaced."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from tfpaper._engine import files
from tfpaper.errors import ParameterError, TfpaperError
from tfpaper.runs import folders

LOCK, MARK = ".tfpaper.lock", "tfpaper-"
LEDGER = ".tfpaper-files.json"  # for each chapter, book or table: its files and their hashes
WHOLE_BOOK, UNFINISHED = "the book", "an unfinished copy"
Ledger = dict[str, dict[str, str]]


def _hash(path: Path) -> str | None:
    plain = path.is_file() and not path.is_symlink()
    return hashlib.sha256(path.read_bytes()).hexdigest() if plain else None


def _ledger(out: Path) -> Ledger:
    return files.read_json(out / LEDGER, dict)


def _save(out: Path, ledger: Ledger) -> None:
    files.replace(out / LEDGER, json.dumps(ledger))


def _foreign(out: Path, ledger: Ledger, names: Iterable[str]) -> list[str]:
    """Those of the files that exist, and are not as tfpaper left them."""
    present = {name: _hash(out / name) for name in names if os.path.lexists(out / name)}
    ours = {pair for owned in ledger.values() for pair in owned.items()}
    return [name for name, content in present.items() if (name, content) not in ours]


def _refuse(out: Path, names: list[str]) -> None:
    if names:
        more = f" and {len(names) - 1} more" if len(names) > 1 else ""
        raise TfpaperError(
            f"{out / names[0]}{more} would be overwritten, and tfpaper did not build it or it has "
            "been edited since. Move it away, or choose another --out."
        )


def check(out: Path, owner: str, *names: str) -> None:
    """Before any long work, refuse what `install` would. `names` are sure to be written."""
    ledger, site = _ledger(out), out / "html"
    if WHOLE_BOOK in ledger and owner != WHOLE_BOOK and (site / "claims.json").exists():
        raise TfpaperError(f"{site} holds the whole book: choose another --out")
    expected = {*names, "html/claims.json", "html/index.html", *ledger.get(owner, ())}
    _refuse(out, _foreign(out, ledger, sorted(expected)))


def _swap(built: Path, site: Path, gone: Iterable[str]) -> None:
    """Make the next site beside this one, with the user's own files, and then exchange the two."""
    site.mkdir(parents=True, exist_ok=True)
    with folders.replacing(site, MARK) as new:
        shutil.copytree(site, new, symlinks=True, dirs_exist_ok=True)
        for name in gone:
            (new / name).unlink(missing_ok=True)
            with suppress(OSError):
                os.removedirs((new / name).parent)
        shutil.copytree(built, new, dirs_exist_ok=True, copy_function=shutil.copyfile)


def install(built: Path, out: Path, owner: str) -> None:
    """Put the files under `built` in `out`, and remove those that their owner no longer has.

    Whenever this is stopped, `out`/html is wholly the last site or wholly the new one.
    """
    paths = (path for path in built.rglob("*") if path.is_file())
    new = {path.relative_to(built).as_posix(): str(_hash(path)) for path in paths}
    out.mkdir(parents=True, exist_ok=True)
    with FileLock(out / LOCK):
        folders.restore(site := (out / "html").resolve(), MARK)
        ledger = _ledger(out)
        _refuse(out, _foreign(out, {**ledger, "": new}, new))
        attempt = f"{UNFINISHED} of {owner}"
        _save(out, {**ledger, f"{attempt}, {len(ledger)}": new})
        others = {k: v for k, v in ledger.items() if k != owner and not k.startswith(f"{attempt},")}
        gone = set().union(*ledger.values()).difference(new, *others.values())
        gone -= set(_foreign(out, ledger, gone))
        in_site = {name for name in gone if name.startswith("html/")}
        _swap(built / "html", site, (name.removeprefix("html/") for name in in_site))
        for name in gone - in_site:
            (out / name).unlink(missing_ok=True)
        for file in filter(Path.is_file, built.iterdir()):
            Path(shutil.copyfile(file, out / f"{LEDGER}.file")).replace(out / file.name)
        _save(out, {**others, owner: new})


def check_file(path: Path) -> None:
    """Refuse a file that cannot be written, or that holds what `write_file` did not put there."""
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise ParameterError(f"cannot write {path}: its folder is missing, or it is read-only")
    real = path.resolve()
    held = real.is_file() and real.stat().st_size
    if held and _foreign(real.parent, _ledger(real.parent), [real.name]):
        raise ParameterError(
            f"{path} would be overwritten, and tfpaper did not write it or it has been edited "
            "since. Move it away, or choose another name."
        )


def write_file(path: Path, content: bytes) -> None:
    """Write a file whole or not at all, and note in its folder's list that it may be replaced."""
    check_file(path)
    if path.exists() and not path.is_file():  # a pipe or a device
        path.write_bytes(content)
        return
    with FileLock((real := path.resolve()).parent / LOCK):
        files.replace(real, content.decode())
        own = {f"the file {real.name}": {real.name: str(_hash(real))}}
        _save(real.parent, _ledger(real.parent) | own)
