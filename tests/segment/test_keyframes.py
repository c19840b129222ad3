"""The choice of keyframes, and the subject's persistence, with stand-ins for the networks."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from figureground.motion.bidirectional import FlowField
from figureground.segment.scheduling import open_scheduler
from figureground.segment.trackers.coarse import CoarseFrame
from figureground.segment.trackers.keyframes import KeyframeRefiner
from figureground.segment.trackers.live_keyframes import predict_in_background
from figureground.segment.trackers.propagation import KeyframePrediction, propagate_predictions
from figureground.segment.trackers.shots import FrameContext
from figureground.structures import Frame, Instance

SIZE = 64


def draw_square(left, probability=1.0):
    values = np.zeros((SIZE, SIZE), np.float32)
    values[24:40, max(left, 0) : max(left + 16, 0)] = probability
    return values


def create_contexts(count, speed=0, confidence=1.0):
    """Return one shot that moves right by `speed` pixels per frame. Each frame's pixels hold its index."""
    field = FlowField(np.full((SIZE, SIZE, 2), (-speed, 0), np.float32), np.full((SIZE, SIZE), confidence, np.float32))
    frames = [Frame(np.full((SIZE, SIZE, 3), index, np.uint8), index) for index in range(count)]
    return [
        FrameContext(frame, frame, frame.rgb, index, field if index else None, field if index < count - 1 else None)
        for index, frame in enumerate(frames)
    ]


def create_shot(maps, **motion):
    contexts = create_contexts(len(maps), **motion)
    return [CoarseFrame(context, None, maps[index], index % 8 == 0) for index, context in enumerate(contexts)]


class ThresholdRefiner:
    def __init__(self):
        self.frame_indices = []

    def refine_instances(self, frame, instances):
        self.frame_indices.append(frame.index)
        (instance,) = instances
        mask = instance.probability > 0.5
        return [replace(instance, probability=mask.astype(np.float32), image=frame.rgb if mask.any() else None)]


class RecordingInterpolator:
    def __init__(self, reliabilities):
        self.reliabilities, self.references = reliabilities, {}

    def resize_keyframe(self, instance):
        return instance

    def estimate_instance(self, rgb, roi, references):
        index = int(rgb[0, 0, 0])
        self.references[index] = [(int(item.image[0, 0, 0]), distance) for item, distance in references]
        return Instance(roi, references[0].instance.probability, rgb), self.reliabilities.get(index, 1.0)


def refine_frames(frames, interpolator=None, live=False):
    refiner = ThresholdRefiner()
    with open_scheduler("cpu", live) as scheduler:
        results = list(KeyframeRefiner(refiner, interpolator).refine_frames(frames, live, scheduler))
    assert [frame.context.frame.index for frame, _ in results] == [frame.context.frame.index for frame in frames]
    return [instance.probability > 0.5 for _, instance in results], sorted(refiner.frame_indices)


def test_crop_pass_runs_only_on_keyframes_and_shot_ends():
    interpolator = RecordingInterpolator({})
    _, indices = refine_frames(create_shot([draw_square(8)] * 12) + create_shot([draw_square(8)] * 2), interpolator)
    assert indices == [0, 0, 1, 8, 11]
    assert interpolator.references[3] == [(0, 3), (8, 5)]


def test_unreliable_frame_becomes_a_keyframe_for_its_neighbors():
    interpolator = RecordingInterpolator({4: 0.5})
    assert refine_frames(create_shot([draw_square(8)] * 9), interpolator)[1] == [0, 4, 8]
    assert (interpolator.references[3], interpolator.references[5]) == ([(0, 3), (4, 1)], [(4, 1), (8, 3)])


def test_subject_that_appears_between_keyframes_is_not_delayed():
    masks, _ = refine_frames(create_shot([draw_square(8, 0)] * 3 + [draw_square(8)] * 6), RecordingInterpolator({}))
    assert [mask.any() for mask in masks] == [False] * 3 + [True] * 6


@pytest.mark.parametrize(("reliability", "expected"), [(0.9, [0, 8]), (0.7, [0, 4, 8]), (0.3, [0, 3, 8])])
def test_live_keyframe_follows_or_replaces_an_unreliable_frame(reliability, expected):
    frames = create_shot([draw_square(8)] * 10)
    assert refine_frames(frames, RecordingInterpolator({3: reliability}), live=True)[1] == expected


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("interpolates", [False, True])
def test_undecided_map_does_not_replace_the_subject(live, interpolates):
    frames = create_shot([draw_square(30)] + [draw_square(0, 0.55)] * 8, speed=1)
    masks, _ = refine_frames(frames, RecordingInterpolator({}) if interpolates else None, live)
    assert np.array_equal(masks[-1], draw_square(38) > 0)


@pytest.mark.parametrize(("probability", "confidence"), [(0.95, 1.0), (0.55, 0.2)])
def test_subject_changes_if_the_map_is_sure_or_flow_loses_it(probability, confidence):
    masks, _ = refine_frames(create_shot([draw_square(30), draw_square(0, probability)], confidence=confidence))
    assert np.array_equal(masks[-1], draw_square(0) > 0)


def test_only_a_sure_map_follows_a_subject_that_has_left_the_frame():
    masks, _ = refine_frames(create_shot([draw_square(40), *[draw_square(0, 0.55)] * 5, draw_square(0)], speed=8))
    assert [mask[:, :16].any() for mask in masks] == [False] * 6 + [True]


@pytest.mark.parametrize(("confidence", "expected"), [(1.0, [0, 7, 31]), (0.1, [0, 7, 15, 23, 31, 39])])
def test_live_stages_run_more_often_if_the_background_changes(confidence, expected):
    def predict_maps(context):
        return KeyframePrediction(np.dstack([draw_square(0)] * 3), 1.0)

    with ThreadPoolExecutor(1) as pool:
        items = list(predict_in_background(create_contexts(40, 2, confidence), predict_maps, 8, pool))
    assert [context.index_in_shot for context, prediction in items if prediction] == expected
    assert np.array_equal(items[7][1].maps[:, 12:, 0], draw_square(12)[:, 12:])


def test_weights_do_not_underflow_between_distant_keyframes():
    contexts = create_contexts(60, confidence=np.exp(-4))
    items = zip(contexts, [KeyframePrediction(np.dstack([draw_square(8)] * 3), 1.0)] + [None] * 59, strict=True)
    *_, (_, prediction) = propagate_predictions(items, 0.85, 0)
    assert np.allclose(prediction.maps[..., 0], draw_square(8))


def test_moving_object_replaces_a_still_subject():
    frames = create_shot([draw_square(30), draw_square(0, 0.55)])
    frames[1].context.backward.flow[draw_square(0) > 0] = (3, 0)
    assert np.array_equal(refine_frames(frames)[0][-1], draw_square(0) > 0)
