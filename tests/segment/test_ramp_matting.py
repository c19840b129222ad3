"""Conversion of probability maps to alpha mattes, without a network."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from figureground.ops.resize import resize_image
from figureground.segment.ramp_matting import LogitRampMatting
from figureground.structures import Box, Frame, Instance


def estimate_alpha(instance, rgb, threshold=0.5):
    return LogitRampMatting().estimate_alpha(Frame(rgb), instance, threshold)


@pytest.mark.parametrize("threshold", [0.001, 0.2, 0.5, 0.9, 0.999])
def test_alpha_crosses_128_at_threshold_and_saturates_at_extremes(threshold):
    probability = np.float32([[0, threshold * 0.9, threshold + (1 - threshold) * 0.1, 1]])
    alpha = estimate_alpha(Instance(Box(1, 0, 5, 1), probability), np.zeros((1, 6, 3), np.uint8), threshold)[0]
    assert alpha[[0, 1, 4, 5]].tolist() == [0, 0, 255, 0]
    assert alpha[2] < 128 <= alpha[3]


def test_low_probability_map_is_not_normalized():
    probability = np.random.default_rng(0).uniform(0.001, 0.003, (16, 16)).astype(np.float32)
    assert not estimate_alpha(Instance.from_full_frame(probability, (50, 70)), np.zeros((50, 70, 3), np.uint8)).any()


def test_uncertain_region_is_not_semi_transparent():
    ramp = np.tile(np.linspace(0.3, 0.7, 100, dtype=np.float32), (8, 1))
    alpha = estimate_alpha(Instance.from_full_frame(ramp, ramp.shape), np.zeros((8, 100, 3), np.uint8))[0]
    assert not alpha[:47].any() and alpha[53:].min() == 255


def test_guided_filter_aligns_upsampled_edge_with_image():
    y, x = np.mgrid[:512, :512]
    target = x > 256 + 3 * np.sin(y / 1.3)
    rgb = np.where(target[..., None], (200, 40, 40), (30, 90, 30)).astype(np.uint8)
    probability = cv2.GaussianBlur(resize_image(target.astype(np.float32), 64, 64), (3, 3), 0.5)
    unguided = Instance.from_full_frame(probability, rgb.shape)
    guided = replace(unguided, image=resize_image(rgb, 64, 64))
    error_counts = [((estimate_alpha(instance, rgb) > 127) != target).sum() for instance in (unguided, guided)]
    assert error_counts[1] < 0.2 * error_counts[0]
