"""Validates and writes the output files of an evaluation."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from figureground.errors import FiguregroundError, format_truncated_list, wrap_write_errors
from figureground.evaluation.formats import encode_csv, encode_json, encode_latex
from figureground.evaluation.protocols import Benchmark, EvaluationProtocol
from figureground.evaluation.report import Report
from figureground.evaluation.saved_predictions import get_prediction_path
from figureground.evaluation.scoring import SamplePrediction
from figureground.filesystem import (
    atomic_write_directory,
    check_replaceable,
    check_writable_directory,
    write_bytes_atomically,
)
from figureground.media.labels import encode_label_image
from figureground.media.listing import IMAGE_SUFFIXES

_FIGURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".pdf", ".svg")


@dataclass(frozen=True)
class EvaluationOutputs:
    """The path of each report format, and the directory for a model's predictions. None disables an output."""

    json_path: Path | None = None
    csv_path: Path | None = None
    latex_path: Path | None = None
    curves_path: Path | None = None
    contact_sheet_path: Path | None = None
    prediction_directory: Path | None = None
    overwrite: bool = False

    def validate_paths(self, benchmark: Benchmark, other_inputs: Sequence[Path]) -> None:
        """Raise if an output is not writable, collides with another output, or would replace an input.

        Args:
            benchmark: The data set, whose files are inputs.
            other_inputs: Other input files and image directories.
        """
        figure_paths = (self.curves_path, self.contact_sheet_path)
        for path in figure_paths:
            if path and path.suffix.lower() not in _FIGURE_SUFFIXES:
                raise FiguregroundError(
                    f"a figure's extension must be one of {format_truncated_list(_FIGURE_SUFFIXES)}, got {path}"
                )
        output_paths = [path for path in (self.json_path, self.csv_path, self.latex_path, *figure_paths) if path]
        dataset_directories = _resolve_parents(benchmark.list_input_files())
        if self.prediction_directory:
            prediction_paths = [
                self.prediction_directory / get_prediction_path(benchmark, sample)
                for samples in benchmark.samples.values()
                for sample in samples
            ]
            if shared_directories := _resolve_parents(prediction_paths) & dataset_directories:
                raise FiguregroundError(
                    f"{min(shared_directories)} contains the data set's own files: "
                    "choose another directory for --save-predictions"
                )
            output_paths += prediction_paths
        if len({path.resolve() for path in output_paths}) < len(output_paths):
            raise FiguregroundError("two outputs have the same path: output paths must be distinct")
        for directory in _resolve_parents(output_paths):
            check_writable_directory(directory)
        input_paths = dataset_directories | {path.resolve() for path in other_inputs}
        for path in output_paths:
            check_replaceable(path, self.overwrite)
            real_path = path.resolve()
            is_image = real_path.suffix.lower() in IMAGE_SUFFIXES
            ancestors = {path.parent.resolve(), *real_path.parents} if is_image else set()
            if real_path.exists() and input_paths & {real_path, *ancestors}:
                raise FiguregroundError(f"{path} is an input, and inputs are never replaced: choose another output")

    def write_report(self, report: Report) -> None:
        """Write `report` in each format that has a path."""
        encoders = ((self.json_path, encode_json), (self.csv_path, encode_csv), (self.latex_path, encode_latex))
        for path, encode in encoders:
            if path:
                write_bytes_atomically(path, encode(report), self.overwrite)
        if self.curves_path or self.contact_sheet_path:
            from figureground.evaluation.figures import draw_contact_sheet, draw_curves  # Matplotlib imports slowly.

            for path, draw in ((self.curves_path, draw_curves), (self.contact_sheet_path, draw_contact_sheet)):
                if path:
                    write_bytes_atomically(path, draw(report, path.suffix), self.overwrite)

    def tee_predictions(
        self, predictions: Iterable[SamplePrediction], benchmark: Benchmark
    ) -> Iterator[SamplePrediction]:
        """Yield `predictions`, and save each in `prediction_directory`, if set, in the form that the protocol scores.

        The files are renamed into the directory after the last prediction, so a failed run leaves it unchanged.
        """
        with ExitStack() as stack:
            temporary_directories: dict[Path, Path] = {}
            for prediction in predictions:
                if self.prediction_directory:
                    path = self.prediction_directory / get_prediction_path(benchmark, prediction.sample)
                    if path.parent not in temporary_directories:
                        temporary_directories[path.parent] = stack.enter_context(
                            atomic_write_directory(path.parent, self.overwrite)
                        )
                    temporary_path = temporary_directories[path.parent] / path.name
                    image = prediction.read_map()
                    with wrap_write_errors(path):
                        temporary_path.write_bytes(_encode_prediction(image, benchmark.protocol))
                yield prediction


def _encode_prediction(image: np.ndarray, protocol: EvaluationProtocol) -> bytes:
    if protocol.is_semi_supervised:
        return encode_label_image(image)
    if protocol.uses_jf_metrics:
        image = cv2.threshold(image, 127, 255, cv2.THRESH_BINARY)[1]
    return cv2.imencode(".png", image)[1].tobytes()


def _resolve_parents(files: list[Path]) -> set[Path]:
    return {directory.resolve() for directory in {file.parent for file in files}}
