"""A format-1 training state of each task, saved after step 2 of 4, resumes."""

import shutil
from collections import Counter
from functools import cache

import numpy as np
import pytest
import torch
from compatibility import resumption
from compatibility.resumption import STATE_DIRECTORY, TASKS, read_state_metadata
from compatibility.support import EXPECTED_DIRECTORY, read_json, run_cli
from safetensors.torch import load_file

MAX_RELATIVE_UPDATE_ERROR = 0.03

pytestmark = pytest.mark.parametrize("task_name", TASKS)


@pytest.fixture(scope="module")
def get_resumed_run(tmp_path_factory):
    working_directory = tmp_path_factory.mktemp("training")
    resumption.prepare_working_directory(working_directory)
    return cache(lambda task_name: resumption.resume_training(task_name, working_directory))


def count_tensor_values(tensors):
    """Count tensors by shape and content, since attribute names in memory may differ from the stored names."""
    return Counter((tuple(tensor.shape), tensor.numpy().tobytes()) for tensor in tensors)


def select_tensors(tensors, prefix):
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


# These tests are permanent: they hold whatever the samplers and losses are.


def test_resume_restores_every_module_and_optimizer_tensor(task_name, get_resumed_run):
    run, stored = get_resumed_run(task_name), load_file(STATE_DIRECTORY / f"{task_name}.safetensors")
    missing = count_tensor_values(select_tensors(stored, "module.").values()) - count_tensor_values(run.module_tensors)
    assert [shape for shape, _ in missing] == []
    parameter_names = (STATE_DIRECTORY / f"{task_name}.parameters.txt").read_text("utf-8").split()
    torch.testing.assert_close(run.parameters, [stored[name] for name in parameter_names], rtol=0, atol=0)
    assert run.optimizer_tensors
    torch.testing.assert_close(run.optimizer_tensors, select_tensors(stored, "optimiser."), rtol=0, atol=0)


def test_resume_runs_remaining_steps_and_keeps_stored_names(task_name, get_resumed_run):
    run, stored_path = get_resumed_run(task_name), STATE_DIRECTORY / f"{task_name}.safetensors"
    final_path = run.output_directory / "state.safetensors"
    stored, final = read_state_metadata(stored_path), read_state_metadata(final_path)
    assert (stored["step"], run.step_count, final["step"]) == (2, 2, 4)
    assert final["best"] >= stored["best"]
    assert stored.keys() <= final.keys()
    assert stored["recipe"].keys() <= final["recipe"].keys()
    assert load_file(stored_path).keys() <= load_file(final_path).keys()


def test_resume_keeps_the_permutation_split(task_name, get_resumed_run):
    assert "split_method" not in read_state_metadata(STATE_DIRECTORY / f"{task_name}.safetensors")["recipe"]
    final = read_state_metadata(get_resumed_run(task_name).output_directory / "state.safetensors")
    assert final["recipe"]["split_method"] == "permutation"


def test_resume_rejects_a_changed_recipe(task_name, tmp_path, capsys):
    shutil.copy(STATE_DIRECTORY / f"{task_name}.safetensors", tmp_path / "state.safetensors")
    assert run_cli("train", STATE_DIRECTORY / f"{task_name}.toml", "rate=0.5", "--out", tmp_path) == 1
    assert "rate" in capsys.readouterr().err


# `regenerate.py training` rewrites what these tests expect.


def test_seeded_batch_matches_stored_statistics(task_name, get_resumed_run):
    """Batch keys are private, so tensors are matched by type, shape and statistics."""
    actual = list(resumption.summarize_batch(get_resumed_run(task_name).batch).values())
    expected = read_json(EXPECTED_DIRECTORY / "batches.json")[task_name]
    assert len(actual) == len(expected)
    for key, summary in expected.items():
        tolerance = 0.01 * summary["statistics"][1] + 1e-4
        assert summary | {"statistics": pytest.approx(summary["statistics"], abs=tolerance)} in actual, key


def test_resume_reaches_stored_weights(task_name, get_resumed_run):
    actual = resumption.sample_weight_updates(task_name, get_resumed_run(task_name))
    with np.load(EXPECTED_DIRECTORY / "weight-updates.npz") as updates:
        expected = updates[task_name]
    assert np.linalg.norm(actual - expected) < MAX_RELATIVE_UPDATE_ERROR * np.linalg.norm(expected)
