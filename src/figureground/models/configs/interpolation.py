"""The configuration of the interpolation network."""

from dataclasses import dataclass

from figureground.models.configs.base import NetworkConfig

INPUT_SIZE = 256
"""The width and height of the crop that the network and its guide read."""
MAP_COUNT = 5
"""The input maps: two keyframes' warped probabilities, their flows' confidences, and the guide's probability."""


@dataclass(frozen=True)
class InterpolationConfig(NetworkConfig):
    """The size of the U-Net.

    Attributes:
        widths: The channel counts at strides 4, 8, 16 and 32.
    """

    widths: tuple[int, int, int, int] = (24, 32, 48, 64)

    def __post_init__(self) -> None:
        if min(self.widths) < 1:
            raise ValueError(f"widths must be at least 1, got {self.widths}")
