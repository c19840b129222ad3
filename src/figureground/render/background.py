"""Replacement backgrounds: a color, the blurred frame, an image or a video."""

import os
from collections.abc import Generator
from contextlib import closing
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np
from PIL import ImageColor

from figureground.errors import FiguregroundError
from figureground.media.gamut import SRGB, convert_colors, is_srgb
from figureground.media.images.reader import is_image_file, is_in_memory_image, read_image
from figureground.media.video.stream import VideoStream, open_video
from figureground.ops.composite import blur_background
from figureground.ops.pixels import blend_over, convert_bit_depth
from figureground.render.framing import Framing
from figureground.segment.options import BackgroundOption
from figureground.structures import Box, ColorEncoding, Frame, SourcePixels


class Background:
    """Supplies each frame's background. The base class blurs the frame itself.

    Attributes:
        is_sequential: `get_background_frame` must be called in frame order.
    """

    is_sequential = False

    def get_background_frame(
        self, frame: Frame, alpha: np.ndarray, encoding: ColorEncoding, framing: Framing
    ) -> np.ndarray:
        """Return RGB with the size of the canvas and the dtype of `frame.rgb`. Do not modify the array.

        Args:
            frame: The subject's frame.
            alpha: Its (H, W) uint8 matte.
            encoding: The encoding of `frame.rgb`, and of the result.
            framing: The transform from `frame` to the canvas.
        """
        blurred = blur_background(frame, alpha)
        return framing.source.crop(blurred) if framing.is_crop_only else framing.fill_canvas(blurred)

    def close(self) -> None:
        """Close any open file. The next call of `get_background_frame` restarts from the beginning."""


class _ImageBackground(Background):
    def __init__(self, image: Frame) -> None:
        self._image = image
        self._cached: tuple[object, np.ndarray] | None = None

    def get_background_frame(
        self, frame: Frame, alpha: np.ndarray, encoding: ColorEncoding, framing: Framing
    ) -> np.ndarray:
        key = (framing.canvas, encoding, frame.rgb.dtype)
        if (cached := self._cached) is None or cached[0] != key:
            rgb = _resize_to_cover(self._convert_image(encoding, frame.rgb.dtype), framing.canvas)
            cached = self._cached = key, rgb
        return cached[1]

    def _convert_image(self, encoding: ColorEncoding, dtype: np.dtype) -> np.ndarray:
        """Return the image in `encoding`, over white if it has transparency."""
        image = self._image
        is_srgb_sufficient = is_srgb(encoding) and dtype == np.uint8
        source = SourcePixels(image.rgb) if is_srgb_sufficient or image.source_pixels is None else image.source_pixels
        rgb = convert_colors(source.rgb, source.encoding, encoding, dtype)
        if image.alpha is None:
            return rgb
        white = convert_colors(np.full((1, 1, 3), 255, np.uint8), SRGB, encoding, dtype)
        return blend_over(np.dstack([rgb, convert_bit_depth(image.alpha, dtype)]), np.full_like(rgb, white))


class _VideoBackground(Background):
    """Plays at its own frame rate, and loops."""

    is_sequential = True

    def __init__(self, video: VideoStream) -> None:
        self._video = video
        self._frames = self._loop_frames()
        self._current: _ImageBackground | None = None
        self._next: tuple[Fraction, Frame] | None = None

    def get_background_frame(
        self, frame: Frame, alpha: np.ndarray, encoding: ColorEncoding, framing: Framing
    ) -> np.ndarray:
        self._next = self._next or next(self._frames)
        while self._current is None or self._next[0] <= frame.output_timestamp + Fraction(1, 1000):
            self._current, self._next = _ImageBackground(self._next[1]), next(self._frames)
        return self._current.get_background_frame(frame, alpha, encoding, framing)

    def close(self) -> None:
        self._frames.close()
        self._frames, self._current, self._next = self._loop_frames(), None, None

    def _loop_frames(self) -> Generator[tuple[Fraction, Frame], None, None]:
        loop_start = Fraction(0)
        while True:
            with closing(self._video.read_frames()) as frames:
                for frame in frames:
                    yield loop_start + frame.source_timestamp, frame
            loop_start += frame.source_timestamp + frame.duration


def open_background(option: BackgroundOption) -> Background:
    """Open "blur", a color name or code, an (R, G, B) tuple, the path of a video, or any input of `read_image`."""
    if is_in_memory_image(option):
        return _ImageBackground(read_image(option))
    if isinstance(option, tuple | list):
        option = f"rgb({','.join(map(str, option))})"
    if not isinstance(option, str | os.PathLike):
        raise FiguregroundError(f"background must be a color, blur, a file or an image, got {type(option).__name__}")
    if option == "blur":
        return Background()
    if color := _parse_color(option):
        return _ImageBackground(Frame(np.array([[color]], np.uint8)))
    if not os.fspath(option) or not os.path.lexists(option):
        raise FiguregroundError(f"background {str(option)!r} is not a color (white, #00b140), blur, or a file")
    path = Path(option)
    return _ImageBackground(read_image(option)) if is_image_file(path) else _VideoBackground(open_video(path))


def _parse_color(option: str | os.PathLike[str]) -> tuple[int, ...] | None:
    try:
        color = ImageColor.getrgb(option) if isinstance(option, str) else None
    except ValueError:
        return None
    if color and (max(color) > 255 or color[3:] not in ((), (255,))):
        raise FiguregroundError(f"background must be an opaque color with values up to 255, got {option!r}")
    return color and color[:3]


def _resize_to_cover(image: np.ndarray, canvas: Box) -> np.ndarray:
    """Center-crop `image` to the aspect ratio of `canvas`, and resize it to that size."""
    shape = (canvas.height, canvas.width)
    scale = max(target_length / length for target_length, length in zip(shape, image.shape, strict=False))
    height, width = (max(round(length / scale), 1) for length in shape)
    top, left = (image.shape[0] - height) // 2, (image.shape[1] - width) // 2
    center_crop = image[top : top + height, left : left + width]
    return cv2.resize(center_crop, shape[::-1], interpolation=cv2.INTER_AREA if scale < 0.5 else cv2.INTER_LINEAR)
