"""Resizing."""

import numpy as np
import pytest
from skimage import data

from figureground.ops.resize import reduce_image, resize_image


@pytest.mark.parametrize("size", [(1920, 1080), (2001, 1333), (3000, 90), (100, 100), (1, 1)])
def test_reduction_matches_area_interpolation(size):
    image = resize_image(data.coffee(), *size)
    assert np.abs(reduce_image(image, 320, 320).astype(int) - resize_image(image, 320, 320)).mean() < 2
