"""Lists the sources in a directory tree, and maps each to its output, options and depth maps."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from PIL import ImageColor

from figureground.errors import FiguregroundError, wrap_read_errors
from figureground.media.listing import DEPTH_SUFFIXES, group_by_stem, list_files
from figureground.render.annotations import check_annotation_options
from figureground.render.naming import (
    FRAME_EXTENSIONS,
    IMAGE_OUTPUT_EXTENSIONS,
    check_output_extension,
    choose_output_name,
    count_stems,
    fold_file_name,
    get_video_depth_directory,
    normalize_extension,
)
from figureground.render.prompts import resolve_prompts
from figureground.render.renderer import FrameRenderer
from figureground.render.sources import detect_source_kind
from figureground.segment.options import Options


@dataclass(frozen=True)
class BatchItem:
    """One source and its output. Paths are absolute, because each worker has its own working directory.

    Attributes:
        options: The batch's options, with this source's format and depth.
        validation_error: Why the item cannot be processed, if that is detectable beforehand.
        temporary_path: Where the worker writes the output; None until the item starts.
    """

    source_path: Path
    output_path: Path
    is_image: bool
    options: Options
    validation_error: str | None = None
    temporary_path: Path | None = None

    @property
    def extension(self) -> str:
        """The output's format."""
        return str(self.options.format)

    @property
    def writes_frames(self) -> bool:
        """Whether the output is a directory of frames."""
        return not self.is_image and self.options.format in FRAME_EXTENSIONS

    def list_input_paths(self) -> list[Path]:
        """List the source, and the files and directories that the options name."""
        return [self.source_path, *(value for value in vars(self.options).values() if isinstance(value, Path))]


class BatchLayout:
    """A source directory and the output directory that mirrors it. Errors common to all items raise on construction.

    Attributes:
        prompt_paths: The JSON and mask files that the prompts were read from.
        unsupported_paths: The files that `iterate_items` has found to be neither videos nor images.
    """

    def __init__(self, source: str | os.PathLike[str], output: str | os.PathLike[str], options: Options) -> None:
        self.source_directory, self.output_directory = _resolve_directory(source, "source"), Path(output).resolve()
        if not os.fspath(output) or self.source_directory.is_relative_to(self.output_directory):
            raise FiguregroundError(f"out must not contain the source directory, got {os.fspath(output)!r}")
        self._depth_directory = None if options.depth is None else _resolve_directory(str(options.depth), "depth")
        if self._depth_directory == self.source_directory:
            raise FiguregroundError(f"depth must differ from the source directory, got {self._depth_directory}")

        self.unsupported_paths: list[Path] = []
        extension = normalize_extension(options.format or "png")
        check_output_extension(extension)
        check_annotation_options(options, extension)
        FrameRenderer(options, extension)  # Validates the rendering options.
        background = options.background
        if isinstance(background, os.PathLike) or (isinstance(background, str) and _is_background_path(background)):
            background = Path(background).resolve()
        self._video_options = replace(options, format=extension, background=background, depth=None)
        self._image_options = replace(
            self._video_options,
            format=extension if extension in IMAGE_OUTPUT_EXTENSIONS else "png",
            predictor="auto",
            **{name: getattr(Options, name) for name in ("start", "end", "fps", "live")},
        )
        # Workers get the prompts' contents. Without `prompts`, `box` stays as given, as existing records hash it.
        resolved_options, self.prompt_paths = resolve_prompts(self._video_options)
        if options.prompts is not None:
            self._video_options, self._image_options = resolved_options, resolve_prompts(self._image_options)[0]

    def iterate_items(self) -> Iterator[BatchItem]:
        """Yield every video and image, except hidden files, prompts, and the output and depth directories."""
        excluded = {self.output_directory, self._depth_directory, self.source_directory}
        return self._walk_directory(Path(), excluded | {path.resolve() for path in self.prompt_paths})

    def _walk_directory(self, relative_path: Path, excluded: set[Path | None]) -> Iterator[BatchItem]:
        directory, output_directory = self.source_directory / relative_path, self.output_directory / relative_path
        depth_directory = self._depth_directory and self._depth_directory / relative_path
        try:
            kinds = {path: detect_source_kind(path) for path in list_files(directory, None) if path not in excluded}
            with wrap_read_errors(directory):
                subdirectories = sorted(
                    path for path in directory.iterdir() if path.is_dir() and not path.name.startswith(".")
                )
            depth_paths_by_stem = _group_depth_maps(depth_directory)
        except FiguregroundError as error:
            yield BatchItem(directory, output_directory, False, self._video_options, str(error))
            return
        source_paths = [path for path, kind in kinds.items() if kind]
        self.unsupported_paths += [path for path, kind in kinds.items() if not kind]
        stem_counts = count_stems([path.stem for path in source_paths] + [path.name for path in subdirectories])
        sources_by_output_name = {fold_file_name(path.name): path for path in subdirectories}
        for path in source_paths:
            item = self._create_item(path, kinds[path] == "image", output_directory, stem_counts)
            if (first_path := sources_by_output_name.setdefault(fold_file_name(item.output_path.name), path)) != path:
                message = f"{first_path} and {path} would both be written to {item.output_path}: rename one"
                yield replace(item, validation_error=message)
            else:
                yield _assign_depth(item, depth_directory, depth_paths_by_stem) if depth_directory else item
        for path in subdirectories:
            # Symbolic links are followed, unless they form a cycle.
            if (real_path := path.resolve()) not in excluded and not real_path.is_relative_to(self.output_directory):
                yield from self._walk_directory(relative_path / path.name, excluded | {real_path})

    def _create_item(
        self, source_path: Path, is_image: bool, output_directory: Path, stem_counts: Counter[str]
    ) -> BatchItem:
        options = self._image_options if is_image else self._video_options
        item = BatchItem(source_path, output_directory, is_image, options)
        name = choose_output_name(source_path, stem_counts, None if item.writes_frames else options.format)
        return replace(item, output_path=output_directory / name)


def _group_depth_maps(directory: Path | None) -> dict[str, list[Path]]:
    return group_by_stem(list_files(directory, DEPTH_SUFFIXES)) if directory and directory.is_dir() else {}


def _assign_depth(item: BatchItem, directory: Path, paths_by_stem: dict[str, list[Path]]) -> BatchItem:
    source_path = item.source_path
    if not item.is_image:
        return replace(item, options=replace(item.options, depth=get_video_depth_directory(directory, source_path)))
    if len(paths := paths_by_stem.get(source_path.stem, [])) != 1:
        message = f"{directory} must contain 1 depth map for {source_path.name}, got {len(paths)}"
        return replace(item, validation_error=message)
    return replace(item, options=replace(item.options, depth=paths[0]))


def _resolve_directory(path: str | os.PathLike[str], parameter_name: str) -> Path:
    if not os.path.isdir(path):  # noqa: PTH112 (Path("") is the working directory)
        raise FiguregroundError(f"{parameter_name} must be a directory, got {os.fspath(path)!r}")
    return Path(path).resolve()


def _is_background_path(background: str) -> bool:
    return background not in ("blur", *ImageColor.colormap) and os.path.lexists(background)
