"""The operations that run at a frame's full resolution: downsampling and compositing."""

import numpy as np

from figureground.ops import composite
from figureground.ops.resize import reduce_image
from figureground.structures import Frame


class ImageOps:
    """The CPU implementation, which processes little but the subject's edge. A backend may subclass it."""

    def resize_to_square(self, rgb: np.ndarray, size: int) -> np.ndarray:
        """Resize (H, W, 3) uint8 `rgb` to (size, size, 3)."""
        return reduce_image(rgb, size, size)

    def create_cutout(self, frame: Frame, alpha: np.ndarray, bleed: bool = False) -> np.ndarray:
        """See `composite.create_cutout`."""
        return composite.create_cutout(frame, alpha, bleed)

    def composite_over(self, frame: Frame, alpha: np.ndarray, background: np.ndarray) -> np.ndarray:
        """See `composite.composite_over`."""
        return composite.composite_over(frame, alpha, background)


CPU_IMAGE_OPS = ImageOps()
