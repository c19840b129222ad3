"""The interfaces of prompted segmentation, and the merging of prompts."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Protocol

from figureground.segment.scheduling import Scheduler
from figureground.structures import Frame, Instance, Prompt

PromptFunction = Callable[[Prompt], Instance]
"""Segments a prompt that has a box, a positive point or a mask, in the frame to which the function is bound."""

PromptedFrame = tuple[Frame, Sequence[Prompt]]
"""A frame with its prompts, at most one per instance."""

PropagatedFrame = tuple[Frame, dict[int, Instance]]
"""A frame with the instances that are present in it, by id."""


class PromptPredictor(Protocol):
    """Segments prompts in single frames. Thread-safe."""

    def bind_frame(self, frame: Frame) -> PromptFunction:
        """Return the function for an opaque `frame`. It caches the work that does not depend on the prompt."""


class Propagator(Protocol):
    """Tracks instances from their prompts through frames in either temporal order. Thread-safe."""

    def propagate_prompts(self, frames: Iterable[PromptedFrame], scheduler: Scheduler) -> Iterator[PropagatedFrame]:
        """Yield each frame in the order received, with bounded lookahead, or none if `scheduler` prefetches nothing."""


def merge_prompts(prompts: Iterable[Prompt]) -> list[Prompt]:
    """Return one prompt per instance, sorted by id. Points accumulate, and the last box and the last mask are kept."""
    merged: dict[int, Prompt] = {}
    for prompt in prompts:
        earlier = merged.get(prompt.instance_id)
        merged[prompt.instance_id] = (
            prompt
            if earlier is None
            else replace(
                earlier,
                box=prompt.box or earlier.box,
                points=(*earlier.points, *prompt.points),
                negative_points=(*earlier.negative_points, *prompt.negative_points),
                mask=earlier.mask if prompt.mask is None else prompt.mask,
            )
        )
    return [merged[instance_id] for instance_id in sorted(merged)]
