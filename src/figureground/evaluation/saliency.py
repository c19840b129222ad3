"""The salient object detection metrics of one image, computed by PySODMetrics."""

import numpy as np
import py_sod_metrics as sod
from py_sod_metrics.utils import prepare_data


class _FiniteSmeasure(sod.Smeasure):
    def ssim(self, pred: np.ndarray, gt: np.ndarray) -> float:
        # A centroid in the last row or column leaves an empty block, whose NaN would propagate to the data set's mean.
        return super().ssim(pred, gt) if pred.size else 0.0


def compute_saliency_metrics(
    probability_map: np.ndarray, target: np.ndarray
) -> tuple[dict[str, float], dict[str, np.ndarray]]:
    """Score an (H, W) uint8 probability map against an (H, W) bool mask.

    Returns:
        The scalar metrics, and the curves of F, E, precision and recall at the thresholds 0 to 255.
    """
    prediction, _ = prepare_data(probability_map, target)
    s_measure, mae, e_measure, weighted_f = _FiniteSmeasure(), sod.MAE(), sod.Emeasure(), sod.WeightedFmeasure()
    f_measure = sod.FmeasureV2(
        {
            "F": sod.FmeasureHandler(with_dynamic=True, with_adaptive=True, beta=0.3),
            "precision": sod.PrecisionHandler(with_dynamic=True, with_adaptive=False),
            "recall": sod.RecallHandler(with_dynamic=True, with_adaptive=False),
        }
    )
    for metric in (s_measure, mae, e_measure, weighted_f, f_measure):
        metric.step(prediction, target, normalize=False)
    f_results, e_results = f_measure.get_results(), e_measure.get_results()["em"]
    values = {
        "S": s_measure.get_results()["sm"],
        "MAE": mae.get_results()["mae"],
        "F_adaptive": f_results["F"]["adaptive"],
        "F_weighted": weighted_f.get_results()["wfm"],
        "E_adaptive": e_results["adp"],
    }
    curves = {name: result["dynamic"] for name, result in f_results.items()} | {"E": e_results["curve"]}
    metrics = {name: float(value) for name, value in values.items()}
    return metrics, {name: curve[::-1] for name, curve in curves.items()}
