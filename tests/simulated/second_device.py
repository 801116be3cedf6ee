"""A simulated second device, to check GPU code on a machine that has no GPU.

Its tensors compute on the CPU but keep CUDA's rules. They refuse `.numpy()` and operands from
the host, draw from a generator of their own, and round the inputs of matrix products while
torch allows TF32. Each time that CUDA would make the host wait, or copy to the device, is
counted under the line that caused it. It says nothing about speed, memory or CUDA's kernels.

Call `install()` once, use `DEVICE` as the device, and read `counting()`.
Installing cannot be undone and uses an experimental call of torch, so give it its own process.
"""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path

import torch
from torch import Tensor
from torch.utils import backend_registration
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

NAME = "cudalike"  # tfpaper pins its batches for a device whose name starts with "cuda"
DEVICE = f"{NAME}:0"
WAIT, BLOCKING_COPY, ASYNC_COPY = "waits", "blocking copies", "async copies"

aten = torch.ops.aten
FACTORIES = (aten.empty, aten.empty_strided, aten.arange, aten.eye)
INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)
PRODUCTS = (aten.mm, aten.bmm, aten.addmm, aten.baddbmm)
# The host needs the value of their result, or its size.
READS = (aten._local_scalar_dense, aten.equal, aten.nonzero, aten.masked_select, aten._unique2)

_events: Counter[tuple[str, str]] = Counter()
_generator = torch.Generator()
_kernels = torch.library.Library("aten", "IMPL")  # they last as long as this object


class DeviceTensor(Tensor):
    """A tensor that claims to be on the device. Its numbers are in `held`, on the CPU."""

    held: Tensor
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held: Tensor) -> "DeviceTensor":
        tensor = Tensor._make_wrapper_subclass(
            cls, held.shape, held.stride(), held.storage_offset(), dtype=held.dtype, device=DEVICE
        )
        tensor.held = held
        return tensor

    def __repr__(self) -> str:
        return f"{self.held} on {DEVICE}"

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        if name == "data":
            self.held = value.held

    def numpy(self, *, force: bool = False):
        if not force:
            raise TypeError(f"can't convert {DEVICE} device type tensor to numpy. Use Tensor.cpu()")
        return self.detach().cpu().numpy()

    def tolist(self):
        return self.cpu().tolist()

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        return return_and_correct_aliasing(op, args, kwargs, _compute(op, *args, **kwargs))


def _count(kind: str) -> None:
    """Note an event under the nearest calling line outside torch and this file."""
    frame, inside = sys._getframe(), (__file__, str(Path(torch.__file__).parent))
    while frame.f_back and frame.f_code.co_filename.startswith(inside):
        frame = frame.f_back
    _events[kind, f"{'/'.join(Path(frame.f_code.co_filename).parts[-2:])}:{frame.f_lineno}"] += 1


def _held(tensor: Tensor) -> Tensor:
    return tensor.held if isinstance(tensor, DeviceTensor) else tensor


def _copy(source: Tensor, target: Tensor, non_blocking: bool = False) -> Tensor:
    """Unless it is asked not to block, a copy between host and device waits for the device."""
    if source.numel() and source.is_cpu and not target.is_cpu:
        _count(ASYNC_COPY if non_blocking else BLOCKING_COPY)
    elif source.numel() and target.is_cpu and not source.is_cpu:
        _count(WAIT)
    _held(target).copy_(_held(source))
    return target


def _check_operands(op, args, kwargs) -> None:
    """The host may supply single numbers and indices. An index that is a mask is read back."""
    operands = tree_leaves((args, kwargs))
    if op.overloadpacket in INDEXING:
        operands = tree_leaves((args[0], args[2:]))
        fills = len(args) > 2 and args[2].is_cpu and args[2].numel() == 1  # done by masked_fill
        for index in (index for index in args[1] if index is not None):
            if index.is_cpu:
                _count(BLOCKING_COPY)
            elif args[0].is_cpu:
                raise RuntimeError(f"{op}: indices on {DEVICE} for a tensor on the cpu")
            elif index.dtype == torch.bool and not fills:
                _count(WAIT)
    if any(isinstance(x, Tensor) and x.is_cpu and x.ndim for x in operands):
        raise RuntimeError(f"{op}: expected all tensors on one device, but found {DEVICE} and cpu")


def _as_tf32(tensor: Tensor) -> Tensor:
    """A float32 matrix rounded to 10 bits of mantissa."""
    if tensor.dtype != torch.float32 or tensor.ndim < 2:
        return tensor
    return ((tensor.view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32)


@contextmanager
def _own_generator() -> Iterator[None]:
    with torch.random.fork_rng(devices=[], device_type="cpu"):
        torch.set_rng_state(_generator.get_state())
        yield
        _generator.set_state(torch.get_rng_state())


def _compute(op, *args, **kwargs):
    """Any operator: unwrap its operands, run it on the CPU, and wrap its results."""
    if op is aten.copy_.default:
        return _copy(args[1], args[0], *args[2:], **kwargs)
    if op is aten._to_copy.default and kwargs.get("device") == torch.device("cpu"):
        return _copy(args[0], torch.empty_like(args[0].held, dtype=kwargs.get("dtype")))
    _check_operands(op, args, kwargs)
    if op.overloadpacket in READS:
        _count(WAIT)
    args, kwargs = tree_map_only(Tensor, _held, (args, kwargs))
    stays = kwargs.get("device") != torch.device("cpu")
    if "device" in kwargs:
        kwargs["device"] = torch.device("cpu")
    if op.overloadpacket in PRODUCTS and torch.backends.cuda.matmul.fp32_precision == "tf32":
        args = tree_map_only(Tensor, _as_tf32, args)
    with _own_generator() if torch.Tag.nondeterministic_seeded in op.tags else nullcontext():
        result = op(*args, **kwargs)
    return tree_map_only(Tensor, DeviceTensor, result) if stays else result


class _Backend(backend_registration._DummyBackendModule):
    def get_device_name(self, device: str) -> str:
        return "Simulated GPU"

    def mem_get_info(self, device: str) -> tuple[int, int]:
        return 2**36, 2**36

    def manual_seed_all(self, seed: int) -> None:
        _generator.manual_seed(seed ^ 1)  # CUDA too draws other numbers than the CPU from a seed


def _pinned(tensor: Tensor) -> Tensor:
    copy = tensor.clone()
    copy.pinned = True
    return copy


def install() -> None:
    """Make `DEVICE` known to torch, for the rest of this process."""
    backend_registration._setup_privateuseone_for_python_backend(NAME, _Backend())
    for factory in FACTORIES:
        for op in (getattr(factory, name) for name in factory.overloads() if "out" not in name):
            _kernels.impl(op, partial(_compute, op), "PrivateUse1")
    _kernels.impl("_copy_from", _copy, "PrivateUse1")  # torch.tensor(..., device=) comes this way
    Tensor.pin_memory = _pinned
    Tensor.is_pinned = lambda tensor: getattr(tensor, "pinned", False)


@contextmanager
def counting() -> Iterator[Counter[tuple[str, str]]]:
    """Give a counter that holds, once the block has ended, its events by (kind, "file:line")."""
    before, events = _events.copy(), Counter[tuple[str, str]]()
    yield events
    events.update(_events - before)
