"""Prompts with the bundled models' networks."""

import numpy as np
import pytest
from skimage import data

import figureground
from figureground import FiguregroundError, Prompt
from figureground.evaluation.jf import compute_jaccard
from figureground.segment.confidence import compute_expected_iou
from figureground.segment.prompted.sam import SamPredictor
from figureground.structures import Frame

LEFT_POINT, RIGHT_POINT = (80, 135), (320, 135)


@pytest.fixture(scope="module")
def fast_model():
    return figureground.load("fast", device="cpu")


@pytest.mark.parametrize(("model_name", "expected_encoding_count"), [("base_model", 1), ("fast_model", 0)])
def test_editor_applies_clicks_with_one_encoding(
    request, draw_horses, monkeypatch, model_name, expected_encoding_count
):
    rois, encode_region = [], SamPredictor.encode_region
    monkeypatch.setattr(SamPredictor, "encode_region", lambda *values: rois.append(values[2]) or encode_region(*values))
    rgb, both_mask = draw_horses(10, 250)
    left_mask, right_mask = draw_horses(10)[1], draw_horses(250)[1]
    editor = request.getfixturevalue(model_name).segmenter.open_prompt_editor(Frame(rgb))
    labels = editor.segment_prompts([Prompt(5, points=[RIGHT_POINT]), Prompt(2, points=[LEFT_POINT])]).labels
    assert min(compute_jaccard(labels == 2, left_mask), compute_jaccard(labels == 5, right_mask)) > 0.8
    labels = editor.segment_prompts([Prompt(mask=both_mask), Prompt(negative_points=[LEFT_POINT])]).labels
    assert compute_jaccard(labels == 1, right_mask) > 0.8
    assert compute_jaccard(editor.segment_prompts([Prompt(mask=both_mask)]).labels == 1, both_mask) > 0.95
    assert len(rois) == expected_encoding_count


def test_image_rejects_prompt_on_later_frame(fast_model):
    with pytest.raises(FiguregroundError, match="frame 3"):
        fast_model.image(data.coffee(), prompts=[Prompt(frame_index=3, points=[(1, 1)])])


@pytest.mark.parametrize("model_name", [pytest.param("base_model", marks=pytest.mark.soak), "fast_model"])
def test_flash_and_cut_never_select_automatic_subject(request, draw_horses, model_name):
    shot = [draw_horses(10 + 3 * index, 250)[0] for index in range(4)]
    frames = [*shot[:2], np.full_like(shot[0], 255), shot[2], *[data.astronaut()[:288, :448]] * 2, shot[3]]
    masks = [result.mask for result in request.getfixturevalue(model_name).video(frames, point=LEFT_POINT)]
    assert compute_jaccard(masks[3], draw_horses(16)[1]) > 0.75
    assert not masks[4].any() and not masks[5].any()
    assert compute_jaccard(masks[6], draw_horses(19)[1]) > 0.75


@pytest.mark.parametrize("shape", [(1, 1), (3, 500), (301, 7)])
@pytest.mark.parametrize("model_name", [pytest.param("base_model", marks=pytest.mark.soak), "fast_model"])
def test_prompts_accept_any_frame_size(request, model_name, shape):
    frames = list(np.random.default_rng(0).integers(0, 256, (3, *shape, 3), np.uint8))
    prompts = [Prompt(1, 1, points=[(0, 0)] * 15, negative_points=[shape[::-1]]), Prompt(2, mask=np.ones(shape))]
    results = request.getfixturevalue(model_name).video(frames, prompts=prompts)
    assert [result.labels.shape for result in results] == [shape] * 3


def test_confidence_is_high_for_clear_subject_and_zero_for_empty_mask(fast_model, draw_horses):
    assert fast_model.image(draw_horses(140)[0]).prediction.confidence > 0.7
    assert fast_model.image(np.zeros((64, 64, 3), np.uint8)).prediction.confidence == 0


def test_expected_iou_falls_with_uncertain_region():
    assert compute_expected_iou(np.array([[1, 1, 0, 0]], np.float32)) == 1
    assert compute_expected_iou(np.array([[1, 0.75, 0.5, 0]], np.float32)) == pytest.approx(1.75 / 2.5)


@pytest.mark.soak
def test_loose_box_and_click_on_flat_background_select_object(base_model, draw_horses):
    rgb, target = draw_horses(140)
    assert compute_jaccard(base_model.image(rgb, box=(110, 60, 320, 240)).mask, target) > 0.8
    target = np.hypot(*(np.indices((180, 220)) - np.array([90, 110])[:, None, None])) < 40
    rgb = np.where(target[..., None], np.uint8((220, 30, 30)), np.uint8((190, 220, 190)))
    assert compute_jaccard(base_model.image(rgb, point=(110, 90)).mask, target) > 0.9
