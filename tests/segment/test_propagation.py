"""Propagation of keyframe predictions along a video."""

import numpy as np
import pytest

from figureground.motion.bidirectional import FlowField
from figureground.segment.trackers.propagation import KeyframePrediction, propagate_predictions
from figureground.segment.trackers.shots import FrameContext


def create_flow_field(x_offset):
    return FlowField(np.full((8, 8, 2), (x_offset, 0), np.float32), np.ones((8, 8), np.float32))


def create_shot(predictions, x_offset=0):
    items = []
    for index, prediction in enumerate(predictions):
        backward = create_flow_field(-x_offset) if index else None
        forward = create_flow_field(x_offset) if index < len(predictions) - 1 else None
        items.append((FrameContext(None, None, None, index, backward, forward), prediction))
    return items


def create_keyframe(value=0.0, score=1.0):
    return KeyframePrediction(np.full((8, 8, 3), value, np.float32), score)


def list_predictions(items, decay, keyframe_lookahead=1):
    return [prediction for _, prediction in propagate_predictions(items, decay, keyframe_lookahead)]


def test_frames_between_keyframes_get_distance_weighted_mean():
    predictions = list_predictions(create_shot([create_keyframe(0), None, None, create_keyframe(1)]), 0.5)
    assert [prediction.maps[0, 0, 0] for prediction in predictions] == pytest.approx([1 / 9, 1 / 3, 2 / 3, 8 / 9])


def test_propagation_warps_maps_by_flow():
    keyframe = create_keyframe()
    keyframe.maps[:, 2] = 1
    predictions = list_predictions(create_shot([keyframe, None, None], x_offset=2), 0.8)
    assert [prediction.maps[0, :, 0].argmax() for prediction in predictions] == [2, 4, 6]


def test_propagation_stops_at_cuts():
    items = create_shot([create_keyframe(1, 1), None]) + create_shot([create_keyframe(0, 0), None])
    assert [(maps.max(), score) for maps, score, _ in list_predictions(items, 0.8)] == [(1, 1), (1, 1), (0, 0), (0, 0)]


def test_predictor_selection_applies_hysteresis():
    scores = [0.6, 0.35, 0.6, 0.35, 0.6, 0.4, 0.1, 0.1, 0.1]
    predictions = list_predictions(create_shot([create_keyframe(score=score) for score in scores]), 0.8)
    assert [prediction.score >= 0.5 for prediction in predictions] == [True] * 6 + [False] * 3


def test_zero_decay_makes_frames_independent():
    predictions = list_predictions(create_shot([create_keyframe(1, 0.51), create_keyframe(0, 0.49)]), 0, 0)
    assert [(maps.max(), score) for maps, score, _ in predictions] == [(1, 0.51), (0, 0.49)]
