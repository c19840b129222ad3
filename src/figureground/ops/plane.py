"""Fits the dominant plane of a metric depth map.

A plane's inverse depth is an affine function of the pixel coordinates, so the fit needs no camera intrinsics.
"""

from typing import NamedTuple

import numpy as np

_SAMPLE_COUNT = 1200
_HYPOTHESIS_COUNT = 96
_INLIER_TOLERANCE = 0.01  # of the distance from the camera to the plane
_REFIT_COUNT = 3


class PlaneFit(NamedTuple):
    """A plane. Heights are fractions of the distance from the camera to the plane, so they do not depend on units.

    Attributes:
        coefficients: (a, b, c) of the inverse depth `a * x + b * y + c`. (x, y) is measured from the image's center,
            in units of its longer side.
        noise: The robust standard deviation of the inliers' heights.
        inlier_fraction: The fraction of the measured pixels that are on the plane.
    """

    coefficients: np.ndarray
    noise: float
    inlier_fraction: float

    @property
    def slope(self) -> float:
        """The relative change of the plane's inverse depth across the image; 0 if the plane faces the camera."""
        return float(np.hypot(*self.coefficients[:2]) / max(abs(self.coefficients[2]), 1e-12))

    def compute_heights(self, depth: np.ndarray) -> np.ndarray:
        """Return the (h, w) float32 height of each pixel of `depth`: positive on the camera's side, NaN in holes."""
        (x, y), (a, b, c) = _get_coordinates(depth.shape), self.coefficients.astype(np.float32)
        return 1 - depth * ((a * x + c) + (b * y)[:, None])


def fit_dominant_plane(depth: np.ndarray) -> PlaneFit | None:
    """Fit (h, w) float32 `depth`, with NaN holes, by seeded RANSAC. Return None if too few pixels are measured."""
    rng, (x, y) = np.random.default_rng(0), _get_coordinates(depth.shape)
    rows, columns = (rng.integers(length, size=_SAMPLE_COUNT) for length in depth.shape)
    is_measured = depth[rows, columns] > 0
    if is_measured.mean() < 0.1:
        return None
    rows, columns = rows[is_measured], columns[is_measured]
    scale = float(np.median(depth[rows, columns]))
    # A point on the plane satisfies `point @ coefficients == 1`.
    points = np.column_stack([x[columns], y[rows], np.ones(len(rows))]) * (depth[rows, columns, None] / scale)
    hypotheses = np.linalg.pinv(points[rng.integers(len(points), size=(_HYPOTHESIS_COUNT, 3))]).sum(2)
    costs = np.minimum(np.abs(1 - hypotheses @ points.T), _INLIER_TOLERANCE).sum(1)
    coefficients = hypotheses[costs.argmin()]
    for _ in range(_REFIT_COUNT):
        inliers = points[np.abs(1 - points @ coefficients) < _INLIER_TOLERANCE]
        if len(inliers) < 3:
            return None
        coefficients = np.linalg.lstsq(inliers, np.ones(len(inliers)), rcond=None)[0]
    noise = 1.48 * float(np.median(np.abs(1 - inliers @ coefficients)))
    return PlaneFit(coefficients / scale, noise, len(inliers) / len(points))


def _get_coordinates(shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    y, x = ((np.arange(length, dtype=np.float32) - (length - 1) / 2) / max(shape) for length in shape)
    return x, y
