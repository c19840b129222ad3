"""Evaluation protocols: which samples of a data set are scored, and with which metrics."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from figureground.datasets.images import ImageSample, filter_by_split, list_image_samples
from figureground.datasets.masks import read_mask
from figureground.datasets.videos import VideoSequence, list_video_sequences
from figureground.errors import FiguregroundError, format_truncated_list
from figureground.media.labels import read_label_image
from figureground.structures import DepthNear, Prompt

DatasetItem = TypeVar("DatasetItem", VideoSequence, ImageSample)


@dataclass(frozen=True)
class EvaluationProtocol:
    """The scoring rules of a benchmark.

    Attributes:
        is_video: The data set consists of sequences, which have equal weight in the total.
        uses_saliency_metrics: Score probability maps with the saliency metrics.
        skips_end_frames: Exclude the first and last labeled frames of each sequence.
        averages_classes: The total is the mean of the class means.
        is_semi_supervised: Each object of a sequence's first mask is a prompt, and has equal weight in the total.
        uses_matting_metrics: Score alpha mattes with the matting errors.
    """

    name: str
    is_video: bool = True
    uses_saliency_metrics: bool = False
    skips_end_frames: bool = False
    averages_classes: bool = False
    is_semi_supervised: bool = False
    uses_matting_metrics: bool = False

    @property
    def uses_jf_metrics(self) -> bool:
        """Whether binary masks are scored, with J and F."""
        return not self.uses_saliency_metrics and not self.uses_matting_metrics


PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        EvaluationProtocol("davis16", skips_end_frames=True),
        EvaluationProtocol("davis17", skips_end_frames=True, is_semi_supervised=True),
        EvaluationProtocol("fbms"),
        EvaluationProtocol("youtube-objects", averages_classes=True),
        EvaluationProtocol("davsod", uses_saliency_metrics=True, skips_end_frames=True),
        EvaluationProtocol("saliency", is_video=False, uses_saliency_metrics=True),
        EvaluationProtocol("matting", is_video=False, uses_matting_metrics=True),
    )
}


@dataclass(frozen=True)
class EvaluationSample:
    """One scored frame or image.

    Attributes:
        item_name: The name of its sequence, or of the image.
        image_path: None if the data set has only masks.
        mask_path: The ground-truth file.
        read_target: Reads the ground truth as (H, W) bool.
        frame_index: The index in the sequence; 0 for an image.
        instance_ids: The objects to score separately, in a semi-supervised protocol.
    """

    item_name: str
    image_path: Path | None
    mask_path: Path
    read_target: Callable[[], np.ndarray]
    frame_index: int = 0
    instance_ids: tuple[int, ...] = ()


@dataclass(frozen=True)
class Benchmark:
    """A data set with a protocol. It has either `sequences` or `images`.

    Attributes:
        samples: The scored samples of each sequence or image, by name.
        unlabeled_count: The number of images that have no mask.
        has_original_masks: False if another directory overrides the data set's masks.
    """

    protocol: EvaluationProtocol
    root: Path
    samples: dict[str, list[EvaluationSample]]
    sequences: Sequence[VideoSequence] = ()
    images: Sequence[ImageSample] = ()
    unlabeled_count: int = 0
    has_original_masks: bool = True

    @property
    def sample_count(self) -> int:
        """The number of scored frames or images."""
        return sum(map(len, self.samples.values()))

    def list_input_files(self) -> list[Path]:
        """List every image, mask and depth map that is read from the data set."""
        files = [file for sequence in self.sequences for file in (*sequence.frames, *sequence.masks.values())]
        return files + [file for sample in self.images for file in (sample.image, sample.mask, sample.depth) if file]


def load_benchmark(
    root: Path,
    protocol: EvaluationProtocol,
    split: str | None = None,
    name_patterns: Sequence[str] = (),
    mask_directory: Path | None = None,
    depth_near: DepthNear = "auto",
) -> Benchmark:
    """List the samples that `protocol` scores in a data set.

    Args:
        root: The data set's directory.
        protocol: A value of `PROTOCOLS`.
        split: The default is "val", or "all" if `name_patterns` is given.
        name_patterns: Names or glob patterns of the sequences or images to score. An entry may be comma-separated.
        mask_directory: Masks that override the data set's own.
        depth_near: The polarity of the data set's depth maps.
    """
    split = split or ("all" if name_patterns else "val")
    if protocol.is_semi_supervised and (split_path := root / "ImageSets" / "2017" / f"{split}.txt").is_file():
        split = str(split_path)  # The official archive also holds the splits of 2016, which would take precedence.
    if protocol.is_video:
        sequences = _filter_by_name(list_video_sequences(root, split, mask_directory), name_patterns)
        samples = {sequence.name: _list_sequence_samples(sequence, protocol) for sequence in sequences}
        names_without_class = [sequence.name for sequence in sequences if not sequence.class_name]
        if protocol.averages_classes and names_without_class:
            raise FiguregroundError(
                "YouTube-Objects sequences must be in class directories such as cat/0001, got "
                f"{format_truncated_list(names_without_class)}: --protocol fbms gives the same metrics without classes"
            )
        return Benchmark(protocol, root, samples, sequences=sequences, has_original_masks=not mask_directory)
    images = filter_by_split(list_image_samples(root, mask_directory, depth_near), root, split)
    images = _filter_by_name(images, name_patterns)
    samples = {
        sample.name: [EvaluationSample(sample.name, sample.image, sample.mask, partial(read_mask, sample.mask))]
        for sample in images
        if sample.mask
    }
    if not samples:
        raise FiguregroundError(f"the images in {root} have no masks: pass a mask directory with --masks")
    labeled_images = [sample for sample in images if sample.mask]
    return Benchmark(
        protocol,
        root,
        samples,
        images=labeled_images,
        unlabeled_count=len(images) - len(labeled_images),
        has_original_masks=not mask_directory,
    )


def read_prompts(sequence: VideoSequence) -> list[Prompt]:
    """Return a mask prompt for each object in the first mask of `sequence`."""
    frame_index, path = next(iter(sequence.masks.items()))
    labels = read_label_image(path)
    if not labels.any():
        raise FiguregroundError(f"the first mask of {sequence.name} selects the objects, but {path} is empty")
    return [Prompt(label, frame_index, mask=labels == label) for label in np.unique(labels).tolist() if label]


def _list_sequence_samples(sequence: VideoSequence, protocol: EvaluationProtocol) -> list[EvaluationSample]:
    frame_indices = list(sequence.masks)[1:-1] if protocol.skips_end_frames else list(sequence.masks)
    if not frame_indices:
        raise FiguregroundError(
            f"--protocol {protocol.name} skips the first and last masks, so {sequence.name} must have at least 3, got "
            f"{len(sequence.masks)}: --protocol fbms scores every mask"
        )
    instance_ids = tuple(prompt.instance_id for prompt in read_prompts(sequence)) if protocol.is_semi_supervised else ()
    return [
        EvaluationSample(
            sequence.name,
            sequence.frames[index] if sequence.frames else None,
            sequence.masks[index],
            partial(sequence.read_mask, index),
            index,
            instance_ids,
        )
        for index in frame_indices
    ]


def _filter_by_name(items: list[DatasetItem], name_patterns: Sequence[str]) -> list[DatasetItem]:
    names = {item.name for item in items}
    selected_names = set() if name_patterns else names
    for entry in name_patterns:
        for pattern in [entry] if entry in names else filter(None, map(str.strip, entry.split(","))):
            matches = {pattern} & names or {name for name in names if fnmatchcase(name, pattern)}
            if not matches:
                raise FiguregroundError(
                    f'--only "{pattern}" matches no name in the split: {format_truncated_list(sorted(names))}'
                )
            selected_names |= matches
    if not selected_names:
        raise FiguregroundError(f"--only must contain a name or pattern, got {list(name_patterns)}")
    return [item for item in items if item.name in selected_names]
