"""Maps sources to outputs, and raises every error that is detectable before processing."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from figureground.errors import FiguregroundError, format_option
from figureground.media.formats import IMAGE_FORMATS, JSONL_EXTENSION, VIDEO_FORMATS, check_video_size
from figureground.media.listing import VIDEO_SUFFIXES
from figureground.media.recordings import pair_depth_maps
from figureground.media.validation import check_input_file
from figureground.render.annotations import COCO_EXTENSION, check_annotation_options
from figureground.render.inputs import open_video_input
from figureground.render.jobs import ImageJob, RenderPlan, VideoJob
from figureground.render.naming import (
    FRAME_EXTENSIONS,
    IMAGE_OUTPUT_EXTENSIONS,
    OUTPUT_EXTENSIONS,
    VIDEO_OUTPUT_EXTENSIONS,
    check_output_extension,
    choose_output_name,
    count_stems,
    fold_file_name,
    get_video_depth_directory,
    normalize_extension,
)
from figureground.render.prompts import resolve_prompts
from figureground.render.renderer import FrameRenderer
from figureground.render.sources import Source, SourceKind, expand_source, is_directory, is_path
from figureground.render.validation import ProtectedInputs, check_frame_directory, check_output_file
from figureground.segment.options import Options


def create_render_plan(
    source: Any, output: str | os.PathLike[str], options: Options, kind: SourceKind = "auto"
) -> RenderPlan:
    """Plan a call of `Model.render`, which describes the arguments. Nothing is written."""
    if kind not in ("auto", "video", "image"):
        raise FiguregroundError(f"kind must be auto, video or image, got {kind!r}")
    options, prompt_paths = resolve_prompts(options)
    extension, output_is_directory = _resolve_output_format(output, options.format)
    if kind == "auto" and extension not in IMAGE_OUTPUT_EXTENSIONS:
        kind = "video"
    values = list(source) if isinstance(source, list | tuple) and source and all(map(is_path, source)) else [source]
    has_single_output = not output_is_directory and extension != COCO_EXTENSION
    sources = [expanded for value in values for expanded in expand_source(value, kind, has_single_output)]
    is_collection = len(sources) > 1 or sources[0].value is not values[0]
    shares_output = len(sources) > 1 and not output_is_directory
    # A JSONL record does not name its video, so one file can hold only one video.
    is_image_list = extension == JSONL_EXTENSION and all(source.is_image for source in sources)
    if shares_output and not (extension == COCO_EXTENSION or is_image_list):
        raise FiguregroundError(
            f"{len(sources)} sources need an output directory, got {output}: use {format_option('format', extension)}"
        )
    _check_options(sources, options, extension, output_is_directory)

    plan = RenderPlan(options, extension, FrameRenderer(options, extension), continue_on_error=is_collection)
    writes_frames = output_is_directory and extension in FRAME_EXTENSIONS
    plan.shared_output_path = Path(output) if shares_output else None
    output_paths = [Path(output)] * len(sources)
    if output_is_directory and (is_collection or sources[0].is_image or not writes_frames):
        output_paths = [Path(output) / name for name in _list_output_names(sources, extension, writes_frames)]
    _add_jobs(plan, sources, output_paths, writes_frames)

    inputs = ProtectedInputs([*prompt_paths, *_iterate_inputs(plan, sources)])
    for image_job in plan.image_jobs:
        check_output_file(image_job.output_path, inputs, options.overwrite)
    for job in plan.video_jobs:
        if job.writes_frames:
            check_frame_directory(job.output_path, job.video, extension, inputs, options.overwrite)
        else:
            check_output_file(job.output_path, inputs, options.overwrite)
    return plan


def _resolve_output_format(output: str | os.PathLike[str], requested_format: str | None) -> tuple[str, bool]:
    """Return the extension to write, and whether `output` is a directory."""
    if (text := os.fspath(output)) in ("", "-"):
        raise FiguregroundError(f"the output must be a file or a directory, got {text!r}")
    suffix = Path(output).suffix[1:].lower()
    output_is_directory = (
        not suffix or text.endswith(("/", os.sep)) or (suffix not in OUTPUT_EXTENSIONS and is_directory(output))
    )
    requested_format = requested_format and normalize_extension(requested_format)
    extension = (requested_format or "png") if output_is_directory else suffix
    check_output_extension(extension, ", or a directory/")
    if requested_format not in (None, extension):
        raise FiguregroundError(
            f"{output} is not a .{requested_format}: {format_option('format')} applies when the output is a directory"
        )
    if not output_is_directory and is_directory(output):
        raise FiguregroundError(f"{output} is a directory: end its name with / to write in it")
    return extension, output_is_directory


def _check_options(sources: Sequence[Source], options: Options, extension: str, output_is_directory: bool) -> None:
    image_count = sum(source.is_image for source in sources)
    if image_count and extension not in IMAGE_OUTPUT_EXTENSIONS:
        raise FiguregroundError(f"an image cannot be written as .{extension}: choose from {', '.join(IMAGE_FORMATS)}")
    if not image_count and not output_is_directory and extension not in VIDEO_OUTPUT_EXTENSIONS:
        raise FiguregroundError(
            f"a video cannot be one .{extension}: give a directory, and {format_option('format', extension)}"
        )
    if image_count == len(sources) and (options.start or options.end is not None):
        raise FiguregroundError(
            "start and end apply to videos, not images: for a directory of frames, use kind='video'"
        )
    if not image_count and not output_is_directory and extension == "png" and options.render == "labels":
        raise FiguregroundError(f"{format_option('render', 'labels')} writes a file per frame: give a directory")
    check_annotation_options(options, extension)
    if options.depth is not None and len(sources) > 1 and not is_directory(options.depth):
        raise FiguregroundError(f"{len(sources)} sources need a directory of depth maps, named after them")


def _list_output_names(sources: Sequence[Source], extension: str, writes_frames: bool) -> list[str]:
    paths = [Path(os.path.abspath(source.path or ("image" if source.is_image else "video"))) for source in sources]  # noqa: PTH100
    stem_counts = count_stems(path.stem for path in paths)
    names, source_indices = [], dict[str, int]()
    for index, (source, path) in enumerate(zip(sources, paths, strict=True)):
        source_extension = None if writes_frames and not source.is_image else extension
        # A directory has no extension to drop, so it keeps its full name.
        name = choose_output_name(path, count_stems([]) if is_directory(path) else stem_counts, source_extension)
        if (first_index := source_indices.setdefault(fold_file_name(name), index)) != index:
            raise FiguregroundError(
                f"{sources[first_index].value} and {source.value} would both be written to {name}: run them separately"
            )
        names.append(name)
    return names


def _add_jobs(plan: RenderPlan, sources: Sequence[Source], output_paths: Sequence[Path], writes_frames: bool) -> None:
    depth: Any = plan.options.depth
    image_paths = [source.path for source in sources if source.is_image and source.path]
    depth_paths = None
    if image_paths and is_directory(depth):
        depth_paths = pair_depth_maps(image_paths, Path(depth), warn_unpaired=plan.continue_on_error)
    for source, output_path in zip(sources, output_paths, strict=True):
        try:
            if source.is_image:
                plan.image_jobs.append(_create_image_job(source, depth, depth_paths, output_path))
            else:
                video_depth = depth
                if depth is not None and len(sources) > 1:
                    video_depth = get_video_depth_directory(Path(depth), Path(source.value))
                plan.video_jobs.append(_create_video_job(source, video_depth, plan, output_path, writes_frames))
        except FiguregroundError as error:
            if not plan.continue_on_error:
                raise
            plan.validation_errors.append(error)


def _create_image_job(source: Source, depth: Any, depth_paths: dict[Path, Path] | None, output_path: Path) -> ImageJob:
    depth = source.depth_path if depth is None else depth
    if source.path and depth_paths is not None:
        if source.path not in depth_paths:
            raise FiguregroundError(f"{depth} has no depth map for {source.path.name}")
        depth = depth_paths[source.path]
    if source.path and source.path.suffix.lower() in VIDEO_SUFFIXES:
        raise FiguregroundError(f"{source.path} is a video: give it to `video`")
    for path in filter(is_path, (source.value, depth)):
        check_input_file(Path(path))
    return ImageJob(source.value, depth, output_path)


def _create_video_job(source: Source, depth: Any, plan: RenderPlan, output_path: Path, writes_frames: bool) -> VideoJob:
    options = plan.options
    video = open_video_input(source.value, options, depth)
    # Cropping, a margin and the panel of sources give a size that is known only later.
    keeps_size = not (options.crop or options.margin or options.render == "sources")
    size = options.canvas_size or (video.source.frame_size if keeps_size else None)
    if not writes_frames and plan.extension in VIDEO_FORMATS:
        if size:
            check_video_size(plan.extension, size)
        if not VIDEO_FORMATS[plan.extension].deep_pixel_formats:  # The source's 16-bit pixels would never be written.
            video = replace(video, keeps_source_pixels=False)
    if options.crop and not video.make_repeatable():
        raise FiguregroundError(
            f"{format_option('crop')} reads a video twice, and {video.source.name} can be read once: save it first"
        )
    return VideoJob(video, output_path, writes_frames)


def _iterate_inputs(plan: RenderPlan, sources: Iterable[Source]) -> Iterator[Any]:
    """Yield everything that is read. `ProtectedInputs` ignores the values that are not paths."""
    for value in (plan.options.depth, plan.options.background, *(source.value for source in sources)):
        # A PIL image and a file object name the file that they were opened from.
        yield value if is_path(value) else getattr(value, "filename", None) or getattr(value, "name", None)
    yield from (job.depth for job in plan.image_jobs)
    for job in plan.video_jobs:
        yield from job.video.source.files
        yield from job.video.depth_maps if isinstance(job.video.depth_maps, list) else ()
