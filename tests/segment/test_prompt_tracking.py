"""Prompted tracking, with a stand-in for SAM that identifies an instance by its color."""

import itertools
import weakref
from dataclasses import replace

import cv2
import numpy as np
import pytest

from figureground import FiguregroundError, Prompt
from figureground.api import Model
from figureground.evaluation.jf import compute_jaccard
from figureground.ops.resize import crop_and_resize
from figureground.run_warnings import collect_warnings
from figureground.segment.outline_matting import BinaryMatting
from figureground.segment.prompted.instances import create_mask_instance, render_mask, resample_instance
from figureground.segment.prompted.memory import KEYFRAME_INTERVAL, MemoryPropagator
from figureground.segment.prompted.refinement import RefinedPromptPredictor
from figureground.segment.prompted.sam import Candidate, Encoding, Memory
from figureground.segment.trackers import prompted
from figureground.structures import Box, Instance

RED, BLUE = (230, 30, 30), (30, 30, 230)
BACKGROUND = cv2.resize(
    np.random.default_rng(0).integers((20, 120, 20), (90, 200, 90), (12, 20, 3), np.uint8), (320, 180)
)


class ColorSam:
    def __init__(self):
        self.rois = []

    def encode_region(self, rgb, roi):
        self.rois.append(roi)
        return Encoding(roi, {"rgb": crop_and_resize(roi, rgb, 128)})

    def encode_memory(self, encoding, instance, pointer=None):
        return Memory(
            np.median(encoding.features["rgb"][resample_instance(instance, encoding.roi, 128) > 0.5], 0), None
        )

    encode_prompt_memory = encode_memory

    def find_instance(self, encoding, prompted, recent):
        logit = (90 - np.linalg.norm(encoding.features["rgb"] - prompted.features, axis=2)).astype(np.float32) / 10
        return Candidate(encoding.roi, logit, 0.9, logit.max(), None)

    def bind_frame(self, frame):
        def predict_prompt(prompt):
            x, y = prompt.points[0] if prompt.points else prompt.negative_points[0]
            mask = (frame.rgb == frame.rgb[int(y), int(x)]).all(axis=2)
            return create_mask_instance(mask if prompt.points else prompt.mask & ~mask, prompt.instance_id)

        return predict_prompt


@pytest.fixture
def sam():
    return ColorSam()


@pytest.fixture
def model(base_model, sam):
    propagator = MemoryPropagator(sam, RefinedPromptPredictor(sam, []))
    tracker = replace(base_model.segmenter.prompt_tracker, propagator=propagator)
    return Model(replace(base_model.segmenter, prompt_tracker=tracker, prompt_matting=BinaryMatting()))


def draw_frame(red_x=None, blue_x=None, radius=25):
    rgb = BACKGROUND.copy()
    for x, y, color in ((red_x, 80, RED), (blue_x, 100, BLUE)):
        if x is not None:
            cv2.circle(rgb, (x, y), radius, color, -1)
    return rgb


def assert_tracked(results, frames, instance_id=1, color=RED, min_jaccard=0.8):
    for result, rgb in zip(results, frames, strict=True):
        assert compute_jaccard(result.labels == instance_id, (rgb == color).all(axis=2)) > min_jaccard, result.index


def test_instances_keep_ids_through_crossing_and_share_encodings(model, sam):
    frames = [draw_frame(100 + 6 * index, 220 - 6 * index) for index in range(21)]
    results = list(model.video(frames, prompts=[Prompt(7, points=[(100, 80)]), Prompt(3, points=[(220, 100)])]))
    assert_tracked(results, frames, 7, RED, 0.7)
    assert_tracked(results, frames, 3, BLUE)
    assert len(sam.rois) < 0.6 * len(frames)


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("gap_length", [1, 6])
def test_absent_instance_is_empty_and_is_found_again_elsewhere(model, live, gap_length):
    frames = [draw_frame(50, 160)] * 5 + [255 - draw_frame() // 8] * gap_length + [draw_frame(270, 160)] * 6
    results = list(model.video(frames, prompts=[Prompt(points=[(50, 80)])], live=live))
    stop_index = 5 + gap_length
    assert_tracked(results[:stop_index], frames[:stop_index])
    start_index = stop_index + live * (KEYFRAME_INTERVAL - 1)  # A live source is searched only on keyframes.
    assert_tracked(results[start_index:], frames[start_index:])
    assert [instance.confidence for instance in results[5].prediction.instances] == [0]


def test_small_instance_is_tracked_in_a_crop(model, sam):
    frames = [draw_frame(100 + 2 * index, radius=5) for index in range(9)]
    assert_tracked(model.video(frames, prompts=[Prompt(points=[(100, 80)])]), frames, min_jaccard=0.7)
    assert sam.rois[-1].width < 100


def test_late_prompts_track_backward_across_chunks(model, monkeypatch):
    monkeypatch.setattr(prompted, "MAX_REVERSAL_FRAME_COUNT", 3)
    frames = [draw_frame(50 + 5 * index, 270 - 5 * index) for index in range(12)]
    prompts = [Prompt(1, 11, points=[(105, 80)]), Prompt(2, time=0.25, points=[(240, 100)])]
    results = list(model.video(frames, prompts=prompts))
    assert_tracked(results, frames, 1, RED)
    assert_tracked(results, frames, 2, BLUE)


def test_single_use_source_is_empty_before_late_prompt(model):
    with collect_warnings() as warnings:
        results = list(model.video((draw_frame(50) for _ in range(8)), prompts=[Prompt(1, 5, points=[(50, 80)])]))
    assert [result.mask.any() for result in results] == [False] * 5 + [True] * 3
    assert "no_backward_tracking" in [warning.code for warning in warnings]


def test_later_prompt_corrects_instance_from_its_frame(model):
    frames = [draw_frame(50, 250)] * 12
    results = list(model.video(frames, prompts=[Prompt(points=[(50, 80)]), Prompt(1, 6, points=[(250, 100)])]))
    assert_tracked(results[:6], frames[:6], color=RED)
    assert_tracked(results[6:], frames[6:], color=BLUE)


def test_prompt_without_time_applies_to_first_frame_after_start(model):
    frames = [draw_frame(50 + 20 * index) for index in range(6)]
    assert_tracked(model.video(frames, point=(110, 80), start=0.1), frames[3:])


@pytest.mark.parametrize(
    ("prompt", "message"),
    [
        (Prompt(frame_index=9, points=[(1, 1)]), "no frame 9"),
        (Prompt(time=3, points=[(1, 1)]), "no frame at 3 s"),
        (Prompt(frame_index=1, points=[(1, 1)]), "before the first frame"),
        (Prompt(frame_index=3, points=[(400, 1)]), "point 400,1 is outside"),
        (Prompt(frame_index=3, mask=np.ones((5, 6))), "6x5 prompt mask"),
    ],
)
def test_prompt_outside_video_raises_before_any_encoding(model, sam, prompt, message):
    with pytest.raises(FiguregroundError, match=message):
        next(model.video([draw_frame(50)] * 5, prompts=[Prompt(2, 2, points=[(50, 80)]), prompt], start=0.08))
    assert not sam.rois


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"instance_id": 0, "points": [(1, 1)]},
        {"frame_index": 1.5, "points": [(1, 1)]},
        {"frame_index": 1, "time": 1, "points": [(1, 1)]},
        {"time": -1, "points": [(1, 1)]},
        {"points": (1, 1)},
        {"points": [(1, float("nan"))]},
        {"box": (5, 5, 5, 9)},
        {"box": "1,2,3,4"},
        {"mask": np.zeros((4, 4))},
        {"mask": np.ones((4, 4, 3))},
    ],
)
def test_malformed_prompt_raises(fields):
    with pytest.raises(FiguregroundError, match="prompt"):
        Prompt(**fields)


def test_memory_does_not_grow_with_frame_count(model, sam):
    live_objects, encode_memory = weakref.WeakValueDictionary(), sam.encode_memory

    def record_memory(*arguments):
        memory = encode_memory(*arguments)
        live_objects[id(memory.features)] = memory.features
        return memory

    sam.encode_memory = record_memory
    results = model.video((draw_frame(50) for _ in itertools.count()), prompts=[Prompt(points=[(50, 80)])])
    for result in itertools.islice(results, 48):
        live_objects[id(result.rgb)] = result.rgb
    assert len(live_objects) < 20


class ConstantRefiner:
    def __init__(self, box):
        self.mask = np.zeros(BACKGROUND.shape[:2], np.float32)
        box.crop(self.mask)[:] = 1

    def refine_instances(self, frame, instances):
        return [Instance.from_full_frame(self.mask, frame.rgb.shape)]


@pytest.mark.parametrize(
    ("refined_box", "expected_box"),
    [(Box(30, 55, 76, 106), Box(30, 55, 76, 106)), (Box(200, 55, 250, 106), Box(25, 55, 76, 106))],
)
def test_depth_refiner_adjusts_prompted_instance_but_cannot_replace_it(model, refined_box, expected_box):
    tracker = replace(model.segmenter.prompt_tracker, depth_refiner=ConstantRefiner(refined_box))
    mask = render_mask(Instance(Box(25, 55, 76, 106), np.ones((1, 1), np.float32)), BACKGROUND.shape)
    model = Model(replace(model.segmenter, prompt_tracker=tracker))
    (result,) = model.video([draw_frame(50)], [BACKGROUND[..., 0]], prompts=[Prompt(mask=mask)])
    assert result.box == expected_box
