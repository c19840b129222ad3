"""Directory layout, reruns and the journal, with an in-process worker instead of Ray."""

import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from batch.support import FRAME_NAMES, JOURNAL_PATH, list_outputs, run_and_summarize
from commands import run_cli
from fakes import draw_scene, draw_scene_mask
from media.files import compute_iou, draw_scenes, read_pixels, write_frames, write_video
from PIL import Image

from figureground import FiguregroundError
from figureground.batch import journal
from figureground.batch.pool import WorkerPoolConfig, plan_worker_pool
from figureground.batch.worker import Worker

pytestmark = pytest.mark.usefixtures("in_process_worker")


def test_documented_examples_run(source_directory):
    manual = (Path(__file__).parents[2] / "docs/batches.md").read_text()
    for line in re.findall(r"^figureground (.*)", manual, re.M):
        assert run_cli(*line.split()) == 0
    exec(re.search(r"```python\n(.*?)```", manual, re.S)[1], {})
    assert list_outputs("masks") == ["trip/cat.png", *FRAME_NAMES]
    assert compute_iou(read_pixels(f"masks/{FRAME_NAMES[2]}"), draw_scene_mask(2)) > 0.9
    assert list_outputs("cutouts") == ["trip/cat.png", "trip/walk.mov"]
    assert list_outputs("overlays") == ["trip/cat.png", "trip/walk.mp4"]


def test_rerun_regenerates_only_changed_outputs(source_directory):
    assert run_and_summarize() == (2, 0, [])
    assert run_and_summarize() == run_and_summarize(overwrite=True) == (0, 2, [])
    Image.fromarray(draw_scene(5)).save("archive/trip/cat.jpg", quality=95)
    assert run_and_summarize() == (1, 1, [])
    assert compute_iou(read_pixels("out/trip/cat.png")[..., 3], draw_scene_mask(5)) > 0.9
    Path("out", FRAME_NAMES[1]).unlink()
    assert run_and_summarize() == (1, 1, [])
    Path("out/trip/cat.png").unlink()
    assert run_and_summarize() == (1, 1, [])
    assert run_and_summarize(end=0.08) == (1, 1, [])
    assert list_outputs() == ["trip/cat.png", *FRAME_NAMES[:2]]
    assert run_and_summarize(model="fast") == run_and_summarize(model="fast", threshold=0.4) == (2, 0, [])
    for color in ("red", "blue"):
        Image.new("RGB", (8, 8 + len(color)), color).save("wall.png")
        assert run_and_summarize(background="wall.png") == (2, 0, [])


def test_run_batch_preserves_untracked_outputs(source_directory):
    Path("out/trip").mkdir(parents=True)
    Path("out/trip/cat.png").write_text("mine")
    assert [run_and_summarize(), run_and_summarize()] == [(1, 0, ["cat.jpg"]), (0, 1, ["cat.jpg"])]
    Path("out", FRAME_NAMES[0]).write_text("retouched")
    assert run_and_summarize() == (0, 1, ["cat.jpg"])
    assert run_and_summarize(render="mask") == run_and_summarize(render="mask") == (0, 0, ["cat.jpg", "walk.mp4"])
    assert [Path("out", name).read_text() for name in ("trip/cat.png", FRAME_NAMES[0])] == ["mine", "retouched"]
    assert run_and_summarize(overwrite=True) == (2, 0, [])


def test_run_batch_records_failure_and_continues(source_directory, capsys):
    run_and_summarize()
    valid_content = Path("archive/trip/cat.jpg").read_bytes()
    for name in ("a.mp4", "trip/cat.jpg"):
        (source_directory / name).write_text("junk")
    (source_directory / "z.jpg").write_bytes(valid_content)
    assert run_cli("batch", "archive", "-o", "out") == 1
    assert capsys.readouterr().err.endswith("error: 2 failed, 1 written, 1 up to date\n")
    errors = {
        entry.get("source"): entry.get("error") for entry in map(json.loads, JOURNAL_PATH.read_text().splitlines())
    }
    assert "is corrupt" in errors["a.mp4"]
    (source_directory / "trip/cat.jpg").write_bytes(valid_content)
    assert run_and_summarize() == (1, 2, ["a.mp4"])


def test_rerun_recovers_from_truncated_journal(source_directory):
    run_and_summarize()
    JOURNAL_PATH.write_text(JOURNAL_PATH.read_text()[:-20])
    assert [run_and_summarize(), run_and_summarize()] == [(1, 1, []), (0, 2, [])]


def test_journal_reads_format_1_and_rejects_newer_or_corrupt_files(source_directory):
    Path("out/trip").mkdir(parents=True)
    Path("out/trip/cat.png").write_text("older")
    os.utime("out/trip/cat.png", (1000, 1000))
    JOURNAL_PATH.write_text(
        '{"format_version": 1}\n{"out": "trip/cat.png", "source": "trip/cat.jpg", "state": "done", "inputs": "0", '
        '"written": [1, 5, 1000000000000], "error": null}\n'
    )
    assert run_and_summarize() == (2, 0, [])
    for text, expected_message in (('{"format_version": 3}\n', "upgrade"), ("", "is corrupt")):
        JOURNAL_PATH.write_text(text)
        with pytest.raises(FiguregroundError, match=expected_message):
            run_and_summarize()
        assert JOURNAL_PATH.read_text() == text


def test_layout_handles_shared_stems_symlinks_and_nested_output(source_directory):
    subdirectory = source_directory / "trip"
    Image.fromarray(draw_scene()).save(subdirectory / "cat.png")
    shutil.copy(subdirectory / "cat.jpg", subdirectory / "._cat.jpg")
    write_frames(subdirectory / "walk", ["00000.png"])
    write_video(source_directory / "take.mov.mp4", draw_scenes(1))
    (subdirectory / "up").symlink_to("..")
    (source_directory / "linked").symlink_to(write_frames("elsewhere", ["a.png"]).resolve())
    assert [run_and_summarize("archive/out"), run_and_summarize("archive/out")] == [(6, 0, []), (0, 6, [])]
    assert list_outputs("archive/out") == [
        "linked/a.png",
        "take.mov/00000.png",
        "trip/cat.jpg.png",
        "trip/cat.png.png",
        *(name.replace("walk", "walk.mp4") for name in FRAME_NAMES),
        "trip/walk/00000.png",
    ]


def test_run_batch_fails_source_with_colliding_output(source_directory):
    for name in ("cat.png", "cat.jpg.png"):
        Image.fromarray(draw_scene()).save(source_directory / "trip" / name)
    assert [run_and_summarize(), run_and_summarize()] == [(3, 0, ["cat.jpg.png"]), (0, 3, ["cat.jpg.png"])]


def test_depth_directory_mirrors_source_directory(source_directory):
    depth = np.full((128, 160), 900, np.uint16)
    Path("archive/depth").mkdir()
    write_frames("archive/depth/trip", ["other.png"], [depth])
    write_frames("archive/depth/trip/walk", ["0.png", "1.png", "2.png"], [depth] * 3)
    assert run_and_summarize(depth="archive/depth") == (1, 0, ["cat.jpg"])
    np.save("archive/depth/trip/cat.npy", depth)
    assert run_and_summarize(depth="archive/depth") == (1, 1, [])
    Image.fromarray(depth + 1).save("archive/depth/trip/walk/1.png")
    assert run_and_summarize(depth="archive/depth") == (1, 1, [])


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"out": "archive"}, "must not contain the source directory"),
        ({"out": "."}, "must not contain the source directory"),
        ({"format": "exe"}, "cannot write .exe"),
        ({"background": "nowhere.png"}, "is not a color"),
        ({"depth": "nowhere"}, "must be a directory"),
        ({"model": "nothing"}, "no model"),
    ],
)
def test_run_batch_rejects_invalid_arguments_before_writing(source_directory, arguments, expected_message):
    with pytest.raises(FiguregroundError, match=expected_message):
        run_and_summarize(**arguments)
    assert not Path("out").exists()


def test_run_batch_rejects_locked_output_directory(source_directory):
    with (
        journal.open_journal(Path("out")),
        pytest.raises(FiguregroundError, match="another"),
    ):
        run_and_summarize()


def test_worker_reports_missing_shared_storage():
    assert "same storage" in Worker().initialize(dict, 1, JOURNAL_PATH).error


def test_plan_worker_pool_respects_node_resources():
    def create_node(cpu_count, gigabytes=64, gpu_count=0):
        return {"CPU": cpu_count, "memory": gigabytes << 30, "GPU": gpu_count}

    assert plan_worker_pool([create_node(8), create_node(4)], "auto", 99, None) == WorkerPoolConfig(12, 1, 0)
    assert plan_worker_pool([create_node(8), create_node(4)], "auto", 2, None) == WorkerPoolConfig(2, 4, 0)
    assert plan_worker_pool([create_node(16, gigabytes=4)], "auto", 99, None) == WorkerPoolConfig(4, 4, 0)
    assert plan_worker_pool([create_node(64), create_node(16, gpu_count=2)], "auto", 99, None) == WorkerPoolConfig(
        2, 8, 1
    )
    assert plan_worker_pool([create_node(16, gpu_count=2)], "cuda", 99, 4) == WorkerPoolConfig(4, 4, 0.5)
    assert plan_worker_pool([create_node(16, gpu_count=2)], "cpu", 99, None) == WorkerPoolConfig(16, 1, 0)
    with pytest.raises(FiguregroundError, match="no GPU"):
        plan_worker_pool([create_node(8)], "cuda", 99, None)
