"""Parses and creates ICC profiles that consist of a matrix and a tone curve (ICC.1:2022, annex F).

Pillow applies profiles only to 8-bit pixels, and cannot create one from chromaticities.
"""

import struct
from functools import lru_cache
from typing import NamedTuple

import numpy as np

D50 = np.array([0.9642, 1.0, 0.8249])
"""The XYZ of the profile connection space's white."""
SIGNAL_LEVELS = np.linspace(0, 1, 65536)
"""The signal values at which a curve is sampled."""
_HEADER_SIZE = 128  # bytes
_PARSED_TAGS = (b"A2B0", b"cicp", b"kTRC", b"rTRC", b"gTRC", b"bTRC", b"rXYZ", b"gXYZ", b"bXYZ")
_CURVE_LENGTH = 1024  # entries in a created profile


class MatrixProfile(NamedTuple):
    """A color space.

    Attributes:
        matrix: (3, 3), from linear RGB to XYZ adapted to D50; None for a grayscale profile.
        curve: (65536,) linear light in [0, 1] at `SIGNAL_LEVELS`.
    """

    matrix: np.ndarray | None
    curve: np.ndarray


@lru_cache(maxsize=8)
def parse_matrix_profile(profile: bytes) -> MatrixProfile | None:
    """Return None if `profile` is invalid, has lookup tables, or has a different curve for each channel."""
    try:
        tags = _read_tags(profile)
        if b"A2B0" in tags or profile[20:24] != b"XYZ ":
            return None
        if profile[16:20] == b"GRAY":
            return MatrixProfile(None, _parse_curve(tags[b"kTRC"]))
        matrix = np.array([struct.unpack_from(">3i", tags[name], 8) for name in (b"rXYZ", b"gXYZ", b"bXYZ")]).T / 65536
        curve, *other_curves = (_parse_curve(data) for data in {tags[name] for name in (b"rTRC", b"gTRC", b"bTRC")})
    except (struct.error, KeyError, ValueError, IndexError):
        return None
    is_valid = abs(np.linalg.det(matrix)) > 1e-4 and all(np.allclose(curve, other) for other in other_curves)
    return MatrixProfile(matrix, curve) if is_valid else None


def read_code_points(profile: bytes) -> tuple[int, int] | None:
    """Return the H.273 primaries and transfer in the `cicp` tag of `profile`; None if it has none."""
    try:
        return struct.unpack_from("2B", _read_tags(profile)[b"cicp"], 8)
    except (struct.error, KeyError):
        return None


def create_matrix_profile(description: str, matrix: np.ndarray, curve: np.ndarray) -> bytes:
    """Return a version 2 RGB display profile. `MatrixProfile` describes `matrix` and `curve`."""
    samples = np.rint(65535 * np.interp(np.linspace(0, 1, _CURVE_LENGTH), SIGNAL_LEVELS, curve)).astype(">u2")
    text = description.encode("ascii") + b"\0"
    tags = {
        b"desc": struct.pack(">4s4xI", b"desc", len(text)) + text + bytes(78),
        b"cprt": b"text\0\0\0\0No copyright\0",
        b"wtpt": _pack_xyz(D50),
        **dict(zip((b"rXYZ", b"gXYZ", b"bXYZ"), map(_pack_xyz, matrix.T), strict=True)),
        **dict.fromkeys((b"rTRC", b"gTRC", b"bTRC"), struct.pack(">4s4xI", b"curv", samples.size) + samples.tobytes()),
    }
    table, body, offsets = struct.pack(">I", len(tags)), b"", dict[bytes, int]()
    body_offset = _HEADER_SIZE + 4 + 12 * len(tags)
    for name, data in tags.items():
        if data not in offsets:
            offsets[data] = body_offset + len(body)
            body += data + bytes(-len(data) % 4)
        table += struct.pack(">4sII", name, offsets[data], len(data))
    header = struct.pack(">I4xI12s3H6x4s28x", body_offset + len(body), 0x02100000, b"mntrRGB XYZ ", 2026, 1, 1, b"acsp")
    return (header + _pack_xyz(D50)[8:]).ljust(_HEADER_SIZE, b"\0") + table + body


def _pack_xyz(xyz: np.ndarray) -> bytes:
    return b"XYZ \0\0\0\0" + np.rint(65536 * xyz).astype(">i4").tobytes()


def _read_tags(profile: bytes) -> dict[bytes, bytes]:
    (tag_count,) = struct.unpack_from(">I", profile, _HEADER_SIZE)
    entries = struct.iter_unpack(">4sII", profile[_HEADER_SIZE + 4 :][: 12 * min(tag_count, 100)])
    return {name: profile[offset : offset + size] for name, offset, size in entries if name in _PARSED_TAGS}


def _parse_curve(data: bytes) -> np.ndarray:
    if data[:4] == b"curv":
        entries = np.frombuffer(data, ">u2", int.from_bytes(data[8:12]), 12)
        if entries.size > 1:
            return np.interp(SIGNAL_LEVELS, np.linspace(0, 1, entries.size), entries / 65535)
        return SIGNAL_LEVELS ** (entries[0] / 256 if entries.size else 1)
    if data[:4] != b"para":
        raise ValueError(f"unknown curve type {data[:4]!r}")
    function_type = int.from_bytes(data[8:10])
    parameters = np.frombuffer(data, ">i4", (1, 3, 4, 5, 7)[function_type], 12) / 65536
    gamma, a, b, c, d, e, f = parameters.tolist() + [1, 1, 0, 0, 0, 0, 0][parameters.size :]
    with np.errstate(all="ignore"):
        power = np.maximum(a * SIGNAL_LEVELS + b, 0) ** gamma
    return (power + c if function_type < 3 else np.where(d <= SIGNAL_LEVELS, power + e, c * SIGNAL_LEVELS + f)).clip(
        0, 1
    )
