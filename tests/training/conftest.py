"""Data sets in which the subject is red and everything else is not."""

import numpy as np
import pytest
from fakes import SUBJECT_COLOR
from PIL import Image

from figureground.datasets.images import ImageSample


@pytest.fixture
def write_sample(tmp_path):
    """`write_sample(mask, color)` writes an image with a textured subject on a green background, and its mask."""

    def write_files(mask, color=SUBJECT_COLOR):
        name = str(len(list(tmp_path.iterdir())))
        texture = np.random.default_rng(0).integers(-20, 20, (*mask.shape, 1))
        rgb = (np.where(mask[..., None], color, (40, 150, 40)) + texture).clip(0, 255)
        sample = ImageSample(name, tmp_path / f"{name}.png", tmp_path / f"{name}-mask.png")
        Image.fromarray(rgb.astype(np.uint8)).save(sample.image)
        Image.fromarray(mask.astype(np.uint8) * 255).save(sample.mask)
        return sample

    return write_files


@pytest.fixture
def portrait_mask():
    """A (120, 90) head above shoulders that reach the bottom edge."""
    y, x = np.mgrid[:120, :90]
    return (np.hypot(x - 45, y - 40) < 22) | (np.hypot(x - 45, (y - 120) * 0.55) < 36)


@pytest.fixture
def degenerate_samples(write_sample):
    """Samples with an empty or full mask, a mask of one line or one pixel, or a tiny or very wide image."""
    masks = np.zeros((5, 48, 640), bool)
    masks[1], masks[2, 20], masks[3, :, 30], masks[4, 0, 0] = True, True, True, True
    return [
        write_sample(mask) for mask in (*masks, np.ones((1, 1), bool), np.eye(3, 2, dtype=bool), np.eye(2, 600) > 0)
    ]
