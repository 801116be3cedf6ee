"""Fetching the data sets: the only code that uses the network."""

import http.client
import tempfile
import urllib.request
from collections.abc import Sequence
from pathlib import Path
from shutil import copyfileobj

import click
from torchvision import datasets
from torchvision.datasets.utils import check_md5

from tfpaper import images, locations
from tfpaper.catalogue import CIFAR_ARCHIVE, CIFAR_BATCHES, MNIST_FOLDERS
from tfpaper.errors import DataError, MissingDataError

TIMEOUT_SECONDS = 30


def _fetch(urls: Sequence[str], target: Path) -> None:
    failures = []
    for url in urls:
        click.echo(f"fetching {url}")
        try:
            with (
                urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as response,
                target.open("wb") as file,
            ):
                copyfileobj(response, file)
            return
        except (OSError, ValueError, http.client.HTTPException) as error:
            failures.append(f"{url} ({error})")
    raise DataError(f"could not fetch {' or '.join(failures)}")


def _mnist(name: str, mirror: str | None, scratch: Path) -> None:
    folder = MNIST_FOLDERS[name]
    bases = [f"{mirror}/{folder}/raw/"] if mirror else getattr(datasets, folder).mirrors
    raw = locations.data() / folder / "raw"
    for stem, md5 in zip(images.MNIST_FILES, images.MNIST_MD5[name], strict=True):
        _fetch([f"{base}{stem}.gz" for base in bases], fetched := scratch / f"{stem}.gz")
        images.idx_content(fetched, md5)
        raw.mkdir(parents=True, exist_ok=True)
        fetched.replace(raw / fetched.name)


def _cifar(mirror: str | None, scratch: Path) -> None:
    url = f"{mirror}/{CIFAR_ARCHIVE}" if mirror else datasets.CIFAR10.url
    _fetch([url], fetched := scratch / CIFAR_ARCHIVE)
    if not check_md5(fetched, datasets.CIFAR10.tgz_md5):
        raise DataError(f"{url} arrived damaged: its MD5 is not {datasets.CIFAR10.tgz_md5}")
    images.unpack_cifar(fetched, scratch)
    (home := locations.data() / CIFAR_BATCHES).mkdir(exist_ok=True)
    for batch in (scratch / CIFAR_BATCHES).iterdir():
        batch.replace(home / batch.name)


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
