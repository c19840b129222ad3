"""The rendering options, declared once for the CLI, the HTTP API and Python.

The class docstrings are the `--help` text. The CLI imports this module at startup, so it imports only the standard
library and `errors`. Batch input hashes cover the field names and defaults, so neither may change.
"""

import difflib
import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, BinaryIO, Literal, NamedTuple, Self, get_args, get_origin

from figureground.errors import FiguregroundError, format_option

if TYPE_CHECKING:
    import numpy as np
    from PIL import Image

    from figureground.structures import Prompt

    _ImageOption = str | os.PathLike[str] | bytes | BinaryIO | Image.Image | np.ndarray
    BackgroundOption = _ImageOption | tuple[int, int, int]
    DepthOption = _ImageOption | Iterable[_ImageOption]
    CoordinatesOption = str | Sequence[float] | Sequence[str | Sequence[float]]
    PromptsOption = str | os.PathLike[str] | Prompt | Iterable[Prompt | Mapping[str, Any]]
    SizeOption = str | tuple[int, int]
    MarginOption = str | float
else:
    # The front ends build their parsers from the annotations, and pass strings. A list makes a flag repeatable.
    BackgroundOption = DepthOption = PromptsOption = SizeOption = MarginOption = str
    CoordinatesOption = list[str]

RenderMode = Literal["cutout", "mask", "soft", "overlay", "sources", "labels"]

MAX_CANVAS_LENGTH = 10_000  # pixels
MAX_MARGIN_PERCENT = 45
COORDINATE_OPTIONS = ("box", "point", "negative_point")


@dataclass(frozen=True, kw_only=True)
class ImageOptions:
    """The options that apply to both images and videos.

    Attributes:
        render: The output: the cutout, a binary mask, a soft alpha matte, the mask overlaid on the image, a panel of
            the intermediate maps, or instance ids as a DAVIS palette PNG.
        background: A new background for the cutout: a color (white, #00b140), blur, or an image or video file.
        crop: Crop to the subject's bounding box; in a video, to its union over all frames.
        size: WxH of the output in pixels. The frame or, with crop, the subject is scaled to fit and centered.
        margin: The empty space on each side, as a percentage of the output's size, such as 8%.
        shadow: Draw a soft shadow under the cutout.
        quality: The quality of a lossy format, from 1 to 100.
        format: The extension of the output files, when the output is a directory or a pipe.
        overwrite: Replace outputs that already exist. An input is never replaced.
        depth: A depth map, or a directory of depth maps, paired with the images by name, number or timestamp.
        depth_near: Which end of the depth values is near.
        threshold: The foreground probability threshold; a lower value gives a larger mask.
        predictor: Use appearance alone (static) or with optical flow (motion), or let the selector choose.
        box: [ID:]X0,Y0,X1,Y1[@SECONDS] around a subject, in pixels. Repeat it for more subjects, or for other times.
        point: [ID:]X,Y[@SECONDS] on a subject, in pixels. Repeatable. The instance ID is 1 by default.
        negative_point: [ID:]X,Y[@SECONDS] on something to exclude from that subject. Repeatable.
        prompts: A JSON file with a list of prompts: boxes, points and masks, for any instances and frames.
    """

    render: RenderMode = "cutout"
    background: BackgroundOption | None = None
    crop: bool = False
    size: SizeOption | None = None
    margin: MarginOption | None = None
    shadow: bool = False
    quality: int | None = None
    format: str | None = None
    overwrite: bool = False
    depth: DepthOption | None = None
    depth_near: Literal["auto", "dark", "bright"] = "auto"
    threshold: float = 0.5
    predictor: Literal["auto", "static", "motion"] = "auto"
    box: CoordinatesOption | None = None
    point: CoordinatesOption | None = None
    negative_point: CoordinatesOption | None = None
    prompts: PromptsOption | None = None

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        """Build options from keyword arguments. An unknown name raises `TypeError` with the closest match."""
        field_names = [field.name for field in fields(cls)]
        for name in keywords.keys() - set(field_names):
            suggestions = difflib.get_close_matches(name, field_names, n=1) or field_names
            raise TypeError(f"unknown option {name!r}: did you mean {' or '.join(suggestions)}?")
        return cls(**keywords)

    @property
    def canvas_size(self) -> tuple[int, int] | None:
        """`size` as (width, height)."""
        return None if self.size is None else _parse_size(self.size)

    @property
    def margin_fraction(self) -> float | None:
        """`margin` as a fraction of the canvas: 0.08 for "8%"."""
        return None if self.margin is None else _parse_margin(self.margin)

    @property
    def start_time(self) -> float:
        """The time of the prompts that give none: `start` if these options have it, and otherwise 0."""
        return getattr(self, "start", 0.0)

    def list_active_options(self, names: Iterable[str]) -> list[str]:
        """Return those of `names` that are neither None nor False."""
        return [name for name in names if (value := getattr(self, name)) is not None and value is not False]

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if get_origin(field.type) is Literal:
                choices = get_args(field.type)
                _check_option(value in choices, field.name, value, f"one of {', '.join(choices)}")
            elif field.type is bool:
                _check_option(value in (True, False), field.name, value, "True or False")
                object.__setattr__(self, field.name, bool(value))
        threshold, quality = self.threshold, self.quality
        _check_option(_is_finite_number(threshold) and 0 < threshold < 1, "threshold", threshold, "between 0 and 1")
        _check_option(quality is None or _is_integer_in(quality, 1, 100), "quality", quality, "from 1 to 100")
        _check_option(isinstance(self.format, str | None), "format", self.format, "an extension such as png")
        _ = self.canvas_size, self.margin_fraction  # Both raise for a malformed value.
        self._normalize_prompt_options()
        self._check_render_mode()

    def _normalize_prompt_options(self) -> None:
        for name in COORDINATE_OPTIONS:
            value = getattr(self, name)
            parse_coordinates_option(name, value)
            if isinstance(value, list) and len(value) == 1:  # Batch records hash a single `--box` as a string.
                object.__setattr__(self, name, value[0])
        if isinstance(self.prompts, Iterable) and not isinstance(self.prompts, str | bytes | Mapping):
            object.__setattr__(self, "prompts", tuple(self.prompts))  # A generator can be read only once.

    def _check_render_mode(self) -> None:
        render_option = format_option("render", self.render)
        if self.render != "cutout":
            for name in self.list_active_options(("background", "shadow")):
                cutout_option = format_option("render", "cutout")
                raise FiguregroundError(f"{format_option(name)} requires {cutout_option}, got {render_option}")
        if self.render in ("sources", "labels"):
            for name in self.list_active_options(("crop", "size", "margin")):
                raise FiguregroundError(f"{render_option} shows whole frames, and does not take {format_option(name)}")


@dataclass(frozen=True, kw_only=True)
class Options(ImageOptions):
    """All options, including those that apply only to videos.

    Attributes:
        start: The start time in seconds.
        end: The end time in seconds.
        fps: The frame rate of a source that has none, such as a directory of frames.
        live: Process each frame before reading the next. A camera implies it.
    """

    start: float = 0.0
    end: float | None = None
    fps: float = 25.0
    live: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        start, end, fps = self.start, self.end, self.fps
        _check_option(_is_finite_number(start) and start >= 0, "start", start, "a number of seconds, 0 or more")
        if end is not None:
            _check_option(_is_finite_number(end) and end > start, "end", end, "a number of seconds after start")
        _check_option(_is_finite_number(fps) and 0.01 <= fps <= 1000, "fps", fps, "between 0.01 and 1000")


class PromptCoordinates(NamedTuple):
    """One value of `box`, `point` or `negative_point`. `instance_id` and `time` are None where it omits them."""

    coordinates: tuple[float, ...]
    instance_id: int | None
    time: float | None


def parse_coordinates_option(name: str, option: Any) -> list[PromptCoordinates]:
    """Parse the option `name` of `COORDINATE_OPTIONS`: a string, a sequence of numbers, or a sequence of either."""
    if option is None:
        return []
    try:
        is_list = not isinstance(option, str) and len(option) > 0 and not _is_coordinate(option[0])
    except (TypeError, KeyError):
        is_list = False
    return [_parse_coordinates(name, value) for value in (option if is_list else [option])]


def _is_coordinate(value: Any) -> bool:
    try:
        float(value)
    except (TypeError, ValueError):
        return False
    return True


def _parse_coordinates(name: str, value: Any) -> PromptCoordinates:
    numbers, id_text, time_text = value, None, None
    if isinstance(value, str) and (match := re.fullmatch(r"(?:([^:,]*):)?([^@]*)(?:@(.*?)s?)?", value.strip())):
        id_text, numbers, time_text = match[1], match[2].split(","), match[3]
    try:
        coordinates = tuple(float(number) for number in numbers)
        instance_id = None if id_text is None else int(id_text)
        time = None if time_text is None else float(time_text)
    except (TypeError, ValueError):
        coordinates, instance_id, time = (), None, None
    if name == "box":
        syntax = "X0,Y0,X1,Y1 with X0<X1 and Y0<Y1"
        is_valid = len(coordinates) == 4 and coordinates[0] < coordinates[2] and coordinates[1] < coordinates[3]
    else:
        syntax, is_valid = "X,Y", len(coordinates) == 2
    is_valid = is_valid and math.isfinite(sum(coordinates))
    _check_option(is_valid, name, value, f"{syntax}, optionally with ID: before it and @SECONDS after it")
    return PromptCoordinates(coordinates, instance_id, time)


def _parse_size(size: SizeOption) -> tuple[int, int]:
    lengths: Any = size
    if isinstance(size, str) and (match := re.fullmatch(r"\s*(\d{1,9})\s*[xX\u00d7]\s*(\d{1,9})\s*", size)):
        lengths = int(match[1]), int(match[2])
    is_pair = isinstance(lengths, tuple | list) and len(lengths) == 2
    is_valid = is_pair and all(_is_integer_in(length, 1, MAX_CANVAS_LENGTH) for length in lengths)
    _check_option(is_valid, "size", size, f"WxH, such as 1600x1200, each from 1 to {MAX_CANVAS_LENGTH} pixels")
    return int(lengths[0]), int(lengths[1])


def _parse_margin(margin: MarginOption) -> float:
    """Parse "N%" or a fraction. A bare 8 is refused, because it could mean pixels."""
    try:
        is_percentage = isinstance(margin, str) and margin.rstrip().endswith("%")
        fraction = float(str(margin).rstrip()[:-1]) / 100 if is_percentage else float(margin)
    except (TypeError, ValueError):
        fraction = math.nan
    is_valid = 0 <= fraction <= MAX_MARGIN_PERCENT / 100
    _check_option(is_valid, "margin", margin, f"a percentage from 0% to {MAX_MARGIN_PERCENT}%, such as 8%")
    return fraction


def _check_option(is_valid: bool, name: str, value: object, expected: str) -> None:
    if not is_valid:
        raise FiguregroundError(f"{format_option(name)} must be {expected}, got {' '.join(repr(value).split())}")


def _is_finite_number(value: object) -> bool:
    return isinstance(value, Real) and math.isfinite(value)


def _is_integer_in(value: object, minimum: int, maximum: int) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and minimum <= int(value) <= maximum
