"""Foreground color estimation and compositing over backgrounds."""

import cv2
import numpy as np
import pytest
from fakes import SUBJECT_COLOR, create_prediction, draw_scene, draw_scene_mask
from media.files import compute_max_difference, read_pixels
from media.fixtures import use_temporary_working_directory  # noqa: F401
from PIL import Image

from figureground.render.result import Result
from figureground.structures import Frame

GREEN = (0, 200, 0)


def draw_disk(width, height, edge_width):
    """Return (H, W) float32 opacity of a disk, which falls from 1 to 0 over `edge_width` pixels."""
    y, x = np.ogrid[:height, :width]
    return np.clip((height / 3 - np.hypot(x - width / 2, y - height / 2)) / edge_width + 0.5, 0, 1).astype(np.float32)


def create_result(rgb, opacity, alpha=None):
    alpha_uint8 = np.rint(255 * opacity).astype(np.uint8)
    return Result(create_prediction(Frame(rgb, alpha=alpha), alpha_uint8))


def composite_white_over_green(opacity):
    return cv2.merge([cv2.convertScaleAbs(opacity, alpha=255 - level, beta=level) for level in GREEN])


@pytest.mark.parametrize(("width", "height", "edge_width"), [(160, 128, 3), (160, 128, 16), (1920, 1080, 30)])
def test_cutout_removes_background_color_from_soft_edge(width, height, edge_width):
    opacity = draw_disk(width, height, edge_width)
    result = create_result(composite_white_over_green(opacity), opacity)
    rgba = np.asarray(result.cutout())
    assert np.array_equal(rgba[..., 3], result.soft)
    assert rgba[result.soft > 0, :3].min() >= 235
    assert not rgba[result.soft == 0].any()


def test_composite_limits_halo_when_matte_is_wider_than_edge():
    create_result(composite_white_over_green(draw_disk(160, 128, 1)), draw_disk(160, 128, 5)).save(
        "out.png", background="white"
    )
    assert read_pixels("out.png").min() > 190  # Without foreground estimation, the minimum is 153.


def test_composite_blends_opaque_background_by_alpha():
    opacity = draw_disk(160, 128, 8)
    create_result(composite_white_over_green(opacity), opacity).save("out.png", background=(0, 0, 100))
    assert compute_max_difference(read_pixels("out.png"), (0, 0, 100) + opacity[..., None] * (255, 255, 155)) <= 8


def test_cutout_preserves_opaque_pixels():
    noise = np.random.default_rng(0).integers(0, 256, (128, 160, 3), np.uint8)
    result = create_result(noise, draw_disk(160, 128, 4))
    assert np.array_equal(np.asarray(result.cutout())[result.soft == 255, :3], noise[result.soft == 255])


@pytest.mark.parametrize("probability", [1, 0.7])
def test_cutout_ignores_color_under_source_transparency(probability):
    opacity = draw_disk(160, 128, 6)
    alpha = np.rint(255 * opacity).astype(np.uint8)
    result = create_result(
        np.where(alpha[..., None] > 0, SUBJECT_COLOR, GREEN).astype(np.uint8), probability * opacity, alpha
    )
    assert compute_max_difference(np.asarray(result.cutout())[result.soft > 0, :3], SUBJECT_COLOR) <= 3


def test_blurred_background_excludes_subject_color():
    create_result(draw_scene(), draw_scene_mask()).save("out.png", background="blur")
    assert np.array_equal(read_pixels("out.png")[draw_scene_mask()], draw_scene()[draw_scene_mask()])
    assert read_pixels("out.png")[~draw_scene_mask(), 0].max() < 62


def test_image_background_covers_frame_and_keeps_aspect_ratio():
    stripes = np.zeros((32, 120, 3), np.uint8)
    stripes[:, 40:80] = 200
    Image.fromarray(stripes).save("wide.png")
    create_result(draw_scene(), np.zeros((128, 160))).save("out.png", background="wide.png")
    assert np.array_equal(read_pixels("out.png"), np.full((128, 160, 3), 200))


def draw_strands():
    """Return (400, 400) float32 opacity: a block, and strands of at most 0.4 that end 250 pixels away from it."""
    opacity = np.zeros((400, 400), np.float32)
    for left in range(20, 380, 17):
        cv2.line(opacity, (left, 50), (left + 25, 300), 1)
    opacity = 0.6 * cv2.GaussianBlur(opacity, (0, 0), 0.7)
    opacity[300:] = 1
    return opacity


@pytest.mark.parametrize("background_color", [GREEN, (255, 255, 255), (0, 0, 255)])
def test_distant_strands_keep_their_own_color(background_color):
    opacity, hair_color = draw_strands(), (170, 90, 40)
    foreground = np.full((400, 400, 3), hair_color, np.float32)
    foreground[300:] = (200, 170, 150)
    rgb = np.rint(opacity[..., None] * (foreground - background_color) + background_color).astype(np.uint8)
    strands = np.asarray(create_result(rgb, opacity).cutout())[:220]
    assert compute_max_difference(strands[strands[..., 3] > 25, :3], hair_color) <= 8
