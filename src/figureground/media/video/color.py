"""Converts between video frames and RGB arrays, using each frame's YUV matrix and range.

OpenCV converts planar YUV, the most common case. FFmpeg's fast path darkens by up to three levels, and its
accurate path is several times slower than OpenCV.
"""

import re
from functools import cache

import av
import cv2
import numpy as np
from av.video.plane import VideoPlane
from av.video.reformatter import ColorRange, Interpolation, VideoReformatter

from figureground.errors import FiguregroundError
from figureground.media.formats import UNSPECIFIED_CODE
from figureground.media.gamut import needs_srgb_mapping
from figureground.structures import ColorEncoding

# ITU-T H.273 matrix codes, and the luma coefficients (Kr, Kb) of each.
BT709, _FCC, _BT601_PAL, _BT601, _SMPTE240M, _YCGCO, BT2020 = 1, 4, 5, 6, 7, 8, 9
_LUMA_COEFFICIENTS = {
    BT709: (0.2126, 0.0722),
    _FCC: (0.30, 0.11),
    _BT601_PAL: (0.299, 0.114),
    _BT601: (0.299, 0.114),
    _SMPTE240M: (0.212, 0.087),
    _YCGCO: (0.25, 0.25),
    BT2020: (0.2627, 0.0593),
}
_UNTAGGED_CODES = (0, 2, 3)  # "Unspecified" and "reserved". For a matrix 0 is "RGB", which encoders also write on YUV.
_UNSUPPORTED_MATRIX_NAMES = {10: "BT.2020 constant luminance", 11: "SMPTE 2085", 14: "ICtCp", 15: "IPT-C2"}
COLOR_TAGS = ("colorspace", "color_range", "color_primaries", "color_trc")  # Of both frames and codec contexts

_ACCURATE_SCALING = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
_PLANAR_YUV_PATTERN = re.compile(r"yuv[aj]?4(20|22|44)p(\d+le)?")


def get_color_encoding(frame: av.VideoFrame) -> ColorEncoding:
    """Return the meaning of the RGB values of `frame`. BT.709 and BT.601 values are taken as sRGB, as players do."""
    if not needs_srgb_mapping(frame.color_trc, frame.color_primaries):
        return ColorEncoding()
    primaries, transfer = (
        BT709 if code in _UNTAGGED_CODES else code for code in (frame.color_primaries, frame.color_trc)
    )
    return ColorEncoding(None, primaries, transfer)


def convert_to_rgb(frame: av.VideoFrame, reformatter: VideoReformatter, name: str) -> np.ndarray:
    """Convert `frame`, of the video `name`, to (H, W, 3), or (H, W, 4) if its pixel format has alpha.

    The dtype is uint16 if the frame has more than 8 bits, and otherwise uint8. The frame's color tags are consumed.
    """
    pixel_format = frame.format
    is_yuv = not pixel_format.is_rgb and len(pixel_format.components) > 2
    if frame.colorspace in _UNTAGGED_CODES or not is_yuv:
        frame.colorspace = BT709 if frame.width >= 1280 or frame.height > 576 else _BT601  # The players' heuristic.
    is_planar_yuv = _PLANAR_YUV_PATTERN.fullmatch(pixel_format.name)
    if (matrix := frame.colorspace) not in _LUMA_COEFFICIENTS or (matrix == _YCGCO and not is_planar_yuv):
        matrix_name = f" ({_UNSUPPORTED_MATRIX_NAMES[matrix]})" if matrix in _UNSUPPORTED_MATRIX_NAMES else ""
        raise FiguregroundError(
            f"{name} is tagged matrix_coefficients={matrix}{matrix_name}, which is not supported for "
            f"{pixel_format.name}: convert it to BT.709 or BT.2020"
        )
    if is_planar_yuv:
        return _convert_planar_yuv(frame)
    has_alpha = pixel_format.has_palette or any(component.is_alpha for component in pixel_format.components)
    is_deep = pixel_format.components[0].bits > 8
    frame.color_primaries = frame.color_trc = UNSPECIFIED_CODE  # FFmpeg rejects values that it does not use.
    rgb_format = (("rgb24", "rgba"), ("rgb48le", "rgba64le"))[is_deep][has_alpha]
    return reformatter.reformat(frame, format=rgb_format, interpolation=_ACCURATE_SCALING, threads=1).to_ndarray()


def convert_to_yuv(pixels: np.ndarray, encoder: av.VideoCodecContext) -> av.VideoFrame:
    """Convert RGB or RGBA to a limited-range frame for `encoder`, whose size may be rounded up to even.

    `pixels` are uint16 if the encoder's pixel format has more than 8 bits, and otherwise uint8.
    """
    assert encoder.pix_fmt
    frame = av.VideoFrame(encoder.width, encoder.height, encoder.pix_fmt)
    bit_depth, is_subsampled = frame.format.components[0].bits, "420" in encoder.pix_fmt
    height, width = pixels.shape[:2]
    if is_subsampled and (width % 2 or height % 2):
        pixels = cv2.copyMakeBorder(pixels, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
    white_level = np.iinfo(pixels.dtype).max
    rgb = cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB) if pixels.shape[2] == 4 else pixels
    luma, *chroma = cv2.split(
        cv2.transform(rgb, _get_rgb_to_yuv(encoder.colorspace, False, bit_depth, white_level)[:3])
    )
    if is_subsampled:
        chroma = [cv2.resize(plane, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) for plane in chroma]
    planes = [luma, *chroma]
    if len(frame.planes) == 4:
        planes.append(_scale_values(cv2.extractChannel(pixels, 3), (2**bit_depth - 1) / white_level))
    for plane, values in zip(frame.planes, planes, strict=True):
        _get_plane_view(plane, bit_depth)[:] = values[: plane.height, : plane.width]
    return frame


def _scale_values(plane: np.ndarray, factor: float) -> np.ndarray:
    return plane if factor == 1 else cv2.addWeighted(plane, factor, plane, 0, 0)


def _get_plane_view(plane: VideoPlane, bit_depth: int) -> np.ndarray:
    dtype = np.uint16 if bit_depth > 8 else np.uint8
    rows = np.frombuffer(plane, dtype).reshape(plane.height, -1)  # type: ignore[call-overload]
    return rows[:: 1 if plane.line_size > 0 else -1, : plane.width]


def _convert_planar_yuv(frame: av.VideoFrame) -> np.ndarray:
    bit_depth = frame.format.components[0].bits
    luma, *other_planes = (_get_plane_view(plane, bit_depth) for plane in frame.planes)
    chroma, alpha = other_planes[:2], other_planes[2:]
    (height, width), white_level = luma.shape, np.iinfo(luma.dtype).max
    scale_y, scale_x = (
        round(luma_size / chroma_size) for luma_size, chroma_size in zip(luma.shape, chroma[0].shape, strict=True)
    )
    chroma = [cv2.resize(plane, None, fx=scale_x, fy=scale_y)[:height, :width] for plane in chroma]
    full_range = frame.color_range == ColorRange.JPEG or frame.format.name.startswith("yuvj")
    yuv_to_rgb = np.linalg.inv(_get_rgb_to_yuv(frame.colorspace, full_range, bit_depth, white_level))
    rgb = cv2.transform(cv2.merge([luma, *chroma]), yuv_to_rgb[:3])
    return cv2.merge([rgb, _scale_values(alpha[0], white_level / (2**bit_depth - 1))]) if alpha else rgb


@cache
def _get_rgb_to_yuv(matrix: int, full_range: bool, bit_depth: int, white_level: int) -> np.ndarray:
    """Return the 4x4 affine transform from RGB in [0, `white_level`] to YUV of `bit_depth` bits."""
    red_weight, blue_weight = _LUMA_COEFFICIENTS[matrix]
    luma = np.array([red_weight, 1 - red_weight - blue_weight, blue_weight])
    affine, step = np.eye(4), 2 ** (bit_depth - 8)
    affine[:3, :3] = [luma, ([0, 0, 1] - luma) / (2 - 2 * blue_weight), ([1, 0, 0] - luma) / (2 - 2 * red_weight)]
    ranges = np.array([[219], [224], [224]]) * step
    if matrix == _YCGCO:
        affine[1:3, :3], ranges = [(-0.25, 0.5, -0.25), (0.5, 0, -0.5)], ranges[0]
    affine[:3] *= (2**bit_depth - 1 if full_range else ranges) / white_level
    affine[:3, 3] = np.array([0 if full_range else 16, 128, 128]) * step
    return affine
