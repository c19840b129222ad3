"""Crop, size and margin as one transform from a frame to the output's canvas, and the drop shadow."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from figureground.ops.composite import BLEED_RADIUS
from figureground.ops.pixels import get_white_level, iterate_row_slices
from figureground.structures import Box

# Fractions of the longer side of `Framing.target`.
_SHADOW_OFFSET, _SHADOW_SIGMA = 0.02, 0.02
_SHADOW_EXTENT = _SHADOW_OFFSET + 3 * _SHADOW_SIGMA
_SHADOW_OPACITY = 0.4
_SHADOW_GRID_SIGMA = 4  # pixels of the reduced copy that is blurred


@dataclass(frozen=True)
class Framing:
    """Maps a box of a frame to a box of a canvas.

    Attributes:
        source: The part of the frame that is shown, in frame pixels.
        target: Its position on the canvas, in canvas pixels.
        canvas: The whole output, at the origin.
    """

    source: Box
    target: Box
    canvas: Box

    @property
    def is_scaled(self) -> bool:
        return (self.source.width, self.source.height) != (self.target.width, self.target.height)

    @property
    def is_crop_only(self) -> bool:
        return not self.is_scaled and self.target == self.canvas

    def transform_image(self, image: np.ndarray) -> np.ndarray:
        """Map a frame's (H, W) or (H, W, C) `image` to the canvas, which is 0 outside `target`. May return a view."""
        return self._pad_to_canvas(self._resize_to_target(self.source.crop(image)))

    def transform_cutout(self, rgba: np.ndarray, bleed: bool) -> np.ndarray:
        """Map a frame's cutout to the canvas. If `is_scaled`, the cutout must have been created with `bleed=True`."""
        rgba = self.source.crop(rgba)
        if not self.is_scaled:
            return self._pad_to_canvas(rgba)
        # The bleed covers the support of the upsampling kernel, so only downsampling needs weights.
        is_downsampling = self.target.width * self.target.height < self.source.width * self.source.height
        canvas = self._pad_to_canvas(self._downsample_cutout(rgba) if is_downsampling else self._resize_to_target(rgba))
        support = cv2.compare(cv2.extractChannel(canvas, 3), np.zeros(1), cv2.CMP_GT)
        if bleed:
            support = cv2.dilate(support, np.ones((2 * BLEED_RADIUS + 1,) * 2, np.uint8))
        return cv2.copyTo(canvas, support)

    def fill_canvas(self, image: np.ndarray) -> np.ndarray:
        """Map a frame's smooth `image` to the whole canvas, mirroring it where the frame ends."""
        scale_x, scale_y = self.target.width / self.source.width, self.target.height / self.source.height
        offset_x = self.target.left - self.source.left * scale_x + (scale_x - 1) / 2
        offset_y = self.target.top - self.source.top * scale_y + (scale_y - 1) / 2
        matrix = np.array([[scale_x, 0, offset_x], [0, scale_y, offset_y]])
        return cv2.warpAffine(image, matrix, (self.canvas.width, self.canvas.height), borderMode=cv2.BORDER_REFLECT)

    def _resize_to_target(self, image: np.ndarray) -> np.ndarray:
        if not self.is_scaled:
            return image
        is_downsampling = self.target.width <= self.source.width and self.target.height <= self.source.height
        interpolation = cv2.INTER_AREA if is_downsampling else cv2.INTER_CUBIC
        return cv2.resize(image, (self.target.width, self.target.height), interpolation=interpolation)

    def _downsample_cutout(self, rgba: np.ndarray) -> np.ndarray:
        """Average colors weighted by alpha. Transparent pixels keep a tiny weight, which preserves the bleed."""
        alpha = cv2.extractChannel(rgba, 3)
        weight = np.maximum(alpha, get_white_level(rgba) / 1e5, dtype=np.float32)
        weight_sum = self._resize_to_target(weight)
        output = np.empty((*weight_sum.shape, 4), rgba.dtype)
        for channel in range(3):
            mean = self._resize_to_target(cv2.extractChannel(rgba, channel) * weight) / weight_sum
            output[..., channel] = np.rint(mean).clip(0, get_white_level(rgba))
        output[..., 3] = self._resize_to_target(alpha)
        return output

    def _pad_to_canvas(self, image: np.ndarray) -> np.ndarray:
        if self.target == self.canvas:
            return image
        canvas = np.zeros((self.canvas.height, self.canvas.width, *image.shape[2:]), image.dtype)
        self.target.crop(canvas)[:] = image
        return canvas


def compute_framing(
    source: Box, size: tuple[int, int] | None = None, margin: float | None = None, reserve_shadow: bool = False
) -> Framing:
    """Center `source` on a canvas.

    Args:
        source: The box to show, in frame pixels.
        size: The canvas's (width, height), to which `source` is scaled. If None, the canvas grows by the margin.
        margin: The minimum space on each side, as a fraction of the canvas's width or height, below 0.5.
        reserve_shadow: If `margin` is None, leave the space that a shadow covers.
    """
    lengths = np.array([source.width, source.height])
    padded_lengths = lengths / (1 - 2 * (margin or 0))
    if margin is None and reserve_shadow:
        padded_lengths += 2 * math.ceil(_SHADOW_EXTENT * lengths.max())
    if size is None:
        canvas_lengths = lengths + 2 * np.rint((padded_lengths - lengths) / 2)
    else:
        canvas_lengths = np.array(size)
        lengths = np.rint(lengths * (canvas_lengths / padded_lengths).min()).clip(min=1)
    corner = (canvas_lengths - lengths) // 2
    return Framing(source, Box(*map(int, (*corner, *(corner + lengths)))), Box(0, 0, *map(int, canvas_lengths)))


def add_shadow(rgba: np.ndarray, framing: Framing) -> np.ndarray:
    """Return the canvas's (H, W, 4) cutout over its soft black shadow, with straight alpha. Opaque pixels are kept."""
    alpha, white_level = cv2.extractChannel(rgba, 3), get_white_level(rgba)
    (height, width), length = alpha.shape, max(framing.target.width, framing.target.height)
    scale = min(_SHADOW_GRID_SIGMA / (_SHADOW_SIGMA * length), 1)
    reduced_size = (math.ceil(width * scale), math.ceil(height * scale))
    shadow: np.ndarray = cv2.resize(alpha, reduced_size, interpolation=cv2.INTER_AREA) * np.float32(_SHADOW_OPACITY)
    translation = np.array([[1, 0, 0], [0, 1, _SHADOW_OFFSET * length * scale]])
    shadow = cv2.warpAffine(shadow, translation, reduced_size, borderMode=cv2.BORDER_REPLICATE)
    shadow = cv2.GaussianBlur(shadow, (0, 0), _SHADOW_SIGMA * length * scale, borderType=cv2.BORDER_REPLICATE)
    shadow, output = cv2.resize(shadow, (width, height)), np.empty(rgba.shape, rgba.dtype)
    for rows in iterate_row_slices(rgba.shape):
        combined_alpha = alpha[rows] + shadow[rows] * (1 - alpha[rows] / np.float32(white_level))
        color_scale = alpha[rows] / np.maximum(combined_alpha, np.float32(1e-3))
        output[rows] = np.rint(
            cv2.merge([*(plane * color_scale for plane in cv2.split(rgba[rows])[:3]), combined_alpha])
        )
    return output
