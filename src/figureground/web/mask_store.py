"""Stores a job's predictions on disk, and replays them in place of a segmenter."""

import pickle
import secrets
from collections.abc import Generator, Iterable
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np

from figureground.errors import FiguregroundError, wrap_write_errors
from figureground.media.video.source import TimeRange
from figureground.ops.image_ops import CPU_IMAGE_OPS, ImageOps
from figureground.render.result import Result
from figureground.run_warnings import WarningList
from figureground.structures import Box, Frame, InferenceSettings, IntermediateMaps, Prediction
from figureground.web.status import TimelineEntry
from figureground.web.submission import Submission

_MASK_SETTINGS = {"model", "threshold", "predictor", "box", "prompts", "fps"}
_EMPTY_MAP = np.zeros((1, 1), np.float32)


class MaskStore:
    """The predictions for one submission, by frame index. One thread adds frames while others read them.

    It has the methods of `Segmenter` that `RenderExecutor` calls. Alphas are lossless; intermediate maps are JPEG.

    Attributes:
        image_ops: Those of the segmenter that made the predictions.
        timeline: One entry per stored frame.
        warnings: Those of the segmentation.
    """

    def __init__(self, submission: Submission, directory: Path) -> None:
        self.image_ops: ImageOps = CPU_IMAGE_OPS
        self.timeline: list[TimelineEntry] = []
        self.warnings = WarningList()
        self._submission, self._path = submission, directory / f"masks-{secrets.token_hex(4)}"
        self._offsets: dict[int, int] = {}
        self._boxes: list[tuple[Fraction, Box]] = []

    def covers(self, submission: Submission) -> bool:
        """Return whether the networks would see the same input for `submission`, or a shorter part of it."""
        stored_range, time_range = _get_time_range(self._submission), _get_time_range(submission)
        return (
            _get_mask_key(submission) == _get_mask_key(self._submission)
            and stored_range.start <= time_range.start
            and time_range.end <= stored_range.end
        )

    def add_result(self, result: Result) -> None:
        """Append a frame's prediction, without its pixels."""
        prediction = result.prediction
        record = (
            tuple(replace(instance, probability=_EMPTY_MAP, image=None) for instance in prediction.instances),
            [cv2.imencode(".png", alpha)[1] for alpha in prediction.alphas],
            replace(prediction.diagnostics, sources=IntermediateMaps(_EMPTY_MAP, _EMPTY_MAP)),
            {name: _compress_map(values) for name, values in vars(result.sources).items() if values is not None},
        )
        with wrap_write_errors("the masks"), self._path.open("ab") as file:
            offset = file.tell()
            pickle.dump(record, file)
        self._offsets[result.index] = offset
        if box := Box.from_mask(result.soft):
            self._boxes.append((result.frame.source_timestamp, box))
        self.timeline.append(TimelineEntry.from_result(result))

    def read_prediction(self, frame: Frame) -> Prediction | None:
        """Return the prediction for `frame`; None if it is not stored, or the store is deleted."""
        try:
            with self._path.open("rb") as file:
                file.seek(self._offsets[frame.index])
                # Only `add_result` writes this file, in a directory that is private to the process.
                instances, encoded_alphas, diagnostics, maps = pickle.load(file)
        except (KeyError, FileNotFoundError):
            return None
        alphas = tuple(np.asarray(cv2.imdecode(alpha, cv2.IMREAD_GRAYSCALE)) for alpha in encoded_alphas)
        sources = IntermediateMaps(**{name: _decompress_map(*compressed) for name, compressed in maps.items()})
        return Prediction(frame, instances, alphas, replace(diagnostics, sources=sources))

    def find_crop_box(self, submission: Submission) -> Box | None:
        """Return the union of the subject's boxes in the time range of `submission`."""
        time_range, union = _get_time_range(submission), None
        for timestamp, box in list(self._boxes):
            if not time_range.starts_after(timestamp) and not time_range.ends_by(timestamp):
                union = box.union(union or box)
        return union

    def delete_file(self) -> None:
        """Delete the stored predictions."""
        self._path.unlink(missing_ok=True)

    def segment_image(self, frame: Frame, settings: InferenceSettings) -> Prediction:
        """Return the stored prediction for `frame`."""
        if prediction := self.read_prediction(frame):
            return prediction
        raise FiguregroundError(f"frame {frame.index} has no stored mask")

    def segment_video(
        self, frames: Iterable[Frame], settings: InferenceSettings, reader: object = None
    ) -> Generator[Prediction, None, None]:
        """Yield the stored prediction for each of `frames`."""
        for frame in frames:
            yield self.segment_image(frame, settings)


def _get_time_range(submission: Submission) -> TimeRange:
    return submission.video.time_range if submission.video else TimeRange()


def _get_mask_key(submission: Submission) -> tuple[object, ...]:
    settings, depth = submission.settings, submission.depth
    box_time = settings.box and _get_time_range(submission).start  # `box` is on the first frame that is read.
    return settings.model_dump(include=_MASK_SETTINGS), box_time, depth and (depth.digest, settings.depth_near)


def _compress_map(values: np.ndarray) -> tuple[list[np.ndarray], float, float]:
    """Encode each channel of an (h, w) or (h, w, C) float32 map as JPEG, and return them with the range of values."""
    low, high = float(values.min()), float(values.max())
    quantized = cv2.convertScaleAbs(values - low, alpha=255 / max(high - low, 1e-6))
    return [cv2.imencode(".jpg", channel)[1] for channel in cv2.split(quantized)], low, high


def _decompress_map(channels: list[np.ndarray], low: float, high: float) -> np.ndarray:
    quantized = cv2.merge([np.asarray(cv2.imdecode(channel, cv2.IMREAD_GRAYSCALE)) for channel in channels])
    return quantized * np.float32((high - low) / 255) + np.float32(low)
