"""An animated layer of a synthetic video."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from figureground.training.augmentation import Rng, generate_smooth_noise
from figureground.training.synthesis.scenes import HEIGHT, WIDTH


@dataclass
class Layer:
    """An RGBA image that translates, rotates, scales and deforms. Lengths are in output pixels, and rates per frame."""

    rgba: np.ndarray
    center: np.ndarray
    scale: float
    is_subject: bool = False
    is_tiled: bool = False
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(2))
    rotation_rate: float = 0.0
    scale_rate: float = 0.0
    deformation: np.ndarray | None = None

    def randomize_motion(self, rng: Rng, speed: float) -> None:
        """Sample a global motion and a non-rigid deformation, both proportional to `speed`."""
        self.velocity = rng.normal(0, speed, 2) * (1, 0.4)
        self.rotation_rate, self.scale_rate = rng.normal(0, 0.002 * speed, 2)
        noise = generate_smooth_noise(rng, int(rng.integers(5, 14)), HEIGHT, WIDTH, 2)
        self.deformation = noise * rng.uniform(0.1, 0.5) * speed

    def render_rgba(self, time: float, world_coordinates: np.ndarray) -> np.ndarray:
        """Render the layer at `time`, given the (H, W, 2) world coordinates of each output pixel."""
        if self.deformation is not None:
            world_coordinates = world_coordinates + self.deformation * np.float32(3 * np.sin(time / 3))
        matrix = make_similarity_matrix(self.rotation_rate * time, 1 / (self.scale * np.exp(self.scale_rate * time)))
        offset = np.array(self.rgba.shape[1::-1]) / 2 - matrix @ (self.center + self.velocity * time)
        coordinates = cv2.transform(world_coordinates, np.column_stack([matrix, offset]))
        border = cv2.BORDER_REFLECT if self.is_tiled else cv2.BORDER_CONSTANT
        return cv2.remap(self.rgba, coordinates, None, cv2.INTER_LINEAR, borderMode=border)  # type: ignore[call-overload]


def make_similarity_matrix(angle: float, scale: float) -> np.ndarray:
    """Return the (2, 2) matrix that rotates by `angle` radians and scales by `scale`."""
    return scale * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
