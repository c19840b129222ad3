"""Conversion of probability maps to alpha mattes, by the bundled matting network."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from skimage import data

from figureground.models.checkpoint import Checkpoint
from figureground.models.specs import WEIGHTS_DIRECTORY
from figureground.ops.resize import resize_image
from figureground.runtime.device import create_backend
from figureground.runtime.session_cache import SessionCache
from figureground.segment.matting import IMAGE_SCALES, VIDEO_SCALES, NetworkMatting
from figureground.structures import Box, Frame, Instance


@pytest.fixture(scope="module")
def matting():
    checkpoint = Checkpoint(WEIGHTS_DIRECTORY / "matting.safetensors")
    return NetworkMatting(SessionCache(checkpoint, create_backend("cpu")), IMAGE_SCALES)


def draw_disk(size, strand_count=0):
    """Return a textured disk with radial strands on a plain background, its alpha, and a coarse instance."""
    canvas, center = np.zeros((2 * size, 2 * size), np.uint8), size * (1 + 1j)
    cv2.circle(canvas, (size, size), size * 6 // 10, 255, -1)
    for angle in np.linspace(0, 2 * np.pi, strand_count, endpoint=False):
        tip = center + 0.7 * size * np.exp(1j * angle)
        cv2.line(canvas, (size, size), (int(tip.real), int(tip.imag)), 255, 4)
    alpha = cv2.GaussianBlur(resize_image(canvas, size, size), (0, 0), 0.6) / np.float32(255)
    foreground = resize_image(data.gravel(), size, size)[..., None] * 0.15 + (70, 40, 20)
    rgb = (alpha[..., None] * foreground + (1 - alpha[..., None]) * (190, 205, 220)).astype(np.uint8)
    logit = 24 * (cv2.GaussianBlur(resize_image(alpha, 256, 256), (0, 0), 2.5) - 0.5)
    return Frame(rgb), alpha, Instance.from_full_frame(1 / (1 + np.exp(-logit)), rgb.shape)


def test_strands_that_the_coarse_map_lacks_are_recovered(matting):
    frame, target, instance = draw_disk(900, strand_count=150)
    alpha = matting.estimate_alpha(frame, instance, 0.5) / 255
    is_outside = resize_image(instance.probability, 900, 900) < 0.1
    assert alpha[is_outside & (target > 0.6)].mean() > 0.4
    assert alpha[is_outside & (target == 0)].mean() < 0.002


@pytest.mark.parametrize("scales", [IMAGE_SCALES, VIDEO_SCALES])
@pytest.mark.parametrize("size", [250, 1400])
def test_hard_edge_stays_sharp_and_the_rest_is_exactly_opaque_or_transparent(matting, scales, size):
    frame, target, instance = draw_disk(size)
    alpha = replace(matting, scales=scales).estimate_alpha(frame, instance, 0.5)
    is_edge = cv2.dilate(((target > 0.01) & (target < 0.99)).view(np.uint8), np.ones((9, 9), np.uint8)) > 0
    assert np.array_equal(alpha[~is_edge], 255 * target[~is_edge].round())
    assert np.abs(alpha / 255 - target)[is_edge].mean() < 0.05


def test_lower_threshold_gives_larger_mask(matting):
    probability = np.tile(np.linspace(0, 1, 200, dtype=np.float32), (200, 1))
    frame = Frame(np.full((200, 200, 3), 128, np.uint8))
    instance = Instance.from_full_frame(probability, frame.rgb.shape)
    fractions = [(matting.estimate_alpha(frame, instance, threshold) > 127).mean() for threshold in (0.1, 0.5, 0.9)]
    assert fractions[0] > fractions[1] + 0.2 > fractions[2] + 0.4


def test_second_object_and_hole_are_kept(matting):
    target = np.zeros((300, 300), np.uint8)
    for center, radius, value in (((110, 150), 80, 1), ((110, 150), 12, 0), ((260, 60), 9, 1)):
        cv2.circle(target, center, radius, value, -1)
    rgb = np.where(target[..., None], (150, 40, 30), (200, 210, 220)).astype(np.uint8)
    instance = Instance.from_full_frame(cv2.GaussianBlur(target * np.float32(0.9), (0, 0), 1), rgb.shape)
    alpha = matting.estimate_alpha(Frame(rgb), instance, 0.5)
    assert [alpha[150, 70], alpha[150, 110], alpha[60, 260]] == [255, 0, 255]


def test_low_probability_map_gives_empty_matte(matting):
    frame, _, instance = draw_disk(100)
    assert not matting.estimate_alpha(frame, replace(instance, probability=0.4 * instance.probability), 0.5).any()


@pytest.mark.parametrize(("height", "width"), [(1, 1), (3, 20000), (9000, 17), (81, 79)])
def test_matte_fills_a_confident_roi_of_any_shape(matting, height, width):
    rgb = np.full((height + 2, width + 2, 3), 90, np.uint8)
    instance = Instance(Box(1, 1, width + 1, height + 1), np.ones((8, 8), np.float32))
    assert np.array_equal(matting.estimate_alpha(Frame(rgb), instance, 0.5), np.pad(np.full((height, width), 255), 1))
