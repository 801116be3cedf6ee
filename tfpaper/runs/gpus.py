"""Which GPUs can be used, why the others cannot, and which device a run gets."""

import os
import re
import subprocess
import warnings
from functools import cache
from typing import Any

from tfpaper.errors import TfpaperError
from tfpaper.runs.spec import Spec

VISIBLE = "CUDA_VISIBLE_DEVICES"
CONTEXT_BYTES = 1e9  # what we allow on a GPU for each process, before its first array
CLOSED = "closed"  # the mode of a GPU that is prohibited, or exclusive and in another's hands
ADVICE = (
    "Update the driver, or install a torch built for an older CUDA, such as 12.6: "
    "pytorch.org gives the command."
)


def _runs_on(form: str, built: str, capability: int) -> bool:
    """NVIDIA's rule: PTX runs on any later GPU, and machine code on those of its major version."""
    return int(built) <= capability and (form == "compute" or int(built) // 10 == capability // 10)


def survey() -> tuple[list[str], str]:
    """The usable GPUs, and why any that are present are not among them."""
    import torch

    with warnings.catch_warnings(action="ignore"):  # torch's own word is said below, once
        count, version = torch.cuda.device_count(), torch.__version__
        if count and not torch.cuda.is_available():
            cause = f"needs CUDA {torch.version.cuda}, and cannot start it with this driver"
            return [], f"torch {version} {cause}. {ADVICE}"
        built = re.findall(r"(sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))
        usable, why = [], ""
        if count:
            torch.cuda.init()  # until then NVML counts, and under MIG it finds more than CUDA does
        for index in range(torch.cuda.device_count()):
            major, minor = torch.cuda.get_device_capability(index)
            if not built or any(_runs_on(form, code, 10 * major + minor) for form, code in built):
                usable.append(f"cuda:{index}")
            else:
                why = (
                    f"torch {version} has no kernels for GPU {index}, of compute capability "
                    f"{major}.{minor}. pytorch.org lists builds for other GPUs."
                )
    return usable, why


def devices(choice: str) -> list[str]:
    """The devices that "auto", "cpu", "cuda" or "mps" stands for here, less any full GPU."""
    if choice == "cpu":
        return ["cpu"]
    import torch

    if choice == "mps":
        if not torch.backends.mps.is_available():
            raise TfpaperError("device mps was asked for, but torch finds none. Use device cpu.")
        return ["mps"]
    usable, why = survey()
    if choice == "cuda" and not usable:
        cause = "finds no CUDA GPU" if torch.version.cuda else "was built without CUDA"
        why = why or f"torch {torch.__version__} {cause}."
        raise TfpaperError(f"device cuda was asked for, but {why} Or use device cpu.")
    if len(usable) > 1:
        return [device for device in usable if not _was_full(device)] or usable
    return usable or ["cpu"]


def devices_for(spec: Spec, choice: str) -> list[str]:
    """Those on which a run may go. Left to choose, it keeps a run of seconds on the CPU."""
    tiny = choice == "auto" and spec.brief
    return devices("cpu" if spec.cpu_only or tiny else choice)


def alone(device: str) -> str:
    """The value of CUDA_VISIBLE_DEVICES under which a new process sees only this device."""
    kind, _, index = device.partition(":")
    if kind != "cuda":
        return ""
    return os.environ[VISIBLE].split(",")[int(index)] if VISIBLE in os.environ else index


def _backend(device: str) -> Any:
    import torch

    return torch.get_device_module(device.partition(":")[0])


def name(device: str) -> str:
    """A GPU's name."""
    return str(_backend(device).get_device_name(device))


def _from_driver(device: str) -> tuple[float, str] | None:
    """A GPU's free bytes and its compute mode, if nvidia-smi tells. It opens no CUDA context."""
    import torch

    if not device.startswith("cuda:"):
        return None
    uuid = torch.cuda.get_device_properties(device).uuid  # nvidia-smi has its own numbering

    def ask(query: str) -> str:
        command = ["nvidia-smi", f"--id=GPU-{uuid}", query, "--format=csv,noheader,nounits"]
        return subprocess.check_output(command, text=True, timeout=30).strip()

    try:
        mebibytes, mode = ask("--query-gpu=memory.free,compute_mode").split(", ")
        holders = ask("--query-compute-apps=pid").split() if mode == "Exclusive_Process" else []
        closed = mode == "Prohibited" or set(holders) - {str(os.getpid())}
        return (0, CLOSED) if closed else (int(mebibytes) * 2**20, mode)
    except (OSError, ValueError, subprocess.SubprocessError):
        return None


@cache
def _was_full(device: str) -> bool:
    """Asked once, so that a process does not leave a GPU which it has filled itself."""
    told = _from_driver(device)
    return told is not None and told[0] < CONTEXT_BYTES


def _room(device: str, each: float) -> float:
    """How many processes of so many bytes a GPU has room for."""
    free, mode = _from_driver(device) or (_backend(device).mem_get_info(device)[0], "Default")
    return min(free / each, {"Exclusive_Process": 1, CLOSED: -1}.get(mode, free))


def seats(choice: str, run_bytes: float, jobs: int) -> list[str]:
    """A GPU for each of at most `jobs` processes, dealt in turn to those that still have room.

    If none has room, the roomiest gets one process, since a run's memory is only an estimate.
    """
    if choice == "mps":  # which has no memory but the machine's
        return jobs * ["mps"]
    room = {device: _room(device, CONTEXT_BYTES + run_bytes) for device in devices(choice)}
    order = sorted(room, key=lambda device: -room[device])
    dealt = [device for turn in range(1, jobs + 1) for device in order if room[device] >= turn]
    if room[order[0]] < 0:
        raise TfpaperError("every GPU is prohibited, or held by another process. Use device cpu.")
    return dealt[:jobs] or order[:1]
