"""The repeated crop pass, with a session that segments bright pixels."""

from types import SimpleNamespace

import numpy as np
import pytest

from figureground.models.configs.msaps import MsapsConfig
from figureground.ops.image_ops import CPU_IMAGE_OPS
from figureground.ops.resize import paste_into_frame
from figureground.segment.saliency import MAX_CROP_PASSES, SaliencyPredictor
from figureground.structures import Box, Instance

FRAME_SHAPE, INPUT_SIZE = (400, 400), 128


class FakeSessions:
    backend = SimpleNamespace(image_ops=CPU_IMAGE_OPS)
    checkpoint = SimpleNamespace(metadata=SimpleNamespace(config=MsapsConfig().to_stored()))

    def __init__(self):
        self.prompts = []

    def run_graph(self, graph_name, image, hint):
        self.prompts.append(hint)
        return {"static": image[..., 0] / np.float32(255)}


def draw_box(box):
    mask = np.zeros(FRAME_SHAPE, np.float32)
    box.crop(mask)[:] = 1
    return mask


def run_crop_pass(subject_box, coarse_box):
    """Return the predicted instance, and the prompt of each pass."""
    sessions, rgb = FakeSessions(), np.dstack([draw_box(subject_box) * 255] * 3).astype(np.uint8)
    coarse = Instance(Box.from_shape(FRAME_SHAPE), draw_box(coarse_box), instance_id=7)
    return SaliencyPredictor(sessions).predict_crop(rgb, coarse, INPUT_SIZE), sessions.prompts


def test_crop_pass_recovers_subject_beyond_the_first_roi():
    subject_box = Box(150, 150, 250, 300)
    instance, prompts = run_crop_pass(subject_box, coarse_box=Box(150, 200, 250, 300))
    assert (len(prompts), instance.roi, instance.instance_id) == (2, Box(145, 140, 255, 305), 7)
    mask = paste_into_frame(instance, FRAME_SHAPE, *FRAME_SHAPE) > 0.5
    assert Box.from_mask(mask) == pytest.approx(subject_box, abs=1)
    # The second prompt is the first pass's mask, which extends to the top of the first ROI at y = 195.
    prompt_top = 140 + Box.from_mask(prompts[1][0] > 0).top * 165 / (INPUT_SIZE // 4)
    assert prompt_top == pytest.approx(195, abs=5)


@pytest.mark.parametrize("subject_box", [Box(150, 150, 250, 250), Box(0, 300, 100, 400), Box(0, 0, 400, 400)])
def test_interior_mask_or_frame_edge_causes_no_second_pass(subject_box):
    instance, prompts = run_crop_pass(subject_box, subject_box)
    assert len(prompts) == 1
    assert instance.roi.union(subject_box) == instance.roi


def test_crop_pass_stops_at_max_crop_passes():
    instance, prompts = run_crop_pass(Box(0, 0, 400, 400), coarse_box=Box(190, 190, 210, 210))
    assert (len(prompts), instance.roi) == (MAX_CROP_PASSES, Box(88, 88, 312, 312))
