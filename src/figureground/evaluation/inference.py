"""Runs a model on the samples of a benchmark."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Literal

import numpy as np

from figureground.errors import FiguregroundError, format_truncated_list
from figureground.evaluation.matting import limit_image_size
from figureground.evaluation.protocols import Benchmark, read_prompts
from figureground.evaluation.scoring import SamplePrediction
from figureground.media.images.reader import read_image

if TYPE_CHECKING:
    from figureground.api import Model


@dataclass(frozen=True)
class InferenceOptions:
    """The options that an evaluation passes to a model.

    Attributes:
        use_depth: Pass the depth maps of an RGB-D data set.
    """

    predictor: Literal["auto", "static", "motion"] = "auto"
    threshold: float = 0.5
    use_depth: bool = True


def check_model_inputs(benchmark: Benchmark, options: InferenceOptions) -> None:
    """Raise if an image is missing, or if `options.use_depth` is set and only some images have a depth map."""
    if names_without_images := [name for name, samples in benchmark.samples.items() if not samples[0].image_path]:
        raise FiguregroundError(
            f"--model requires images, but {benchmark.root} has only masks for "
            f"{format_truncated_list(names_without_images)}"
        )
    names_without_depth = [sample.name for sample in benchmark.images if not sample.depth]
    if options.use_depth and 0 < len(names_without_depth) < len(benchmark.images):
        raise FiguregroundError(
            f"{benchmark.root} has no depth maps for {format_truncated_list(names_without_depth)}: "
            "add them, or pass --no-depth"
        )


def predict_samples(model: "Model", benchmark: Benchmark, options: InferenceOptions) -> Iterator[SamplePrediction]:
    """Yield the prediction for each sample. Unlabeled frames are also segmented, so flow is between adjacent frames."""
    predictor, threshold = options.predictor, options.threshold
    for sequence in benchmark.sequences:
        samples_by_index = {sample.frame_index: sample for sample in benchmark.samples[sequence.name]}
        prompts = read_prompts(sequence) if benchmark.protocol.is_semi_supervised else None
        for result in model.video(sequence.frames[0].parent, predictor=predictor, threshold=threshold, prompts=prompts):
            if (sample := samples_by_index.get(result.index)) and prompts:
                yield SamplePrediction(sample, partial(np.asarray, result.labels))
            elif sample:
                yield SamplePrediction(sample, partial(np.asarray, result.soft), predictor=result.predictor)
    for image_sample in benchmark.images:
        (sample,) = benchmark.samples[image_sample.name]
        assert image_sample.image, "check_model_inputs rejects samples without an image"
        is_scaled = benchmark.protocol.uses_matting_metrics
        result = model.image(
            limit_image_size(read_image(image_sample.image).rgb) if is_scaled else image_sample.image,
            depth=image_sample.depth if options.use_depth else None,
            depth_near=image_sample.depth_near,
            predictor=predictor,
            threshold=threshold,
        )
        yield SamplePrediction(sample, partial(np.asarray, result.soft))
