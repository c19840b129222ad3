"""The server's resource limits. The CLI imports this module for `--help`, so it must import quickly."""

import math
from dataclasses import dataclass

from figureground.errors import FiguregroundError


class StorageFullError(FiguregroundError):
    """New work would exceed `Limits.max_storage`, or fill the disk."""


@dataclass(frozen=True, kw_only=True)
class Limits:
    """The limits of a server.

    Attributes:
        max_upload: The maximum request size, in megabytes.
        max_queue: The maximum number of uploading, queued or running jobs and, separately, of image requests.
        max_storage: The disk quota of all jobs, in megabytes. When it is reached, new work is refused.
        keep: The retention time of a job and its files after its result was downloaded, in minutes.
    """

    max_upload: float = 1024
    max_queue: int = 8
    max_storage: float = 20480
    keep: float = 60

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not 0 < value < math.inf:
                raise FiguregroundError(f"{name.replace('_', '-')} must be positive and finite, got {value}")
