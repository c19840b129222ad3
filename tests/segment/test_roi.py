"""The crop pass's region of interest."""

import numpy as np
import pytest

from figureground.segment.roi import compute_mask_roi, grow_roi, select_roi_pixels
from figureground.structures import Box, Instance


def test_roi_contains_mask_and_stays_inside_frame():
    rng = np.random.default_rng(0)
    for _ in range(300):
        height, width = (int(length) for length in np.exp(rng.uniform(0, 8, 2)))
        mask = np.zeros((20, 20), bool)
        mask[rng.integers(20, size=2), rng.integers(20, size=2)] = True
        roi = compute_mask_roi(mask, (height, width))
        bounding_box = np.multiply(Box.from_mask(mask), (width, height) * 2) / 20
        assert 0 <= roi.left < roi.right <= width
        assert 0 <= roi.top < roi.bottom <= height
        assert (np.subtract(roi, bounding_box) * (1, 1, -1, -1) <= 0.5).all()


@pytest.mark.parametrize(
    ("mask_index", "expected"),
    [
        (np.s_[40:60, :50], Box(50, 20, 200, 100)),
        (np.s_[:50, 40:60], Box(100, 0, 200, 100)),
        (np.s_[40:60, 50:], Box(100, 20, 230, 100)),
        (np.s_[50:, 40:60], Box(100, 20, 200, 140)),
        (np.s_[1:-1, 1:-1], Box(100, 20, 200, 100)),
        (np.s_[40:42, :], Box(100, 20, 200, 100)),
    ],
    ids=["left", "top", "right", "bottom", "interior", "below_min_contact"],
)
def test_grow_roi_moves_touched_sides_within_frame(mask_index, expected):
    probability = np.zeros((100, 100), np.float32)
    probability[mask_index] = 1
    assert grow_roi(Instance(Box(100, 20, 200, 100), probability), (300, 230, 3)) == expected


@pytest.mark.parametrize(
    ("probabilities", "expected"),
    [
        ([0.9, 0.45, 0, 0.5], [True, True, False, False]),
        ([0.9, 0, 0, 0.7], [True, False, False, True]),
        ([0.5, 0, 0, 0.45], [True, False, False, True]),
    ],
)
def test_select_roi_pixels_drops_faint_components_beside_a_confident_one(probabilities, expected):
    assert select_roi_pixels(np.float32([probabilities])).tolist() == [expected]
