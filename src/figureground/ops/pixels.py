"""Operations on uint8 and uint16 pixel arrays, whose values span the full range of their dtype."""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import DTypeLike

_STRIP_PIXEL_COUNT = 1 << 20


def get_white_level(pixels: np.ndarray) -> int:
    """Return 255 for uint8 `pixels`, and 65535 for uint16."""
    return int(np.iinfo(pixels.dtype).max)


def convert_bit_depth(pixels: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """Scale uint8 or uint16 `pixels` to the range of `dtype`. Return `pixels` itself if it has that dtype."""
    if pixels.dtype == dtype:
        return pixels
    if pixels.dtype == np.uint8:
        return pixels * np.uint16(257)
    return cv2.convertScaleAbs(pixels, alpha=1 / 257).reshape(pixels.shape)


def scale_to_uint16(values: np.ndarray, bit_depth: int | None) -> np.ndarray:
    """Scale unsigned `values` of `bit_depth` bits to uint16.

    If `bit_depth` is None, they are signed or floating point, and white is inferred. Excess values are clipped.
    """
    if bit_depth == 16:
        return values.astype(np.uint16, copy=False)
    white_level = _infer_white_level(values) if bit_depth is None else 2**bit_depth - 1
    output = np.empty(values.shape, np.uint16)
    for rows in iterate_row_slices(values.shape):
        scaled = np.nan_to_num(values[rows].astype(np.float32)).clip(0, white_level) * np.float32(65535 / white_level)
        output[rows] = np.rint(scaled)
    return output


def iterate_row_slices(shape: tuple[int, ...]) -> Iterator[slice]:
    """Split the rows of an array of `shape`, (H, W, ...), into strips of a megapixel, to bound temporary arrays."""
    row_count = max(_STRIP_PIXEL_COUNT // shape[1], 1)
    return (slice(top, top + row_count) for top in range(0, shape[0], row_count))


def blend_over(rgba: np.ndarray, background: np.ndarray) -> np.ndarray:
    """Composite (H, W, 4) `rgba` with straight alpha over (H, W, 3) `background` of the same dtype, into a copy."""
    output, white_level = np.empty(background.shape, background.dtype), get_white_level(rgba)
    for rows in iterate_row_slices(rgba.shape):
        weight = cv2.merge([cv2.extractChannel(rgba[rows], 3)] * 3)
        foreground = cv2.multiply(cv2.cvtColor(rgba[rows], cv2.COLOR_RGBA2RGB), weight, scale=1 / white_level)
        output[rows] = cv2.add(
            foreground, cv2.multiply(background[rows], cv2.bitwise_not(weight), scale=1 / white_level)
        )
    return output


def _infer_white_level(values: np.ndarray) -> float:
    """Return 1, 255, 65535 or the maximum. A floating point image whose white is 1 may have brighter highlights."""
    peak = values.max(initial=0, where=np.isfinite(values)).item()
    if values.dtype.kind == "f" and np.count_nonzero(values > 4) < 0.02 * values.size:
        return 1
    return next((level for level in (1, 255, 65535) if peak <= level), peak)
