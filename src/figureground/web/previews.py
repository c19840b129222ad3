"""Downscaled JPEG and PNG previews of a job's frames. Browsers cannot play most of the supported video formats."""

import base64
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from pydantic import BaseModel, Field

from figureground.errors import wrap_write_errors
from figureground.media.formats import IMAGE_FORMATS, VIDEO_FORMATS
from figureground.media.images.writer import encode_image
from figureground.motion.visualization import visualize_flow
from figureground.render.renderer import FrameRenderer
from figureground.render.result import Result
from figureground.structures import Box, Frame, Prediction
from figureground.web.submission import Submission

MAX_PREVIEW_COUNT = 200
IMAGE_PREVIEW_SIZE, VIDEO_PREVIEW_SIZE, _MAP_PREVIEW_SIZE = 1600, 854, 320  # The longer side, in pixels.


class MapPreviews(BaseModel):
    """One frame's intermediate maps, as data URLs. For an image source, flow and motion are null."""

    depth: str
    flow: str | None
    static: str
    motion: str | None


class Preview(MapPreviews):
    """One frame's preview images, as data URLs. For an image source, flow and motion are null."""

    before: str
    after: str
    middle: float = Field(description="The horizontal center of the subject, as a fraction of the width.")


class PreviewStore:
    """Stores evenly spaced previews. The stride doubles whenever their count exceeds `MAX_PREVIEW_COUNT`.

    Attributes:
        frame_indices: The indices of the frames that have a preview.
    """

    def __init__(self, directory: Path, submission: Submission) -> None:
        self.frame_indices: list[int] = []
        self._directory, self._stride, self._result_count = directory, 1, 0
        self._max_size = get_preview_size(submission)
        self._renderer = create_preview_renderer(submission)

    def get_path(self, index: int) -> Path:
        """Return the path of the JSON file of a frame's `Preview`."""
        return self._directory / f"preview-{index}.json"

    def add_result(self, result: Result) -> None:
        """Store a preview of `result` if its position among the results is a multiple of the stride."""
        self._result_count += 1
        if (self._result_count - 1) % self._stride:
            return
        prediction = resize_prediction(result.prediction, self._max_size)
        preview = Preview(
            before=encode_frame(prediction.frame),
            after=encode_data_url(resize_to_fit(self._renderer.render_frame(prediction), self._max_size)),
            middle=find_subject_center(prediction),
            **dict(create_map_previews(prediction)),
        )
        with wrap_write_errors("a preview"):
            self.get_path(result.index).write_text(preview.model_dump_json())
        self.frame_indices.append(result.index)
        if len(self.frame_indices) > MAX_PREVIEW_COUNT:
            evicted_indices, self.frame_indices = self.frame_indices[1::2], self.frame_indices[::2]
            self._stride *= 2
            for index in evicted_indices:
                self.get_path(index).unlink()

    def close(self) -> None:
        """Close the background video, if any, and release the background. No result can be added afterwards."""
        self._renderer.close()
        del self._renderer


def get_preview_size(submission: Submission) -> int:
    """Return the maximum length of a preview's longer side, in pixels."""
    return IMAGE_PREVIEW_SIZE if submission.is_image else VIDEO_PREVIEW_SIZE


def create_preview_renderer(submission: Submission) -> FrameRenderer:
    """Return a renderer for previews of `submission`. A data set output is shown as an overlay."""
    if submission.options.render == "labels" or submission.extension not in IMAGE_FORMATS | VIDEO_FORMATS:
        return FrameRenderer(replace(submission.options, render="overlay"), "png")
    return FrameRenderer(submission.options, submission.extension)


def resize_to_fit(pixels: np.ndarray, max_size: int, shape: tuple[int, ...] | None = None) -> np.ndarray:
    """Resize `pixels` to `shape`, (H, W), by default their own, reduced to a longer side of at most `max_size`."""
    height, width = (shape or pixels.shape)[:2]
    scale = min(max_size / max(height, width), 1)
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    if size == pixels.shape[1::-1]:
        return pixels
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if len(pixels) > size[1] else cv2.INTER_LINEAR)


def resize_frame(frame: Frame, max_size: int) -> Frame:
    """Return `frame` as 8-bit sRGB, with a longer side of at most `max_size`."""
    alpha = None if frame.alpha is None else resize_to_fit(frame.alpha, max_size)
    return replace(frame, rgb=resize_to_fit(frame.rgb, max_size), alpha=alpha, source_pixels=None)


def resize_prediction(prediction: Prediction, max_size: int) -> Prediction:
    """Return `prediction` with its frame and alphas reduced to a longer side of at most `max_size`."""
    alphas = tuple(resize_to_fit(alpha, max_size) for alpha in prediction.alphas)
    return replace(prediction, frame=resize_frame(prediction.frame, max_size), alphas=alphas)


def find_subject_center(prediction: Prediction) -> float:
    """Return the horizontal center of the mask's box as a fraction of the width; 0.5 if the mask is empty."""
    mask = prediction.alpha_uint8 >= 128
    box = Box.from_mask(mask)
    return (box.left + box.right) / 2 / mask.shape[1] if box else 0.5


def create_map_previews(prediction: Prediction) -> MapPreviews:
    """Encode the intermediate maps at the frame's aspect ratio."""
    maps = prediction.diagnostics.sources

    def encode_map(values: np.ndarray) -> str:
        pixels = visualize_flow(values) if values.ndim == 3 else cv2.convertScaleAbs(values, alpha=255)
        return encode_data_url(resize_to_fit(pixels, _MAP_PREVIEW_SIZE, prediction.frame.rgb.shape))

    return MapPreviews(
        depth=encode_map(maps.depth),
        flow=None if maps.flow is None else encode_map(maps.flow),
        static=encode_map(maps.static),
        motion=None if maps.motion is None else encode_map(maps.motion),
    )


def encode_frame(frame: Frame) -> str:
    """Return a data URL of `frame`, with its alpha channel."""
    return encode_data_url(frame.rgb if frame.alpha is None else np.dstack([frame.rgb, frame.alpha]))


def encode_data_url(pixels: np.ndarray) -> str:
    """Return a data URL of uint8 `pixels`: PNG if they are RGBA, and JPEG if they are RGB or grayscale."""
    extension = "png" if pixels.shape[2:] == (4,) else "jpeg"
    return f"data:image/{extension};base64,{base64.b64encode(encode_image(pixels, extension)).decode()}"
