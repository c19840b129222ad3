"""Alpha matting by a network, from coarse to fine.

The first scale sees the whole subject at a low resolution, and finds wide wisps. Each later scale sees only the tiles
in which the previous matte is fractional, and finds single strands.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import cv2
import numpy as np

from figureground.models.configs.matting import SIZE_MULTIPLE
from figureground.ops.components import select_seeded_components
from figureground.ops.logit import compute_logit, compute_sigmoid
from figureground.ops.resize import reduce_image, resample_roi, resize_image
from figureground.runtime.session_cache import SessionCache
from figureground.segment.roi import compute_mask_corners
from figureground.structures import Box, Frame, Instance

ROI_MARGIN = 0.08
"""The context on each side of the mask, as a fraction of its longer side."""
MIN_SCALE_STEP, MAX_SCALE_STEP = 1.3, 4.0
"""The range of the factor between consecutive scales."""
TILE_SIZE, TILE_OVERLAP = 80, 8
"""The size of a later scale's tiles, and the border of each that only provides context, in pixels."""
TILE_BATCH_SIZE = 8
ALPHA_DEAD_ZONE = 0.02
"""An output within this distance of 0 or 1 is fully transparent or opaque."""
BAND_RADIUS = 40
"""The first scale changes only the pixels within this distance of the mask's boundary, in its own pixels."""
COMPONENT_ALPHA, CORE_ALPHA = 64, 240
"""In the first matte, a component above the first alpha is noise unless it has a 3×3 block above the second."""
_BAND_KERNEL = np.ones((2 * BAND_RADIUS + 1,) * 2, np.uint8)
_SNAP_TABLE = np.array([0] * 4 + list(range(4, 252)) + [255] * 4, np.uint8)


class Matting(Protocol):
    """Estimates alpha mattes. Thread-safe."""

    def estimate_alpha(self, frame: Frame, instance: Instance, threshold: float) -> np.ndarray:
        """Return (H, W) uint8 alpha, which is 128 or more where the instance's probability exceeds `threshold`."""


class ScaleRange(NamedTuple):
    """The resolutions of the first and the last scale.

    Attributes:
        first_size: The first scale has the area of a square of this many pixels, or the ROI's area if that is smaller.
        last_reduction: The factor by which the last scale is smaller than the frame.
    """

    first_size: int
    last_reduction: float


IMAGE_SCALES = ScaleRange(384, 1)
VIDEO_SCALES = ScaleRange(288, 1.4)
"""Half as many pixels as an image's, since compressed video holds little detail at its full resolution."""


@dataclass(frozen=True)
class NetworkMatting:
    """A `Matting` that runs the network of `sessions`.

    Attributes:
        sessions: Those of a matting checkpoint.
        scales: The resolutions at which it runs.
    """

    sessions: SessionCache
    scales: ScaleRange

    def estimate_alpha(self, frame: Frame, instance: Instance, threshold: float) -> np.ndarray:
        alpha = np.zeros(frame.rgb.shape[:2], np.uint8)
        probability = instance.probability
        if threshold != 0.5:
            probability = compute_sigmoid(compute_logit(probability) - compute_logit(threshold))
        rgb = instance.roi.crop(frame.rgb)
        if (roi := _compute_roi(probability > 0.5, rgb.shape)) is None:
            return alpha
        first_size, *later_sizes = _list_scale_sizes(roi, self.scales)
        prior = cv2.convertScaleAbs(resample_roi(roi, probability, rgb.shape, first_size), alpha=255)
        matte = self._run_network(reduce_image(roi.crop(rgb), *first_size)[None], prior[None], is_matte=False)[0]
        matte = _remove_faint_components(restrict_to_band(matte, (prior > 127) * np.uint8(255), _BAND_KERNEL))
        for size in later_sizes:
            matte = self._refine_tiles(_resize_if_needed(roi.crop(rgb), *size), matte)
        roi.crop(instance.roi.crop(alpha))[:] = _resize_if_needed(matte, roi.width, roi.height)
        return alpha

    def _refine_tiles(self, rgb: np.ndarray, coarse_matte: np.ndarray) -> np.ndarray:
        """Upsample `coarse_matte` to the size of `rgb`, and predict again the tiles along its boundary."""
        prior = resize_image(coarse_matte, *rgb.shape[1::-1])
        matte = cv2.LUT(prior, _SNAP_TABLE)
        tiles = _list_boundary_tiles(matte)
        for start in range(0, len(tiles), TILE_BATCH_SIZE):
            batch = tiles[start : start + TILE_BATCH_SIZE]
            images, priors = (np.stack([tile.crop(array) for tile, _ in batch]) for array in (rgb, prior))
            for (tile, cell), output in zip(batch, self._run_network(images, priors, is_matte=True), strict=True):
                cell.crop(matte)[:] = Box(*np.subtract(cell, tile[:2] * 2)).crop(output)
        return matte

    def _run_network(self, images: np.ndarray, priors: np.ndarray, is_matte: bool) -> np.ndarray:
        """Map (B, H, W, 3) uint8 `images` and (B, H, W) uint8 `priors` of any size to (B, H, W) uint8 alpha."""
        batch_size, height, width = priors.shape
        if height % SIZE_MULTIPLE or width % SIZE_MULTIPLE:
            padding = (0, -height % SIZE_MULTIPLE, 0, -width % SIZE_MULTIPLE, cv2.BORDER_REFLECT)
            images, priors = (
                np.stack([cv2.copyMakeBorder(item, *padding) for item in items]) for items in (images, priors)
            )
        inputs = {"picture": images, "prior": priors, "is_matte": np.full(batch_size, is_matte, np.float32)}
        alpha = self.sessions.get_session("matting", 0).run(inputs)["alpha"][:, :height, :width]
        return ((alpha - 0.5) * np.float32(255 / (1 - 2 * ALPHA_DEAD_ZONE)) + 128).clip(0, 255).astype(np.uint8)


def restrict_to_band(matte: np.ndarray, mask: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    """Return `matte` within `kernel` of the boundary of a uint8 `mask` of 0 and 255, and `mask` elsewhere."""
    return np.clip(matte, cv2.erode(mask, kernel), cv2.dilate(mask, kernel))


def _compute_roi(mask: np.ndarray, image_shape: tuple[int, ...]) -> Box | None:
    """Return the padded bounding box of a low-resolution `mask` in the pixels of the image that it covers."""
    if (corners := compute_mask_corners(mask, image_shape)) is None:
        return None
    margin = ROI_MARGIN * (corners[2:] - corners[:2]).max() + 4
    return Box(*np.clip(corners + margin * np.array([-1, -1, 1, 1]), 0, image_shape[1::-1] * 2).astype(int).tolist())


def _list_scale_sizes(roi: Box, scales: ScaleRange) -> list[tuple[int, int]]:
    """Return each scale's (width, height), from coarse to fine."""
    first_reduction = max(1, np.sqrt(roi.width * roi.height) / scales.first_size)
    ratio = first_reduction / scales.last_reduction
    if ratio < MIN_SCALE_STEP:
        reductions = np.array([min(first_reduction, scales.last_reduction)])
    else:
        step_count = int(np.ceil(np.log(ratio) / np.log(MAX_SCALE_STEP)))
        reductions = np.geomspace(first_reduction, scales.last_reduction, step_count + 1)
    return [(max(1, round(roi.width / factor)), max(1, round(roi.height / factor))) for factor in reductions]


def _resize_if_needed(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """Return `image` itself if it has that size, which saves a copy of a large image."""
    return image if image.shape[:2] == (height, width) else resize_image(image, width, height)


def _remove_faint_components(matte: np.ndarray) -> np.ndarray:
    """Return `matte` without the components that have no opaque core, unless that is true of all."""
    mask = matte > COMPONENT_ALPHA
    kept_mask = select_seeded_components(mask, cv2.erode(matte, np.ones((3, 3), np.uint8)) >= CORE_ALPHA)
    return matte if kept_mask is mask else matte * cv2.dilate(kept_mask.view(np.uint8), np.ones((9, 9), np.uint8))


def _list_boundary_tiles(matte: np.ndarray) -> list[tuple[Box, Box]]:
    """Return (tile, cell) for each grid cell in which `matte` is fractional. The tile is the cell with its context."""
    cell_size, matte_size = TILE_SIZE - 2 * TILE_OVERLAP, np.array(matte.shape[::-1])
    is_fractional = cv2.inRange(matte, 1, 254)  # type: ignore[call-overload]
    tile_size, tiles = np.minimum(TILE_SIZE, matte_size), []
    for top in range(0, len(matte), cell_size):
        columns = np.flatnonzero(is_fractional[top : top + cell_size].max(0))
        while len(columns):
            cell_origin = np.array([columns[0], top])
            origin = np.clip(cell_origin - TILE_OVERLAP, 0, matte_size - tile_size)
            cell = Box(*cell_origin, *np.minimum(cell_origin + cell_size, matte_size))
            tiles.append((Box(*origin, *(origin + tile_size)), cell))
            columns = columns[columns >= cell.right]
    return tiles
