"""Every public name of release 229eb4e keeps its meaning. Additions are allowed."""

import json
import logging
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import httpx
import numpy as np
import pytest
from compatibility import internals, public_names
from compatibility.inference import load_model
from compatibility.resumption import STATE_DIRECTORY, TASKS, read_state_metadata
from compatibility.support import FIXTURE_DIRECTORY, draw_scene, read_json, run_cli, write_datasets, write_image
from PIL import Image

import figureground

SNAPSHOT_DIRECTORY = FIXTURE_DIRECTORY / "snapshots"
BUILT_IN_RECIPES = read_json(SNAPSHOT_DIRECTORY / "recipes.json")


def assert_snapshot_is_subset(name, actual):
    expected = set((SNAPSHOT_DIRECTORY / f"{name}.txt").read_text("utf-8").splitlines())
    assert expected
    assert sorted(expected - actual) == []


@pytest.fixture(scope="module")
def image_result():
    return load_model("fast").image(draw_scene(70)[0])


def test_python_signatures_include_released_parameters(image_result):
    assert_snapshot_is_subset("python", public_names.list_signatures(load_model("fast"), image_result))


def test_image_result_attributes_keep_their_meaning(image_result):
    result, (rgb, target, _) = image_result, draw_scene(70)
    rows, columns = np.nonzero(result.mask)
    assert (result.mask.dtype, result.soft.dtype, result.alpha.dtype) == (bool, np.uint8, np.float32)
    assert np.array_equal(result.rgb, rgb)
    assert np.array_equal(result.mask, result.soft >= 128)
    assert np.allclose(result.alpha, result.soft / 255)
    assert (result.mask == target).mean() > 0.95
    assert tuple(result.box) == (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)
    assert (result.index, result.time, result.name, result.predictor, result.score) == (0, None, None, "static", 0)
    assert (result.sources.depth.ndim, result.sources.static.ndim) == (2, 2)
    assert (result.sources.motion, result.sources.flow) == (None, None)
    assert result.cutout().mode == "RGBA"
    assert np.array_equal(np.asarray(result.cutout())[..., 3], result.soft)


def test_render_reports_progress_results_and_jsonl_records(tmp_path):
    for index in range(2):
        write_image(tmp_path / f"frames/frame{index}.png", draw_scene(70 + 5 * index)[0])
    output_path, progress, results = tmp_path / "records.jsonl", [], []
    written = load_model("fast").render(
        tmp_path / "frames",
        output_path,
        kind="video",
        progress=lambda state: progress.append((state.out, state.done, state.total)),
        on_result=results.append,
    )
    assert written == [output_path]
    assert progress == [(output_path, 1, 2), (output_path, 2, 2)]
    assert (results[0].sources.motion.ndim, results[0].sources.flow.shape[2]) == (2, 2)
    records = [json.loads(line) for line in output_path.read_text("utf-8").splitlines()]
    for index, (record, result) in enumerate(zip(records, results, strict=True)):
        x0, y0, x1, y1 = result.box
        expected = {
            "index": index,
            "time": result.time,
            "name": f"frame{index}",
            "predictor": result.predictor,
            "score": round(result.score, 4),
            "bbox": [x0, y0, x1 - x0, y1 - y0],
            "area": result.mask.sum(),
        }
        assert record == result.record()
        assert {key: record[key] for key in expected} == expected
        assert record["segmentation"]["size"] == [192, 320]
        assert record["segmentation"]["counts"]


@pytest.mark.parametrize("input_name", ["image.png", "depth.png"])
def test_result_save_refuses_to_overwrite_inputs(tmp_path, input_name):
    rgb, _, depth = draw_scene(70)
    write_image(tmp_path / "image.png", rgb)
    write_image(tmp_path / "depth.png", depth)
    write_image(tmp_path / "unrelated.png", rgb)
    result = load_model("fast").image(tmp_path / "image.png", tmp_path / "depth.png")
    original_bytes = (tmp_path / input_name).read_bytes()
    with pytest.raises(figureground.FiguregroundError, match=re.escape(input_name)):
        result.save(tmp_path / input_name, overwrite=True)
    assert (tmp_path / input_name).read_bytes() == original_bytes
    result.save(tmp_path / "unrelated.png", overwrite=True)
    with Image.open(tmp_path / "unrelated.png") as image:
        assert image.mode == "RGBA"


def test_load_logs_to_the_package_logger(caplog):
    with caplog.at_level(logging.INFO, "figureground"):
        figureground.load("fast", "cpu")
    assert any(record.name.split(".")[0] == "figureground" for record in caplog.records)


@pytest.mark.parametrize("command", public_names.COMMANDS)
def test_cli_help_includes_released_flags(command, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "1000")
    assert run_cli(command, "--help") == 0
    assert_snapshot_is_subset(f"cli-{command}", public_names.list_cli_flags(command, capsys.readouterr().out))


def test_cli_exit_statuses(tmp_path, monkeypatch):
    def raise_interrupt(*_, **__):
        raise KeyboardInterrupt

    assert run_cli("models") == 0
    assert run_cli("image", tmp_path / "missing.png", "-o", tmp_path / "output.png") == 1
    assert run_cli("image", "--no-such-flag") == 2
    write_image(tmp_path / "image.png", draw_scene(70)[0])
    monkeypatch.setattr(figureground, "load", raise_interrupt)
    assert run_cli("image", tmp_path / "image.png", "-o", tmp_path / "output.png") == 130


def test_package_declares_released_extras():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))["project"]
    assert {"train", "serve", "ray", "dev"} <= project["optional-dependencies"].keys()


def test_openapi_document_includes_released_fields(monkeypatch):
    monkeypatch.delenv("FIGUREGROUND_TOKEN", raising=False)
    command = [sys.executable, "-m", "figureground", "serve", "--port=0", "--model=fast", "--device=cpu"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            response = httpx.get(f"{server.stdout.readline().strip()}openapi.json", timeout=60, trust_env=False)
        finally:
            server.terminate()
    assert_snapshot_is_subset("http", public_names.list_http_fields(response.json()))


@pytest.mark.parametrize("protocol", public_names.PROTOCOLS)
def test_evaluation_json_includes_released_keys(protocol, tmp_path):
    assert_snapshot_is_subset(f"evaluation-{protocol}", public_names.list_evaluation_keys(protocol, tmp_path))


@pytest.mark.parametrize("name", BUILT_IN_RECIPES)
def test_built_in_recipe_keeps_its_task(name):
    snapshot = BUILT_IN_RECIPES[name]
    assert internals.parse_recipe(name, snapshot["overrides"])["task"] == snapshot["task"]


@pytest.mark.parametrize("task_name", TASKS)
def test_recipe_accepts_every_released_key(task_name):
    stored = read_state_metadata(STATE_DIRECTORY / f"{task_name}.safetensors")["recipe"]
    # TOML has no null. Each key that may be null takes a path or a preset's name.
    expected = {key: "base" if value is None else value for key, value in stored.items() if key != "network"}
    overrides = [f"{key}={json.dumps(value)}" for key, value in expected.items()]
    actual = internals.parse_recipe(str(STATE_DIRECTORY / f"{task_name}.toml"), overrides)
    assert {key: actual[key] for key in expected} == expected


def test_splits_keep_their_members(tmp_path):
    write_datasets(tmp_path, image_count=40, video_count=7, frame_count=2)
    actual = internals.get_split_members(tmp_path / "images", tmp_path / "videos")
    expected = {split: names.split() for split, names in read_json(SNAPSHOT_DIRECTORY / "splits.json").items()}
    # Unlike the release, stage 2 also trains on some of stage 1's training images.
    expected["motion_images/train"] += expected["images/train"][: 2 * len(expected["images/reserved"])]
    assert actual == expected
