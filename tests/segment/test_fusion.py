"""The fusion of `best`'s automatic masks with the memory's, and its matting, with stand-ins for the networks."""

import numpy as np
import pytest

from figureground.segment.outline_matting import OutlineMatting
from figureground.segment.prompted.instances import create_mask_instance, render_mask
from figureground.segment.scheduling import open_scheduler
from figureground.segment.trackers.base import TrackedFrame
from figureground.segment.trackers.fusion import WINDOW_LENGTH, MemoryFusionTracker
from figureground.structures import Box, Frame, InferenceSettings, Instance

SHAPE = (64, 64, 3)


def draw_square(left):
    mask = np.zeros(SHAPE[:2], bool)
    mask[24:40, left : left + 16] = True
    return mask


class ScriptedTracker:
    def __init__(self, script):
        self.script = script

    def track_instances(self, frames, settings, scheduler):
        for frame, (left, confidence, *cut) in zip(frames, self.script, strict=True):
            instance = Instance(Box.from_shape(SHAPE), np.float32(draw_square(left)), frame.rgb, confidence=confidence)
            yield TrackedFrame(frame, (instance,), None, bool(cut))


class StationaryPropagator:
    def propagate_prompts(self, frames, scheduler):
        for frame, prompts in frames:
            for prompt in prompts:
                instance = create_mask_instance(prompt.mask, 1)
            yield frame, {1: instance}


def list_positions(script, live=False):
    frames = [Frame(np.zeros(SHAPE, np.uint8), index) for index in range(len(script))]
    tracker = MemoryFusionTracker(ScriptedTracker(script), StationaryPropagator())
    with open_scheduler("cpu", live) as scheduler:
        results = tracker.track_instances(frames, InferenceSettings(live=live), scheduler)
        return [Box.from_mask(render_mask(result.instances[0], SHAPE)).left for result in results]


def test_surest_mask_corrects_doubtful_frames_before_and_after_it():
    assert list_positions([(40, 0.5), (8, 0.95), (40, 0.5)]) == [8, 8, 8]


@pytest.mark.parametrize(
    ("script", "live"),
    [
        ([(8, 0.95), (40, 0.9)], False),
        ([(8, 0.45), (40, 0.1)], False),
        ([(8, 0.95), (40, 0.5, "cut")], False),
        ([(8, 0.95)] * WINDOW_LENGTH + [(40, 0.5)], False),
        ([(8, 0.95), (40, 0.5)], True),
    ],
    ids=["sure new subject", "no clear subject", "cut", "next window", "live"],
)
def test_automatic_mask_is_kept(script, live):
    assert list_positions(script, live) == [left for left, *_ in script]


class OpaqueMatting:
    def estimate_alpha(self, frame, instance, threshold):
        return np.full(frame.rgb.shape[:2], 255, np.uint8)


@pytest.mark.parametrize(("side", "widens", "expected_growth"), [(100, True, 1), (400, False, 1), (400, True, 30)])
def test_outline_matting_widens_only_for_a_close_up(side, widens, expected_growth):
    probability = np.zeros((600, 600), np.float32)
    probability[:side, :side] = 1
    frame = Frame(np.zeros((600, 600, 3), np.uint8))
    instance = Instance.from_full_frame(probability, frame.rgb.shape)
    alpha = OutlineMatting(OpaqueMatting(), widens).estimate_alpha(frame, instance, 0.5)
    assert Box.from_mask(alpha).right == side + expected_growth
