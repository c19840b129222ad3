"""Resizing of images, maps and flow fields, and resampling between an ROI and its frame."""

import math

import cv2
import numpy as np

from figureground.structures import Box, Instance

_LARGE_PIXEL_COUNT = 1 << 19


def resize_image(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """Resize an (H, W) or (H, W, C) array: area interpolation to downsample, bilinear to upsample."""
    is_downsampling = width <= image.shape[1] and height <= image.shape[0]
    if not is_downsampling and (image.shape[1] > 2 * width or image.shape[0] > 2 * height):
        image = resize_image(image, min(width, image.shape[1]), min(height, image.shape[0]))
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA if is_downsampling else cv2.INTER_LINEAR)


def reduce_image(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """Like `resize_image`, but first halve a large `image`, which is about four times as fast.

    Each halving drops the last row or column of an odd size, so the result can be off by a fraction of its pixel.
    """
    while min(image.shape[1] / width, image.shape[0] / height) >= 2 and math.prod(image.shape[:2]) > _LARGE_PIXEL_COUNT:
        half_width, half_height = image.shape[1] // 2, image.shape[0] // 2
        image = resize_image(image[: 2 * half_height, : 2 * half_width], half_width, half_height)
    return resize_image(image, width, height)


def resize_flow(flow: np.ndarray, width: int, height: int) -> np.ndarray:
    """Resize an (H, W, 2) `flow` in pixels, and rescale its vectors to the new size."""
    scale = (width / flow.shape[1], height / flow.shape[0], 0, 0)
    return cv2.multiply(cv2.resize(flow, (width, height)), scale)  # type: ignore[call-overload]


def crop_and_resize(roi: Box, image: np.ndarray, size: int) -> np.ndarray:
    """Crop `image` to `roi` and resize it to (size, size)."""
    return resize_image(roi.crop(image), size, size)


def resample_roi(roi: Box, maps: np.ndarray, frame_shape: tuple[int, ...], size: int | tuple[int, int]) -> np.ndarray:
    """Sample `roi` bilinearly from `maps` that cover a frame of `frame_shape`. `size` is (width, height), or both."""
    width, height = (size, size) if isinstance(size, int) else size
    scale_x, scale_y = maps.shape[1] / frame_shape[1], maps.shape[0] / frame_shape[0]
    step_x, step_y = roi.width * scale_x / width, roi.height * scale_y / height
    matrix = np.array(
        [[step_x, 0, roi.left * scale_x + (step_x - 1) / 2], [0, step_y, roi.top * scale_y + (step_y - 1) / 2]]
    )
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(maps, matrix, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE)


def paste_into_frame(instance: Instance, frame_shape: tuple[int, ...], width: int, height: int) -> np.ndarray:
    """Return the instance's probability over a whole frame of `frame_shape`, as (height, width) float32."""
    scaled_corners = np.array(instance.roi) * np.tile((width / frame_shape[1], height / frame_shape[0]), 2)
    roi, canvas = Box(*(round(value) for value in scaled_corners)), np.zeros((height, width), np.float32)
    if roi.width and roi.height:
        roi.crop(canvas)[:] = resize_image(instance.probability, roi.width, roi.height)
    return canvas
