"""Draws a report's figures: the metric curves, and a contact sheet of the lowest-scoring samples."""

import io
import math

import cv2
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from figureground.datasets.masks import MASK_THRESHOLD, convert_mask_to_uint8
from figureground.errors import escape_control_characters
from figureground.evaluation.protocols import EvaluationSample
from figureground.evaluation.report import Report
from figureground.evaluation.scoring import resize_to_shape
from figureground.media.images.reader import read_image

_CONTACT_SHEET_COLUMN_COUNT = 4
_TILE_SIZE = 480
# From the Okabe-Ito palette, which is color-blind safe.
_OVERLAY_COLORS = {"true positive": (0, 158, 115), "false positive": (230, 159, 0), "false negative": (204, 121, 167)}


def draw_curves(report: Report, extension: str) -> bytes:
    """Plot each method's precision-recall and F-measure curves, in the file format of `extension`."""
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    precision_recall_axes, f_measure_axes = figure.subplots(1, 2)
    for method in report.methods:
        precision_recall_axes.plot(method.curves["recall"], method.curves["precision"])
        f_measure_axes.plot(method.curves["F"])
    precision_recall_axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1))
    f_measure_axes.set(xlabel="Threshold", ylabel="F-measure", xlim=(0, 255), ylim=(0, 1))
    for axes in (precision_recall_axes, f_measure_axes):
        axes.grid(alpha=0.3)
    legend = precision_recall_axes.legend(
        precision_recall_axes.lines,
        [escape_control_characters(method.name) for method in report.methods],
        loc="lower left",
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    return _encode_figure(figure, extension)


def draw_contact_sheet(report: Report, extension: str) -> bytes:
    """Draw each method's lowest-scoring samples, with true positives, false positives and false negatives tinted."""
    methods = [method for method in report.methods if method.scores.worst_samples]
    row_count = math.ceil(len(methods[0].scores.worst_samples) / _CONTACT_SHEET_COLUMN_COUNT)
    figure = Figure(
        figsize=(3.2 * _CONTACT_SHEET_COLUMN_COUNT, (2.3 * row_count + 0.4) * len(methods) + 0.4), layout="constrained"
    )
    for panel, method in zip(figure.subfigures(len(methods), squeeze=False).flat, methods, strict=True):
        panel.suptitle(escape_control_characters(method.name), parse_math=False, fontweight="bold")
        for index, (score, probability_map) in enumerate(method.scores.worst_samples):
            axes = panel.add_subplot(row_count, _CONTACT_SHEET_COLUMN_COUNT, index + 1)
            axes.imshow(_draw_tile(score.sample, probability_map))
            frame_label = f" {score.sample.mask_path.stem}" if report.benchmark.protocol.is_video else ""
            metric_name, value = score.primary_metric
            axes.set_title(
                f"{escape_control_characters(score.sample.item_name + frame_label)}: {metric_name} {value:.3f}",
                size=9,
                parse_math=False,
            )
            axes.set_axis_off()
    legend_handles = [Patch(color=f"#{bytes(color).hex()}", label=label) for label, color in _OVERLAY_COLORS.items()]
    figure.legend(handles=legend_handles, loc="outside lower center", ncols=len(legend_handles), frameon=False)
    return _encode_figure(figure, extension)


def _draw_tile(sample: EvaluationSample, probability_map: np.ndarray) -> np.ndarray:
    mask = probability_map >= MASK_THRESHOLD
    target = resize_to_shape(convert_mask_to_uint8(sample.read_target()), mask.shape) >= MASK_THRESHOLD
    gray = (
        cv2.cvtColor(read_image(sample.image_path).rgb, cv2.COLOR_RGB2GRAY)
        if sample.image_path
        else np.zeros_like(probability_map)
    )
    tile = cv2.cvtColor(resize_to_shape(gray, probability_map.shape), cv2.COLOR_GRAY2RGB)
    for region, color in zip((mask & target, mask & ~target, target & ~mask), _OVERLAY_COLORS.values(), strict=True):
        tile[region] = 0.3 * tile[region] + 0.7 * np.array(color)
    return resize_to_shape(
        tile, tuple(math.ceil(size * _TILE_SIZE / max(probability_map.shape)) for size in probability_map.shape)
    )


def _encode_figure(figure: Figure, extension: str) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=extension.lstrip(".").lower(), dpi=130)
    return buffer.getvalue()
