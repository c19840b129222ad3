"""Reads the TIFF layouts that Pillow refuses, or reduces to 8 bits, through tifffile."""

import io
import math
import struct
from typing import IO, Any

import cv2
import numpy as np
import tifffile
from PIL import Image, TiffImagePlugin
from tifffile import EXTRASAMPLE, PHOTOMETRIC, PREDICTOR

from figureground.ops.pixels import convert_bit_depth, scale_to_uint16

_MAX_SAMPLE_COUNT = 8  # per pixel
_COLOR_MODELS: dict[int, str] = {
    PHOTOMETRIC.MINISWHITE: "L",
    PHOTOMETRIC.MINISBLACK: "L",
    PHOTOMETRIC.RGB: "RGB",
    PHOTOMETRIC.SEPARATED: "CMYK",
    PHOTOMETRIC.CIELAB: "LAB",
}


def decode_tiff(file: IO[bytes]) -> tuple[np.ndarray, np.ndarray | None, str]:
    """Decode the first page in its stored orientation.

    Returns:
        (H, W, C) colors and (H, W) straight alpha or None, both uint8 or uint16; and Pillow's name of the color model.
    """
    file.seek(0)
    with tifffile.TiffFile(file) as tiff:
        page = tiff.pages.first
        if (mode := _COLOR_MODELS.get(page.photometric)) is None:
            raise ValueError(f"TIFF photometric {page.photometric!r} with {page.bitspersample} bits is not supported")
        if (sample_count := page.samplesperpixel * page.imagedepth) > _MAX_SAMPLE_COUNT:
            raise ValueError(f"TIFF has {sample_count} samples per pixel, above the limit of {_MAX_SAMPLE_COUNT}")
        samples = _read_samples(page)
    if samples.dtype.kind == "i" and samples.min() < np.iinfo(samples.dtype).min // 2:
        samples = samples.view(f"u{samples.itemsize}")  # ImageMagick tags unsigned values as signed on request.
    channel_count, alpha = Image.getmodebands(mode), None
    bit_depth = page.bitspersample if samples.dtype.kind == "u" else None
    colors = samples[..., :channel_count]
    colors = colors if colors.dtype == np.uint8 and bit_depth == 8 else scale_to_uint16(colors, bit_depth)
    alpha_type = next(iter(page.extrasamples), EXTRASAMPLE.UNSPECIFIED)
    if alpha_type != EXTRASAMPLE.UNSPECIFIED:
        alpha = convert_bit_depth(scale_to_uint16(samples[..., channel_count], bit_depth), colors.dtype)
    if alpha is not None and alpha_type == EXTRASAMPLE.ASSOCALPHA:
        colors = np.dstack([cv2.divide(plane, alpha, scale=np.iinfo(alpha.dtype).max) for plane in cv2.split(colors)])
    return np.ascontiguousarray(~colors if page.photometric == PHOTOMETRIC.MINISWHITE else colors), alpha, mode


def _read_samples(page: tifffile.TiffPage) -> np.ndarray:
    """Return (H, W, samples per pixel) in the file's dtype."""
    is_byte_aligned = page.bitspersample in (8, 16, 32, 64)
    if is_byte_aligned and page.compression in tifffile.TIFF.DECOMPRESSORS and page.predictor <= PREDICTOR.HORIZONTAL:
        planes = page.asarray(squeeze=False)[:, 0]
    else:
        planes = _decode_segments(page)
    return planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, 2)


def _decode_segments(page: tifffile.TiffPage) -> np.ndarray:
    """Return (planes, H, W, samples per plane). For these encodings tifffile needs imagecodecs, which takes 80 MB."""
    plane_count, _, height, width, sample_count = page.shaped
    segment_height, segment_width = (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, width)
    grid_shape = (plane_count, math.ceil(height / segment_height), math.ceil(width / segment_width))
    row_size = math.ceil(segment_width * sample_count * page.bitspersample / 8)
    planes, file = np.empty((plane_count, height, width, sample_count), page.dtype), page.parent.filehandle
    for position, offset, size in zip(np.ndindex(grid_shape), page.dataoffsets, page.databytecounts, strict=True):
        top, left = position[1] * segment_height, position[2] * segment_width
        target = planes[position[0], top : top + segment_height, left : left + segment_width]
        file.seek(offset)
        rows = _decompress_rows(file.read(size), page.compression, len(target), row_size)
        target[:] = _unpack_rows(rows, page, segment_width, sample_count)[:, : target.shape[1]]
    return planes


def _decompress_rows(data: bytes, compression: int, row_count: int, row_size: int) -> np.ndarray:
    """Return (row_count, row_size) uint8. Pillow's libtiff decodes `data` as the strip of an 8-bit grayscale image."""
    tags: dict[int, Any] = {256: row_size, 257: row_count, 258: 8, 259: compression, 262: 1, 273: 8, 279: len(data)}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    file = struct.pack("<4sI", b"II*\0", 8 + len(data)) + data + struct.pack("<H", len(tags)) + entries + bytes(4)
    return np.asarray(TiffImagePlugin.TiffImageFile(io.BytesIO(file)))


def _unpack_rows(rows: np.ndarray, page: tifffile.TiffPage, width: int, sample_count: int) -> np.ndarray:
    """Convert a segment's bytes to (rows, width, sample_count) samples, and undo the predictor."""
    dtype, shape, bit_depth = np.dtype(page.dtype), (len(rows), width, sample_count), page.bitspersample
    if page.predictor == PREDICTOR.FLOATINGPOINT:  # Adobe's TIFF Technical Note 3: differenced planes of bytes.
        byte_planes = rows.reshape(len(rows), -1, sample_count).cumsum(axis=1, dtype=np.uint8)
        value_bytes = byte_planes.reshape(len(rows), dtype.itemsize, -1).swapaxes(1, 2).copy()
        return value_bytes.view(dtype.newbyteorder(">")).reshape(shape)
    samples: Any
    if bit_depth == 8 * dtype.itemsize:
        samples = rows.view(dtype.newbyteorder(page.parent.byteorder)).reshape(shape)
    elif dtype.kind == "f":
        raise ValueError(f"TIFF with {bit_depth}-bit floating point samples is not supported")
    else:
        bits = np.unpackbits(rows, axis=1, count=width * sample_count * bit_depth).reshape(*shape, bit_depth)
        samples = sum(bits[..., index].astype(dtype) << (bit_depth - 1 - index) for index in range(bit_depth))
    return samples.cumsum(axis=1, dtype=dtype) if page.predictor == PREDICTOR.HORIZONTAL else samples
