"""Named random streams, so that no result depends on the device or on the order of draws."""

import zlib

import numpy as np


def stream(seed: int, name: str, index: int = 0) -> np.random.Generator:
    """The generator for one purpose ("train", "test") and one step, epoch or image of a run.

    A step rebuilds its own generator, so a checkpoint needs no random state.

    >>> stream(0, "train").random() == stream(0, "train").random()
    True
    >>> stream(0, "train").random() == stream(0, "test").random()
    False
    """
    key = (zlib.crc32(name.encode()), index)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))
