"""Synthetic scenes and videos."""

from itertools import product
from typing import get_args

import numpy as np
import pytest
from media.files import compute_iou

from figureground.training.labeled_images import LabeledImage
from figureground.training.synthesis.scenes import HEIGHT, WIDTH, SceneSources, create_webcam_scene, replace_background
from figureground.training.synthesis.videos import UNINFORMATIVE_MOTIONS, InformativeMotion, synthesize_video

MOTION_TYPES = (*get_args(InformativeMotion), *UNINFORMATIVE_MOTIONS)
BLUE = (40, 40, 230)


@pytest.fixture
def sources(write_sample, portrait_mask):
    portrait, background = write_sample(portrait_mask), write_sample(np.zeros((60, 80), bool))
    return SceneSources([portrait], [portrait], [background.image])


def find_pixels(rgb, channel):
    """Return the pixels in which `channel` is the largest."""
    return rgb.argmax(2) == channel


def find_changed_pixels(first, second):
    return np.abs(first.rgb.astype(int) - second.rgb).mean(2) > 15


@pytest.mark.parametrize("motion_type", MOTION_TYPES)
def test_mask_covers_subject_with_and_without_optional_sources(sources, motion_type):
    for seed, (portraits, backgrounds) in enumerate(product(((), sources.portraits), ((), sources.backgrounds))):
        rng = np.random.default_rng(seed)
        [(rgb, mask)] = synthesize_video(SceneSources(sources.subjects, portraits, backgrounds), rng, motion_type, [1])
        assert (rgb.shape, rgb.dtype, mask.shape) == ((HEIGHT, WIDTH, 3), np.uint8, (HEIGHT, WIDTH))
        assert np.count_nonzero(mask > 127) > 500
        assert find_pixels(rgb, 0)[mask > 127].mean() > 0.95


@pytest.mark.parametrize("motion_type", MOTION_TYPES)
def test_video_accepts_degenerate_samples(degenerate_samples, motion_type):
    for seed, sample in enumerate(degenerate_samples):
        sources = SceneSources([sample], [sample] * (seed % 2), [sample.image] * (seed % 3 == 0))
        [(rgb, mask)] = synthesize_video(sources, np.random.default_rng(seed), motion_type, [1])
        assert (rgb.shape, mask.shape) == ((HEIGHT, WIDTH, 3), (HEIGHT, WIDTH))
        assert seed > 0 or not mask.any()  # The first sample's mask is empty.


@pytest.mark.parametrize("motion_type", ["articulated", "webcam"])
def test_mask_stays_whole_while_part_of_subject_moves(sources, motion_type):
    changed_fractions = []
    for seed in range(8):
        first, second = synthesize_video(sources, np.random.default_rng(seed), motion_type, [0, 2])
        assert compute_iou(first.mask > 127, second.mask > 127) > 0.75
        changed_fractions.append(find_changed_pixels(first, second)[first.mask > 127].mean())
    assert 0.01 < np.median(changed_fractions) < 0.3


def test_distractor_moves_and_is_not_in_mask(sources, write_sample, portrait_mask):
    sources = sources._replace(subjects=[write_sample(portrait_mask, BLUE)])
    distractor_count = 0
    for seed in range(12):
        first, second = synthesize_video(sources, np.random.default_rng(seed), "distracted", [0, 3])
        is_distractor = find_pixels(first.rgb, 2)
        # The subject is a red portrait in some of the videos, and only a distractor is blue in those.
        if find_pixels(first.rgb, 0).mean() > 0.02 and is_distractor.mean() > 0.002:
            distractor_count += 1
            assert (first.mask[is_distractor] > 127).mean() < 0.05  # Antialiased edges mix the two colors.
            assert compute_iou(first.mask > 127, find_pixels(first.rgb, 0)) > 0.93
            assert find_changed_pixels(first, second)[is_distractor].mean() > 0.02
    assert distractor_count >= 2


@pytest.mark.parametrize(("motion_type", "is_static"), [("stationary", True), ("repeated", True), ("shake", False)])
def test_mask_is_constant_only_without_motion(sources, motion_type, is_static):
    first, second = synthesize_video(sources, np.random.default_rng(0), motion_type, [0, 1])
    assert np.array_equal(first.mask, second.mask) == is_static


def test_webcam_scene_aligns_one_or_two_people_with_bottom_edge(sources):
    portrait, subject_counts = LabeledImage.from_sample(sources.portraits[0]), set()
    for seed in range(12):
        scene = create_webcam_scene(portrait, sources, np.random.default_rng(seed))
        rgb, mask = scene.composite_layers()
        assert np.count_nonzero(mask[-1] > 127) > 50
        assert compute_iou(mask > 127, find_pixels(rgb, 0)) > 0.97
        subject_counts.add(len(scene.subjects))
    assert subject_counts == {1, 2}


def test_webcam_scene_rejects_truncated_and_degenerate_portraits(degenerate_samples):
    for sample in degenerate_samples[1:4]:
        sources = SceneSources([sample], [sample])
        assert create_webcam_scene(LabeledImage.from_sample(sample), sources, np.random.default_rng(0)) is None


def test_replace_background_preserves_subject_and_mask(sources):
    image = LabeledImage.from_sample(sources.subjects[0])
    for seed in range(6):
        rgb, mask = replace_background(image, sources, np.random.default_rng(seed))
        assert np.array_equal(mask, image.mask)
        assert np.array_equal(rgb[30:50, 35:55], image.rgb[30:50, 35:55])
        assert (rgb != image.rgb).any(2)[mask == 0].mean() > 0.9
