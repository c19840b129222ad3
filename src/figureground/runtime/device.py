"""Selects the device, and creates its backend."""

import ctypes
import logging
import os
import platform
import sys
import warnings
from importlib.util import find_spec

from figureground.errors import FiguregroundError, format_option
from figureground.extras import format_install_command
from figureground.run_warnings import report_warning
from figureground.runtime.backend import Backend

log = logging.getLogger(__name__)

GPU_DEVICES = ("cuda", "mps")
MIN_FREE_GPU_BYTES = 2**30
_GPU_EXTRA_MODULES = ("torch", "timm", "transformers")


def select_device(device: str) -> str:
    """Resolve "auto", raise if `device` is unusable, and log the result."""
    if device not in ("auto", "cpu", *GPU_DEVICES):
        raise FiguregroundError(f"device must be auto, cpu, cuda or mps, got {device!r}")
    if device == "auto":
        device = next((gpu for gpu in GPU_DEVICES if _has_gpu(gpu) and _accept_gpu(gpu)), "cpu")
    elif device != "cpu":
        check_gpu_extra(device)
        if problem := _find_gpu_problem(device):
            raise FiguregroundError(f"{problem}: use {format_option('device', 'cpu')}")
    log.info("running on %s", device)
    return device


def create_backend(device: str) -> Backend:
    """Return ONNX Runtime's backend for "cpu", and PyTorch's for "cuda" or "mps"."""
    if device == "cpu":
        from figureground.runtime.onnx_backend import OnnxBackend

        return OnnxBackend()
    from figureground.runtime.torch_backend import TorchBackend

    return TorchBackend(device)


def has_gpu_extra() -> bool:
    """Return whether the packages that run the networks on a GPU are installed."""
    return all(map(find_spec, _GPU_EXTRA_MODULES))


def check_gpu_extra(device: str) -> None:
    """Raise if `device` is a GPU and the gpu extra is not installed."""
    if device in GPU_DEVICES and not has_gpu_extra():
        raise FiguregroundError(
            f"{format_option('device', device)} needs the gpu extra: {format_install_command('gpu')}"
        )


def _accept_gpu(device: str) -> bool:
    """Return whether "auto" can use a GPU that is present. If it cannot, say why."""
    if not has_gpu_extra():
        log.info("this machine has a GPU, which needs the gpu extra: %s", format_install_command("gpu"))
        return False
    if problem := _find_gpu_problem(device):
        report_warning("gpu_unusable", f"{problem}, so the CPU is used")
    return not problem


def _has_gpu(device: str) -> bool:
    """Ask the platform and the driver, because importing PyTorch takes seconds."""
    if device == "mps":
        return (sys.platform, platform.machine()) == ("darwin", "arm64")
    try:
        driver, count = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"), ctypes.c_int()
    except OSError:
        return False
    return driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0 and count.value > 0


def _find_gpu_problem(device: str) -> str | None:
    """Return why PyTorch cannot run the networks on `device`, or None if it can."""
    import torch

    # Each process of a distributed training run probes its own GPU.
    target = torch.device(device, int(os.environ.get("LOCAL_RANK", "0")) if device == "cuda" else 0)
    with warnings.catch_warnings(action="ignore"):
        if not getattr(torch, device).is_available():
            return f"PyTorch {torch.__version__} finds no {device} device on this machine"
        try:
            maps = torch.ones(1, 1, 4, 4, device=target)
            torch.nn.functional.conv2d(maps, maps).item()
            free_bytes = torch.cuda.mem_get_info(target)[0] if device == "cuda" else MIN_FREE_GPU_BYTES
        except RuntimeError as error:
            cause = str(error).strip().partition("\n")[0]
            return f"PyTorch {torch.__version__} cannot run on the {device} device ({cause})"
    if free_bytes < MIN_FREE_GPU_BYTES:
        return (
            f"the {device} device has {free_bytes >> 20} MiB of free memory, and {MIN_FREE_GPU_BYTES >> 20} are needed"
        )
    return None
