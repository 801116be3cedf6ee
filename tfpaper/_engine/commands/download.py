"""Fetching the data sets: the only code that uses the network."""

import shutil
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from urllib.request import urlretrieve

import click
import pooch
from torchvision import datasets

from tfpaper import images, locations
from tfpaper.catalogue import CIFAR_ARCHIVE, CIFAR_BATCHES, MNIST_FOLDERS
from tfpaper.errors import DataError, MissingDataError


def _fetch(
    urls: Sequence[str], target: Path, md5: str | None, check: Callable[[Path], object]
) -> None:
    """Try each address until one gives a whole file."""
    pooch.get_logger().setLevel("WARNING")
    failures = []
    for url in urls:
        click.echo(f"fetching {url}")
        local = (lambda url, to, _: urlretrieve(url, to)) if url.startswith("file:") else None
        try:
            known, bar = md5 and f"md5:{md5}", sys.stderr.isatty()
            pooch.retrieve(url, known, target.name, target.parent, None, local, progressbar=bar)
            check(target)
            return
        except (OSError, ValueError, DataError) as error:
            target.unlink(missing_ok=True)
            failures.append(f"{url} ({error})")
    raise DataError(f"no answer, or a damaged file, from {' and '.join(failures)}")


def _install(file: Path, folder: Path) -> None:
    """Put a file in place at once. A copy has the umask's mode, and a download may not."""
    Path(shutil.copyfile(file, file.with_name("copy"))).replace(folder / file.name)


def _mnist(name: str, mirror: str | None, scratch: Path) -> None:
    folder = MNIST_FOLDERS[name]
    bases = [f"{mirror}/{folder}/raw/"] if mirror else getattr(datasets, folder).mirrors
    raw = locations.data() / folder / "raw"
    for stem, md5 in zip(images.MNIST_FILES, images.MNIST_MD5[name], strict=True):
        fetched, check = scratch / f"{stem}.gz", partial(images.idx_content, md5=md5)
        _fetch([f"{base}{stem}.gz" for base in bases], fetched, None, check)
        raw.mkdir(parents=True, exist_ok=True)
        _install(fetched, raw)


def _cifar(mirror: str | None, scratch: Path) -> None:
    url = f"{mirror}/{CIFAR_ARCHIVE}" if mirror else datasets.CIFAR10.url
    unpack = partial(images.unpack_cifar, folder=scratch)
    _fetch([url], scratch / CIFAR_ARCHIVE, datasets.CIFAR10.tgz_md5, unpack)
    (home := locations.data() / CIFAR_BATCHES).mkdir(exist_ok=True)
    for batch in list((scratch / CIFAR_BATCHES).iterdir()):
        _install(batch, home)


def _at_hand(name: str) -> bool:
    try:
        if name == "cifar10":
            for split in ("train", "test"):
                images.cifar10(name, split, ["frog"], 1)
        else:
            images.mnist(name)
    except MissingDataError:
        return False
    return True


def download(names: Sequence[str], mirror: str | None) -> None:
    """Fetch what is missing. A file reaches the data folder only once it has been checked."""
    root, mirror = locations.data(), mirror and mirror.rstrip("/")
    for name in names:
        if not _at_hand(name):
            root.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=root, prefix=".download-") as scratch:
                if name == "cifar10":
                    _cifar(mirror, Path(scratch))
                else:
                    _mnist(name, mirror, Path(scratch))
        click.echo(f"{name} is in {root}")
