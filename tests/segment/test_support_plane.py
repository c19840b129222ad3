"""Support-plane refinement on synthetic metric depth."""

import numpy as np
import pytest

from figureground.segment.refiners.geometry import apply_support_plane
from figureground.structures import DepthMap

ROWS, COLUMNS = np.mgrid[:240, :320]
LIT_IMAGE = np.full((240, 320, 3), 128, np.uint8)
PLANE_DEPTH = (1000 / (0.5 + ROWS / 240)).astype(np.float32)
LARGE_BOX = (abs(ROWS - 130) < 40) & (abs(COLUMNS - 110) < 40)
SMALL_BOX = (abs(ROWS - 150) < 20) & (abs(COLUMNS - 230) < 20)
TABLETOP_DEPTH = np.where(LARGE_BOX | SMALL_BOX, 0.85 * PLANE_DEPTH, PLANE_DEPTH)


def create_logit(mask):
    return np.where(mask, 6, -6).astype(np.float32)


def compute_iou(logit, mask):
    return ((logit > 0) & mask).sum() / ((logit > 0) | mask).sum()


@pytest.mark.parametrize(
    "depth", [DepthMap(TABLETOP_DEPTH), DepthMap(TABLETOP_DEPTH / 1000), DepthMap(1 / TABLETOP_DEPTH, "bright")]
)
def test_missed_object_is_added_in_any_units(depth):
    assert (
        compute_iou(apply_support_plane(create_logit(LARGE_BOX), LIT_IMAGE, depth, True), LARGE_BOX | SMALL_BOX) > 0.97
    )


def test_prompted_subject_gains_no_other_object():
    logit = apply_support_plane(create_logit(LARGE_BOX), LIT_IMAGE, DepthMap(TABLETOP_DEPTH), False)
    assert compute_iou(logit, LARGE_BOX) > 0.97


def test_dark_image_is_segmented_by_height():
    logit = apply_support_plane(create_logit(ROWS < 40), LIT_IMAGE // 16, DepthMap(TABLETOP_DEPTH), True)
    assert compute_iou(logit, LARGE_BOX | SMALL_BOX) > 0.97


def test_bottom_of_a_bowl_is_kept():
    is_bottom = (abs(ROWS - 130) < 15) & (abs(COLUMNS - 110) < 15)
    depth = DepthMap(np.where(is_bottom, PLANE_DEPTH, TABLETOP_DEPTH))
    assert (apply_support_plane(create_logit(LARGE_BOX) / 3, LIT_IMAGE, depth, True)[is_bottom] > 0).all()


def test_person_before_a_wall_is_unchanged():
    person = (abs(ROWS - 110) < 80) & (abs(COLUMNS - 160) < 25)
    values = np.where(person, PLANE_DEPTH[190, 0], np.minimum(PLANE_DEPTH, PLANE_DEPTH[80, 0]))
    values[:6] = values[:, :6] = values[:, -6:] = np.nan
    logit = create_logit(person)
    assert np.array_equal(apply_support_plane(logit, LIT_IMAGE, DepthMap(values), True), logit)


def test_eight_bit_depth_is_not_treated_as_metric():
    logit = create_logit(LARGE_BOX)
    assert np.array_equal(apply_support_plane(logit, LIT_IMAGE, DepthMap(np.rint(TABLETOP_DEPTH / 8)), True), logit)


def test_object_at_the_far_edge_of_a_table_is_found():
    values = np.where((ROWS < 150) & ~LARGE_BOX, np.nan, np.where(LARGE_BOX, TABLETOP_DEPTH, PLANE_DEPTH))
    logit = apply_support_plane(create_logit(ROWS < 0), LIT_IMAGE // 16, DepthMap(values), True)
    assert compute_iou(logit, LARGE_BOX) > 0.97
