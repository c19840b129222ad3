"""Size, margin, shadow and quality; in-memory backgrounds and outputs; overlay colors."""

import io
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from fakes import SUBJECT_COLOR, create_prediction, draw_scene, draw_scene_mask
from media.files import compute_max_difference, decode_with_opencv, read_directory_pixels, read_pixels, write_frames
from PIL import Image

from figureground import FiguregroundError
from figureground.render.framing import compute_framing
from figureground.render.result import Result
from figureground.render.visualization import get_instance_color
from figureground.structures import Box, Frame


@pytest.fixture
def image_path():
    """The scene, whose subject's box is 40x64."""
    Image.fromarray(draw_scene()).save("in.png")
    return "in.png"


def find_subject_box(rgb):
    return Box.from_mask((rgb[..., 0] > 150) & (rgb[..., 1] < 148))


def test_subject_is_scaled_and_centered_within_margin(run_render, image_path):
    run_render("image", image_path, "shop", format="jpg", background="white", crop=True, size="400x200", margin="10%")
    rgb = read_pixels("shop/in.jpg")
    assert rgb.shape == (200, 400, 3)
    assert find_subject_box(rgb) == Box(150, 20, 250, 180)
    assert rgb[:16].min() == 255


@pytest.mark.parametrize("size", ["23x23", "301x301"])
def test_scaled_cutout_has_no_fringe(model, image_path, size):
    model.render(image_path, "out.png", crop=True, size=size)
    rgba = read_pixels("out.png")
    assert compute_max_difference(rgba[rgba[..., 3] > 0, :3], SUBJECT_COLOR) <= 1
    assert not rgba[rgba[..., 3] == 0].any()


def test_margin_without_size_keeps_pixels(model, image_path):
    model.render(image_path, "tight.png", crop=True)
    model.render(image_path, "padded.png", crop=True, margin="10%")
    assert np.array_equal(read_pixels("padded.png"), np.pad(read_pixels("tight.png"), ((8, 8), (5, 5), (0, 0))))


def test_margin_above_pixel_limit_is_refused(model):
    with pytest.raises(FiguregroundError, match="20000x20000, above the limit"):
        model.render(np.zeros((2000, 2000, 3), np.uint8), "out.png", margin="45%")


def test_size_without_crop_fits_whole_frame(model, image_path):
    model.render(image_path, "out.png", render="mask", size="80x80")
    assert np.array_equal(read_pixels("out.png"), np.pad(255 * draw_scene_mask()[::2, ::2], ((8, 8), (0, 0))))


@pytest.mark.parametrize(
    "options", [{"render": "mask"}, {"render": "soft"}, {"render": "overlay"}, {"background": "blur"}]
)
def test_every_render_mode_uses_the_same_transform(model, image_path, options):
    model.render(image_path, "out.png", crop=True, size="100x160", margin="10%", **options)
    first_channel = np.atleast_3d(read_pixels("out.png"))[..., 0]
    assert first_channel.shape == (160, 100)
    assert Box.from_mask(first_channel > 140) == Box(10, 16, 90, 144)


def test_empty_mask_gives_empty_canvas(model):
    model.render(np.zeros((20, 30, 3), np.uint8), "out.png", crop=True, size="50x40", margin="8%", shadow=True)
    assert np.array_equal(read_pixels("out.png"), np.zeros((40, 50, 4)))


def test_faint_pixels_do_not_shift_the_subject():
    alpha = 255 * draw_scene_mask().view(np.uint8)
    alpha[-1, -1] = 3
    Result(create_prediction(Frame(draw_scene()), alpha)).save("out.png", crop=True, size="64x64")
    assert find_subject_box(read_pixels("out.png")) == Box(12, 0, 52, 64)


def test_framing_keeps_target_centered_inside_margin():
    rng = np.random.default_rng(0)
    for _ in range(300):
        (width, height), size = rng.integers(1, 3000, (2, 2)).tolist()
        margin = rng.uniform(0, 0.45)
        framing = compute_framing(Box(5, 7, 5 + width, 7 + height), tuple(size), margin)
        before, after = np.array(framing.target[:2]), np.subtract(size, framing.target[2:])
        excess = before - margin * np.array(size)
        assert framing.canvas == Box(0, 0, *size) and np.abs(before - after).max() <= 1
        assert -1 <= excess.min() <= 1


def test_shadow_falls_below_subject_and_is_not_cut_off(run_render, image_path):
    run_render("image", image_path, "clear.png", crop=True, size="200x200", shadow=True)
    run_render("image", image_path, "white.png", crop=True, size="200x200", shadow=True, background="white")
    rgba, rgb = read_pixels("clear.png"), read_pixels("white.png")
    box = find_subject_box(rgb)
    below, above = rgba[box.bottom + 2, 100], rgba[box.top - 3, box.left + 20]
    assert below[:3].max() == 0 and below[3] > 40 > above[3]
    assert compute_max_difference(rgb[box.bottom + 2, 100], 255 - below[3]) <= 1
    assert not rgba[[0, -1]].any() and not rgba[:, [0, -1]].any()
    assert rgba[box.top + 20, box.left + 20].tolist() == [*SUBJECT_COLOR, 255]


def test_video_is_framed_by_union_of_boxes(run_render):
    frames = write_frames("frames", [f"{index}.png" for index in range(7)])
    run_render("video", frames, "out", crop=True, size="160x160", margin="10%")
    run_render("video", frames, "out.mp4", crop=True, size="160x160", margin="10%", background="white")
    expected = [Box(16 + 8 * index, 16, 96 + 8 * index, 144) for index in range(7)]
    assert [Box.from_mask(rgba[..., 3] > 127) for rgba in read_directory_pixels("out")] == expected
    assert compute_max_difference([find_subject_box(rgb) for rgb in decode_with_opencv("out.mp4")[0]], expected) <= 1


@pytest.mark.parametrize("extension", ["jpg", "webp", "avif", "mp4"])
def test_quality_sets_file_size(model, extension):
    rgb = cv2.add(draw_scene(), np.random.default_rng(0).integers(0, 50, (128, 160, 3), np.uint8))
    for quality in (20, 95):
        model.render([rgb] if extension == "mp4" else rgb, f"{quality}.{extension}", render="overlay", quality=quality)
    assert 2 * Path(f"20.{extension}").stat().st_size < Path(f"95.{extension}").stat().st_size


@pytest.mark.parametrize("kind", ["array", "PIL", "bytes", "file"])
def test_in_memory_background_is_written_to_file_object(model, kind):
    image = Image.new("RGB", (8, 8), (1, 2, 200))
    image.save(file := io.BytesIO(), "PNG")
    background = {"array": np.array(image), "PIL": image, "bytes": file.getvalue(), "file": io.BytesIO(file.getvalue())}
    model.image(draw_scene()).save(output := io.BytesIO(), background=background[kind])
    assert np.array_equal(read_pixels(output), np.where(draw_scene_mask()[..., None], SUBJECT_COLOR, (1, 2, 200)))


def test_overlay_has_one_color_per_instance_id():
    alphas = np.zeros((2, 20, 40), np.uint8)
    alphas[0, 4:16, 4:16] = alphas[1, 4:16, 24:36] = 255
    prediction = create_prediction(Frame(np.zeros((20, 40, 3), np.uint8)), alphas[0])
    instances = (prediction.instances[0], replace(prediction.instances[0], instance_id=3))
    Result(replace(prediction, instances=instances, alphas=tuple(alphas))).save("out.png", render="overlay")
    assert read_pixels("out.png")[4, [4, 24]].tolist() == [[255, 0, 160], list(get_instance_color(3))]
    colors = np.array([get_instance_color(instance_id) for instance_id in range(1, 7)])
    assert (np.abs(colors[:, None] - colors).sum(axis=2) + 255 * np.eye(6)).min() > 100
