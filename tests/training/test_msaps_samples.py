"""The samples, prompts and targets of the MS-APS tasks."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

from figureground.training.labeled_images import UNLABELED, LabeledImage
from figureground.training.msaps import prompts
from figureground.training.msaps.image_samples import create_portrait_sample, create_trimap_sample, create_varied_sample
from figureground.training.msaps.static_stage import compute_static_losses, validate_static_stage
from figureground.training.msaps.video_samples import add_static_regions
from figureground.training.sample_cache import SampleCache
from figureground.training.sample_keys import DEPTH_KEY, IMAGE_KEY
from figureground.training.synthesis.scenes import SceneSources

FAKE_BACKBONE = SimpleNamespace(device="cpu", get_encoder_inputs=lambda batch, _: [batch[IMAGE_KEY]])


def create_fake_network(logit):
    """Return a stage 1 whose outputs are the (1, 1, H, W) `logit` for every sample."""

    def decode_features(features, prompt=None):
        return SimpleNamespace(logits=[logit.expand(len(features[0]), -1, -1, -1)] * 2)

    return SimpleNamespace(encode=lambda image: [image], decode_saliency=decode_features, decode_depth=decode_features)


@pytest.mark.parametrize("create_sample", [create_varied_sample, create_portrait_sample, create_trimap_sample])
def test_image_sample_and_prompt_accept_degenerate_samples(degenerate_samples, create_sample):
    rng = np.random.default_rng(0)
    for index, files in enumerate(degenerate_samples):
        image = LabeledImage.from_sample(files)
        for backgrounds in [[], [files.image]] * 8:
            sample = create_sample(image, SceneSources([files], [files], backgrounds), 32, rng)
            sample = prompts.add_training_prompt(sample, rng, 0)
            shapes = {key: array.shape for key, array in sample.items()}
            assert shapes == {IMAGE_KEY: (32, 32, 3), "mask": (32, 32), "prompt": (2, 8, 8)}
            assert np.abs(sample["prompt"]).max() <= 1 + 1e-5
            assert index > 0 or not sample["mask"].any()  # The first sample's mask is empty.


@pytest.mark.parametrize("mode", ["L", "P"])
def test_trimap_is_read_as_foreground_background_and_unlabeled(write_sample, mode):
    sample = write_sample(np.zeros((1, 3), bool))
    trimap = Image.frombytes(mode, (3, 1), bytes([1, 2, 3]))
    if mode == "P":
        trimap.putpalette([0, 0, 0, 200, 0, 0, 0, 200, 0, 0, 0, 200])
    trimap.save(sample.mask)
    assert LabeledImage.from_trimap(sample).mask.tolist() == [[255, 0, UNLABELED]]


def test_unlabeled_pixels_keep_their_predicted_class():
    logit = torch.tensor([2.0, -2]).repeat(1, 1, 3, 1).requires_grad_()
    mask = torch.tensor([[255, 255], [0, 0], [UNLABELED, UNLABELED]], dtype=torch.uint8)[None]
    batch = {IMAGE_KEY: torch.zeros(2, 3, 2, 3), "mask": mask, "prompt": None, DEPTH_KEY: torch.rand(1, 3, 2)}
    _, losses = compute_static_losses(create_fake_network(logit), FAKE_BACKBONE, batch, SimpleNamespace(loss="bce"))
    losses["saliency"].backward()
    assert (-logit.grad[0, 0]).sign().tolist() == [[1, 1], [-1, -1], [1, -1]]


def test_validation_scores_unprompted_map_against_all_objects():
    mask = np.zeros((32, 32), np.uint8)
    mask[4:12, 4:12] = mask[20:28, 20:28] = 255
    cache = SampleCache("validation", 16, lambda _: {IMAGE_KEY: np.zeros((32, 32, 3), np.uint8), "mask": mask})
    network = create_fake_network(torch.from_numpy(mask - np.float32(128))[None, None])
    sampler = SimpleNamespace(validation_cache=cache, rgbd_validation_cache=None)
    scores = validate_static_stage(network, FAKE_BACKBONE, sampler).scores
    assert (scores["J"], scores["MAE"]) == pytest.approx((1, 0), abs=1e-3)
    assert scores["prompted J"] < 0.95


def test_truncated_prompt_omits_part_of_subject_and_keeps_whole_target(portrait_mask, monkeypatch):
    monkeypatch.setattr(prompts, "_perturb_mask", lambda mask, *_: mask / np.float32(255))
    mask, rng = cv2.resize(portrait_mask.astype(np.uint8), (128, 128)) * 255, np.random.default_rng(0)
    omitted_fractions = []
    for _ in range(200):
        sample = prompts.add_training_prompt({"mask": mask}, rng, 0)
        assert np.array_equal(sample["mask"], mask)
        if sample["prompt"][0].any():
            omitted_fractions.append(1 - (sample["prompt"][0] + 1).mean() / 2 / (mask > 0).mean())
    truncated_fractions = [fraction for fraction in omitted_fractions if fraction > 0.001]
    assert len(truncated_fractions) / len(omitted_fractions) == pytest.approx(0.12, abs=0.06)
    assert 0.07 < min(truncated_fractions) < max(truncated_fractions) < 0.46


def test_static_regions_attenuate_flow_and_preserve_subject(write_sample, portrait_mask):
    sources, mask = SceneSources([write_sample(portrait_mask)]), np.zeros((128, 128), np.uint8)
    mask[40:88, 40:88] = 255
    sample = {IMAGE_KEY: np.zeros((128, 128, 3), np.uint8), "mask": mask, "flow": np.ones((6, 128, 128), np.float16)}
    outcomes = set()
    for seed in range(20):
        result = add_static_regions(sample, sources, np.random.default_rng(seed))
        assert np.array_equal(result["mask"], mask)
        assert not result[IMAGE_KEY][mask > 0].any()
        flow, is_distractor = result["flow"][0], result[IMAGE_KEY][..., 0] > 180
        if is_distractor.sum() > 200:
            outcomes.add("distractor")
            assert np.median(flow[is_distractor]) < 0.4
            assert (flow[44:84, 44:84] == 1).all()
        elif not result[IMAGE_KEY].any():
            outcomes.add("static part" if flow[mask > 0].min() < 0.31 else "unchanged")
            assert (flow[:28] == 1).all()
    assert outcomes == {"distractor", "static part", "unchanged"}
