"""Schedules the keyframes of a live video, so that only a shot's first frame waits for the three stages."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from functools import reduce

import cv2
import numpy as np

from figureground.ops.warp import warp_backward
from figureground.segment.trackers.propagation import KeyframePrediction
from figureground.segment.trackers.shots import FrameContext

DELAY_FRACTION = 0.75
"""A keyframe's prediction is used this fraction of the keyframe interval later."""
MAX_INTERVAL_SCALE = 3
"""While nothing changes outside the subject, the keyframe interval grows by at most this factor."""
MAX_UNEXPLAINED_AREA = 0.005
"""The next keyframe is due once flow has failed on this fraction of a frame outside the subject, summed over frames."""
_SUBJECT_KERNEL = np.ones((15, 15), np.uint8)


def predict_in_background(
    contexts: Iterable[FrameContext],
    predict: Callable[[FrameContext], KeyframePrediction],
    keyframe_interval: int,
    pool: Executor,
) -> Iterator[tuple[FrameContext, KeyframePrediction | None]]:
    """Yield each frame, with the prediction that becomes available at it, if any.

    A prediction runs in `pool`, and is warped to a later frame. The delay is a number of frames, so the results do not
    depend on timing.
    """
    future: Future[KeyframePrediction] | None = None
    flows: list[np.ndarray] = []
    is_background, unexplained_area, age = np.zeros(0, bool), 0.0, 0
    for context in contexts:
        prediction, age = None, age + 1
        if context.backward is None:
            # A shot's first frame has no flow, so the second is a keyframe too.
            future, prediction, age = None, predict(context), MAX_INTERVAL_SCALE * keyframe_interval
        else:
            unexplained_area += float(np.mean(is_background & (context.backward.confidence < 0.5)))
            if future:
                flows.append(context.backward.flow)
                if len(flows) >= int(DELAY_FRACTION * keyframe_interval):
                    maps, score, _ = future.result()
                    future, prediction = None, KeyframePrediction(reduce(warp_backward, flows, maps), score)
            elif age >= keyframe_interval * (1 if unexplained_area > MAX_UNEXPLAINED_AREA else MAX_INTERVAL_SCALE):
                future, flows, unexplained_area, age = pool.submit(predict, context), [], 0.0, 0
        if prediction:
            is_background = cv2.dilate(prediction.maps[..., :2].max(2), _SUBJECT_KERNEL) < 0.5
        yield context, prediction
