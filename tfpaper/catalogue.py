"""The data sets' names and layouts, and which are at hand. It reads no image and is quick."""

from typing import Literal, get_args

from tfpaper import locations

MNIST_FOLDERS = {"mnist": "MNIST", "fashion-mnist": "FashionMNIST"}
CIFAR_BATCHES = "cifar-10-batches-py"
CIFAR_ARCHIVE = "cifar-10-python.tar.gz"
CifarClass = Literal[
    "airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"
]
CIFAR_CLASSES: tuple[str, ...] = get_args(CifarClass)


def cifar_variants() -> list[str]:
    """The variants of CIFAR-10 at hand, with that of the published runs first."""
    root = locations.data()
    present = {
        "cifar10-jpeg": any((root / "cifar10" / split).is_dir() for split in ("train", "test")),
        "cifar10": (root / CIFAR_BATCHES).is_dir() or (root / CIFAR_ARCHIVE).is_file(),
    }
    return [variant for variant, found in present.items() if found]
