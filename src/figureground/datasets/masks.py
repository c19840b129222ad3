"""Reads masks and probability maps, so that all encodings of one mask decode to the same array."""

from functools import lru_cache
from pathlib import Path

import av
import numpy as np
from PIL import Image

from figureground.datasets.layouts import JPEG_SUFFIXES
from figureground.media.images.reader import apply_exif_orientation, get_exif_orientation, open_image
from figureground.media.listing import list_files

MASK_THRESHOLD = 128
"""The lowest uint8 value that is foreground."""
_IGNORABLE_PNG_METADATA = {"dpi", "aspect", "gamma", "srgb", "chromaticity", "Software"}
"""Metadata keys that affect neither orientation nor transparency."""
_VOID_INDEX, _VOID_COLOR = 255, (224, 224, 192)
"""The palette entry of unlabeled pixels in DAVIS 2017."""
_MAX_INSTANCE_ID_COUNT = 32
"""An image with more distinct gray levels than this holds probabilities, not instance IDs."""


def read_mask(path: Path) -> np.ndarray:
    """Read a mask as (H, W) bool: the union of its instances."""
    return read_probability_map(path) >= MASK_THRESHOLD


def read_probability_map(path: Path) -> np.ndarray:
    """Read a mask or a probability map as (H, W) uint8, where 255 is probability 1.

    Accepts 0/255, 0/1, instance IDs, palettes, colors, 1-bit, 16-bit, JPEG, and a mask in the alpha channel.
    """
    path = Path(path)
    gray = _read_gray_levels(path)
    # Low values are either instance IDs or low probabilities. The other files in the directory disambiguate.
    has_low_values = 0 < gray.max() < MASK_THRESHOLD and path.suffix.lower() not in JPEG_SUFFIXES
    if (
        has_low_values
        and not _is_probability_map(gray)
        and not _contains_probability_maps(path.parent, path.parent.stat().st_mtime_ns)
    ):
        return convert_mask_to_uint8(gray > 0)
    return gray


def read_fbms_mask(path: Path) -> np.ndarray:
    """Read FBMS ground truth as (H, W) bool: colors on white in a PPM, or gray levels on black in a PGM."""
    with open_image(path) as image:
        if path.suffix.lower() == ".ppm":
            return np.asarray(image.convert("RGB")).min(axis=2) < 255
        # By convention, marple2's darker label (at most 40% gray) is background.
        return np.asarray(image.convert("L")) > (102 if path.name.startswith("marple2") else 0)


def convert_mask_to_uint8(mask: np.ndarray) -> np.ndarray:
    """Convert a bool array to uint8 values of 0 and 255."""
    return mask.view(np.uint8) * np.uint8(255)


def _read_gray_levels(path: Path) -> np.ndarray:
    with open_image(path) as image:
        if (image.format, image.mode) == ("PNG", "L") and image.info.keys() <= _IGNORABLE_PNG_METADATA:
            # Fast path for the common format. Decoding dominates scoring, and FFmpeg takes half of Pillow's time.
            decoder = av.CodecContext.create("png", "r")
            decoder.options = {"err_detect": "crccheck+explode", "threads": "1"}
            return decoder.decode(av.Packet(path.read_bytes()))[0].to_ndarray()
        orientation = get_exif_orientation(image)
        return apply_exif_orientation(_convert_to_gray(image), orientation)


def _convert_to_gray(image: Image.Image) -> np.ndarray:
    if image.mode == "L":
        return np.asarray(image)
    if image.mode == "1":
        return np.asarray(image.convert("L"))
    if image.mode == "P" and not image.has_transparency_data:
        return _convert_palette_to_gray(image)
    if image.mode == "F" or image.mode.startswith("I"):
        values = np.nan_to_num(np.asarray(image, np.float32))
        max_value = values.max()
        scale = 255 if image.mode == "F" and max_value <= 1 else 1 if max_value <= 255 else 1 / 257
        return np.rint(values * scale).clip(0, 255).astype(np.uint8)
    red, green, blue, alpha = (np.asarray(band) for band in image.convert("RGBA").split())
    brightness = np.maximum(np.maximum(red, green), blue)
    if alpha.min() >= MASK_THRESHOLD:
        return brightness
    # If the opaque pixels are black and white, the image is a mask with transparent regions. Otherwise it is a cutout,
    # and its alpha channel is the mask.
    opaque_values = brightness[alpha >= MASK_THRESHOLD]
    black_count, white_count = np.count_nonzero(opaque_values == 0), np.count_nonzero(opaque_values == 255)
    is_binary = black_count and white_count and black_count + white_count > 0.95 * opaque_values.size
    return np.minimum(brightness, alpha) if is_binary else alpha


def _convert_palette_to_gray(image: Image.Image) -> np.ndarray:
    colors = np.zeros((256, 3), np.uint8)
    palette = np.array(image.getpalette() or [], np.uint8).reshape(-1, 3)
    colors[: len(palette)] = palette
    used_indices = np.flatnonzero(image.histogram())
    indices = np.asarray(image)
    if not colors.any():
        return indices
    if (colors[used_indices] == colors[used_indices, :1]).all():  # A gray palette in any order, from a PNG optimizer.
        return colors[:, 0].take(indices)
    is_black = colors.max(axis=1) == 0
    is_foreground = ~is_black if is_black[used_indices].any() else np.arange(256) > 0
    is_foreground[_VOID_INDEX] &= (
        not np.array_equal(colors[_VOID_INDEX], _VOID_COLOR) and is_foreground[used_indices].sum() == 1
    )
    return convert_mask_to_uint8(is_foreground).take(indices)


def _is_probability_map(gray: np.ndarray) -> bool:
    return len(Image.fromarray(gray).getcolors() or ()) > _MAX_INSTANCE_ID_COUNT


@lru_cache(maxsize=256)
def _contains_probability_maps(directory: Path, _mtime_ns: int) -> bool:
    """Test up to eight PNG files in `directory`. `_mtime_ns` only invalidates the cache entry."""
    files = list_files(directory, frozenset({".png"}))
    return any(_is_probability_map(_read_gray_levels(file)) for file in files[:: len(files) // 8 + 1])
