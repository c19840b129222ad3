"""Matches a directory of saved predictions to the samples of a benchmark."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from figureground.datasets.images import get_sample_name
from figureground.datasets.layouts import index_files, normalize_name, parse_frame_number
from figureground.datasets.masks import read_probability_map
from figureground.datasets.videos import VideoSequence, list_sequence_files
from figureground.errors import FiguregroundError, format_truncated_list
from figureground.evaluation.protocols import Benchmark, EvaluationSample
from figureground.evaluation.scoring import SamplePrediction
from figureground.media.labels import read_label_image
from figureground.media.listing import list_files


def list_saved_predictions(benchmark: Benchmark, directory: Path, threshold: float = 0.5) -> list[SamplePrediction]:
    """Find the prediction of every sample in `directory`, without decoding it. Raise if any is missing."""
    matches: list[tuple[EvaluationSample, Path | None]] = []
    if benchmark.protocol.is_video:
        files_by_sequence = list_sequence_files(directory)
        # cat/0001 may be saved as cat_0001, and a single sequence needs no subdirectory.
        files_by_alias = {
            normalize_name(name): files for name, files in files_by_sequence.items() if name not in benchmark.samples
        }
        root_files = files_by_sequence.get("", []) if len(benchmark.sequences) == 1 else []
        for sequence in benchmark.sequences:
            files = files_by_sequence.get(sequence.name) or files_by_alias.get(normalize_name(sequence.name))
            _check_frame_numbering(sequence, files or root_files)
            matches += _match_frames(benchmark.samples[sequence.name], files or root_files)
    else:
        files_by_name = index_files(list_files(directory), get_sample_name)
        matches = [(sample, files_by_name.get(name)) for name, (sample,) in benchmark.samples.items()]
    if missing_paths := [get_prediction_path(benchmark, sample).as_posix() for sample, file in matches if not file]:
        raise FiguregroundError(
            f"{directory} is missing {len(missing_paths)} of the {len(matches)} predictions that "
            f"{benchmark.protocol.name} scores: {format_truncated_list(missing_paths)}"
        )
    read_map = read_label_image if benchmark.protocol.is_semi_supervised else read_probability_map
    return [SamplePrediction(sample, partial(read_map, file), threshold) for sample, file in matches if file]


def get_prediction_path(benchmark: Benchmark, sample: EvaluationSample) -> Path:
    """Return the path of a sample's prediction, relative to the prediction directory."""
    if benchmark.protocol.is_video:
        return Path(sample.item_name, f"{get_sample_name(sample.image_path or sample.mask_path)}.png")
    return Path(f"{sample.item_name}.png")


def _match_frames(samples: list[EvaluationSample], files: list[Path]) -> list[tuple[EvaluationSample, Path | None]]:
    """Match `files` to `samples` with one scheme for the whole sequence: frame name, mask name or frame number."""
    frame_paths = [sample.image_path or sample.mask_path for sample in samples]
    schemes: list[tuple[list[Path], Callable[[Path], str]]] = [
        (frame_paths, get_sample_name),
        ([sample.mask_path for sample in samples], get_sample_name),
        (frame_paths, lambda file: str(number if (number := parse_frame_number(file)) is not None else file.stem)),
    ]
    for reference_paths, get_key in schemes:
        keys = [get_key(path) for path in reference_paths]
        unique_keys = set(keys)
        matching_files = (file for file in files if get_key(file) in unique_keys)
        if len(unique_keys) == len(keys) and (files_by_key := index_files(matching_files, get_key)):
            return [(sample, files_by_key.get(key)) for sample, key in zip(samples, keys, strict=True)]
    return [(sample, None) for sample in samples]


def _check_frame_numbering(sequence: VideoSequence, prediction_files: list[Path]) -> None:
    """Raise if the predictions' numbers are the frames' numbers offset by one.

    If the protocol skips both end frames, each frame would otherwise be scored against its neighbor's prediction.
    """
    frame_numbers, prediction_numbers = (
        sorted(number for file in files if (number := parse_frame_number(file)) is not None)
        for files in (sequence.frames or sequence.masks.values(), prediction_files)
    )
    if len(frame_numbers) == len(prediction_numbers) > 1:
        offsets = {actual - expected for expected, actual in zip(frame_numbers, prediction_numbers, strict=True)}
        if offsets in ({1}, {-1}):
            raise FiguregroundError(
                f"the predictions in {prediction_files[0].parent} are numbered from {prediction_numbers[0]}, but the "
                f"frames of {sequence.name} from {frame_numbers[0]}: use the frames' file names"
            )
