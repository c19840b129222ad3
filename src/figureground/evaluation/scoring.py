"""Scores a stream of predictions, sample by sample, in a thread pool."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from PIL import Image

from figureground.concurrency import get_cpu_count, map_ordered, open_thread_pool
from figureground.datasets.masks import convert_mask_to_uint8
from figureground.errors import FiguregroundError
from figureground.evaluation.jf import compute_boundary_f, compute_jaccard
from figureground.evaluation.matting import compute_matting_metrics, read_target_matte
from figureground.evaluation.protocols import EvaluationProtocol, EvaluationSample
from figureground.media.labels import read_label_image

WORST_SAMPLE_COUNT = 12
_MAX_WORKER_COUNT = 8
"""With more threads, the Python code between array operations is the bottleneck."""


@dataclass(frozen=True)
class SamplePrediction:
    """A method's prediction for one sample.

    Attributes:
        read_map: Returns the (h, w) uint8 probability map or, if the sample has `instance_ids`, label map. It runs on a
            worker thread, so files decode in parallel.
        threshold: The probability in 0…1 above which a pixel is foreground.
        predictor: "static" or "motion", if a model reports which one it used.
    """

    sample: EvaluationSample
    read_map: Callable[[], np.ndarray]
    threshold: float = 0.5
    predictor: str | None = None


@dataclass(frozen=True)
class SampleScore:
    """The metrics of one sample: J and F, the saliency metrics with their curves, or the matting errors.

    In a semi-supervised protocol, `by_instance` has each object's J and F, and `metrics` has their means.
    """

    sample: EvaluationSample
    metrics: dict[str, float]
    curves: dict[str, np.ndarray] = field(default_factory=dict)
    predictor: str | None = None
    by_instance: dict[int, dict[str, float]] = field(default_factory=dict)

    @property
    def primary_metric(self) -> tuple[str, float]:
        """The name and value of the metric that ranks samples: J, S or MAD."""
        name = next(name for name in ("J", "S", "MAD") if name in self.metrics)
        return name, self.metrics[name]

    @property
    def quality(self) -> float:
        """The primary metric, negated if it is an error."""
        name, value = self.primary_metric
        return -value if name == "MAD" else value


@dataclass(frozen=True)
class MethodScores:
    """The sample scores of one method.

    Attributes:
        by_item: The scores of each sequence or image, by name.
        worst_samples: The lowest scores in ascending order, at most one per sequence, each with its (H, W) uint8 map.
    """

    by_item: dict[str, list[SampleScore]]
    worst_samples: list[tuple[SampleScore, np.ndarray]] = field(default_factory=list)


def score_predictions(
    predictions: Iterable[SamplePrediction], protocol: EvaluationProtocol, on_scored: Callable[[], None] = lambda: None
) -> MethodScores:
    """Score `predictions` with a bounded number of maps in memory. `on_scored` is called after each sample."""
    scores_by_item: dict[str, list[SampleScore]] = {}
    worst_by_item: dict[str, tuple[SampleScore, np.ndarray]] = {}
    for score, probability_map in _score_in_parallel(predictions, protocol):
        name = score.sample.item_name
        scores_by_item.setdefault(name, []).append(score)
        if name not in worst_by_item or score.quality < worst_by_item[name][0].quality:
            worst_by_item[name] = score, probability_map
        if len(worst_by_item) > WORST_SAMPLE_COUNT:
            del worst_by_item[max(worst_by_item, key=lambda name: worst_by_item[name][0].quality)]
        on_scored()
    return MethodScores(scores_by_item, sorted(worst_by_item.values(), key=lambda entry: entry[0].quality))


def compute_oracle_scores(static_scores: MethodScores, motion_scores: MethodScores) -> MethodScores:
    """Return the scores of a perfect selector: the higher of the two predictors' scores on each frame."""
    return MethodScores(
        {
            name: [
                max(pair, key=lambda score: score.quality)
                for pair in zip(scores, motion_scores.by_item[name], strict=True)
            ]
            for name, scores in static_scores.by_item.items()
        }
    )


def resize_to_shape(image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resize a uint8 image to the height and width `shape[:2]`, with Pillow's bilinear filter."""
    if image.shape[:2] == shape[:2]:
        return image
    return np.asarray(Image.fromarray(image).resize((shape[1], shape[0]), Image.Resampling.BILINEAR))


def _score_in_parallel(
    predictions: Iterable[SamplePrediction], protocol: EvaluationProtocol
) -> Iterator[tuple[SampleScore, np.ndarray]]:
    worker_count = min(get_cpu_count(), _MAX_WORKER_COUNT)
    with open_thread_pool(worker_count) as pool:
        yield from map_ordered(pool, partial(_score_sample, protocol=protocol), predictions, 4 * worker_count)


def _score_sample(prediction: SamplePrediction, protocol: EvaluationProtocol) -> tuple[SampleScore, np.ndarray]:
    sample = prediction.sample
    if sample.instance_ids:
        return _score_instances(prediction)
    target = read_target_matte(sample.mask_path) if protocol.uses_matting_metrics else sample.read_target()
    probability_map = prediction.read_map()
    if probability_map.shape != target.shape and probability_map.shape == target.shape[::-1]:
        height, width = target.shape
        raise FiguregroundError(
            f"{sample.mask_path} is {width}x{height} but its prediction is {height}x{width}: rotate one of them"
        )
    probability_map = resize_to_shape(probability_map, target.shape)
    if protocol.uses_matting_metrics:
        return SampleScore(sample, compute_matting_metrics(probability_map, target)), probability_map
    if protocol.uses_saliency_metrics:
        from figureground.evaluation.saliency import compute_saliency_metrics

        metrics, curves = compute_saliency_metrics(probability_map, target)
        return SampleScore(sample, metrics, curves, prediction.predictor), probability_map
    mask = probability_map > int(prediction.threshold * 255)
    return SampleScore(sample, _compute_jf(mask, target), predictor=prediction.predictor), convert_mask_to_uint8(mask)


def _score_instances(prediction: SamplePrediction) -> tuple[SampleScore, np.ndarray]:
    sample = prediction.sample
    target, labels = read_label_image(sample.mask_path), prediction.read_map()
    if labels.shape != target.shape:
        raise FiguregroundError(
            f"{sample.mask_path} is {target.shape[1]}x{target.shape[0]} but its prediction is "
            f"{labels.shape[1]}x{labels.shape[0]}: label maps must have the same size"
        )
    by_instance = {key: _compute_jf(labels == key, target == key) for key in sample.instance_ids}
    metrics = {name: float(np.mean([row[name] for row in by_instance.values()])) for name in "JF"}
    return SampleScore(sample, metrics, by_instance=by_instance), convert_mask_to_uint8(labels > 0)


def _compute_jf(mask: np.ndarray, target: np.ndarray) -> dict[str, float]:
    return {"J": compute_jaccard(mask, target), "F": compute_boundary_f(mask, target)}
