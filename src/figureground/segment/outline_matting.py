"""Limited matting: none for a draft, and only along the outline in video."""

from dataclasses import dataclass

import cv2
import numpy as np

from figureground.segment.matting import Matting, restrict_to_band
from figureground.segment.prompted.instances import render_mask
from figureground.structures import Frame, Instance

OUTLINE_RADIUS_FRACTION = 1 / 600
"""How far matting may move a tracked instance's outline, as a fraction of the frame's longer side."""
CLOSE_UP_AREA_RANGE, CLOSE_UP_RADIUS_FRACTION = (0.15, 0.3), 1 / 20
"""For a close-up, that fraction grows to the second value as the mask's share of the frame crosses the range."""
_MAX_DISK_RADIUS = 8  # A larger disk is slow, and a square replaces it.


class BinaryMatting:
    """A `Matting` that only thresholds the upsampled map."""

    def estimate_alpha(self, frame: Frame, instance: Instance, threshold: float) -> np.ndarray:
        return render_mask(instance, frame.rgb.shape, threshold) * np.uint8(255)


@dataclass(frozen=True)
class OutlineMatting:
    """Applies `matting` only along the outline. Elsewhere it would drop ropes, and add parts of adjacent objects.

    With `widens_for_close_ups`, a large subject, whose hair is resolved, gets a wider band.
    """

    matting: Matting
    widens_for_close_ups: bool = False

    def estimate_alpha(self, frame: Frame, instance: Instance, threshold: float) -> np.ndarray:
        alpha = self.matting.estimate_alpha(frame, instance, threshold)
        mask = instance.roi.crop(BinaryMatting().estimate_alpha(frame, instance, threshold))
        area = cv2.countNonZero(mask) / alpha.size if self.widens_for_close_ups else 0
        fraction = np.interp(area, CLOSE_UP_AREA_RANGE, (OUTLINE_RADIUS_FRACTION, CLOSE_UP_RADIUS_FRACTION))
        radius = max(1, round(fraction * max(alpha.shape)))
        shape = cv2.MORPH_ELLIPSE if radius <= _MAX_DISK_RADIUS else cv2.MORPH_RECT
        kernel, view = cv2.getStructuringElement(shape, (2 * radius + 1,) * 2), instance.roi.crop(alpha)
        view[:] = restrict_to_band(view, mask, kernel)
        return alpha
