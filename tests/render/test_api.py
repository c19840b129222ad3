"""The Python API: `Model`, `Result` and options."""

import itertools
import threading
from pathlib import Path

import cv2
import numpy as np
import pytest
from fakes import draw_scene, draw_scene_mask
from media.files import StubCamera, decode_with_opencv, list_names, read_pixels, write_frames
from PIL import Image

from figureground import FiguregroundError
from figureground.structures import InferenceSettings, Prompt


def record_frames(frames, consumed_frames):
    for frame in frames:
        consumed_frames.append(frame)
        yield frame


@pytest.mark.parametrize("convert", [np.asarray, Image.fromarray, lambda rgb: np.asfortranarray(rgb)])
def test_image_result_has_mask_alpha_box_and_metadata(model, convert):
    result = model.image(convert(draw_scene()))
    assert (result.index, result.time, result.predictor, result.score) == (0, None, "static", 0)
    assert (result.mask.dtype, result.alpha.dtype, result.box) == (bool, np.float32, (20, 16, 60, 80))
    assert np.array_equal(result.mask, draw_scene_mask())
    assert np.array_equal(result.alpha, draw_scene_mask())
    assert result.cutout().mode == "RGBA"


@pytest.mark.parametrize(
    "source", [draw_scene() / 255, draw_scene().transpose(2, 0, 1), np.zeros((0, 4, 3), np.uint8), None, 7]
)
def test_image_rejects_invalid_source(model, source):
    with pytest.raises(FiguregroundError, match=r"an image (array )?must be|no pixels"):
        model.image(source)


def test_video_rejects_single_image_array(model):
    with pytest.raises(FiguregroundError, match="a video must be"):
        model.video(draw_scene())


def test_video_accepts_frames_that_reuse_one_buffer(model):
    def reuse_buffer():
        buffer = draw_scene()
        for index in range(8):
            buffer[:] = draw_scene(index)
            yield buffer

    assert np.array_equal(
        [result.mask for result in model.video(reuse_buffer())], [draw_scene_mask(index) for index in range(8)]
    )


def test_video_reads_lazily_and_live_mode_has_no_lookahead(model):
    for live, expected in ((False, 5), (True, 1)):
        consumed_frames = []
        results = model.video(record_frames(itertools.repeat(draw_scene()), consumed_frames), live=live)
        assert not consumed_frames
        assert (next(results).index, len(consumed_frames)) == (0, expected)


def test_abandoned_video_iterator_leaves_no_threads(model, video_path):
    thread_count = threading.active_count()
    for result in model.video(video_path):
        if result.index == 2:
            break
    assert threading.active_count() == thread_count


def test_options_are_passed_to_segmenter(run_render, model, video_path):
    run_render("video", video_path, "out.jsonl", threshold=0.3, predictor="motion", box="1,2,30.5,40", live=True)
    assert model.segmenter.settings == InferenceSettings(0.3, "motion", (Prompt(box=(1, 2, 30.5, 40)),), live=True)


def test_unknown_option_raises_type_error(model, video_path):
    with pytest.raises(TypeError, match=r"'backround'.*background"):
        model.render(video_path, "out.mp4", backround="blur")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 1.5}, "threshold must be between 0 and 1, got 1.5"),
        ({"threshold": float("nan")}, "threshold must be"),
        ({"render": "matte"}, "matte"),
        ({"box": "5,5,1,9"}, "box must be X0,Y0,X1,Y1"),
        ({"box": "1,2,3"}, "box must be"),
        ({"box": "200,0,300,50"}, "contains no pixel of the 160x128 image"),
        ({"start": 2, "end": 1}, "end must be"),
        ({"fps": 0}, "fps must be"),
        ({"background": "blurr"}, "'blurr' is not a color"),
        ({"background": "#00ff0080"}, "opaque"),
        ({"background": "red", "render": "mask"}, "requires .*render.*cutout"),
        ({"crop": True, "render": "sources"}, "does not take .*crop"),
        ({"format": "webm"}, "out.mp4 is not a .webm"),
        ({"depth": "input.mp4"}, "not a directory"),
    ],
)
def test_invalid_option_raises_before_writing(run_render, video_path, options, message):
    with pytest.raises(FiguregroundError, match=message):
        run_render("video", video_path, "out.mp4", **options)
    assert list_names() == ["input.mp4"]


def test_render_infers_source_kind(model, video_path):
    write_frames("frames", ["1.png", "2.png"])
    write_frames("images", ["a.png", "b.png"], [draw_scene(), draw_scene(0, 64, 64)])
    for source, predictor in (
        (video_path, "motion"),
        ("frames", "static"),
        ("images", "static"),
        (draw_scene(), "static"),
    ):
        received = []
        model.render(source, f"out{len(list_names())}", on_result=received.append)
        assert {result.predictor for result in received} == {predictor}


def test_render_reports_progress_and_returns_output_paths(model, video_path):
    received = []
    assert model.render(video_path, "out.mp4", progress=received.append, start=0.2) == [Path("out.mp4")]
    assert [(state.done, state.total) for state in received] == [(done, 7) for done in range(1, 8)]


def test_save_validates_output_path(model):
    Image.fromarray(draw_scene()).save("in.png")
    result = model.image("in.png")
    result.save("new/mask.webp", render="mask")
    assert np.array_equal(read_pixels("new/mask.webp")[..., 0], 255 * draw_scene_mask())
    with pytest.raises(FiguregroundError, match="already exists"):
        result.save("new/mask.webp")
    with pytest.raises(FiguregroundError, match="is an input"):
        result.save("in.png", overwrite=True)
    with Image.open("new/mask.webp") as background, pytest.raises(FiguregroundError, match="is an input"):
        result.save("new/mask.webp", background=background, overwrite=True)
    with pytest.raises(FiguregroundError, match=r"extension must be one of \.png"):
        result.save("out.mp4")


def test_camera_is_live_and_keyboard_interrupt_keeps_recording(run_render, model, monkeypatch):
    camera = StubCamera()
    with monkeypatch.context() as patch:
        patch.setattr(cv2, "VideoCapture", {0: camera}.__getitem__)
        run_render("video", "0", "out.mp4")
    assert model.segmenter.settings.live
    assert camera.released
    assert len(decode_with_opencv("out.mp4")[0]) == 5


def test_missing_camera_raises_error(run_render, monkeypatch):
    unopened = cv2.VideoCapture()
    monkeypatch.setattr(cv2, "VideoCapture", lambda _: unopened)
    with pytest.raises(FiguregroundError, match="cannot open camera 7"):
        run_render("video", "7", "out.mp4")
