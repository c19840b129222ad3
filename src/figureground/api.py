"""The `Model` that `figureground.load` returns, and the one-call `remove`."""

import os
import threading
from collections.abc import Callable, Generator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO, Literal, SupportsIndex, overload

import numpy as np
from PIL import Image

from figureground.errors import FiguregroundError
from figureground.media.images.reader import ImageSource
from figureground.media.video.stream import VideoInput
from figureground.models.specs import MODEL_SPECS, resolve_model_spec
from figureground.render.executor import Progress, RenderExecutor, generate_image_result, generate_video_results
from figureground.render.inputs import create_inference_settings, load_image_input, open_video_input
from figureground.render.naming import normalize_extension
from figureground.render.outputs import encode_output, render_pixels
from figureground.render.plan import create_render_plan
from figureground.render.prompts import resolve_prompts
from figureground.render.result import Result
from figureground.render.sources import SourceKind, is_path
from figureground.render.streams import open_output
from figureground.run_warnings import RunWarning, collect_warnings
from figureground.segment.assembly import create_segmenter
from figureground.segment.options import CoordinatesOption, DepthOption, ImageOptions, Options, PromptsOption
from figureground.segment.pipeline import Segmenter
from figureground.structures import DepthNear

_shared_model_lock = threading.Lock()


class WrittenPaths(list[Path]):
    """The files or directories that `Model.render` wrote.

    Attributes:
        warnings: Every warning of the call.
    """

    warnings: Sequence[RunWarning] = ()


class Model:
    """Segments the subject in images and videos. Thread-safe, and picklable.

    Attributes:
        segmenter: Runs the networks on decoded frames.
    """

    def __init__(self, segmenter: Segmenter, load_arguments: tuple[str, str] | None = None) -> None:
        self.segmenter = segmenter
        self._load_arguments = load_arguments

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        """Pickle the model's name or path and its device. Each process loads the weights once, for all its tasks."""
        if self._load_arguments is None:
            return super().__reduce_ex__(protocol)
        return get_shared_model, self._load_arguments

    def image(
        self,
        source: ImageSource,
        depth: ImageSource | None = None,
        *,
        depth_near: DepthNear = "auto",
        threshold: float = Options.threshold,
        predictor: Literal["auto", "static", "motion"] = "auto",
        box: CoordinatesOption | None = None,
        point: CoordinatesOption | None = None,
        negative_point: CoordinatesOption | None = None,
        prompts: PromptsOption | None = None,
    ) -> Result:
        """Segment an image. `Options` describes the keyword arguments.

        Args:
            source: A path, an image file's bytes, a binary file object, a PIL image or an (H, W, 3) uint8 RGB array.
            depth: Its depth map, in any of the same forms.
            prompts: `Prompt` objects, or the path of a JSON file.
        """
        options = ImageOptions(
            depth_near=depth_near,
            threshold=threshold,
            predictor=predictor,
            box=box,
            point=point,
            negative_point=negative_point,
            prompts=prompts,
        )
        return _segment_image(self, source, depth, resolve_prompts(options)[0])

    def video(
        self,
        source: VideoInput | bytes,
        depth: DepthOption | None = None,
        *,
        depth_near: DepthNear = "auto",
        threshold: float = Options.threshold,
        predictor: Literal["auto", "static", "motion"] = "auto",
        box: CoordinatesOption | None = None,
        point: CoordinatesOption | None = None,
        negative_point: CoordinatesOption | None = None,
        prompts: PromptsOption | None = None,
        start: float = 0.0,
        end: float | None = None,
        fps: float = Options.fps,
        live: bool = False,
    ) -> Generator[Result, None, None]:
        """Yield one result per frame, with bounded lookahead, or none if `live`.

        `Options` describes the keyword arguments.

        Args:
            source: A video's path, bytes or binary file object, a directory of frames, a camera index, or an iterable
                of (H, W, 3) uint8 RGB arrays, which may all be the same buffer.
            depth: A directory of depth maps, or an iterable with one per frame.
            prompts: `Prompt` objects, or the path of a JSON file.
        """
        options = Options(
            depth_near=depth_near,
            threshold=threshold,
            predictor=predictor,
            box=box,
            point=point,
            negative_point=negative_point,
            prompts=prompts,
            start=start,
            end=end,
            fps=fps,
            live=live,
        )
        options = resolve_prompts(options)[0]
        with collect_warnings() as warnings:
            video = open_video_input(source, options, depth)
        return generate_video_results(self.segmenter, video, options, warnings)

    def render(
        self,
        source: VideoInput | ImageSource | Sequence[str | os.PathLike[str]],
        out: str | os.PathLike[str] | BinaryIO,
        *,
        kind: SourceKind = "auto",
        progress: Callable[[Progress], object] | None = None,
        on_result: Callable[[Result], object] | None = None,
        **options: Any,
    ) -> WrittenPaths:
        """Run the equivalent of the `video` or `image` command, and return the files or directories written.

        Both callbacks run on the calling thread after each frame or image. If one raises, processing stops, the
        current output is not written, and the exception propagates.

        Args:
            source: What `image` or `video` takes, a directory of images or of videos, or a list of paths.
            out: A file, whose extension selects the format, a directory, or a binary file object with `format`.
            kind: The command to emulate. "auto" decides per source: a directory of images, bytes and file objects are
                images, unless the output is a video.
            progress: Called with the current `Progress`.
            on_result: Called with each `Result`.
            **options: The fields of `Options`.

        Raises:
            FiguregroundError: Before any processing, if the error is detectable then. When one of several sources
                fails, its error is logged, and this is raised after the others are written.
        """
        parsed_options = Options.from_keywords(options)
        with collect_warnings() as warnings, open_output(out, parsed_options.format) as output_path:
            plan = create_render_plan(source, output_path, parsed_options, kind)
            paths = RenderExecutor(self.segmenter, plan, progress, on_result).execute_plan()
        written_paths = WrittenPaths(paths if is_path(out) else ())
        written_paths.warnings = warnings
        return written_paths


def load_model(model: str | os.PathLike[str], device: str) -> Model:
    """Implement `figureground.load`."""
    return Model(create_segmenter(resolve_model_spec(model), device), (_get_model_key(model), device))


def get_shared_model(model: str | os.PathLike[str], device: str) -> Model:
    """Return this process's instance of `model`, which is loaded again only if its checkpoint file has changed."""
    modified_time = resolve_model_spec(model).primary_checkpoint.stat().st_mtime_ns
    with _shared_model_lock:
        return _load_cached_model(_get_model_key(model), device, modified_time, os.getpid())


@cache
def _load_cached_model(model: str, device: str, _modified_time: int, _process_id: int) -> Model:
    """The last two arguments are cache keys. A forked process does not inherit the threads of its parent's model."""
    return load_model(model, device)


def _get_model_key(model: str | os.PathLike[str]) -> str:
    """Return a bundled model's name, or a checkpoint's absolute path."""
    return model if isinstance(model, str) and model in MODEL_SPECS else str(Path(model).absolute())


def _segment_image(model: Model, source: ImageSource, depth: Any, options: ImageOptions) -> Result:
    settings = create_inference_settings(options)
    return generate_image_result(model.segmenter, lambda: load_image_input(source, options, depth), settings)


ModelOption = Model | str | os.PathLike[str]


@overload
def remove(
    data: bytes | bytearray | memoryview, *, model: ModelOption = ..., device: str = ..., **options: Any
) -> bytes: ...
@overload
def remove(data: Image.Image, *, model: ModelOption = ..., device: str = ..., **options: Any) -> Image.Image: ...
@overload
def remove(data: np.ndarray, *, model: ModelOption = ..., device: str = ..., **options: Any) -> np.ndarray: ...
def remove(data: Any, *, model: ModelOption = "base", device: str = "auto", **options: Any) -> Any:
    """Remove an image's background, and return the type that was given.

    Args:
        data: An image file's bytes, which give a PNG's bytes; a PIL image; or an (H, W, 3) uint8 RGB array. The last
            two give 8-bit sRGB, with an alpha channel unless `background` is set.
        model: A `Model`, or what `load` takes. A model that is named is loaded once per process.
        device: The device of a model that is named.
        **options: The fields of `ImageOptions`. `format` applies to bytes.
    """
    parsed_options = resolve_prompts(ImageOptions.from_keywords(options))[0]
    is_encoded = isinstance(data, bytes | bytearray | memoryview)
    if not is_encoded and not isinstance(data, Image.Image | np.ndarray):
        raise FiguregroundError(
            f"remove takes bytes, a PIL image or an array, got {type(data).__name__}: give a file to Model.image"
        )
    if not is_encoded and (names := parsed_options.list_active_options(("format", "quality"))):
        raise FiguregroundError(f"{names[0]} applies only if data is bytes, got {type(data).__name__}")
    extension = normalize_extension(parsed_options.format or "png")
    loaded_model = model if isinstance(model, Model) else get_shared_model(model, device)
    prediction = _segment_image(loaded_model, data, parsed_options.depth, parsed_options).prediction
    if is_encoded:
        return encode_output(prediction, parsed_options, extension, loaded_model.segmenter.image_ops)
    pixels = render_pixels(prediction, parsed_options, loaded_model.segmenter.image_ops)
    return pixels if isinstance(data, np.ndarray) else Image.fromarray(pixels)
