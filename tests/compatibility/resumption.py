"""Resumes a stored training state through the CLI, and observes the run with PyTorch's global hooks."""

import json
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest
import torch
from compatibility.support import FIXTURE_DIRECTORY, MSAPS_CHECKPOINT, run_cli, write_datasets
from safetensors import safe_open
from safetensors.torch import load_file
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.optim.optimizer import register_optimizer_step_pre_hook

TASKS = ("static", "pupil", "motion", "selector", "finetune", "drlf")
STATE_DIRECTORY = FIXTURE_DIRECTORY / "states"
UPDATE_SAMPLE_COUNT = 2000


@dataclass
class ResumedRun:
    """A run's output directory, and what it held before its first weight update.

    Attributes:
        step_count: The number of steps that the run executed.
        batch: The first batch.
        module_tensors: The task's parameters and buffers.
        parameters: The trained parameters, by optimizer index.
        optimizer_tensors: The optimizer's state, by "INDEX.KEY".
    """

    output_directory: Path
    step_count: int = 0
    batch: dict = field(default_factory=dict)
    module_tensors: list = field(default_factory=list)
    parameters: list = field(default_factory=list)
    optimizer_tensors: dict = field(default_factory=dict)


def prepare_working_directory(directory):
    """Write the files that the stored recipes name by relative path."""
    write_datasets(directory)
    shutil.copy(MSAPS_CHECKPOINT, directory)


def read_state_metadata(path):
    with safe_open(path, "pt") as file:
        return json.loads(file.metadata()["training"])


def resume_training(task_name, working_directory):
    """Run `figureground train` to completion from the task's stored state."""
    run = ResumedRun(working_directory / task_name)
    run.output_directory.mkdir()
    shutil.copy(STATE_DIRECTORY / f"{task_name}.safetensors", run.output_directory / "state.safetensors")
    task = None

    def record_forward(module, arguments):
        nonlocal task
        if task is None and torch.is_grad_enabled():  # The first module called with gradients is the task.
            task = module
            run.batch = {key: tensor.clone() for key, tensor in arguments[0].items()}
            run.module_tensors = [tensor.clone() for tensor in module.state_dict().values()]
        run.step_count += module is task

    def record_optimizer(optimizer, *_):
        if not run.parameters:
            run.parameters = [tensor.detach().clone() for group in optimizer.param_groups for tensor in group["params"]]
            for index, entries in optimizer.state_dict()["state"].items():
                run.optimizer_tensors |= {f"{index}.{key}": tensor.clone() for key, tensor in entries.items()}

    with (
        pytest.MonkeyPatch.context() as monkeypatch,
        register_module_forward_pre_hook(record_forward),
        register_optimizer_step_pre_hook(record_optimizer),
    ):
        monkeypatch.chdir(working_directory)
        monkeypatch.setenv("FIGUREGROUND_CACHE", str(working_directory / "cache"))
        assert run_cli("train", STATE_DIRECTORY / f"{task_name}.toml", "--out", task_name, "--device", "cpu") == 0
    return run


def summarize_batch(batch):
    """Return each tensor's type, shape and [mean, standard deviation], by key."""
    return {
        key: {
            "type": f"{tensor.dtype} {list(tensor.shape)}",
            "statistics": [round(float(reduce(tensor.double().numpy())), 5) for reduce in (np.mean, np.std)],
        }
        for key, tensor in batch.items()
    }


def sample_weight_updates(task_name, run):
    """Return evenly spaced elements of the change to the trained parameters between the stored and final states."""
    initial = load_file(STATE_DIRECTORY / f"{task_name}.safetensors")
    final = load_file(run.output_directory / "state.safetensors")
    names = (STATE_DIRECTORY / f"{task_name}.parameters.txt").read_text("utf-8").split()
    updates = torch.cat([(final[name] - initial[name]).flatten() for name in names]).numpy()
    return updates[np.linspace(0, len(updates) - 1, UPDATE_SAMPLE_COUNT).astype(int)]
