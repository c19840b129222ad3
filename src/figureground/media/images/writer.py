"""Encodes images with their color profile and resolution, and a signature that marks them as outputs."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from figureground.media.formats import IMAGE_FORMATS
from figureground.media.gamut import SRGB, get_icc_profile, is_hdr, needs_high_bit_depth
from figureground.media.images.png import encode_png
from figureground.ops.pixels import convert_bit_depth
from figureground.structures import ColorEncoding

_SIGNATURE = "written by figureground"
_INCH = 2  # The value of TIFF's ResolutionUnit.


def can_store_in_image(extension: str, encoding: ColorEncoding) -> bool:
    """Return whether `encode_image` can store pixels that have `encoding` in the format of `extension`."""
    pillow_format = IMAGE_FORMATS[extension].pillow_format
    return pillow_format == "PNG" or not (is_hdr if pillow_format == "TIFF" else needs_high_bit_depth)(encoding)


def encode_image(
    pixels: np.ndarray,
    extension: str,
    encoding: ColorEncoding = SRGB,
    dpi: tuple[float, float] | None = None,
    quality: int | None = None,
) -> bytes:
    """Encode an image in the format of `extension`.

    Args:
        pixels: (H, W) grayscale, (H, W, 3) RGB or (H, W, 4) RGBA; uint8, or uint16, which PNG and TIFF keep.
        extension: A key of `IMAGE_FORMATS`.
        encoding: The meaning of the values, which `can_store_in_image` must accept.
        dpi: The (x, y) resolution to declare, in pixels per inch.
        quality: From 1 to 100; None for the format's default. Lossless formats ignore it.
    """
    image_format = IMAGE_FORMATS[extension]
    if image_format.pillow_format == "PNG":
        return encode_png(pixels, encoding, dpi, _SIGNATURE)
    profile = get_icc_profile(encoding)
    if image_format.pillow_format == "TIFF" and pixels.dtype == np.uint16:
        return _encode_16_bit_tiff(pixels, profile, dpi)
    exif, tags = Image.Exif(), ExifTags.Base
    exif[tags.Software] = _SIGNATURE
    # `lossless` keeps WebP masks exact; the other formats ignore it.
    options: dict[str, Any] = {
        "exif": exif,
        "icc_profile": profile,
        "lossless": pixels.ndim == 2,
        **image_format.options,
    }
    if dpi:
        exif.update({tags.XResolution: dpi[0], tags.YResolution: dpi[1], tags.ResolutionUnit: _INCH})
        options["dpi"] = dpi
    if quality is not None and "quality" in options:
        options["quality"] = int(quality)
    file = io.BytesIO()
    Image.fromarray(convert_bit_depth(pixels, np.uint8)).save(file, image_format.pillow_format, **options)
    return file.getvalue()


def has_output_signature(path: Path) -> bool:
    """Return whether `path` is a regular file that `encode_image` produced."""
    return path.is_file() and not path.is_symlink() and _SIGNATURE.encode() in path.read_bytes()


def _encode_16_bit_tiff(pixels: np.ndarray, profile: bytes | None, dpi: tuple[float, float] | None) -> bytes:
    import tifffile

    tifffile.imwrite(
        file := io.BytesIO(),
        pixels,
        photometric="rgb",
        extrasamples=["unassalpha"] * (pixels.shape[2] - 3),
        compression="adobe_deflate",
        compressionargs={"level": 1},
        predictor=True,
        iccprofile=profile,
        resolution=dpi,
        software=_SIGNATURE,
        metadata=None,
    )
    return file.getvalue()
