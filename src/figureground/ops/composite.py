"""Alpha compositing with foreground color estimation, which prevents halos of the old background.

A frame's `rgb` may be uint8 or uint16 here, and each result has that dtype. Mattes are uint8.
"""

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np

from figureground.ops.foreground import estimate_foreground, estimate_local_colors, get_cell_size
from figureground.ops.pixels import convert_bit_depth, get_white_level, iterate_row_slices
from figureground.structures import Box, Frame

BLEED_RADIUS = 4  # pixels
_BLUR_GRID_SIZE = 256  # cells along the frame's longer side
_ROI_PADDING = 5  # cells of the foreground estimate's grid
_CHUNK_SIZE = 1 << 15  # pixels; a chunk's temporary arrays fit in the processor's cache
# The weight of a pixel in the blurred background, indexed by its opacity: near 0 unless it is nearly opaque.
_ALPHA_TO_WEIGHT = np.linspace(0, 1, 256, dtype=np.float32) ** 16


def flatten_alpha(frame: Frame) -> Frame:
    """Return `frame` without an alpha channel, composited over mid-gray if it had one."""
    if frame.alpha is None:
        return frame
    weight = frame.alpha / np.float32(255)
    return replace(frame, rgb=cv2.blendLinear(frame.rgb, np.full_like(frame.rgb, 128), weight, 1 - weight), alpha=None)


def create_cutout(frame: Frame, alpha: np.ndarray, bleed: bool = False) -> np.ndarray:
    """Return (H, W, 4) RGBA with straight alpha. Transparent pixels retain no background color.

    Args:
        frame: The source.
        alpha: (H, W) uint8 alpha matte.
        bleed: Extend the foreground color `BLEED_RADIUS` pixels past the edge, so a lossy codec mixes in no black.
    """
    rgba = np.zeros((*alpha.shape, 4), frame.rgb.dtype)
    if roi := get_padded_roi(alpha):
        for strip in iterate_row_slices(roi.crop(alpha).shape):
            strip_rgb, strip_alpha, strip_rgba = (roi.crop(array)[strip] for array in (frame.rgb, alpha, rgba))
            cv2.copyTo(cv2.cvtColor(strip_rgb, cv2.COLOR_RGB2RGBA), strip_alpha, strip_rgba)
            cv2.insertChannel(convert_bit_depth(strip_alpha, rgba.dtype), strip_rgba, 3)
        for indices, colors in _estimate_edge_colors(frame, alpha, roi, bleed):
            _scatter_pixels(rgba, indices, colors)
    return rgba


def composite_over(frame: Frame, alpha: np.ndarray, background: np.ndarray) -> np.ndarray:
    """Composite `frame` with (H, W) uint8 `alpha` over (H, W, 3) `background`, into a new array."""
    # `take` would copy a strided array for every chunk.
    alpha, background = np.ascontiguousarray(alpha), np.ascontiguousarray(background)
    output = background.copy()
    if roi := get_padded_roi(alpha):
        cv2.copyTo(roi.crop(frame.rgb), roi.crop(alpha), roi.crop(output))
        for indices, colors in _estimate_edge_colors(frame, alpha, roi, bleed=False):
            background_colors = _gather_pixels(background, indices)
            weight = alpha.take(indices) / np.float32(255)
            _scatter_pixels(output, indices, background_colors + weight * (colors - background_colors))
    return output


def blur_background(frame: Frame, alpha: np.ndarray) -> np.ndarray:
    """Return the frame blurred, as (H, W, 3). The foreground is excluded, so its colors cause no halo."""
    height, width = alpha.shape
    size = [max(round(length * _BLUR_GRID_SIZE / max(height, width)), 1) for length in (width, height)]
    # 2x supersampling suppresses aliasing of fine texture, at a fraction of the cost of area interpolation.
    downsampled = cv2.resize(cv2.resize(frame.rgb, (2 * size[0], 2 * size[1])), size)
    weight = cv2.LUT(255 - cv2.resize(alpha, size), _ALPHA_TO_WEIGHT) + 1e-4
    if frame.alpha is not None:
        weight = weight * cv2.LUT(cv2.resize(frame.alpha, size), _ALPHA_TO_WEIGHT)
    sums = cv2.GaussianBlur(_premultiply_colors(downsampled, weight), (0, 0), _BLUR_GRID_SIZE / 80)
    colors = cv2.divide(cv2.cvtColor(sums, cv2.COLOR_RGBA2RGB), cv2.merge([sums[..., 3] + 1e-9] * 3))
    return cv2.resize(np.rint(colors).astype(frame.rgb.dtype), (width, height))


def get_padded_roi(alpha: np.ndarray) -> Box | None:
    """Return the bounding box of (H, W) `alpha`, padded to include background samples; None if `alpha` is all 0."""
    if (box := Box.from_mask(alpha)) is None:
        return None
    cell_size, (height, width) = get_cell_size(alpha.shape), alpha.shape
    margin = BLEED_RADIUS + _ROI_PADDING * cell_size
    # Aligned to the grid, so that the frames of a video are sampled at the same pixels.
    left, top = (max(start - margin, 0) // cell_size * cell_size for start in (box.left, box.top))
    return Box(left, top, min(box.right + margin, width), min(box.bottom + margin, height))


def _estimate_edge_colors(
    frame: Frame, alpha: np.ndarray, roi: Box, bleed: bool
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield chunks of edge pixels: their (n,) flat indices in the frame, and (3, n) float32 foreground colors."""
    roi_alpha, pixels = roi.crop(alpha), np.ascontiguousarray(frame.rgb)
    if frame.alpha is not None:  # The source's own transparency mixes in no background color.
        roi_alpha = cv2.divide(roi_alpha, roi.crop(frame.alpha), scale=255)
    support = cv2.dilate(roi_alpha, np.ones((2 * BLEED_RADIUS + 1,) * 2, np.uint8)) if bleed else roi_alpha
    cell_size, local_colors = get_cell_size(alpha.shape), None
    for strip in iterate_row_slices(roi_alpha.shape):
        edge_indices = np.flatnonzero((support[strip] > 0) & (roi_alpha[strip] < 255)) + strip.start * roi.width
        for start in range(0, edge_indices.size, _CHUNK_SIZE):
            local_colors = estimate_local_colors(frame, roi_alpha, roi) if local_colors is None else local_colors
            rows, columns = np.divmod(edge_indices[start : start + _CHUNK_SIZE], roi.width)
            cell_indices = rows // cell_size * local_colors.shape[2] + columns // cell_size
            indices = (rows + roi.top) * alpha.shape[1] + columns + roi.left
            edge_alpha = roi_alpha[rows, columns] / np.float32(255)
            edge_colors = local_colors.reshape(6, -1).take(cell_indices, axis=1)
            colors = estimate_foreground(_gather_pixels(pixels, indices), edge_alpha, edge_colors)
            yield indices, colors.clip(0, get_white_level(pixels))


def _gather_pixels(maps: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return (C, n) float32. The layout is channel-first because NumPy is slow along a short last axis."""
    return maps.reshape(-1, maps.shape[2]).take(indices, axis=0).T.astype(np.float32, order="C")


def _scatter_pixels(image: np.ndarray, indices: np.ndarray, colors: np.ndarray) -> None:
    for channel, values in zip(image.reshape(-1, image.shape[2]).T, (colors + 0.5).astype(image.dtype), strict=False):
        channel[indices] = values


def _premultiply_colors(rgb: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return (h, w, 4) float32: `rgb * weight`, then `weight`."""
    return cv2.merge([*(channel * weight for channel in cv2.split(rgb)), weight])
