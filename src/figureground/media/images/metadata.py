"""Reads an image's color encoding, resolution and orientation from its metadata."""

import re
import struct
from collections.abc import Mapping
from contextlib import suppress
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image, ImageCms

from figureground.media.gamut import (
    SRGB,
    SRGB_CHROMATICITIES,
    create_gamma_encoding,
    create_profile_encoding,
    create_tagged_encoding,
    get_profile_transform,
)
from figureground.media.icc import parse_matrix_profile
from figureground.media.images.png import read_png_header
from figureground.run_warnings import report_warning
from figureground.structures import ColorEncoding

_ADOBE_RGB_CHROMATICITIES = (0.3127, 0.329, 0.64, 0.33, 0.21, 0.71, 0.15, 0.06)
_ADOBE_RGB_GAMMA = 563 / 256
_EXIF_ADOBE_RGB, _EXIF_UNCALIBRATED = 2, 65535  # Values of the ColorSpace tag.
_UNITS_PER_INCH = {2: 1, 3: 2.54}  # By the value of the ResolutionUnit tag.
_INVALID_METADATA_ERRORS = (SyntaxError, ValueError, OSError, TypeError, KeyError, ArithmeticError, struct.error)


def read_exif(image: Image.Image) -> Image.Exif:
    """Return the EXIF tags of `image`. Invalid data is ignored, as in image viewers."""
    try:
        return image.getexif()
    except _INVALID_METADATA_ERRORS:
        return Image.Exif()


def get_orientation(exif: Mapping[int, Any]) -> int:
    """Return the orientation in `exif`, from 1 to 8."""
    orientation = exif.get(ExifTags.Base.Orientation, 1)
    return int(orientation) if orientation in range(1, 9) else 1


def read_dpi(image: Image.Image) -> tuple[float, float] | None:
    """Return the declared (x, y) resolution in the stored orientation, in pixels per inch."""
    exif, tags = read_exif(image), ExifTags.Base
    with suppress(*_INVALID_METADATA_ERRORS):
        # Pillow invents a resolution for a JPEG that has only other EXIF tags, and for a TIFF.
        if image.info.get("jfif_unit") or (image.format in (None, "PNG", "BMP", "JPEG2000") and "dpi" in image.info):
            x, y = map(float, image.info["dpi"])
        else:
            scale = _UNITS_PER_INCH[exif.get(tags.ResolutionUnit, 2)]
            x, y = (float(exif[tag]) * scale for tag in (tags.XResolution, tags.YResolution))
        if 1 < x < 65535 and 1 < y < 65535:
            return x, y
    return None


def read_color_encoding(image: Image.Image, file: IO[bytes] | None) -> ColorEncoding:
    """Return the encoding of the RGB or grayscale pixels of `image`, whose undecoded content is `file` if known."""
    if image.format == "PNG" and file and len(code_points := read_png_header(file).get(b"cICP", b"")) == 4:
        return create_tagged_encoding(*code_points[:2])
    if (profile := image.info.get("icc_profile")) and (encoding := _read_profile_encoding(profile)):
        return encoding
    if nclx := image.info.get("nclx_profile"):
        return create_tagged_encoding(nclx["color_primaries"], nclx["transfer_characteristics"])
    if image.format == "AVIF" and file and (box := find_header_box(file, rb"colrnclx\0(.)\0(.)")):
        return create_tagged_encoding(ord(box[1]), ord(box[2]))
    with suppress(*_INVALID_METADATA_ERRORS):
        if "srgb" not in image.info and image.info.keys() & {"gamma", "chromaticity"}:
            gamma = 1 / image.info.get("gamma", 1 / 2.2)
            chromaticities = image.info.get("chromaticity", SRGB_CHROMATICITIES)
            # A gamma of 2.2 is how writers approximate sRGB's curve.
            return create_gamma_encoding("PNG gAMA and cHRM", chromaticities, None if 2.15 < gamma < 2.25 else gamma)
        if _is_adobe_rgb(read_exif(image)):
            return create_gamma_encoding("Compatible with Adobe RGB", _ADOBE_RGB_CHROMATICITIES, _ADOBE_RGB_GAMMA)
    return SRGB


def find_header_box(file: IO[bytes], pattern: bytes) -> re.Match[bytes] | None:
    """Search the boxes that precede an AVIF's coded data. Pillow exposes neither its bit depth nor its color tags."""
    file.seek(0)
    return re.search(pattern, file.read(1 << 20).partition(b"mdat")[0], re.DOTALL)


def find_srgb_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Return the transform from `profile` for pixels of Pillow's `mode`; None, with a warning, if it is unusable."""
    try:
        return get_profile_transform(profile, mode)
    except (OSError, ImageCms.PyCMSError):
        message = "an ICC color profile is corrupt or does not match its image, which is read as sRGB"
        report_warning("color_profile_ignored", message)
        return None


def _read_profile_encoding(profile: bytes) -> ColorEncoding | None:
    is_usable = parse_matrix_profile(profile) is not None or find_srgb_transform(profile, "RGB") is not None
    return create_profile_encoding(profile) if is_usable else None


def _is_adobe_rgb(exif: Image.Exif) -> bool:
    """Cameras mark Adobe RGB as the DCF standard's option file, and embed no profile."""
    color_space = exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.ColorSpace)
    if color_space != _EXIF_UNCALIBRATED:
        return color_space == _EXIF_ADOBE_RGB
    if chromaticities := exif.get(ExifTags.Base.PrimaryChromaticities):
        return np.allclose(np.array(chromaticities, float), _ADOBE_RGB_CHROMATICITIES[2:], atol=0.002)
    return exif.get_ifd(ExifTags.IFD.Interop).get(ExifTags.Interop.InteropIndex) == "R03"
