"""Warnings and option names reach each interface, and a directory of images is not mistaken for a video."""

from pathlib import Path

import numpy as np
import pytest
from fakes import draw_scene
from media.files import list_names, read_pixels, write_frames, write_video
from PIL import ExifTags, Image

from figureground import FiguregroundError
from figureground.concurrency import open_thread_pool
from figureground.run_warnings import RunWarning, collect_warnings, report_warning

GRAY = np.full((48, 64, 3), 128, np.uint8)


def list_codes(warnings):
    return [warning.code for warning in warnings]


@pytest.mark.parametrize(("kind", "source", "output"), [("image", "a.png", "b.png"), ("video", "a.mp4", "b.mov")])
def test_command_warns_once_of_missing_subject(run_command, kind, source, output):
    Image.fromarray(GRAY).save("a.png")
    write_video(Path("a.mp4"), [GRAY] * 3)
    assert run_command(kind, source, "-o", output, "--crop") == (
        0,
        [f"figureground: warning: no subject was found in {source}, so its mask is empty"],
    )


def test_python_caller_receives_warnings_of_its_own_source(model):
    assert list_codes(model.image(GRAY).warnings) == ["no_subject"]
    assert list_codes(model.image(draw_scene()).warnings) == []
    pairs = list(zip(model.video([GRAY] * 2), model.video([draw_scene(0, 64, 48), GRAY]), strict=True))
    assert [list_codes(result.warnings) for result in pairs[0]] == [["no_subject"], []]
    write_frames("images", ["a.png", "b.png", "c.png"], [GRAY, draw_scene(), GRAY])
    messages = [warning.message for warning in model.render("images", "out").warnings]
    assert [name for name in "abc" if any(f"{name}.png" in message for message in messages)] == ["a", "c"]


def test_collectors_receive_warnings_from_pool_threads_once(caplog):
    with collect_warnings() as outer_warnings, collect_warnings() as inner_warnings, open_thread_pool(2) as pool:
        for future in [pool.submit(report_warning, "frames_lost", "2 frames are lost", 2) for _ in range(4)]:
            future.result()
    assert outer_warnings == inner_warnings == [RunWarning("frames_lost", "2 frames are lost", 2)]
    assert caplog.messages == ["2 frames are lost"]


def test_error_names_flag_in_command_and_keyword_in_python(model, run_command, video_path):
    Path("out.mov").touch()
    assert run_command("video", video_path, "-o", "out.mov")[1][0].endswith("with --overwrite")
    with pytest.raises(FiguregroundError, match=r"with overwrite=True$"):
        model.render(video_path, "out.mov")


def test_directory_of_same_size_images_is_video_only_if_output_is(model):
    Path("photos").mkdir()
    for orientation in (1, 6):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        Image.fromarray(draw_scene()).save(f"photos/{orientation}.jpg", exif=exif)
    model.render("photos", "out")
    assert [read_pixels(f"out/{name}").shape[:2] for name in list_names("out")] == [(128, 160), (160, 128)]

    write_frames("frames", ["a.png", "b.png"])
    for output, options, expected_predictor in (
        ("images", {}, "static"),
        ("images", {"format": "webp"}, "static"),
        ("masks", {"kind": "video"}, "motion"),
        ("videos", {"format": "mov"}, "motion"),
        *((name, {}, "motion") for name in ("a.mp4", "a.webp", "a.jsonl")),
    ):
        results = []
        model.render("frames", output, on_result=results.append, **options)
        assert [result.predictor for result in results] == [expected_predictor] * 2
