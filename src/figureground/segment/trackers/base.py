"""The tracker interface."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

from figureground.segment.scheduling import Scheduler
from figureground.structures import Diagnostics, Frame, InferenceSettings, Instance


@dataclass(frozen=True)
class TrackedFrame:
    """A frame with its refined instances, before temporal smoothing and matting."""

    frame: Frame
    instances: tuple[Instance, ...]
    diagnostics: Diagnostics
    is_shot_start: bool = True


class Tracker(Protocol):
    """Finds the instances in a video. Per-video state is local to each call, so a tracker is thread-safe."""

    def track_instances(
        self, frames: Iterable[Frame], settings: InferenceSettings, scheduler: Scheduler
    ) -> Iterator[TrackedFrame]:
        """Yield one `TrackedFrame` per frame, in order, with bounded lookahead, or none if `settings.live` is set."""
