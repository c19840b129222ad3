"""The binary mask, the overlay and the panel of intermediate maps."""

import colorsys
from collections.abc import Mapping

import cv2
import numpy as np

from figureground.motion.visualization import visualize_flow
from figureground.structures import Prediction

_FIRST_HUE = 1 - 160 / 255 / 6  # The hue of (255, 0, 160).
_HUE_STEP = 0.618034  # The golden ratio keeps any number of consecutive hues apart.
_TILE_SIZE = 480  # pixels along the longer side


def binarize_alpha(alpha: np.ndarray) -> np.ndarray:
    """Return (H, W) uint8: 255 where `alpha` is 128 or more, and 0 elsewhere."""
    return cv2.threshold(alpha, 127, 255, cv2.THRESH_BINARY)[1]


def get_instance_color(instance_id: int) -> tuple[int, int, int]:
    """Return the sRGB color that marks an instance in overlays."""
    red, green, blue = colorsys.hsv_to_rgb((_FIRST_HUE + (instance_id - 1) * _HUE_STEP) % 1, 1, 255)
    return round(red), round(green), round(blue)


def get_instance_alphas(prediction: Prediction) -> dict[int, np.ndarray]:
    """Map each instance's id to its (H, W) uint8 alpha matte."""
    return {
        instance.instance_id: alpha for instance, alpha in zip(prediction.instances, prediction.alphas, strict=True)
    }


def draw_overlay(rgb: np.ndarray, alphas: Mapping[int, np.ndarray]) -> np.ndarray:
    """Return a copy of `rgb` with each instance tinted and outlined. `alphas` maps its id to its uint8 matte."""
    overlay, line_width = rgb.copy(), max(round(max(rgb.shape[:2]) / 640), 1)
    for instance_id, alpha in alphas.items():
        mask, color = binarize_alpha(alpha), get_instance_color(instance_id)
        cv2.copyTo(cv2.transform(rgb, np.column_stack([0.6 * np.eye(3), 0.4 * np.array(color)])), mask, overlay)
        contours, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(overlay, contours, -1, color, line_width)
    return overlay


def draw_sources_panel(prediction: Prediction) -> np.ndarray:
    """Return an RGB grid: the frame, depth and flow above both predictions and the selected result."""
    alpha, diagnostics = prediction.alpha_uint8, prediction.diagnostics
    height, width = alpha.shape
    size = [max(round(length * _TILE_SIZE / max(height, width) / 2) * 2, 64) for length in (width, height)]
    sources, rgb = diagnostics.sources, cv2.resize(prediction.frame.rgb, size, interpolation=cv2.INTER_AREA)
    flow_image = None if sources.flow is None else visualize_flow(sources.flow)
    result_label = f"{diagnostics.predictor}, score {diagnostics.score:.2f}"
    overlay = draw_overlay(
        rgb, {key: cv2.resize(matte, size) for key, matte in get_instance_alphas(prediction).items()}
    )
    rows: list[dict[str, np.ndarray | None]] = [
        {"RGB": rgb, "depth": sources.depth, "flow": flow_image},
        {"static": sources.static, "motion": sources.motion, result_label: overlay},
    ]
    return np.vstack([np.hstack([_draw_tile(label, image, size) for label, image in row.items()]) for row in rows])


def _draw_tile(label: str, image: np.ndarray | None, size: list[int]) -> np.ndarray:
    """Resize an RGB uint8 image or a float32 map in [0, 1] to `size`, (width, height), and label it."""
    if image is None:
        label, image = f"{label}: none", np.full((1, 1), 0.2, np.float32)
    if image.ndim == 2:
        image = cv2.cvtColor(cv2.convertScaleAbs(image, alpha=255), cv2.COLOR_GRAY2RGB)
    tile = cv2.resize(image, size)
    (text_width, _), _ = cv2.getTextSize(label, cv2.FONT_HERSHEY_SIMPLEX, 0.5, 1)
    tile[:22, : text_width + 12] = tile[:22, : text_width + 12] / 4
    return cv2.putText(tile, label, (6, 16), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255), 1, cv2.LINE_AA)
