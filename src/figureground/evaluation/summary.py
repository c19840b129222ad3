"""Aggregates sample scores by sequence, by class and over the data set."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from figureground.evaluation.protocols import Benchmark
from figureground.evaluation.scoring import MethodScores

Metrics = dict[str, float]

JF_METRICS = ("JF_mean", "J_mean", "J_recall", "J_decay", "F_mean", "F_recall", "F_decay")
SALIENCY_METRICS = ("S", "MAE", "F_adaptive", "F_mean", "F_max", "F_weighted", "E_adaptive", "E_mean", "E_max")
MATTING_METRICS = ("MAD", "MAD_edge", "MSE", "SAD", "gradient", "connectivity")


@dataclass(frozen=True)
class MethodSummary:
    """The aggregated metrics of one method.

    Attributes:
        total: The metrics over the data set, followed by those specific to the protocol or the options.
        by_item: The metrics of each sequence or image; in a semi-supervised protocol, of each object, as SEQUENCE_ID.
        by_class: The metrics of each class, if the protocol has classes.
        curves: The mean F, E, precision and recall at thresholds 0 to 255. Empty without saliency metrics.
    """

    name: str
    total: Metrics
    by_item: dict[str, Metrics]
    by_class: dict[str, Metrics]
    curves: dict[str, np.ndarray]
    scores: MethodScores


def summarize_scores(
    method_name: str, benchmark: Benchmark, scores: MethodScores, good_depth_names: set[str] | None = None
) -> MethodSummary:
    """Aggregate `scores` as the protocol of `benchmark` specifies.

    If `good_depth_names` is given, MAE is also reported separately for those images and for the rest.
    """
    by_class: dict[str, Metrics] = {}
    curves = {}
    if benchmark.protocol.uses_saliency_metrics:
        item_metrics, item_curves = {}, {}
        for name, item_scores in scores.by_item.items():
            item_metrics[name] = _average_by_key([score.metrics for score in item_scores])
            item_curves[name] = _average_by_key([score.curves for score in item_scores])
        by_item = {name: _summarize_saliency(item_metrics[name], item_curves[name]) for name in item_metrics}
        curves = _average_by_key(list(item_curves.values()))
        total = _summarize_saliency(_average_by_key(list(item_metrics.values())), curves)
    elif benchmark.protocol.uses_matting_metrics:
        by_item = {name: score.metrics for name, (score,) in scores.by_item.items()}
        columns = {key: [row[key] for row in by_item.values() if key in row] for key in MATTING_METRICS}
        total = {key: float(np.mean(values)) for key, values in columns.items() if values}
    else:
        by_item = {}
        for name, item_scores in scores.by_item.items():
            for label in item_scores[0].by_instance:
                by_item[f"{name}_{label}"] = _summarize_jf([score.by_instance[label] for score in item_scores])
            if not benchmark.protocol.is_semi_supervised:
                by_item[name] = _summarize_jf([score.metrics for score in item_scores])
        total = _average_by_key(list(by_item.values()))
    if benchmark.protocol.averages_classes:
        for class_name in sorted({sequence.class_name for sequence in benchmark.sequences if sequence.class_name}):
            by_class[class_name] = _average_by_key(
                [by_item[sequence.name] for sequence in benchmark.sequences if sequence.class_name == class_name]
            )
        class_mean = _average_by_key(list(by_class.values()))
        total = class_mean | {"J_mean_by_class": class_mean["J_mean"], "J_mean_by_video": total["J_mean"]}
    if good_depth_names is not None:
        for key, names in (("MAE_good_depth", good_depth_names), ("MAE_poor_depth", by_item.keys() - good_depth_names)):
            if names:
                total[key] = float(np.mean([by_item[name]["MAE"] for name in sorted(names)]))
        total["good_depth_share"] = len(good_depth_names) / len(by_item)
    predictors = [score.predictor for item_scores in scores.by_item.values() for score in item_scores]
    if benchmark.protocol.is_video and all(predictors):
        total["motion_share"] = predictors.count("motion") / len(predictors)
    return MethodSummary(method_name, total, by_item, by_class, curves, scores)


def find_good_depth_images(depth_only_scores: MethodScores, rgb_only_scores: MethodScores) -> set[str]:
    """Return the names of the images whose depth-only MAE is below their RGB-only MAE, as in DRLF's Table I."""
    return {
        name
        for name, (score,) in depth_only_scores.by_item.items()
        if score.metrics["MAE"] < rgb_only_scores.by_item[name][0].metrics["MAE"]
    }


def compute_decay(values: np.ndarray) -> float:
    """Return the mean of the first quarter of `values` minus that of the last, with the DAVIS toolkits' bin edges."""
    first_end, last_start = ((quarter * (len(values) - 1) + 2) // 4 for quarter in (1, 3))
    return float(values[: first_end + 1].mean() - values[last_start:].mean())


def _average_by_key(rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
    return {key: sum(row[key] for row in rows) / len(rows) for key in rows[0]}


def _summarize_jf(rows: list[Metrics]) -> Metrics:
    metrics = {}
    for name in "JF":
        values = np.array([row[name] for row in rows])
        metrics[f"{name}_mean"] = float(values.mean())
        metrics[f"{name}_recall"] = float((values > 0.5).mean())
        metrics[f"{name}_decay"] = compute_decay(values)
    return {"JF_mean": (metrics["J_mean"] + metrics["F_mean"]) / 2} | metrics


def _summarize_saliency(scalar_metrics: Metrics, curves: dict[str, np.ndarray]) -> Metrics:
    metrics = dict(scalar_metrics)
    for name in "FE":
        metrics |= {f"{name}_mean": float(curves[name].mean()), f"{name}_max": float(curves[name].max())}
    return {key: metrics[key] for key in SALIENCY_METRICS}
