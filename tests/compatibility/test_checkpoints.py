"""A format-1 checkpoint of each method loads with its digest, and runs."""

import json

import numpy as np
import pytest
from compatibility import internals
from compatibility.inference import load_model
from compatibility.resumption import STATE_DIRECTORY
from compatibility.support import (
    DRLF_CHECKPOINT,
    FIXTURE_DIRECTORY,
    MSAPS_CHECKPOINT,
    draw_scene,
    read_json,
    run_cli,
    write_datasets,
)
from safetensors import safe_open

import figureground

CHECKPOINTS = {"msaps": MSAPS_CHECKPOINT, "drlf": DRLF_CHECKPOINT}


def read_checkpoint_metadata(path):
    with safe_open(path, "numpy") as file:
        return json.loads(file.metadata()["figureground"])


def read_tensor_shapes(path, prefix):
    with safe_open(path, "numpy") as file:
        return {name: file.get_slice(name).get_shape() for name in file.offset_keys() if name.startswith(prefix)}


@pytest.mark.parametrize("method", CHECKPOINTS)
def test_checkpoint_keeps_its_digest(method):
    expected = read_json(FIXTURE_DIRECTORY / "checkpoints/digests.json")["fixtures"][method]
    assert internals.get_checkpoint_digest(CHECKPOINTS[method]) == expected


@pytest.mark.parametrize("method", CHECKPOINTS)
def test_load_rejects_a_modified_tensor(method, tmp_path):
    content = bytearray(CHECKPOINTS[method].read_bytes())
    content[-2] ^= 1
    (path := tmp_path / "modified.safetensors").write_bytes(content)
    with pytest.raises(figureground.FiguregroundError, match="modified"):
        figureground.load(path, "cpu")


def test_msaps_checkpoint_reproduces_released_maps():
    sources = load_model(MSAPS_CHECKPOINT).image(draw_scene(70)[0]).sources
    with np.load(FIXTURE_DIRECTORY / "checkpoints/msaps-maps.npz") as expected:
        np.testing.assert_allclose(sources.static, expected["static"], atol=0.005)
        np.testing.assert_allclose(sources.depth, expected["depth"], atol=0.005)


def test_drlf_checkpoint_replaces_the_bundled_depth_network():
    rgb, _, depth = draw_scene(70)
    model, base_model = load_model(DRLF_CHECKPOINT), load_model("base")
    assert np.array_equal(model.image(rgb).soft, base_model.image(rgb).soft)
    assert not np.array_equal(model.image(rgb, depth).soft, base_model.image(rgb, depth).soft)


@pytest.mark.parametrize(("method", "task_name", "prefix"), [("msaps", "static", "static."), ("drlf", "drlf", "")])
def test_training_accepts_network_keys_and_writes_stored_names(method, task_name, prefix, tmp_path, monkeypatch):
    write_datasets(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FIGUREGROUND_CACHE", str(tmp_path / "cache"))
    released = read_checkpoint_metadata(CHECKPOINTS[method])
    overrides = [f"network.{key}={json.dumps(value)}" for key, value in released["config"].items()]
    recipe_path = STATE_DIRECTORY / f"{task_name}.toml"
    assert run_cli("train", recipe_path, "steps=1", *overrides, "--out", "run", "--device", "cpu") == 0
    written = read_checkpoint_metadata("run/model.safetensors")
    assert released.keys() <= written.keys()
    assert {key: written["config"][key] for key in released["config"]} == released["config"]
    assert read_tensor_shapes("run/model.safetensors", prefix) == read_tensor_shapes(CHECKPOINTS[method], prefix)
    assert any((tmp_path / "cache").iterdir())
