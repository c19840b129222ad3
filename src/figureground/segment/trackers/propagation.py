"""Propagates keyframe predictions to the other frames of a shot, along the optical flow."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from figureground.motion.bidirectional import FlowField
from figureground.ops.warp import warp_backward
from figureground.segment.trackers.shots import FrameContext

SCORE_EMA_DECAY = 0.7
"""The decay per keyframe of the exponential moving average (EMA) of the selector's score."""
SCORE_HYSTERESIS = 0.05
"""The reported score crosses 0.5 only when the EMA is at least this far past it."""
_MIN_WEIGHT = 1e-20
"""A weight decays no further than this, so that it cannot underflow between distant keyframes."""


class KeyframePrediction(NamedTuple):
    """The output of the three stages, on a keyframe or propagated from keyframes.

    Attributes:
        maps: (h, w, 3) float32: static probability, motion probability and estimated depth.
        score: The selector's score.
        is_keyframe: False if the maps are only propagated.
    """

    maps: np.ndarray
    score: float
    is_keyframe: bool = True


class _WeightedSum(NamedTuple):
    """A buffered frame. Each sum is (h, w, 4) float32: three weighted maps, then the total weight.

    Attributes:
        keyframe_sum: The frame's own prediction with weight 1; None unless it is a keyframe.
        past_sum: The sum over this frame and the earlier frames of its shot.
    """

    context: FrameContext
    keyframe_sum: np.ndarray | None
    past_sum: np.ndarray
    score: float


def propagate_predictions(
    items: Iterable[tuple[FrameContext, KeyframePrediction | None]], decay: float, keyframe_lookahead: int
) -> Iterator[tuple[FrameContext, KeyframePrediction]]:
    """Yield for each frame the weighted mean of its shot's keyframe predictions, warped to that frame.

    Args:
        items: Each frame, with its prediction if it is a keyframe. A shot's first frame must be a keyframe.
        decay: The factor on a prediction's weight per frame of propagation.
        keyframe_lookahead: The number of later keyframes to wait for.
    """
    buffer: list[_WeightedSum] = []
    past_sum, score_ema, score = np.zeros(0), 0.0, 0.0
    for context, prediction in items:
        keyframe_sum = np.dstack([prediction.maps, np.ones_like(prediction.maps[..., 0])]) if prediction else None
        if context.backward is None:
            assert prediction and keyframe_sum is not None
            past_sum, score_ema, score = keyframe_sum, prediction.score, prediction.score
        else:
            past_sum = _warp_and_decay(past_sum, context.backward, decay) + (
                0 if keyframe_sum is None else keyframe_sum
            )
        if prediction:
            ema_decay = SCORE_EMA_DECAY if decay else 0
            score_ema = ema_decay * score_ema + (1 - ema_decay) * prediction.score
            if not decay or (score_ema >= 0.5) == (score >= 0.5) or abs(score_ema - 0.5) >= SCORE_HYSTERESIS:
                score = score_ema
        buffer.append(_WeightedSum(context, keyframe_sum, past_sum, score))
        if context.forward is None or not keyframe_lookahead:
            ready_count = len(buffer)
        else:
            keyframe_indices = [index for index, entry in enumerate(buffer) if entry.keyframe_sum is not None]
            ready_count = (keyframe_indices[-keyframe_lookahead:] or [0])[0]
        if ready_count:
            yield from _merge_future_sums(buffer, decay)[:ready_count]
            del buffer[:ready_count]


def _merge_future_sums(buffer: list[_WeightedSum], decay: float) -> list[tuple[FrameContext, KeyframePrediction]]:
    """Add the later keyframes in `buffer` to each frame's past sum, and normalize by the total weight."""
    merged, future_sum = [], np.zeros_like(buffer[-1].past_sum)
    for context, keyframe_sum, past_sum, score in reversed(buffer):
        if context.forward:
            future_sum = _warp_and_decay(future_sum, context.forward, decay)
        total = past_sum + future_sum
        maps = total[..., :-1] / total[..., -1:]
        merged.append((context, KeyframePrediction(maps, score, keyframe_sum is not None)))
        future_sum = future_sum + (0 if keyframe_sum is None else keyframe_sum)
    return merged[::-1]


def _warp_and_decay(weighted_sum: np.ndarray, field: FlowField, decay: float) -> np.ndarray:
    warped = warp_backward(weighted_sum, field.flow)
    return warped * np.where(warped[..., -1] > _MIN_WEIGHT, decay * field.confidence, 1)[..., None]
