"""Render modes, backgrounds, cropping, records and output naming."""

import json
from pathlib import Path

import numpy as np
import pytest
from fakes import SUBJECT_COLOR, draw_scene, draw_scene_mask
from media.files import (
    compute_iou,
    compute_max_difference,
    decode_rgba_with_ffmpeg,
    decode_with_opencv,
    draw_scenes,
    list_names,
    read_directory_pixels,
    read_pixels,
    write_frames,
    write_video,
)
from PIL import Image

from figureground import FiguregroundError


@pytest.mark.parametrize("output", ["out.png", "out.webp", "out.tiff", "out.avif"])
def test_cutout_erases_background_under_transparent_pixels(run_render, output):
    Image.fromarray(draw_scene()).save("in.png")
    run_render("image", "in.png", output)
    rgba = read_pixels(output)
    assert compute_iou(rgba[..., 3] > 127, draw_scene_mask()) == 1
    assert compute_max_difference(rgba[40, 30, :3], SUBJECT_COLOR) < 6
    assert compute_max_difference(rgba[-1, -1, :3], draw_scene()[-1, -1]) > 50


def test_jpeg_has_white_background_and_tight_crop(run_render):
    Image.fromarray(draw_scene()).save("in.png")
    run_render("image", "in.png", "out.jpg", crop=True)
    assert read_pixels("out.jpg").shape == (64, 40, 3)
    assert read_pixels("out.jpg")[0, -1].min() > 250


def test_paths_with_special_characters_are_supported(run_render):
    directory = Path("视频 é")
    directory.mkdir()
    Image.fromarray(draw_scene()).save(directory / "-a 100%.png")
    write_video("input.mp4").rename("-concat:%03d [b].mp4")
    run_render("image", directory / "-a 100%.png", directory / "-é %d.png")
    run_render("video", "-concat:%03d [b].mp4", directory / "pipe:%d.mov", background=directory / "-a 100%.png")
    assert compute_iou(read_pixels(directory / "-é %d.png")[..., 3], draw_scene_mask()) == 1
    assert len(decode_with_opencv((directory / "pipe:%d.mov").rename("out.mov"))[0]) == 12


def test_mp4_has_green_background_and_logs_alpha_formats(run_command, video_path):
    exit_status, (line,) = run_command("video", video_path, "-o", "out.mp4")
    assert exit_status == 0
    assert ".mov or .webm" in line
    assert compute_max_difference(decode_with_opencv("out.mp4")[0][0][-1, -1], (0, 177, 64)) < 30
    assert b"crf=20.0" in Path("out.mp4").read_bytes()


def test_soft_mode_uses_full_range(run_render, video_path):
    run_render("video", video_path, "matte.mov", render="soft")
    matte = decode_rgba_with_ffmpeg("matte.mov")[0]
    assert (matte[-1, -1].tolist(), matte[40, 30].tolist()) == ([0, 0, 0, 255], [255] * 4)


def test_video_background_loops_at_its_own_frame_rate(run_render, video_path):
    write_video("background.mp4", [np.full((48, 48, 3), level, np.uint8) for level in (50, 150)], frame_rate=10)
    run_render("video", video_path, "frames", background="background.mp4")
    levels = [frame[-1, -1, 0] for frame in read_directory_pixels("frames")]
    assert compute_max_difference(levels, [50, 50, 50, 150, 150] * 2 + [50, 50]) <= 2


def test_video_crop_is_union_of_subject_boxes(run_render):
    run_render("video", write_frames("frames", [f"{index}.png" for index in range(5)]), "out", crop=True)
    cropped = [frame[..., 3] for frame in read_directory_pixels("out")]
    assert np.array_equal(cropped, [255 * draw_scene_mask(index)[16:80, 20:76] for index in range(5)])


def test_crop_rejects_non_repeatable_source(model):
    with pytest.raises(FiguregroundError, match="twice"):
        model.render(iter(draw_scenes()), "out.mp4", crop=True)


def test_jsonl_has_box_score_and_mask_per_frame(run_render):
    run_render("video", write_frames("frames", ["a.png", "b.png"]), "out.jsonl")
    first, second = map(json.loads, Path("out.jsonl").read_text().splitlines())
    assert first["index"] == 0
    assert second.pop("segmentation")["size"] == [128, 160]
    expected = {
        "index": 1,
        "time": None,
        "name": "b",
        "predictor": "motion",
        "score": 0.75,
        "bbox": [24, 16, 40, 64],
        "area": draw_scene_mask(1).sum(),
    }
    assert {key: second[key] for key in expected} == expected


def test_sources_panel_has_six_tiles(run_render, video_path):
    run_render("video", video_path, "panels", render="sources", end=0.04)
    (panel,) = read_directory_pixels("panels")
    rgb, depth, flow, static, motion, _ = (tile for row in np.vsplit(panel, 2) for tile in np.hsplit(row, 3))
    inside, outside = (120, 90), (-1, -1)
    assert compute_max_difference(rgb[inside], SUBJECT_COLOR) < 8
    assert (flow[inside].tolist(), flow[outside].tolist()) == ([255, 0, 0], [255, 255, 255])
    assert all((tile[inside][0], tile[outside][0]) == (255, 0) for tile in (depth, static, motion))


def test_multiple_videos_are_written_to_directory(run_render, video_path):
    Path("videos").mkdir()
    write_video("videos/other.mov", draw_scenes(2))
    run_render("video", [video_path, "videos"], "files", format="webm")
    run_render("video", [video_path, "videos"], "frames")
    assert list_names("files") == ["input.webm", "other.webm"]
    assert (len(list_names("frames/input")), list_names("frames/other")) == (12, ["00000.png", "00001.png"])
