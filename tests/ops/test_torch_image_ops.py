"""`TorchImageOps` against the CPU implementation, on CPU tensors and, if present, on CUDA."""

import cv2
import numpy as np
import pytest
import torch
from skimage import data

from figureground.ops.image_ops import CPU_IMAGE_OPS
from figureground.ops.resize import resize_image
from figureground.ops.torch_image_ops import TorchImageOps
from figureground.structures import Box, Frame

requires_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=requires_cuda)])
def torch_ops(request):
    return TorchImageOps(request.param)


@pytest.fixture(scope="module")
def scene():
    """A large read-only frame, and an elliptical alpha matte with a soft edge."""
    frame = Frame(resize_image(data.coffee(), 1500, 1000))
    frame.rgb.flags.writeable = False
    ellipse = cv2.ellipse(np.zeros((1000, 1500), np.uint8), (750, 480), (580, 350), 20, 0, 360, 255, -1)
    return frame, cv2.GaussianBlur(ellipse, (0, 0), 4)


def compute_errors(actual, expected):
    assert actual.shape == expected.shape and actual.dtype == expected.dtype == np.uint8
    return np.abs(actual.astype(int) - expected)


def test_resize_matches_cpu(torch_ops, scene, monkeypatch):
    rgb = Box(101, 50, 1402, 951).crop(scene[0].rgb)
    expected = resize_image(rgb, 256, 256)
    monkeypatch.setattr("figureground.ops.image_ops.reduce_image", None)  # Fails any fallback to the CPU.
    assert compute_errors(torch_ops.resize_to_square(rgb, 256), expected).max() <= 1


def test_compositing_matches_cpu(torch_ops, scene, monkeypatch):
    frame, alpha = scene
    background = frame.rgb[::-1, ::-1].copy()

    def render_images(image_ops):
        cutouts = [image_ops.create_cutout(frame, alpha, bleed) for bleed in (False, True)]
        return [*cutouts, image_ops.composite_over(frame, alpha, background)]

    expected_images = render_images(CPU_IMAGE_OPS)
    monkeypatch.setattr("figureground.ops.image_ops.composite", None)
    for actual, expected in zip(render_images(torch_ops), expected_images, strict=True):
        assert compute_errors(actual, expected).max() <= 1
