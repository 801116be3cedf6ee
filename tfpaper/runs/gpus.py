"""Which GPUs can be used, why the others cannot, and which device a run gets."""

import re
import warnings
from typing import Any

from tfpaper.errors import TfpaperError
from tfpaper.runs.spec import Spec

ADVICE = (
    "Update the driver, or install a torch built for an older CUDA, such as 12.6: "
    "pytorch.org gives the command."
)


def _runs_on(built: int, capability: int) -> bool:
    """Whether kernels for one compute capability run on another, by torch's table if it has one."""
    import torch

    if table := getattr(torch.cuda, "_code_compatible_with_device", None):
        return bool(table(capability, built))
    return built // 10 == capability // 10 and built <= capability


def survey() -> tuple[list[str], str]:
    """The usable GPUs, and why any that are present are not among them."""
    import torch

    with warnings.catch_warnings(action="ignore"):  # torch's own word is said below, once
        count, version = torch.cuda.device_count(), torch.__version__
        if count and not torch.cuda.is_available():
            cause = f"needs CUDA {torch.version.cuda}, and cannot start it with this driver"
            return [], f"torch {version} {cause}. {ADVICE}"
        built = re.findall(r"(?:sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))
        usable, why = [], ""
        for index in range(count):
            major, minor = torch.cuda.get_device_capability(index)
            if not built or any(_runs_on(int(code), 10 * major + minor) for code in built):
                usable.append(f"cuda:{index}")
            else:
                why = (
                    f"torch {version} has no kernels for GPU {index}, of compute capability "
                    f"{major}.{minor}. pytorch.org lists builds for other GPUs."
                )
    return usable, why


def devices(choice: str) -> list[str]:
    """The devices that "auto", "cpu", "cuda" or "mps" stands for here."""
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
    return usable or ["cpu"]


def devices_for(spec: Spec, choice: str) -> list[str]:
    """Those on which a run may go. Left to choose, it keeps a run of seconds on the CPU."""
    tiny = choice == "auto" and spec.brief
    return devices("cpu" if spec.cpu_only or tiny else choice)


def _backend(device: str) -> Any:
    import torch

    return torch.get_device_module(device.partition(":")[0])


def name(device: str) -> str:
    """A GPU's name."""
    return str(_backend(device).get_device_name(device))


def free_bytes(device: str) -> int:
    """How much of a GPU's memory nobody is using."""
    return int(_backend(device).mem_get_info(device)[0])
