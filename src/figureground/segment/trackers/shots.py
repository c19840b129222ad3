"""Groups a stream of frames into shots, connected by optical flow."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from figureground.motion.bidirectional import BidirectionalFlow, FlowField
from figureground.structures import Frame


@dataclass(frozen=True)
class FrameContext:
    """A frame with its network inputs and its position in its shot.

    Attributes:
        frame: The input frame.
        opaque_frame: `frame` with its alpha channel flattened, which is what the networks read.
        image: (S, S, 3) uint8: `opaque_frame` at the input size of the full-frame pass.
        index_in_shot: The number of frames since the last cut.
        backward: The flow to the previous frame; None on a shot's first frame.
        forward: The flow to the next frame; None on a shot's last frame, and in live mode.
    """

    frame: Frame
    opaque_frame: Frame
    image: np.ndarray
    index_in_shot: int = 0
    backward: FlowField | None = None
    forward: FlowField | None = None


def assign_shot_indices(
    items: Iterable[tuple[FrameContext, BidirectionalFlow | None]], live: bool
) -> Iterator[FrameContext]:
    """Fill in each context's `index_in_shot`, `backward` and `forward`.

    Args:
        items: Each frame, with the flow between its predecessor and itself; None at a cut.
        live: Yield each frame immediately, without `forward`. Otherwise the lookahead is one frame.
    """
    previous: FrameContext | None = None
    for current, flow in items:
        if previous and flow:
            previous = replace(previous, forward=flow.forward)
            current = replace(current, index_in_shot=previous.index_in_shot + 1, backward=flow.backward)
        if live:
            yield current
        elif previous:
            yield previous
        previous = current
    if previous and not live:
        yield previous
