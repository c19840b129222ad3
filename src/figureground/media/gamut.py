"""Converts pixels between color encodings. Transfer functions and primaries use ITU-T H.273 codes.

HDR is tone-mapped when it is converted, and SDR white becomes HDR's reference white. The BT.709 and BT.2020 transfer
functions are treated as sRGB's, as browsers do. Colors outside the target's gamut are clipped.
"""

import io
from collections.abc import Sequence
from functools import cache, lru_cache

import cv2
import numpy as np
from numpy.typing import DTypeLike
from PIL import Image, ImageCms

from figureground.media.icc import D50, SIGNAL_LEVELS, create_matrix_profile, parse_matrix_profile, read_code_points
from figureground.ops.pixels import convert_bit_depth, iterate_row_slices
from figureground.structures import ColorEncoding

SRGB = ColorEncoding()
UNSPECIFIED = 2
"""Both code points of an encoding that only its ICC profile describes."""
LINEAR, _PQ, _HLG = 8, 16, 18
_TRANSFER_GAMMAS = {4: 2.2, 5: 2.8, LINEAR: 1.0}

# The xy chromaticities of white, red, green and blue. Standard-definition gamuts are treated as sRGB.
SRGB_CHROMATICITIES = (0.3127, 0.329, 0.64, 0.33, 0.30, 0.60, 0.15, 0.06)
_P3 = (0.3127, 0.329, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06)
_WIDE_GAMUTS = {9: (0.3127, 0.329, 0.708, 0.292, 0.170, 0.797, 0.131, 0.046), 12: _P3, 11: _P3}
_BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])
_HDR_WHITE = 203  # cd/m², as in ITU-R BT.2408


def needs_srgb_mapping(transfer: int, primaries: int) -> bool:
    """Return whether `transfer` is HDR or linear, or `primaries` is a wide gamut."""
    return transfer in (_PQ, _HLG, LINEAR) or primaries in _WIDE_GAMUTS


def map_to_srgb(rgb_uint16: np.ndarray, transfer: int, primaries: int) -> np.ndarray:
    """Convert (H, W, 3) uint16 RGB with the given `transfer` and `primaries` to uint8 sRGB."""
    return convert_colors(rgb_uint16, create_tagged_encoding(primaries, transfer), SRGB, np.uint8)


def is_hdr(encoding: ColorEncoding) -> bool:
    """Return whether the transfer function of `encoding` is PQ or HLG."""
    return encoding.transfer in (_PQ, _HLG)


def are_equivalent(first: ColorEncoding, second: ColorEncoding) -> bool:
    """Return whether the same values mean the same colors in both encodings."""
    return _normalize_encoding(first) == _normalize_encoding(second)


def is_srgb(encoding: ColorEncoding) -> bool:
    """Return whether `encoding` is equivalent to sRGB, with or without a profile."""
    return are_equivalent(encoding, SRGB)


def needs_high_bit_depth(encoding: ColorEncoding) -> bool:
    """Return whether 8 bits would show bands, because `encoding` is HDR or nearly linear."""
    space = _get_color_space(encoding)
    return is_hdr(encoding) or (space is not None and space[1][32768] > 0.4)


def create_tagged_encoding(primaries: int, transfer: int) -> ColorEncoding:
    """Return the encoding of two code points. One that is unknown, or equivalent to sRGB's, becomes sRGB's."""
    is_distinct_transfer = transfer in (_PQ, _HLG, *_TRANSFER_GAMMAS)
    return ColorEncoding(None, primaries if primaries in _WIDE_GAMUTS else 1, transfer if is_distinct_transfer else 13)


@lru_cache(maxsize=8)
def create_gamma_encoding(description: str, chromaticities: tuple[float, ...], gamma: float | None) -> ColorEncoding:
    """Return the encoding of a power curve, or of sRGB's if `gamma` is None, with xy of white, red, green, blue."""
    curve = _get_transfer_curve(13) if gamma is None else SIGNAL_LEVELS**gamma
    encoding = create_profile_encoding(create_matrix_profile(description, _compute_matrix(chromaticities), curve))
    return encoding if encoding.primaries == UNSPECIFIED else _normalize_encoding(encoding)


@lru_cache(maxsize=8)
def create_profile_encoding(profile: bytes) -> ColorEncoding:
    """Return the encoding of an ICC profile, with the code points that are equivalent to it, if any are.

    A grayscale matrix profile is replaced by an RGB profile with the same curve. Any other must be an RGB profile.
    """
    if (code_points := read_code_points(profile)) and code_points[1] in (_PQ, _HLG):
        return create_tagged_encoding(*code_points)
    if (space := parse_matrix_profile(profile)) is None:
        return ColorEncoding(profile, UNSPECIFIED, UNSPECIFIED)
    if space.matrix is None:
        return create_profile_encoding(create_matrix_profile("Gray as RGB", _get_primaries_matrix(1), space.curve))
    for transfer in (13, LINEAR):
        if np.abs(np.sqrt(space.curve[::257]) - np.sqrt(_get_transfer_curve(transfer)[::257])).max() < 0.003:
            for primaries in (1, *_WIDE_GAMUTS):
                if np.abs(space.matrix - _get_primaries_matrix(primaries)).max() < 0.002:
                    return ColorEncoding(profile, primaries, transfer)
    return ColorEncoding(profile, UNSPECIFIED, UNSPECIFIED)


@lru_cache(maxsize=8)
def get_icc_profile(encoding: ColorEncoding) -> bytes | None:
    """Return the profile of `encoding`, or one created from its code points; None for untagged sRGB and for HDR."""
    if encoding.icc_profile or is_srgb(encoding) or is_hdr(encoding):
        return encoding.icc_profile
    description = f"H.273 primaries {encoding.primaries}, transfer {encoding.transfer}"
    matrix, curve = _get_primaries_matrix(encoding.primaries), _get_transfer_curve(encoding.transfer)
    return create_matrix_profile(description, matrix, curve)


def convert_colors(rgb: np.ndarray, source: ColorEncoding, target: ColorEncoding, dtype: DTypeLike) -> np.ndarray:
    """Convert (H, W, 3) uint8 or uint16 `rgb` from `source` to `target`, as `dtype`. It may return `rgb` itself."""
    source, target = _normalize_encoding(source), _normalize_encoding(target)
    if source == target:
        return convert_bit_depth(rgb, dtype)
    source_space, target_space = _get_color_space(source), _get_color_space(target)
    if source_space is None or target_space is None:
        return convert_bit_depth(_convert_with_lookup_profile(rgb, source, target), dtype)
    matrix = np.linalg.solve(target_space[0], source_space[0])
    matrix /= matrix.sum(axis=1, keepdims=True)  # A profile's rounded colorants must not tint white.
    decoding_table = _get_decoding_table(source, rgb.dtype)
    encoding_table = _get_encoding_table(target, np.dtype(dtype), is_hdr(source))
    output = np.empty(rgb.shape, dtype)
    for rows in iterate_row_slices(rgb.shape):
        output[rows] = cv2.LUT(cv2.transform(cv2.LUT(rgb[rows], decoding_table), matrix), encoding_table)
    return output


@lru_cache(maxsize=8)
def get_profile_transform(source: bytes | None, mode: str, target: bytes | None = None) -> ImageCms.ImageCmsTransform:
    """Return the transform from 8-bit pixels of Pillow's `mode` to RGB. A profile that is None is sRGB."""
    source_profile, target_profile = (
        ImageCms.ImageCmsProfile(io.BytesIO(profile) if profile else ImageCms.createProfile("sRGB"))
        for profile in (source, target)
    )
    return ImageCms.buildTransform(source_profile, target_profile, mode, "RGB")


def _convert_with_lookup_profile(rgb: np.ndarray, source: ColorEncoding, target: ColorEncoding) -> np.ndarray:
    if is_hdr(source) or is_hdr(target):
        return convert_colors(convert_colors(rgb, source, SRGB, np.uint8), SRGB, target, np.uint16)
    transform = get_profile_transform(get_icc_profile(source), "RGB", get_icc_profile(target))
    return np.array(transform.apply(Image.fromarray(convert_bit_depth(rgb, np.uint8))))


def _normalize_encoding(encoding: ColorEncoding) -> ColorEncoding:
    """Return the same value for all equivalent encodings."""
    if encoding.icc_profile and UNSPECIFIED in (encoding.primaries, encoding.transfer):
        return encoding
    return create_tagged_encoding(encoding.primaries, encoding.transfer)


def _get_color_space(encoding: ColorEncoding) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the matrix and the curve that `MatrixProfile` describes; None for a profile with lookup tables."""
    if (profile := _normalize_encoding(encoding).icc_profile) is None:
        return _get_primaries_matrix(encoding.primaries), _get_transfer_curve(encoding.transfer)
    space = parse_matrix_profile(profile)
    return None if space is None or space.matrix is None else (space.matrix, space.curve)


@cache
def _get_primaries_matrix(primaries: int) -> np.ndarray:
    return _compute_matrix(_WIDE_GAMUTS.get(primaries, SRGB_CHROMATICITIES))


def _compute_matrix(chromaticities: Sequence[float]) -> np.ndarray:
    """Return the matrix from linear RGB to XYZ, with Bradford adaptation to D50."""
    x, y = np.reshape(chromaticities, (4, 2)).T
    xyz = np.array([x, y, 1 - x - y])
    white, primaries = xyz[:, 0] / y[0], xyz[:, 1:]
    adaptation = np.linalg.solve(_BRADFORD, np.diag((_BRADFORD @ D50) / (_BRADFORD @ white)) @ _BRADFORD)
    return adaptation @ (primaries * np.linalg.solve(primaries, white))


@cache
def _get_transfer_curve(transfer: int) -> np.ndarray:
    """Return linear light at `SIGNAL_LEVELS`, with reference white at 1. HDR follows ITU-R BT.2100."""
    signal = SIGNAL_LEVELS
    if transfer == _PQ:
        root = signal ** (32 / 2523)
        nits = 10000 * (np.maximum(root - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * root)) ** (8192 / 1305)
        return nits / _HDR_WHITE
    if transfer == _HLG:
        scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        return 1000 * scene**1.2 / _HDR_WHITE
    if transfer in _TRANSFER_GAMMAS:
        return signal ** _TRANSFER_GAMMAS[transfer]
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


@lru_cache(maxsize=16)
def _get_decoding_table(encoding: ColorEncoding, dtype: np.dtype) -> np.ndarray:
    """Return uint16 linear light for each value of `dtype`. HDR's highlights are rolled off."""
    space = _get_color_space(encoding)
    assert space is not None
    linear = space[1][:: 257 if dtype == np.uint8 else 1]
    if is_hdr(encoding):
        linear = np.where(linear <= 0.5, linear, 1 - 0.25 / np.maximum(linear, 0.5))
    return np.rint(65535 * linear).astype(np.uint16)


@lru_cache(maxsize=16)
def _get_encoding_table(encoding: ColorEncoding, dtype: np.dtype, is_tone_mapped: bool) -> np.ndarray:
    """Return the `dtype` signal for each uint16 level of linear light."""
    space = _get_color_space(encoding)
    assert space is not None
    # HDR is graded beside video, whose display has a gamma of 2.4 (ITU-R BT.1886).
    curve = SIGNAL_LEVELS**2.4 if is_tone_mapped and encoding == SRGB else np.maximum.accumulate(space[1])
    return np.rint(np.iinfo(dtype).max * np.interp(SIGNAL_LEVELS, curve, SIGNAL_LEVELS)).astype(dtype)
