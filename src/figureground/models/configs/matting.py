"""The configuration of the matting network."""

from dataclasses import dataclass

from figureground.models.configs.base import NetworkConfig

SIZE_MULTIPLE = 16
"""The network's input height and width are multiples of this."""


@dataclass(frozen=True)
class MattingConfig(NetworkConfig):
    """The size of the U-Net.

    Attributes:
        widths: The channel counts at strides 2, 4, 8 and 16.
    """

    widths: tuple[int, int, int, int] = (16, 32, 48, 64)

    def __post_init__(self) -> None:
        if min(self.widths) < 1:
            raise ValueError(f"widths must be at least 1, got {self.widths}")
