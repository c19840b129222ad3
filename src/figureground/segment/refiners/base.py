"""The refiner interface."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Protocol

from figureground.structures import Frame, Instance


class Refiner(Protocol):
    """Improves probability maps. Thread-safe."""

    def refine_instances(self, frame: Frame, instances: Sequence[Instance]) -> list[Instance]:
        """Return the instances of an opaque `frame` in the same order and with the same ids."""


def apply_refiners(
    refiners: Iterable[Refiner], frame: Frame, instances: Sequence[Instance], use_depth: bool
) -> tuple[Instance, ...]:
    """Apply `refiners` in order. Unless `use_depth` is set, they do not receive the frame's depth map."""
    if not use_depth:
        frame = replace(frame, depth=None)
    for refiner in refiners:
        instances = refiner.refine_instances(frame, instances)
    return tuple(instances)
