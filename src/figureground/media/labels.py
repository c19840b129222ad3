"""Reads and encodes label images, in which each pixel holds an instance id and 0 is the background."""

import io
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin

from figureground.media.images.reader import apply_exif_orientation, get_exif_orientation, open_image, read_image

_VOID_INDEX = 255
"""The palette index of unlabeled pixels in DAVIS 2017 and PASCAL VOC."""
_DAVIS_PALETTE = np.array(
    [
        [sum((index >> (3 * level + channel) & 1) << (7 - level) for level in range(3)) for channel in range(3)]
        for index in range(256)
    ],
    np.uint8,
)
"""(256, 3): the bits of an index are dealt to R, G and B in turn, from their most significant bit."""


def encode_label_image(labels: np.ndarray) -> bytes:
    """Encode (H, W) uint8 `labels` as an indexed PNG with the DAVIS palette."""
    image, metadata, file = Image.fromarray(labels), PngImagePlugin.PngInfo(), io.BytesIO()
    image.putpalette(_DAVIS_PALETTE.tobytes())
    metadata.add_text("Software", "written by figureground")
    image.save(file, "PNG", pnginfo=metadata, compress_level=1)
    return file.getvalue()


def read_label_image(path: Path) -> np.ndarray:
    """Read (H, W) uint8 instance ids.

    They are the indices of a PNG with a color palette that starts with black, or the values of a grayscale PNG that are
    all below 128. Any other image is one instance with id 1: a cutout's opaque pixels, or a mask's bright pixels.
    """
    with open_image(path) as image:
        if image.format == "PNG" and (labels := _decode_instance_ids(image)) is not None:
            return apply_exif_orientation(labels, get_exif_orientation(image))
    frame = read_image(path)
    if frame.alpha is None or (is_opaque := frame.alpha >= 128).all():
        return (frame.rgb.max(axis=2) >= 128).view(np.uint8)
    return is_opaque.view(np.uint8)


def _decode_instance_ids(image: Image.Image) -> np.ndarray | None:
    """Return the ids in a PNG, or None if it is a mask or a cutout."""
    if image.has_transparency_data:
        return None
    values = np.asarray(image.convert("RGB") if image.mode in ("P", "1") else image)
    gray = values[..., 0] if values.ndim == 3 else values
    if values.ndim == 2 or (values == gray[..., None]).all():  # A PNG optimizer orders a gray palette arbitrarily.
        return gray.astype(np.uint8) if gray.max() < 128 else None
    if image.mode != "P" or any((image.getpalette() or [])[:3]):
        return None
    indices = np.asarray(image)
    return np.where(indices == _VOID_INDEX, 0, indices).astype(np.uint8)
