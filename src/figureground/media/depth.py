"""Reads sensor depth maps, and attaches them to frames."""

import os
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngImageFile

from figureground.errors import FiguregroundError, wrap_read_errors
from figureground.media.images.reader import ImageSource, apply_exif_orientation, get_exif_orientation, open_image
from figureground.media.validation import MAX_IMAGE_PIXELS, check_input_file, check_pixel_count
from figureground.run_warnings import report_warning
from figureground.structures import DepthMap, DepthNear, Frame

_ASPECT_TOLERANCE = 0.05
_MAX_SURFACE_COMPONENTS = 8  # An extreme value with more connected components is a candidate hole.


def read_depth(source: ImageSource, near: DepthNear = "auto") -> DepthMap:
    """Read an image file, a `.npy` file, a PIL image or an array, in any units. Holes become NaN."""
    name = _get_source_name(source)
    stored = _to_single_channel(_read_stored_values(source), name)
    with np.errstate(over="ignore"):
        values = stored.astype(np.float32, order="C")
    values[~np.isfinite(values) | _find_holes(stored)] = np.nan
    return DepthMap(values, near)


def attach_depth(frame: Frame, source: ImageSource, near: DepthNear = "auto") -> Frame:
    """Return `frame` with the depth map `source` in display orientation. Raise if the aspect ratios differ."""
    depth = read_depth(source, near)
    candidates = [depth.values]
    if frame.orientation != 1:
        # A sensor's map is in the image's stored orientation; one computed later is in display orientation.
        candidates.insert(0, apply_exif_orientation(depth.values, frame.orientation))
    candidates = [candidate for candidate in candidates if _has_same_aspect_ratio(candidate, frame.rgb)]
    if not candidates:
        (depth_height, depth_width), (height, width) = depth.values.shape, frame.rgb.shape[:2]
        raise FiguregroundError(
            f"{_get_source_name(source)} is {depth_width}x{depth_height} "
            f"but {frame.name or 'the image'} is {width}x{height}: "
            "a depth map may have a different resolution, but must have the image's aspect ratio"
        )
    if np.isnan(depth.values).all():
        report_warning("depth_unused", f"{_get_source_name(source)} contains no measurement, so only color is used")
        return frame
    if len(candidates) > 1:
        candidates.sort(key=lambda candidate: -_compute_edge_agreement(candidate, frame.rgb))
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    return replace(frame, depth=DepthMap(candidates[0], near), depth_path=path)


def _get_source_name(source: ImageSource) -> str:
    return str(source) if isinstance(source, str | os.PathLike) else "the depth map"


def _read_stored_values(source: ImageSource) -> np.ndarray:
    if isinstance(source, np.ndarray):
        return source
    if isinstance(source, Image.Image):
        orientation = get_exif_orientation(source)
        values = np.asarray(source.convert("RGB") if source.mode in ("P", "1") else source)
        return apply_exif_orientation(values.astype(values.dtype.newbyteorder("=")), orientation)
    if not isinstance(source, str | os.PathLike):
        raise FiguregroundError(f"depth must be a path, a PIL image or an array, got {type(source).__name__}")
    path = Path(source)
    check_input_file(path)
    if path.suffix.lower() == ".npy":
        with wrap_read_errors(path):
            return np.lib.format.open_memmap(path, mode="r")  # Memory-mapped, so the size is checked before reading.
    with open_image(path) as image:
        if isinstance(image, PngImageFile) and image.mode in ("RGB", "RGBA") and ";16" in str(image.tile[0].args):
            # Pillow keeps only the high byte of 16-bit RGB.
            values_uint16 = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
            return apply_exif_orientation(np.asarray(values_uint16), get_exif_orientation(image))
        return _read_stored_values(image)


def _to_single_channel(values: np.ndarray, name: str) -> np.ndarray:
    if values.ndim > 2:
        values = values.squeeze()
    if values.dtype.kind not in "uif" or values.ndim < 2 or values.shape[2:] not in ((), (2,), (3,), (4,)):
        raise FiguregroundError(f"{name} must have one number per pixel, got {values.dtype} of shape {values.shape}")
    check_pixel_count(name, (values.shape[1], values.shape[0]), MAX_IMAGE_PIXELS)
    if values.ndim == 2:
        return values
    if values.shape[2] > 2 and np.ptp(values[::4, ::4, :3], axis=2).mean() > 4:  # JPEG adds slight chroma.
        raise FiguregroundError(f"{name} is a color image: depth must be the sensor's values, without a colormap")
    return values[..., 0]


def _find_holes(stored: np.ndarray) -> np.ndarray:
    """Return (H, W) bool: the pixels of `stored` that have no measurement.

    In sensor units, a hole is 0. In a range-normalized map, either extreme may instead be the nearest or farthest
    surface, so it is a hole only if it forms many connected components whose neighbors have very different values.
    """
    max_value = 255 if stored.dtype == np.uint8 else stored.max()
    if (
        max_value not in (1, 255, 65535)
        or not stored.any()
        or (max_value == 65535 and np.median(stored[stored > 0]) < max_value / 6)
    ):
        return stored == 0
    holes = np.zeros(stored.shape, bool)
    for extreme in (0, max_value):
        is_extreme = stored == extreme
        extreme_mask = np.ascontiguousarray(is_extreme).view(np.uint8)
        if is_extreme.any() and cv2.connectedComponents(extreme_mask, connectivity=4)[0] > _MAX_SURFACE_COMPONENTS:
            neighbor_values = stored[cv2.dilate(extreme_mask, np.ones((3, 3), np.uint8)) > extreme_mask]
            if abs(np.median(neighbor_values) - extreme) > min(max_value / 16, 100):
                holes |= is_extreme
    return holes


def _has_same_aspect_ratio(values: np.ndarray, rgb: np.ndarray) -> bool:
    (depth_height, depth_width), (height, width) = values.shape, rgb.shape[:2]
    rounding_tolerance = 0.5 / min(depth_height, depth_width)
    return abs(np.log(depth_width * height / (depth_height * width))) <= _ASPECT_TOLERANCE + rounding_tolerance


def _compute_edge_agreement(values: np.ndarray, rgb: np.ndarray) -> float:
    """Return the inner product of the gradient magnitudes of (h, w) depth `values` and (H, W, 3) `rgb`."""

    def compute_gradient(pixels: np.ndarray) -> np.ndarray:
        thumbnail = cv2.resize(pixels, (48, 48), interpolation=cv2.INTER_AREA)
        return np.atleast_3d(cv2.morphologyEx(thumbnail, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))).mean(axis=2)

    filled = np.nan_to_num(values, nan=float(np.nanmedian(values)))
    return float((compute_gradient(filled) * compute_gradient(rgb)).sum())
