"""The data types that the packages exchange."""

import reprlib
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, reduce
from numbers import Integral
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

import cv2
import numpy as np

from figureground.errors import FiguregroundError

DepthNear = Literal["auto", "dark", "bright"]
Predictor = Literal["static", "motion"]
Corners = tuple[float, float, float, float]
"""(left, top, right, bottom) in pixels, not necessarily integer or inside the frame."""
Point = tuple[float, float]
"""(x, y) in pixels."""

MAX_INSTANCE_ID = 254
"""A label map is uint8, and the DAVIS format reserves 255 for void pixels."""


@dataclass(frozen=True)
class DepthMap:
    """A depth map with the same field of view as its image, at any resolution.

    Attributes:
        values: (h, w) float32 in the file's units; NaN where there is no measurement.
        near: The polarity that the user declared: which end of the values is near.
    """

    values: np.ndarray
    near: DepthNear = "auto"


@dataclass(frozen=True)
class ColorEncoding:
    """How RGB values map to colors. The default is sRGB.

    Attributes:
        icc_profile: An RGB ICC profile. It takes precedence over the code points.
        primaries, transfer: The code points of ITU-T H.273.
    """

    icc_profile: bytes | None = None
    primaries: int = 1
    transfer: int = 13


@dataclass(frozen=True)
class SourcePixels:
    """A frame's own values in display orientation, where 8-bit sRGB cannot represent them.

    Attributes:
        rgb: (H, W, 3) uint8 or uint16, scaled to the full range of the dtype.
        encoding: The meaning of those values.
        alpha: (H, W) of the same dtype; None if the source is opaque.
    """

    rgb: np.ndarray
    encoding: ColorEncoding = ColorEncoding()
    alpha: np.ndarray | None = None


@dataclass(frozen=True)
class Frame:
    """An image or a video frame in display orientation, with its metadata.

    Attributes:
        rgb: (H, W, 3) uint8 sRGB.
        index: The frame's index in the source, from 0. Trimmed and lost frames keep theirs.
        time: Seconds from the start of the source; None if the source has no timestamps.
        name: The stem of its file, if the file holds only this frame.
        alpha: (H, W) uint8 alpha channel of the source; None if it is opaque.
        depth: A sensor's depth map.
        path, depth_path: The source files, which no output may replace.
        orientation: The EXIF orientation that has been applied.
        source_timestamp: Exact seconds from the start of the source; from the nominal frame rate if `time` is None.
        output_timestamp: Exact seconds from the start of the output, which is the first frame if the start is trimmed.
        duration: Exact display duration in seconds.
        source_pixels: The values that outputs keep; None if `rgb` holds them.
        dpi: The (x, y) resolution that the file declares, in pixels per inch.
    """

    rgb: np.ndarray
    index: int = 0
    time: float | None = None
    name: str | None = None
    alpha: np.ndarray | None = None
    depth: DepthMap | None = None
    path: Path | None = None
    depth_path: Path | None = None
    orientation: int = 1
    source_timestamp: Fraction = Fraction(0)
    output_timestamp: Fraction = Fraction(0)
    duration: Fraction = Fraction(0)
    source_pixels: SourcePixels | None = None
    dpi: tuple[float, float] | None = None


class Box(NamedTuple):
    """A rectangle in integer pixels. `right` and `bottom` are exclusive."""

    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def from_mask(cls, mask: np.ndarray) -> "Box | None":
        """Return the bounding box of the non-zero pixels of an (H, W) bool or uint8 `mask`; None if it has none."""
        left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
        return cls(left, top, left + width, top + height) if width else None

    @classmethod
    def from_shape(cls, shape: tuple[int, ...]) -> "Box":
        """Return the box that covers an array of `shape` (H, W, ...)."""
        return cls(0, 0, shape[1], shape[0])

    @property
    def width(self) -> int:
        return self.right - self.left

    @property
    def height(self) -> int:
        return self.bottom - self.top

    def crop(self, image: np.ndarray) -> np.ndarray:
        """Return a view of the box's pixels in an (H, W, ...) `image`."""
        return image[self.top : self.bottom, self.left : self.right]

    def union(self, other: "Box") -> "Box":
        """Return the smallest box that contains both."""
        left, top = min(self.left, other.left), min(self.top, other.top)
        return Box(left, top, max(self.right, other.right), max(self.bottom, other.bottom))


class FrameReader(Protocol):
    """Random access to the frames of a video. `media.video.stream.VideoStream` implements it."""

    def make_repeatable(self) -> bool:
        """Return whether the other methods are available. It must be called before any frame is read."""

    def read_frame(self, index: int | None = None, time: float | None = None) -> Frame:
        """Return the frame with `index`, or the one that is displayed at `time`."""

    def read_frame_range(self, start_index: int, stop_index: int) -> Generator[Frame, None, None]:
        """Yield the frames with `start_index` <= `Frame.index` < `stop_index`, in order."""


@dataclass(frozen=True)
class Prompt:
    """Selects an instance in one frame, or corrects it there. Coordinates are pixels in display orientation.

    Attributes:
        instance_id: From 1 to 254. Prompts with the same id describe the same instance.
        frame_index: The frame's index in the source, from 0.
        box: (left, top, right, bottom) around the instance.
        points: (x, y) positions on the instance.
        negative_points: (x, y) positions that are not on the instance.
        mask: An (H, W) array of the frame's size that is non-zero on the instance. It is stored as bool.
        time: Seconds from the start of the source. It selects the frame that is displayed then, instead of
            `frame_index`.

    Raises:
        FiguregroundError: If a value is malformed, or the prompt has no box, point or mask.
    """

    instance_id: int = 1
    frame_index: int = 0
    box: Corners | None = None
    points: Sequence[Point] = ()
    negative_points: Sequence[Point] = ()
    mask: np.ndarray | None = None
    time: float | None = None

    def __post_init__(self) -> None:
        normalized = {
            "instance_id": _parse_integer("instance_id", self.instance_id, 1, MAX_INSTANCE_ID),
            "frame_index": _parse_integer("frame_index", self.frame_index, 0, 2**31 - 1),
            "box": None if self.box is None else _parse_corners(self.box),
            "points": _parse_points("points", self.points),
            "negative_points": _parse_points("negative_points", self.negative_points),
            "mask": None if self.mask is None else _parse_mask(self.mask),
            "time": None if self.time is None else _parse_time(self.time),
        }
        for name, value in normalized.items():
            object.__setattr__(self, name, value)
        if self.time is not None and self.frame_index:
            raise FiguregroundError(f"a prompt takes time or frame_index, got {self.time:g} and {self.frame_index}")
        if self.box is None and self.mask is None and not self.points and not self.negative_points:
            raise FiguregroundError(f"the prompt for instance {self.instance_id} has no box, point or mask")

    def check_bounds(self, frame: Frame) -> None:
        """Raise `FiguregroundError` unless the box overlaps `frame`, the points are in it and the mask has its size."""
        height, width = frame.rgb.shape[:2]
        description = f"the {width}x{height} image {frame.name or ''}".strip()
        if self.box is not None:
            left, top, right, bottom = self.box
            if min(right, width) - max(left, 0) < 1 or min(bottom, height) - max(top, 0) < 1:
                raise FiguregroundError(f"box {left:g},{top:g},{right:g},{bottom:g} contains no pixel of {description}")
        for x, y in (*self.points, *self.negative_points):
            if not (0 <= x <= width and 0 <= y <= height):
                raise FiguregroundError(f"point {x:g},{y:g} is outside {description}")
        if self.mask is not None and self.mask.shape != (height, width):
            mask_height, mask_width = self.mask.shape
            raise FiguregroundError(f"the {mask_width}x{mask_height} prompt mask does not match {description}")


def _create_prompt_error(name: str, expected: str, value: object) -> FiguregroundError:
    return FiguregroundError(f"a prompt's {name} must be {expected}, got {' '.join(reprlib.repr(value).split())}")


def _parse_integer(name: str, value: object, minimum: int, maximum: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not minimum <= int(value) <= maximum:
        raise _create_prompt_error(name, f"an integer from {minimum} to {maximum}", value)
    return int(value)


def _parse_numbers(value: Any) -> np.ndarray | None:
    """Return `value` as a float64 array; None unless it is a rectangular array of finite numbers."""
    try:
        array = np.asarray(value)
    except ValueError:
        return None
    return array.astype(np.float64) if array.dtype.kind in "iuf" and np.isfinite(array).all() else None


def _parse_time(value: object) -> float:
    if (array := _parse_numbers(value)) is None or array.ndim or array < 0:
        raise _create_prompt_error("time", "a number of seconds, 0 or more", value)
    return float(array)


def _parse_corners(value: object) -> tuple[float, ...]:
    if (array := _parse_numbers(value)) is None or array.shape != (4,) or (array[:2] >= array[2:]).any():
        raise _create_prompt_error("box", "X0,Y0,X1,Y1 with X0<X1 and Y0<Y1", value)
    return tuple(array.tolist())


def _parse_points(name: str, value: object) -> tuple[Point, ...]:
    if (array := _parse_numbers(value)) is None or (array.shape != (0,) and array.shape[1:] != (2,)):
        raise _create_prompt_error(name, "a list of (x, y) pairs", value)
    return tuple((x, y) for x, y in array.tolist())


def _parse_mask(value: Any) -> np.ndarray:
    try:
        array = np.asarray(value)
    except ValueError:
        array = np.empty(0)
    if array.ndim != 2 or array.dtype.kind not in "biuf":
        raise _create_prompt_error("mask", "an (H, W) array", array.shape if array.ndim else value)
    if not (mask := np.ascontiguousarray(array > 0)).any():
        raise FiguregroundError("a prompt's mask is empty: it must have a non-zero pixel")
    return mask


@dataclass(frozen=True)
class Instance:
    """One subject's probability map inside a region of interest (ROI). Outside the ROI the probability is 0.

    Attributes:
        roi: In frame pixels.
        probability: (h, w) float32 in [0, 1], covering the ROI at any resolution.
        image: (h, w, 3) uint8 crop from which the network predicted `probability`; None without a crop pass.
        instance_id: The subject's identity. The automatically selected subject has 1.
        confidence: The estimated quality of the mask in [0, 1]. `Segmenter` sets it, and it is 0 for an empty mask.
    """

    roi: Box
    probability: np.ndarray
    image: np.ndarray | None = None
    instance_id: int = 1
    confidence: float = 1.0

    @classmethod
    def from_full_frame(cls, probability: np.ndarray, frame_shape: tuple[int, ...], instance_id: int = 1) -> "Instance":
        """Wrap a `probability` map that covers a whole frame of `frame_shape`."""
        return cls(Box.from_shape(frame_shape), probability, instance_id=instance_id)


@dataclass(frozen=True)
class InferenceSettings:
    """The options that affect a mask.

    Attributes:
        threshold: The foreground probability threshold, in (0, 1).
        predictor: The predictor to use; "auto" defers to the selector.
        prompts: The subjects to segment; empty to select one automatically.
        live: Yield each frame's prediction before reading the next frame.
    """

    threshold: float = 0.5
    predictor: Literal["auto", "static", "motion"] = "auto"
    prompts: tuple[Prompt, ...] = ()
    live: bool = False


@dataclass(frozen=True)
class IntermediateMaps:
    """Low-resolution network inputs and outputs. Each covers the whole frame.

    Attributes:
        depth: (h, w) float32 estimated depth in [0, 1], near = 1.
        static: (h, w) float32 probability from the static predictor.
        motion: (h, w) float32 probability from the motion predictor; None for an image.
        flow: (h, w, 2) float32 flow to the next frame, x right and y down, in the map's pixels; None for an image.
    """

    depth: np.ndarray
    static: np.ndarray
    motion: np.ndarray | None = None
    flow: np.ndarray | None = None


@dataclass(frozen=True)
class Diagnostics:
    """How a prediction was made.

    Attributes:
        sources: The intermediate maps.
        predictor: The predictor that was used.
        score: The selector's score in [0, 1], where 0.5 and above selects motion; 0 for an image.
    """

    sources: IntermediateMaps
    predictor: Predictor = "static"
    score: float = 0.0


@dataclass(frozen=True)
class Prediction:
    """The segmentation of one frame.

    Attributes:
        frame: The input frame.
        instances: At least one; an absent subject has an empty map.
        alphas: One (H, W) uint8 alpha matte per instance. The threshold is applied: 128 and above is foreground.
        diagnostics: How the prediction was made.
    """

    frame: Frame
    instances: tuple[Instance, ...]
    alphas: tuple[np.ndarray, ...]
    diagnostics: Diagnostics

    @property
    def alpha_uint8(self) -> np.ndarray:
        """(H, W) uint8 union of the alpha mattes: their saturated sum, so that adjacent ones leave no seam."""
        return reduce(cv2.add, self.alphas)

    @cached_property
    def labels(self) -> np.ndarray:
        """(H, W) uint8: the id of the instance with the highest alpha where the union is foreground, else 0."""
        labels, is_foreground = np.zeros(self.alphas[0].shape, np.uint8), self.alpha_uint8 >= 128
        highest = reduce(np.maximum, self.alphas)
        for instance, alpha in zip(self.instances[::-1], self.alphas[::-1], strict=True):
            labels[is_foreground & (alpha == highest)] = instance.instance_id
        return labels

    @property
    def confidence(self) -> float:
        """The lowest confidence among the instances that are present; 0 if none is."""
        return min((instance.confidence for instance in self.instances if instance.confidence), default=0.0)
