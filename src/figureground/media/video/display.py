"""Converts decoded frames to what a player shows: deinterlaced, cropped, with square pixels, and upright."""

import struct
from collections import deque
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import TypeVar

import av
import av.filter
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from figureground.media.gamut import map_to_srgb
from figureground.media.images.reader import apply_exif_orientation, split_alpha
from figureground.media.validation import MAX_FRAME_PIXELS, check_pixel_count
from figureground.media.video.color import convert_to_rgb, get_color_encoding
from figureground.media.video.container import run_filter_graph, to_fraction
from figureground.structures import ColorEncoding, Frame, SourcePixels

T = TypeVar("T")

_TOP_FIELD_FIRST_ORDERS = (2, 4)  # AVFieldOrder
_BOTTOM_FIELD_FIRST_ORDERS = (3, 5)
# These codecs flag each frame, which takes precedence over the container's field order.
_CODECS_WITH_FIELD_FLAGS = ("h264", "hevc", "mpeg2video", "mpeg4", "vc1", "prores", "dnxhd", "dvvideo")


class DisplayTransform:
    """Converts a stream's frames to display orientation, square pixels and the size of the first frame.

    One instance serves every pass over the stream, on any thread.
    """

    def __init__(self, name: str, stream: av.VideoStream) -> None:
        self._name, self._pixel_aspect = name, to_fraction(stream.sample_aspect_ratio) or 1
        side_data = stream.codec_context.coded_side_data
        self._borders = struct.unpack("<4I", side_data.get("frame_cropping", bytes(16)))  # top, bottom, left, right
        self._orientation = _get_orientation(side_data.get("display_matrix"))
        self._size: tuple[int, int] | None = None

    @property
    def has_first_frame(self) -> bool:
        """Whether `set_first_frame` has been called."""
        return self._size is not None

    def get_display_size(self, width: int, height: int) -> tuple[int, int]:
        """Return the (width, height) of the result for a first frame of that coded size."""
        width, height = self._get_unrotated_size(width, height)
        return (height, width) if self._orientation >= 5 else (width, height)

    def set_first_frame(self, frame: av.VideoFrame) -> None:
        """Take the size and the orientation from `frame`, unless an earlier frame has set them."""
        if self._size is None:
            size = self._get_unrotated_size(frame.width, frame.height)
            check_pixel_count(self._name, size, MAX_FRAME_PIXELS)
            if matrix := frame.side_data.get("DISPLAYMATRIX"):
                self._orientation = _get_orientation(bytes(matrix))
            self._size = size

    def transform_frame(self, frame: av.VideoFrame, reformatter: VideoReformatter) -> Frame:
        """Return the pixels and the orientation of `frame`, without timing."""
        encoding = get_color_encoding(frame)
        rows, columns = self._get_visible_slices(frame.width, frame.height)
        pixels = convert_to_rgb(frame, reformatter, self._name)[rows, columns]
        if pixels.shape[1::-1] != self._size:
            pixels = self._letterbox(pixels)
        pixels = apply_exif_orientation(pixels, self._orientation)
        if pixels.dtype == np.uint8 and encoding == ColorEncoding():
            rgb, alpha = split_alpha(pixels)
            return Frame(rgb, alpha=alpha, orientation=self._orientation)
        return _create_frame_with_source_pixels(pixels, encoding, self._orientation)

    def _get_visible_slices(self, width: int, height: int) -> tuple[slice, slice]:
        top, bottom, left, right = self._borders
        if top + bottom >= height or left + right >= width:
            return slice(0, height), slice(0, width)
        return slice(top, height - bottom), slice(left, width - right)

    def _get_unrotated_size(self, width: int, height: int) -> tuple[int, int]:
        rows, columns = self._get_visible_slices(width, height)
        return round((columns.stop - columns.start) * self._pixel_aspect), rows.stop - rows.start

    def _letterbox(self, pixels: np.ndarray) -> np.ndarray:
        size = np.array(self._size)
        display_size = np.array([float(pixels.shape[1] * self._pixel_aspect), pixels.shape[0]])
        fitted_size = np.clip(np.rint(display_size * (size / display_size).min()), 1, size).astype(int)
        # Do not pad for a rounding error.
        fitted_size = np.where(size - fitted_size <= 2, size, fitted_size)
        (left, top), (right, bottom) = (size - fitted_size) // 2, (size - fitted_size + 1) // 2
        interpolation = cv2.INTER_AREA if fitted_size[1] < pixels.shape[0] else cv2.INTER_CUBIC
        pixels = cv2.resize(pixels, fitted_size.tolist(), interpolation=interpolation)
        return cv2.copyMakeBorder(pixels, top, bottom, left, right, cv2.BORDER_CONSTANT)


def _create_frame_with_source_pixels(pixels: np.ndarray, encoding: ColorEncoding, orientation: int) -> Frame:
    """Keep uint8 or uint16 RGB or RGBA `pixels` beside their conversion to 8-bit sRGB."""
    white_level, has_alpha = np.iinfo(pixels.dtype).max, pixels.shape[2] == 4
    source_rgb = cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB) if has_alpha else np.ascontiguousarray(pixels)
    source_alpha = cv2.extractChannel(pixels, 3) if has_alpha else None
    alpha = None if source_alpha is None else cv2.convertScaleAbs(source_alpha, alpha=255 / white_level)
    if alpha is not None and alpha.min() == 255:
        alpha = source_alpha = None
    if encoding == ColorEncoding():
        rgb = cv2.convertScaleAbs(source_rgb, alpha=255 / white_level)
    else:
        rgb_uint16 = source_rgb * np.uint16(257) if white_level == 255 else source_rgb
        rgb = map_to_srgb(rgb_uint16, encoding.transfer, encoding.primaries)
    source_pixels = SourcePixels(source_rgb, encoding, source_alpha)
    return Frame(rgb, alpha=alpha, orientation=orientation, source_pixels=source_pixels)


def _get_orientation(display_matrix: bytes | None) -> int:
    """Return a display matrix as an EXIF orientation, which encodes both rotation and mirroring."""
    if display_matrix is None:
        return 1
    a, b, _, c, d = np.frombuffer(display_matrix, np.int32)[:5].tolist()
    transposed = abs(b) > abs(a)
    flips = (c < 0, b < 0) if transposed else (a < 0, d < 0)
    return 4 * transposed + {(False, False): 1, (True, False): 2, (True, True): 3, (False, True): 4}[flips]


def has_interlaced_field_order(stream: av.VideoStream) -> bool:
    """Return whether the header of `stream` declares interlacing."""
    return stream.codec_context.field_order in (*_TOP_FIELD_FIRST_ORDERS, *_BOTTOM_FIELD_FIRST_ORDERS)


def deinterlace_frames(
    items: Iterable[tuple[av.VideoFrame, T]], stream: av.VideoStream
) -> Iterator[tuple[av.VideoFrame, T]]:
    """Yield one progressive frame for each frame of `items`, with the value that accompanies it."""
    options, codec = "mode=send_frame:deint=interlaced", stream.codec_context
    is_interlaced = has_interlaced_field_order(stream)
    if is_interlaced and codec.name not in _CODECS_WITH_FIELD_FLAGS:
        options = f"mode=send_frame:deint=all:parity={'tff' if codec.field_order in _TOP_FIELD_FIRST_ORDERS else 'bff'}"
    graph, input_format, values = None, None, deque[T]()

    def filter_frame(frame: av.VideoFrame | None) -> Iterator[tuple[av.VideoFrame, T]]:
        return ((output, values.popleft()) for output in run_filter_graph(graph, frame))

    for frame, value in items:
        is_interlaced = is_interlaced or frame.interlaced_frame
        if not is_interlaced:
            yield frame, value
            continue
        if input_format != (input_format := (frame.width, frame.height, frame.format.name)):
            yield from filter_frame(None)
            graph = av.filter.Graph()
            graph.link_nodes(
                graph.add_buffer(width=frame.width, height=frame.height, format=frame.format, time_base=Fraction(1)),
                graph.add("bwdif", options),
                graph.add("buffersink"),
            ).configure()
        values.append(value)
        yield from filter_frame(frame)
    yield from filter_frame(None)
