"""A GPU that is present but unusable, simulated on the CPU."""

import sys

import numpy as np
import pytest
import torch

from figureground import FiguregroundError
from figureground.models.specs import open_checkpoint
from figureground.run_warnings import collect_warnings
from figureground.runtime import device
from figureground.runtime.device import select_device
from figureground.runtime.torch_backend import TorchBackend


@pytest.fixture
def cuda_gpu(monkeypatch):
    create_ones = torch.ones
    monkeypatch.setattr(device, "_has_gpu", lambda name: name == "cuda")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (2**33, 2**33))
    monkeypatch.setattr(torch, "ones", lambda *shape, device: create_ones(*shape))


def create_failing_function(error):
    def raise_error(*_, **__):
        raise error

    return raise_error


def test_auto_selects_usable_gpu(cuda_gpu):
    assert select_device("auto") == "cuda"


@pytest.mark.parametrize(
    "target, replacement, cause",
    [
        ("torch.cuda.is_available", lambda: False, "finds no cuda device"),
        ("torch.cuda.mem_get_info", lambda _: (2**27, 2**33), "128 MiB of free memory"),
        ("torch.ones", create_failing_function(RuntimeError("no kernel image\nhint")), r"\(no kernel image\)"),
        ("torch.ones", create_failing_function(torch.OutOfMemoryError("out of memory")), r"\(out of memory\)"),
    ],
)
def test_auto_uses_cpu_and_names_cause(target, replacement, cause, cuda_gpu, monkeypatch):
    monkeypatch.setattr(target, replacement)
    with collect_warnings() as warnings:
        assert select_device("auto") == "cpu"
    with pytest.raises(FiguregroundError, match=f"{cause}.*: use device='cpu'") as error_info:
        select_device("cuda")
    problem = str(error_info.value).rpartition(":")[0]
    assert [(warning.code, warning.message) for warning in warnings] == [
        ("gpu_unusable", f"{problem}, so the CPU is used")
    ]


@pytest.mark.parametrize("module_name", ["torch", "timm"])
def test_missing_gpu_extra_names_install_command(module_name, cuda_gpu, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, module_name, None)
    with caplog.at_level("INFO"):
        assert [select_device("cpu"), select_device("auto")] == ["cpu", "cpu"]
    assert caplog.text.count('pip install "figureground[gpu]"') == 1
    with pytest.raises(FiguregroundError, match=r'pip install "figureground\[gpu\]"'):
        select_device("cuda")


def test_memory_error_during_job_names_remedy(monkeypatch):
    session = TorchBackend("cpu").create_session(open_checkpoint("fast"), "still", 32)
    monkeypatch.setattr(torch.nn.functional, "conv2d", create_failing_function(torch.OutOfMemoryError()))
    with pytest.raises(FiguregroundError, match="out of memory: use device='cpu'"):
        session.run({"picture": np.zeros((1, 32, 32, 3), np.uint8), "hint": np.zeros((1, 2, 8, 8), np.float32)})
