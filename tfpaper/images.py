"""MNIST, Fashion-MNIST and CIFAR-10 from `TFPAPER_DATA`, checked and fingerprinted.

Nothing here uses the network or writes to that folder.
"""

import gzip
import hashlib
import tarfile
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfpaper import locations
from tfpaper.catalogue import (
    CIFAR_ARCHIVE,
    CIFAR_BATCHES,
    CIFAR_CLASSES,
    MNIST_FOLDERS,
    cifar_variants,
)
from tfpaper.errors import DataError, MissingDataError

MNIST_FILES = ("t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte")
# MD5 of the test split's images and labels, decompressed: gzip wrappers differ between mirrors.
MNIST_MD5 = {
    "mnist": ("2646ac647ad5339dbf082846283269ea", "27ae3e4e09519cfbb04c329615203637"),
    "fashion-mnist": ("8181f5470baa50b63fa0f6fddb340f0a", "15d484375f8d13e6eb1aabb0c3f46965"),
}
ADVICE = "Run `tfpaper data` to download it, or set TFPAPER_DATA to the folder that holds it."


@dataclass(frozen=True)
class Images:
    """Pixels as bytes, (n, 28, 28) or (n, 3, 32, 32), their labels, and a hash of what was read."""

    pixels: NDArray[np.uint8]
    labels: NDArray[np.int64]
    fingerprint: str


def _fingerprint(contents: Sequence[bytes]) -> str:
    return hashlib.sha256(b"".join(contents)).hexdigest()[:16]


def _check(path: Path, content: bytes, md5: str) -> None:
    if hashlib.md5(content, usedforsecurity=False).hexdigest() != md5:
        raise DataError(f"{path} is damaged: its MD5 is not {md5}. Delete it and fetch it again.")


def idx_content(path: Path, md5: str) -> bytes:
    """An IDX file's checked bytes, gzipped or not."""
    content = path.read_bytes()
    try:
        while content.startswith(b"\x1f\x8b"):  # browsers unpack, or pack again, and keep the name
            content = gzip.decompress(content)
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"{path} is damaged: {error}. Delete it and fetch it again.") from error
    _check(path, content, md5)
    return content


def _idx_path(name: str, stem: str) -> Path:
    folder = locations.data() / MNIST_FOLDERS[name] / "raw"
    for spelling in (stem, f"{stem}.gz", stem.replace("-idx", ".idx")):  # the last is from WinZip
        if (folder / spelling).is_file():
            return folder / spelling
    raise MissingDataError(f"{name} is missing: {folder} has no {stem}[.gz]. {ADVICE}")


def mnist(name: str = "mnist") -> Images:
    """The test split of "mnist" or "fashion-mnist". The training split need not be there."""
    if name not in MNIST_MD5:
        raise DataError(f"unknown data set {name!r}: choose from {', '.join(MNIST_MD5)}")
    pixels, labels = map(idx_content, [_idx_path(name, f) for f in MNIST_FILES], MNIST_MD5[name])
    # The checksums fix the headers. torchvision's reader takes neither gzip nor a lone split.
    return Images(
        np.frombuffer(pixels, np.uint8, offset=16).reshape(-1, 28, 28).copy(),
        np.frombuffer(labels, np.uint8, offset=8).astype(np.int64),
        _fingerprint([pixels, labels]),
    )


def cifar10(variant: str, split: str, classes: Sequence[str], per_class: int) -> Images:
    """The first `per_class` images of each class in turn, from the "train" or "test" split.

    Variant "cifar10" is the official archive, and "cifar10-jpeg" a folder of images per class.
    """
    if unknown := [name for name in classes if name not in CIFAR_CLASSES]:
        raise DataError(f"CIFAR-10 has no class {unknown[0]!r}: it has {', '.join(CIFAR_CLASSES)}")
    if variant not in (at_hand := cifar_variants()):
        other = f" It does hold the variant {at_hand[0]}." if at_hand else ""
        raise MissingDataError(
            f"CIFAR-10 ({variant}) is missing from {locations.data()}.{other} {ADVICE}"
        )
    read = _from_archive if variant == "cifar10" else _from_folders
    pixels, contents = read(split, classes, per_class)
    labels = np.repeat([CIFAR_CLASSES.index(name) for name in classes], per_class)
    return Images(np.stack(pixels).transpose(0, 3, 1, 2).copy(), labels, _fingerprint(contents))


def _first(found: Sequence[Any], count: int, what: str) -> Sequence[Any]:
    if len(found) < count:
        raise DataError(f"{what} has {len(found)} images, and {count} were asked for")
    return found[:count]


def unpack_cifar(archive: Path, folder: Path) -> None:
    """Unpack the official archive."""
    try:
        with tarfile.open(archive) as opened:
            opened.extractall(folder, filter="data")
    except (tarfile.TarError, gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise DataError(f"{archive} is damaged. Delete it and fetch it again.") from error


@contextmanager
def _unpacked() -> Iterator[Path]:
    """A folder that holds the official batches. The data folder may be read-only."""
    root = locations.data()
    if (root / CIFAR_BATCHES).is_dir():
        yield root
        return
    with tempfile.TemporaryDirectory() as scratch:
        unpack_cifar(root / CIFAR_ARCHIVE, Path(scratch))
        yield Path(scratch)


def _from_archive(split: str, classes: Sequence[str], count: int) -> tuple[list[Any], list[bytes]]:
    from torchvision.datasets import CIFAR10

    class OneSplit(CIFAR10):
        def _check_integrity(self) -> bool:
            return True  # done below, where the file at fault can be named

    files = CIFAR10.train_list if split == "train" else CIFAR10.test_list
    with _unpacked() as root:
        home = locations.data() / (CIFAR_BATCHES if root == locations.data() else CIFAR_ARCHIVE)
        for name, md5 in [*files, [CIFAR10.meta["filename"], CIFAR10.meta["md5"]]]:
            if not (path := root / CIFAR_BATCHES / name).is_file():
                raise MissingDataError(f"CIFAR-10 lacks {home / name}. {ADVICE}")
            _check(home / name, path.read_bytes(), md5)  # before torchvision unpickles it
        dataset = OneSplit(str(root), train=split == "train")
    pixels: list[Any] = []
    for name in classes:
        found = dataset.data[np.array(dataset.targets) == CIFAR_CLASSES.index(name)]
        pixels.extend(_first(found, count, f"CIFAR-10's {split} split of {name}"))
    return pixels, [image.tobytes() for image in pixels]


def _from_folders(split: str, classes: Sequence[str], count: int) -> tuple[list[Any], list[bytes]]:
    from torchvision.datasets.folder import is_image_file, pil_loader

    paths: list[Path] = []
    for name in classes:
        folder = locations.data() / "cifar10" / split / name
        if not folder.is_dir():
            raise MissingDataError(f"CIFAR-10 lacks the folder {folder}. {ADVICE}")
        visible = sorted(path for path in folder.glob("[!.]*") if is_image_file(path.name))
        paths.extend(_first(visible, count, str(folder)))
    pixels = []
    for path in paths:
        try:
            image = pil_loader(str(path))
        except (OSError, ValueError, SyntaxError) as error:
            raise DataError(f"{path} is damaged: it cannot be read as an image") from error
        if image.size != (32, 32):
            raise DataError(f"{path} is {image.width}x{image.height}, where CIFAR-10 is 32x32")
        pixels.append(np.asarray(image))
    # The files, not the pixels: JPEG decoders differ in their last bit.
    return pixels, [path.read_bytes() for path in paths]
