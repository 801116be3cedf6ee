"""An output folder, in which only what tfpaper wrote, and nobody changed since, is replaced."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from tfpaper.errors import TfpaperError

LEDGER = ".tfpaper-files.json"  # for each chapter, or the whole book: its files and their hashes
WHOLE_BOOK, UNFINISHED = "the book", "an unfinished copy"
Ledger = dict[str, dict[str, str]]


def _hash(path: Path) -> str | None:
    plain = path.is_file() and not path.is_symlink()
    return hashlib.sha256(path.read_bytes()).hexdigest() if plain else None


def _ledger(out: Path) -> Ledger:
    try:
        return dict(json.loads((out / LEDGER).read_bytes())) if (out / LEDGER).exists() else {}
    except (ValueError, TypeError) as error:
        raise TfpaperError(f"{out / LEDGER} is damaged: delete it ({error})") from error


def _save(out: Path, ledger: Ledger) -> None:
    (draft := out / f"{LEDGER}.new").write_text(json.dumps(ledger))
    draft.replace(out / LEDGER)


def _foreign(out: Path, ledger: Ledger, names: Iterable[str]) -> list[str]:
    """Those of the files that exist, and are not as tfpaper left them."""
    present = {name: _hash(out / name) for name in names if os.path.lexists(out / name)}
    ours = {pair for files in ledger.values() for pair in files.items()}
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


def install(built: Path, out: Path, owner: str) -> None:
    """Copy the files under `built` to `out`, and remove those that their owner no longer has."""
    files = (path for path in built.rglob("*") if path.is_file())
    new = {path.relative_to(built).as_posix(): str(_hash(path)) for path in files}
    out.mkdir(parents=True, exist_ok=True)
    with FileLock(out / ".tfpaper.lock"):
        ledger = _ledger(out)
        _refuse(out, _foreign(out, {**ledger, "": new}, new))
        _save(out, {**ledger, UNFINISHED: ledger.get(UNFINISHED, {}) | new})
        for name in new:
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(built / name, draft := out / f"{LEDGER}.file")
            shutil.move(draft, out / name)
        others = {k: v for k, v in ledger.items() if k not in (owner, UNFINISHED)}
        for name in set(ledger.get(owner, ())).difference(new, *others.values()):
            if not _foreign(out, ledger, [name]):
                (out / name).unlink(missing_ok=True)
                with suppress(OSError):
                    os.removedirs((out / name).parent)
        _save(out, {**others, owner: new})
