"""The parts of PNG that Pillow lacks: 16-bit color, the `cICP` chunk, and fast encoding."""

import struct
import zlib
from collections.abc import Iterator
from typing import IO

import cv2
import numpy as np
from isal import isal_zlib

from figureground.media.gamut import LINEAR, get_icc_profile, is_srgb
from figureground.ops.pixels import iterate_row_slices
from figureground.structures import ColorEncoding

_MAGIC = b"\x89PNG\r\n\x1a\n"
_COLOR_TYPES = {1: 0, 3: 2, 4: 6}
"""The `IHDR` code of each channel count."""
_SUB_FILTER = 1
_METERS_PER_INCH = 0.0254


def read_png_header(file: IO[bytes]) -> dict[bytes, bytes]:
    """Return the `IHDR` chunk and, if they are present, `cICP` and `tRNS`."""
    chunks = {}
    for name, length in _iterate_chunks(file):
        if name == b"IDAT":
            break
        if name in (b"IHDR", b"cICP", b"tRNS"):
            chunks[name] = file.read(length)
    return chunks


def decode_16_bit_png(file: IO[bytes]) -> np.ndarray | None:
    """Return (H, W, C) uint16 in OpenCV's channel order, with `tRNS` as alpha; None if the data is corrupt."""
    # OpenCV refuses large metadata chunks, so it gets only those that define the pixels.
    header = read_png_header(file)
    chunks = [_MAGIC, _pack_chunk(b"IHDR", header[b"IHDR"])]
    for name, length in _iterate_chunks(file):
        if name == b"IDAT":
            chunks += (struct.pack(">I4s", length, name), file.read(length + 4))
    pixels = cv2.imdecode(np.frombuffer(b"".join([*chunks, _pack_chunk(b"IEND", b"")]), np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        return None
    pixels = np.atleast_3d(pixels)
    if (color_key := np.frombuffer(header.get(b"tRNS", b""), ">u2")[::-1]).size == pixels.shape[2]:
        return np.dstack([pixels, (pixels != color_key).any(axis=2) * np.uint16(65535)])
    return pixels


def encode_png(pixels: np.ndarray, encoding: ColorEncoding, dpi: tuple[float, float] | None, software: str) -> bytes:
    """Encode uint8 or uint16 grayscale, RGB or RGBA `pixels`, with the chunks that describe `encoding` and `dpi`."""
    height, width, channel_count = np.atleast_3d(pixels).shape
    header = struct.pack(">IIBBBBB", width, height, 8 * pixels.itemsize, _COLOR_TYPES[channel_count], 0, 0, 0)
    chunks = {b"IHDR": header, b"tEXt": b"Software\0" + software.encode()}
    if not encoding.icc_profile and not is_srgb(encoding):
        chunks[b"cICP"] = bytes([encoding.primaries, encoding.transfer, 0, 1])
    if profile := get_icc_profile(encoding):
        chunks[b"iCCP"] = b"ICC profile\0\0" + zlib.compress(profile)
    if encoding.transfer == LINEAR:  # For readers that ignore the other two chunks.
        chunks[b"gAMA"] = struct.pack(">I", 100_000)
    if dpi:
        chunks[b"pHYs"] = struct.pack(">IIB", *(round(value / _METERS_PER_INCH) for value in dpi), 1)
    data_chunks = (_pack_chunk(b"IDAT", data) for data in _compress_rows(np.atleast_3d(pixels)) if data)
    return b"".join((_MAGIC, *map(_pack_chunk, chunks, chunks.values()), *data_chunks, _pack_chunk(b"IEND", b"")))


def _compress_rows(pixels: np.ndarray) -> Iterator[bytes]:
    """Yield the zlib stream of (H, W, C) `pixels`, with the Sub filter. ISA-L is four times as fast as zlib."""
    # A matte is mostly long runs, which zlib's run-length strategy stores in half the size.
    compressor = zlib.compressobj(1, strategy=zlib.Z_RLE) if pixels.shape[2] == 1 else isal_zlib.compressobj(2)
    pixel_size = pixels.shape[2] * pixels.itemsize
    for strip in iterate_row_slices(pixels.shape):
        values = np.ascontiguousarray(pixels[strip], pixels.dtype.newbyteorder(">"))
        rows = values.view(np.uint8).reshape(len(values), -1)
        filtered = np.empty((len(rows), 1 + rows.shape[1]), np.uint8)
        filtered[:, 0], filtered[:, 1 : 1 + pixel_size] = _SUB_FILTER, rows[:, :pixel_size]
        np.subtract(rows[:, pixel_size:], rows[:, :-pixel_size], out=filtered[:, 1 + pixel_size :])
        yield compressor.compress(filtered.data)
    yield compressor.flush()


def _pack_chunk(name: bytes, content: bytes) -> bytes:
    return (
        struct.pack(">I", len(content)) + name + content + struct.pack(">I", isal_zlib.crc32(content, zlib.crc32(name)))
    )


def _iterate_chunks(file: IO[bytes]) -> Iterator[tuple[bytes, int]]:
    """Yield each chunk's name and length, with `file` positioned at its content."""
    offset = len(_MAGIC)
    while file.seek(offset) and len(header := file.read(8)) == 8:
        length, name = struct.unpack(">I4s", header)
        if name == b"IEND":
            return
        yield name, length
        offset += length + 12
