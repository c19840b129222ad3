"""The public view of one prediction."""

import io
import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import Image

from figureground.errors import FiguregroundError, wrap_write_errors
from figureground.filesystem import write_bytes_atomically
from figureground.ops.image_ops import CPU_IMAGE_OPS, ImageOps
from figureground.render.naming import normalize_extension
from figureground.render.outputs import encode_output, render_pixels
from figureground.render.records import (
    InstanceResult,
    create_record,
    find_bounding_box,
    get_lowest_confidence,
    list_instance_results,
)
from figureground.render.streams import choose_stream_extension
from figureground.render.validation import ProtectedInputs, check_output_file
from figureground.run_warnings import RunWarning
from figureground.segment.options import BackgroundOption, ImageOptions, MarginOption, RenderMode, SizeOption
from figureground.structures import Prediction

_PREVIEW_LENGTH = 640  # pixels
_CHECKER_LENGTH = 10  # pixels


class Result:
    """The segmentation of one image or video frame. Its maps have the frame's display size.

    Attributes:
        index: The frame's index in the source, from 0.
        time: Seconds from the start of the source; None if it has no timestamps.
        name: The stem of the frame's file, if the file holds only this frame.
        rgb: (H, W, 3) uint8 sRGB, in display orientation.
        soft: (H, W) uint8 alpha matte of all instances; 128 and above is foreground.
        predictor: The predictor that was used: "static" or "motion".
        score: The selector's score in [0, 1], where 0.5 and above selects motion; 0 for an image.
        sources: The low-resolution intermediate maps: depth, flow and both predictions.
        warnings: The image's warnings. A video's results share one list, which is complete when iteration ends.
        frame: The input frame with its metadata.
        prediction: The segmenter's output.
    """

    def __init__(
        self, prediction: Prediction, image_ops: ImageOps = CPU_IMAGE_OPS, warnings: Sequence[RunWarning] = ()
    ) -> None:
        frame, diagnostics = prediction.frame, prediction.diagnostics
        self.prediction, self.frame, self._image_ops, self.warnings = prediction, frame, image_ops, warnings
        self.index, self.time, self.name, self.rgb = frame.index, frame.time, frame.name, frame.rgb
        self.soft, self.sources = prediction.alpha_uint8, diagnostics.sources
        self.predictor, self.score = diagnostics.predictor, float(diagnostics.score)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle without the cached maps, and without the device's `image_ops`."""
        return Result, (self.prediction, CPU_IMAGE_OPS, list(self.warnings))

    def __repr__(self) -> str:
        return f"Result(index={self.index}, time={self.time}, box={self.box}, predictor={self.predictor!r})"

    def _repr_png_(self) -> bytes:
        """Show a downscaled cutout over a checkerboard in a notebook."""
        cutout = self.cutout()
        cutout.thumbnail((_PREVIEW_LENGTH, _PREVIEW_LENGTH))
        is_dark = (np.indices((cutout.height, cutout.width)) // _CHECKER_LENGTH).sum(axis=0) % 2
        preview = Image.fromarray(np.where(is_dark, 204, 255).astype(np.uint8)).convert("RGB")
        preview.paste(cutout, mask=cutout)
        preview.save(file := io.BytesIO(), "PNG", compress_level=1)
        return file.getvalue()

    @cached_property
    def mask(self) -> np.ndarray:
        """(H, W) bool: True on any instance."""
        return self.soft >= 128

    @cached_property
    def alpha(self) -> np.ndarray:
        """(H, W) float32 alpha matte in [0, 1]."""
        return self.soft / np.float32(255)

    @property
    def box(self) -> tuple[int, int, int, int] | None:
        """The bounding box (x0, y0, x1, y1), so that `mask[y0:y1, x0:x1]` contains the subject; None if it is empty."""
        return find_bounding_box(self.mask)

    @property
    def labels(self) -> np.ndarray:
        """(H, W) uint8 instance ids; 0 on the background."""
        return self.prediction.labels

    @cached_property
    def instances(self) -> list[InstanceResult]:
        """Every instance in order of id, including those that are absent from this frame."""
        return list_instance_results(self.prediction)

    @property
    def confidence(self) -> float:
        """The estimated quality in [0, 1] of the least confident instance that is present; 0 if none is."""
        return get_lowest_confidence(self.instances)

    def cutout(
        self,
        background: BackgroundOption | None = None,
        crop: bool = False,
        *,
        size: SizeOption | None = None,
        margin: MarginOption | None = None,
        shadow: bool = False,
    ) -> Image.Image:
        """Return the subject in 8-bit sRGB: RGBA with straight alpha, or RGB over `background`.

        The original background's color is removed from the edges. `Options` describes the arguments.
        """
        options = ImageOptions(background=background, crop=crop, size=size, margin=margin, shadow=shadow)
        return Image.fromarray(render_pixels(self.prediction, options, self._image_ops))

    def record(self) -> dict[str, Any]:
        """Return JSON-serializable data, with COCO's `bbox` (x, y, width, height), `area` and `segmentation`."""
        return create_record(self.prediction)

    def save(
        self,
        path: str | os.PathLike[str] | BinaryIO,
        format: str | None = None,
        *,
        render: RenderMode = "cutout",
        background: BackgroundOption | None = None,
        crop: bool = False,
        size: SizeOption | None = None,
        margin: MarginOption | None = None,
        shadow: bool = False,
        quality: int | None = None,
        overwrite: bool = False,
    ) -> None:
        """Write the file that the `image` command writes. `Options` describes the keyword arguments.

        Args:
            path: A path, whose extension selects the format, or a binary file object, which stays open.
            format: The extension for a file object; by default that of its name, or else "png".
        """
        options = ImageOptions(
            render=render,
            background=background,
            crop=crop,
            size=size,
            margin=margin,
            shadow=shadow,
            quality=quality,
            format=format,
            overwrite=overwrite,
        )
        if not isinstance(path, str | os.PathLike):
            content = encode_output(self.prediction, options, choose_stream_extension(path, format), self._image_ops)
            with wrap_write_errors("the output stream"):
                path.write(content)
            return
        output_path = Path(path)
        extension = normalize_extension(output_path.suffix or format or "")
        if format and normalize_extension(format).replace("jpeg", "jpg") != extension.replace("jpeg", "jpg"):
            raise FiguregroundError(f"{output_path} is not a .{normalize_extension(format)}: omit format")
        inputs = [self.frame.path, self.frame.depth_path, getattr(background, "filename", background)]
        check_output_file(output_path, ProtectedInputs(inputs), overwrite)
        content = encode_output(self.prediction, options, extension, self._image_ops)
        write_bytes_atomically(output_path, content, overwrite)
