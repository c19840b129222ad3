"""Depth normalization: units, polarity, holes and outliers."""

import numpy as np
import pytest

from figureground.ops.depth import normalize_depth
from figureground.ops.resize import resize_image
from figureground.structures import DepthMap

SIZE = 48
MASK = np.zeros((120, 160), bool)
MASK[40:90, 50:100] = True
FOREGROUND = resize_image(MASK.astype(np.float32), SIZE, SIZE)
DEPTH_MM = np.where(MASK, 800, 3000 - 8 * np.arange(120)[:, None] + np.arange(160)).astype(np.float32)
EXPECTED = normalize_depth(DepthMap(DEPTH_MM, "dark"), FOREGROUND)


def test_normalize_depth_maps_near_to_one():
    assert EXPECTED.dtype == np.float32
    assert EXPECTED[FOREGROUND == 1].min() > 0.99 and EXPECTED[0].max() < 0.2


@pytest.mark.parametrize("near", ["auto", "declared"])
@pytest.mark.parametrize("scale, offset", [(1e-3, 0), (1, -5000), (-0.1, 320), (1e30, 0)])
def test_normalize_depth_is_invariant_to_units_and_polarity(scale, offset, near):
    declared = "auto" if near == "auto" else "dark" if scale > 0 else "bright"
    assert normalize_depth(DepthMap(DEPTH_MM * np.float32(scale) + offset, declared), FOREGROUND) == pytest.approx(
        EXPECTED, abs=2e-3
    )


def test_normalize_depth_is_invariant_to_inversion():
    rng = np.random.default_rng(0)
    for _ in range(20):
        values = resize_image(rng.uniform(0, 255, (5, 7)).astype(np.float32), 70, 50).round()
        foreground = (resize_image(rng.random((4, 4), np.float32), SIZE, SIZE) > 0.7).astype(np.float32)
        assert normalize_depth(DepthMap(255 - values), foreground) == pytest.approx(
            normalize_depth(DepthMap(values), foreground), abs=1e-5
        )


def test_polarity_is_inferred_without_foreground():
    assert normalize_depth(DepthMap(DEPTH_MM), np.zeros_like(FOREGROUND)) == pytest.approx(EXPECTED)


def test_declared_polarity_overrides_inference():
    assert normalize_depth(DepthMap(DEPTH_MM, "bright"), FOREGROUND) == pytest.approx(1 - EXPECTED, abs=1e-6)


def test_holes_are_filled_from_neighbors():
    values = np.where(np.random.default_rng(0).random(MASK.shape) < 0.2, np.nan, DEPTH_MM)
    values[:, :14], values[60:70, 70:80], values[5, 50:52] = np.nan, np.nan, (np.inf, -np.inf)
    error = np.abs(normalize_depth(DepthMap(values), FOREGROUND) - EXPECTED)
    assert error.mean() < 0.02 and error[26, 22] < 0.02


@pytest.mark.parametrize("rows, outlier_value", [(slice(0, 1), 1e6), (slice(0, 20), 65535), (slice(0, 20), 3e38)])
def test_far_outliers_preserve_foreground_contrast(rows, outlier_value):
    values = DEPTH_MM.copy()
    values[rows] = outlier_value
    normalized = normalize_depth(DepthMap(values, "dark"), FOREGROUND)
    assert normalized[26, 22] - normalized[26, 5] > 0.04


def test_small_object_on_constant_background_is_preserved():
    values = np.full((144, 144), 3000, np.float32)
    values[72:75, 72:75] = 800
    normalized = normalize_depth(DepthMap(values, "dark"), FOREGROUND)
    assert (normalized[24, 24], normalized[0, 0]) == (1, 0)


@pytest.mark.parametrize("shape", [(1, 2), (12, 16), (900, 1200)])
def test_normalize_depth_accepts_any_resolution(shape):
    normalized = normalize_depth(
        DepthMap(np.tile(np.arange(shape[1], dtype=np.float32), (shape[0], 1)), "bright"), FOREGROUND
    )
    assert normalized.shape == (SIZE, SIZE) and normalized[9, 0] < 0.05 and normalized[9, -1] > 0.95


@pytest.mark.parametrize("value", [np.nan, 0, 1500])
def test_normalize_depth_returns_none_for_constant_or_nan_input(value):
    assert normalize_depth(DepthMap(np.full((30, 40), value, np.float32)), FOREGROUND) is None
