"""Converts a mask to a single polygon."""

import cv2
import numpy as np

MAX_CONTOUR_COUNT = 100
_MAX_BRIDGE_CANDIDATES = 256  # vertices per contour


def trace_polygon(mask: np.ndarray) -> np.ndarray:
    """Return the (N, 2) int32 (x, y) boundary pixels of a non-empty (H, W) bool `mask`, with N >= 3.

    The largest `MAX_CONTOUR_COUNT` components and holes are joined by bridges of zero width, so that filling the
    polygon by the even-odd rule gives the mask. A component with fewer pixels than its bridge is omitted.
    """
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    largest_contours = sorted(contours, key=cv2.contourArea, reverse=True)[:MAX_CONTOUR_COUNT]
    polygon, *other_contours = (contour.reshape(-1, 2) for contour in largest_contours)
    for contour in other_contours:
        index, contour_index = _find_nearest_vertices(polygon, contour)
        signed_area = cv2.contourArea(contour, oriented=True)  # Positive for a hole, whose bridge adds no pixels.
        if signed_area <= 0 and -signed_area < np.abs(polygon[index] - contour[contour_index]).max():
            continue
        closed_contour = (contour[contour_index:], contour[: contour_index + 1])
        polygon = np.concatenate([polygon[: index + 1], *closed_contour, polygon[index:]])
    return np.resize(polygon, (max(len(polygon), 3), 2))


def _find_nearest_vertices(first: np.ndarray, second: np.ndarray) -> tuple[int, int]:
    """Return the indices of the closest pair among evenly spaced vertices of two (N, 2) polygons."""
    first_step, second_step = (len(vertices) // _MAX_BRIDGE_CANDIDATES + 1 for vertices in (first, second))
    offsets = first[::first_step, None].astype(np.int64) - second[None, ::second_step]
    first_index, second_index = np.unravel_index((offsets**2).sum(axis=2).argmin(), offsets.shape[:2])
    return int(first_index) * first_step, int(second_index) * second_step
