"""Full-resolution operations on a GPU, where dense processing is faster than selecting the edge pixels."""

import threading

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from figureground.ops.composite import BLEED_RADIUS, get_padded_roi
from figureground.ops.foreground import estimate_foreground, estimate_local_colors, get_cell_size
from figureground.ops.image_ops import ImageOps
from figureground.structures import Box, Frame

DEVICE_PIXEL_COUNTS = range(500_000, 10_000_000)
"""Other areas run on the CPU: a smaller one does not repay the transfer, and a larger one could exhaust GPU memory."""
_DEVICE_SEMAPHORE = threading.Semaphore(2)  # Bounds device memory.


class TorchImageOps(ImageOps):
    """Matches `ImageOps` to within rounding. Inputs and outputs are host arrays."""

    def __init__(self, device: str) -> None:
        self.device = device

    def resize_to_square(self, rgb: np.ndarray, size: int) -> np.ndarray:
        if rgb[..., 0].size not in DEVICE_PIXEL_COUNTS or min(rgb.shape[:2]) < size:
            return super().resize_to_square(rgb, size)
        with _DEVICE_SEMAPHORE:
            row_weights, column_weights = (self._compute_area_weights(length, size) for length in rgb.shape[:2])
            return _to_numpy((row_weights @ self._to_device(rgb) @ column_weights.T).round())

    def create_cutout(self, frame: Frame, alpha: np.ndarray, bleed: bool = False) -> np.ndarray:
        if not (roi := _get_device_roi(frame, alpha)):
            return super().create_cutout(frame, alpha, bleed)
        rgba = np.zeros((*alpha.shape, 4), np.uint8)
        with _DEVICE_SEMAPHORE:
            colors, roi_alpha = self._estimate_foreground(frame, alpha, roi)
            support = F.max_pool2d(roi_alpha, 2 * BLEED_RADIUS + 1, 1, BLEED_RADIUS) if bleed else roi_alpha
            roi.crop(rgba)[:] = _to_numpy(torch.cat([colors.round() * (support > 0), roi_alpha]))
        return rgba

    def composite_over(self, frame: Frame, alpha: np.ndarray, background: np.ndarray) -> np.ndarray:
        if not (roi := _get_device_roi(frame, alpha)):
            return super().composite_over(frame, alpha, background)
        output = background.copy()
        with _DEVICE_SEMAPHORE:
            colors, roi_alpha = self._estimate_foreground(frame, alpha, roi)
            roi.crop(output)[:] = _to_numpy(self._to_device(roi.crop(background)).lerp(colors, roi_alpha / 255).round())
        return output

    def _estimate_foreground(self, frame: Frame, alpha: np.ndarray, roi: Box) -> tuple[Tensor, Tensor]:
        """Return the (3, h, w) foreground colors and the (1, h, w) alpha inside `roi`, both in [0, 255]."""
        cell_size, local_colors = get_cell_size(alpha.shape), estimate_local_colors(frame, roi.crop(alpha), roi)
        roi_alpha = self._to_device(roi.crop(alpha)[..., None])
        rows, columns = (torch.arange(length, device=self.device) // cell_size for length in roi_alpha.shape[1:])
        pixel_colors = torch.from_numpy(local_colors).to(self.device)[:, rows[:, None], columns]
        observed = self._to_device(roi.crop(frame.rgb))
        return estimate_foreground(observed, roi_alpha / 255, pixel_colors).clamp(0, 255), roi_alpha

    def _to_device(self, maps: np.ndarray) -> Tensor:
        """Copy (H, W, C) `maps` to the device, as (C, H, W) float32."""
        return torch.from_numpy(np.require(maps, requirements=["C", "W"])).to(self.device).permute(2, 0, 1).float()

    def _compute_area_weights(self, input_size: int, output_size: int) -> Tensor:
        """Return the (output_size, input_size) matrix of area interpolation along one axis."""
        boundaries = torch.linspace(0, input_size, output_size + 1, device=self.device)[:, None]
        coverage = boundaries - torch.arange(input_size, device=self.device)
        return coverage.clamp(0, 1).diff(dim=0) * (output_size / input_size)


def _get_device_roi(frame: Frame, alpha: np.ndarray) -> Box | None:
    """Return the ROI to composite on the device, or None to use the CPU."""
    roi = get_padded_roi(alpha) if frame.alpha is None and frame.rgb.dtype == np.uint8 else None
    return roi if roi and roi.width * roi.height in DEVICE_PIXEL_COUNTS else None


def _to_numpy(maps: Tensor) -> np.ndarray:
    """Copy (C, H, W) `maps` to the host, as (H, W, C) uint8."""
    return maps.byte().permute(1, 2, 0).contiguous().cpu().numpy()
