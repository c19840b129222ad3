import math

import numpy as np
import py_sod_metrics as sod
import pytest
from scipy import ndimage

from figureground.evaluation.jf import compute_boundary_f, compute_jaccard
from figureground.evaluation.saliency import compute_saliency_metrics
from figureground.evaluation.summary import compute_decay


def compute_reference_boundary_f(mask, target):
    """Compute F from its definition, with a distance transform of the whole image."""

    def extract_boundary(pixels):
        padded = np.pad(pixels, ((0, 1), (0, 1)), "edge")
        return (pixels != padded[1:, :-1]) | (pixels != padded[:-1, 1:]) | (pixels != padded[1:, 1:])

    mask_boundary, target_boundary = extract_boundary(mask), extract_boundary(target)
    if not mask_boundary.any() or not target_boundary.any():
        return float(mask_boundary.any() == target_boundary.any())
    radius = math.ceil(0.008 * math.hypot(*mask.shape))
    precision = (ndimage.distance_transform_edt(~target_boundary)[mask_boundary] <= radius).mean()
    recall = (ndimage.distance_transform_edt(~mask_boundary)[target_boundary] <= radius).mean()
    return 2 * precision * recall / (precision + recall) if precision + recall else 0


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (5, 7), (90, 160), (480, 854), (40, 2300)])
def test_boundary_f_matches_reference_implementation(shape):
    rng = np.random.default_rng(shape)

    def draw_random_rectangles():
        mask = np.zeros(shape, bool)
        for _ in range(rng.integers(0, 4)):
            (top, bottom), (left, right) = (np.sort(rng.integers(-size // 4, size * 1.3 + 1, 2)) for size in shape)
            mask[max(top, 0) : max(bottom, 0), max(left, 0) : max(right, 0)] ^= True
        return mask

    for _ in range(8):
        target = draw_random_rectangles()
        for mask in (draw_random_rectangles(), np.roll(target, rng.integers(-20, 20, 2), (0, 1))):
            assert compute_boundary_f(mask, target) == pytest.approx(
                compute_reference_boundary_f(mask, target), abs=1e-12
            )


def test_boundary_f_tolerance_is_eight_pixel_radius_at_480p():
    target = np.zeros((480, 854), bool)
    target[100, 100] = True
    shifts = ((0, 8), (0, 9), (0, 10), (8, 8))
    assert [compute_boundary_f(np.roll(target, shift, (0, 1)), target) for shift in shifts] == [1, 0.5, 0, 0]


def test_jaccard_and_boundary_f_handle_empty_and_full_masks():
    empty, full, half = np.zeros((4, 4), bool), np.ones((4, 4), bool), np.tri(4, 4, dtype=bool)
    assert [compute_jaccard(empty, empty), compute_jaccard(empty, full), compute_jaccard(half, full)] == [1, 0, 10 / 16]
    scores = [compute_boundary_f(empty, empty), compute_boundary_f(empty, full), compute_boundary_f(half, full)]
    assert scores == [1, 1, 0]


@pytest.mark.parametrize(("length", "expected"), [(1, 0), (3, -1.5), (5, -3), (7, -4.5), (401, -300)])
def test_compute_decay_rounds_bin_edges_half_up(length, expected):
    assert compute_decay(np.arange(length, dtype=float)) == expected


def test_saliency_metrics_match_pysodmetrics():
    target = np.zeros((30, 40), bool)
    target[5:20, 10:25] = True
    probability_map = (target * 90 + np.random.default_rng(0).integers(20, 140, target.shape)).astype(np.uint8)
    values, curves = compute_saliency_metrics(probability_map, target)
    with pytest.warns(UserWarning, match="FmeasureV2"):
        reference_metrics = sod.Smeasure(), sod.MAE(), sod.Emeasure(), sod.WeightedFmeasure(), sod.Fmeasure()
    results = {}
    for metric in reference_metrics:
        metric.step(probability_map, target.astype(np.uint8) * 255)
        results |= metric.get_results()
    expected = [results["sm"], results["mae"], results["fm"]["adp"], results["wfm"], results["em"]["adp"]]
    assert list(values.values()) == pytest.approx(expected)
    assert curves["F"][::-1] == pytest.approx(results["fm"]["curve"])
    assert curves["E"][::-1] == pytest.approx(results["em"]["curve"])
    assert curves["recall"][0] == 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("region", [np.s_[:0], np.s_[:], np.s_[3, 3], np.s_[-1, -1], np.s_[-1], np.s_[:, -1]])
def test_saliency_metrics_are_finite_for_degenerate_masks(region):
    target = np.zeros((8, 9), bool)
    target[region] = True
    for probability_map in (np.zeros((8, 9), np.uint8), np.full((8, 9), 255, np.uint8), target.astype(np.uint8) * 255):
        values, curves = compute_saliency_metrics(probability_map, target)
        assert np.isfinite([*values.values(), *np.concatenate(list(curves.values()))]).all()
    assert (values["S"], values["MAE"]) == pytest.approx((1, 0))
