"""An output folder, in which only what tfpaper wrote, and nobody changed since, is replaced."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from tfpaper import locations
from tfpaper._engine import files
from tfpaper.errors import ParameterError, TfpaperError

LEDGER = ".tfpaper-files.json"  # for each chapter, or the whole book: its files and their hashes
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


def _recover(folder: Path) -> tuple[Path, Path]:
    """The names of a folder's next and last versions, cleared of what a killed swap left."""
    new, old = (folder.with_name(f".{folder.name}.tfpaper-{age}") for age in ("new", "old"))
    if old.exists() and not folder.exists():
        old.rename(folder)
    for leftover in (new, old):
        shutil.rmtree(leftover, ignore_errors=True)
    return new, old


def _swap(built: Path, site: Path, gone: Iterable[str]) -> None:
    """Make the next site beside this one, with the user's own files, and then exchange the two."""
    new, old = _recover(site)
    try:
        site.mkdir(parents=True, exist_ok=True)
        shutil.copytree(site, new, symlinks=True)
        for name in gone:
            (new / name).unlink(missing_ok=True)
            with suppress(OSError):
                os.removedirs((new / name).parent)
        shutil.copytree(built, new, dirs_exist_ok=True, copy_function=shutil.copyfile)
        site.rename(old)
        new.rename(site)
    finally:
        _recover(site)


def install(built: Path, out: Path, owner: str) -> None:
    """Put the files under `built` in `out`, and remove those that their owner no longer has.

    Whenever this is stopped, `out`/html is wholly the last site or wholly the new one.
    """
    paths = (path for path in built.rglob("*") if path.is_file())
    new = {path.relative_to(built).as_posix(): str(_hash(path)) for path in paths}
    out.mkdir(parents=True, exist_ok=True)
    with FileLock(out / ".tfpaper.lock"):
        _recover(site := (out / "html").resolve())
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


def _receipt(content: bytes) -> Path:
    return locations.cache() / "written" / hashlib.sha256(content).hexdigest()


def check_file(path: Path) -> None:
    """Refuse a file that cannot be written, or that holds what `write_file` did not put there."""
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise ParameterError(f"cannot write {path}: its folder is missing, or it is read-only")
    if path.is_file() and (held := path.read_bytes()) and not _receipt(held).exists():
        raise ParameterError(
            f"{path} would be overwritten, and tfpaper did not write it or it has been edited "
            "since. Move it away, or choose another name."
        )


def write_file(path: Path, content: bytes) -> None:
    """Write a file, and note in the cache that it may be written over."""
    check_file(path)
    with suppress(OSError):
        _receipt(content).parent.mkdir(parents=True, exist_ok=True)
        _receipt(content).touch()
    path.write_bytes(content)
