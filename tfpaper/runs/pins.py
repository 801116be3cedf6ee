"""What a run holds fixed, whatever the process around it has set."""

import random
import threading
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

from tfpaper import locations
from tfpaper.runs import machine
from tfpaper.runs.spec import Spec

_one_at_a_time = threading.RLock()  # all of these settings are the whole process's


def seed_globals(spec: Spec, moment: int | str, device: str = "cpu") -> None:
    """Seed the generators of torch, NumPy and Python for one step, or one named part of a run.

    So code that draws from them repeats, and a checkpoint needs no random state.
    """
    import torch

    seed = zlib.crc32(f"{spec.seed} {moment}".encode())
    random.seed(seed)
    np.random.seed(seed)
    (torch.default_generator if device == "cpu" else torch).manual_seed(seed)


@contextmanager
def pinned(spec: Spec, device: str = "cpu", *, exact: bool = False) -> Iterator[None]:
    """Compute as a new process would. If `exact`, torch's default is float64.

    The user's settings and generators are put back afterwards.
    """
    import torch

    with _one_at_a_time, ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        stack.callback(torch.set_rng_state, torch.get_rng_state())
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float64 if exact else torch.float32)
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        for kind in filter(torch.is_autocast_enabled, ("cpu", "cuda", "mps")):
            stack.enter_context(torch.autocast(kind, enabled=False))
        if device == "cpu":  # or each step of Adam would ask GPU 0 about its stream, and so take it
            stack.callback(setattr, torch.cuda, "is_available", torch.cuda.is_available)
            torch.cuda.is_available = lambda: False
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        stack.enter_context(machine.repeatable())
        seed_globals(spec, "start", device)
        stack.enter_context(locations.at_caller())
        yield
