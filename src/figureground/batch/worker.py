"""The Ray actor that renders batch items."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import cv2

from figureground.api import Model
from figureground.batch.items import BatchItem
from figureground.errors import FiguregroundError, use_flag_syntax
from figureground.filesystem.atomic import KeptOutputError
from figureground.filesystem.ownership import FileStamp, compute_stamp
from figureground.run_warnings import RunWarning, collect_warnings


@dataclass(frozen=True)
class WorkerResult:
    """The result of a worker call. Errors are returned as text, because Ray adds its traceback to an exception.

    Attributes:
        stamps: The stamp of each file that was written, by name.
        has_kept_output: `error` names finished work beside the temporary path.
    """

    error: str | None = None
    warnings: tuple[RunWarning, ...] = ()
    stamps: dict[str, FileStamp] = field(default_factory=dict)
    has_kept_output: bool = False


class Worker:
    """Loads the model once, and renders one item at a time."""

    def initialize(self, load_model: Callable[[], Model], thread_count: int, shared_path: Path) -> WorkerResult:
        """Check that `shared_path` exists on this node, and load the model."""
        os.environ["OMP_NUM_THREADS"] = str(thread_count)
        cv2.setNumThreads(thread_count)
        if not shared_path.exists():
            return WorkerResult(
                f"a worker cannot access {shared_path.parent}: every node needs the same storage at the same path"
            )
        try:
            self._model = load_model()
        except FiguregroundError as error:
            return WorkerResult(str(error))
        return WorkerResult()

    def render_item(self, item: BatchItem, uses_flags: bool = False) -> WorkerResult:
        """Write the item's output at its temporary path. With `uses_flags`, messages name command-line flags."""
        temporary_path = item.temporary_path
        assert temporary_path is not None

        def name_output(message: str) -> str:
            return message.replace(str(temporary_path), str(item.output_path))

        try:
            with use_flag_syntax(uses_flags), collect_warnings() as warnings:
                # Without the trailing separator, a directory named "take.mov" would be treated as a file.
                output = f"{temporary_path}{os.sep if item.writes_frames else ''}"
                options: dict[str, Any] = vars(item.options) | {"overwrite": True}  # A crashed worker may have written.
                self._model.render(item.source_path, output, kind="image" if item.is_image else "video", **options)
            paths = sorted(temporary_path.glob("[!.]*")) if item.writes_frames else [temporary_path]
            return WorkerResult(
                warnings=tuple(replace(warning, message=name_output(warning.message)) for warning in warnings),
                stamps={path.name: compute_stamp(path) for path in paths},
            )
        except KeptOutputError as error:
            return WorkerResult(str(error), has_kept_output=True)
        except FiguregroundError as error:
            return WorkerResult(name_output(str(error)))
        except Exception as error:  # An unexpected error in one item must not abort the batch.
            return WorkerResult(f"{item.source_path} failed with {error!r}")
