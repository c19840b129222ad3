"""The `base` model's pipeline, through the public API."""

import itertools

import cv2
import numpy as np
import pytest
from commands import run_cli
from PIL import Image
from skimage import data

from figureground import FiguregroundError
from figureground.evaluation.jf import compute_jaccard


def segment_frames(model, frames, **options):
    return [result.mask for result in model.video(frames, **options)]


def add_noise(rgb, seed):
    return (rgb + np.random.default_rng(seed).normal(0, 5, rgb.shape)).clip(0, 255).astype(np.uint8)


def test_image_mask_matches_subject_with_narrow_soft_edge(base_model, draw_horses):
    rgb, target = draw_horses(140)
    result = base_model.image(rgb)
    assert compute_jaccard(result.mask, target) > 0.85
    assert (result.predictor, result.alpha.dtype) == ("static", np.float32)
    assert ((result.alpha > 0.02) & (result.alpha < 0.98)).sum() < 0.4 * target.sum()


def test_mask_area_decreases_with_threshold(base_model):
    areas = [base_model.image(data.astronaut(), threshold=threshold).mask.sum() for threshold in (0.1, 0.5, 0.9)]
    assert areas[0] > areas[1] > areas[2] > 0


@pytest.mark.parametrize("live", [False, True])
def test_fast_motion_causes_no_ghosting(base_model, draw_horses, live):
    frames, targets = zip(*(draw_horses(20 + 18 * index) for index in range(7)), strict=True)
    assert min(map(compute_jaccard, segment_frames(base_model, frames, live=live), targets)) > 0.8


def test_motion_predictor_selects_moving_one_of_identical_subjects(base_model, draw_horses):
    frames, moving_mask = [draw_horses(10, 240 + 5 * index)[0] for index in range(5)], draw_horses(250)[1]
    results = {name: list(base_model.video(frames, predictor=name))[2] for name in ("auto", "static", "motion")}
    assert [result.predictor for result in results.values()] == ["motion", "static", "motion"]
    assert (
        compute_jaccard(results["auto"].mask, moving_mask) > 0.8 > compute_jaccard(results["static"].mask, moving_mask)
    )


@pytest.mark.parametrize("left", [10, 250])
def test_box_prompt_selects_and_tracks_subject(base_model, draw_horses, left):
    frames, box = [draw_horses(10 + 4 * index, 250 + 4 * index)[0] for index in range(5)], (left, 90, left + 150, 213)
    assert compute_jaccard(base_model.image(frames[0], box=box).mask, draw_horses(left)[1]) > 0.8
    assert compute_jaccard(segment_frames(base_model, frames, box=box)[-1], draw_horses(left + 16)[1]) > 0.8


def test_box_outside_image_raises(base_model, draw_horses):
    with pytest.raises(FiguregroundError, match="box"):
        base_model.image(draw_horses(10)[0], box=(500, 0, 600, 50))


def test_static_noisy_scene_does_not_flicker(base_model):
    masks = segment_frames(base_model, [add_noise(data.coffee(), seed) for seed in range(7)])
    assert masks[0].any()
    assert min(itertools.starmap(compute_jaccard, itertools.pairwise(masks))) >= 0.98


def test_repeated_frames_match_image_mask(base_model, draw_horses):
    rgb = draw_horses(140)[0]
    image_mask = base_model.image(rgb).mask
    assert min(compute_jaccard(mask, image_mask) for mask in segment_frames(base_model, [rgb] * 5)) > 0.9
    repeated_frames = [draw_horses(100 + 8 * (index // 2)) for index in range(6)]
    assert (
        min(
            map(
                compute_jaccard,
                segment_frames(base_model, [rgb for rgb, _ in repeated_frames]),
                [target for _, target in repeated_frames],
            )
        )
        > 0.8
    )


def test_shots_are_segmented_independently(base_model, draw_horses):
    first, second = [cv2.resize(data.coffee(), (448, 288))] * 2, [draw_horses(100 + 5 * index)[0] for index in range(2)]
    assert np.array_equal(segment_frames(base_model, first + second)[2:], segment_frames(base_model, second))


@pytest.mark.parametrize("scene", ["black", "gray", "noise", "grass", "wall"])
def test_empty_scene_gives_empty_mask(base_model, draw_horses, scene):
    gray = np.full((288, 448, 3), 128, np.uint8)
    wall = np.dstack([data.brick()] * 3)
    rgb = {"black": 0 * gray, "gray": gray, "noise": add_noise(gray, 0), "grass": draw_horses()[0], "wall": wall}[scene]
    assert (
        max(mask.mean() for mask in [base_model.image(rgb).mask, *segment_frames(base_model, [rgb, add_noise(rgb, 1)])])
        < 0.005
    )


@pytest.mark.parametrize(
    ("height", "width", "count"), [(480, 854, 1), (64, 64, 2), (16, 1000, 3), (1, 1, 2), (301, 7, 4)]
)
def test_video_yields_one_result_per_frame_at_any_size(base_model, draw_horses, height, width, count):
    results = list(
        base_model.video(cv2.resize(draw_horses(100 + 5 * index)[0], (width, height)) for index in range(count))
    )
    assert [(result.index, result.alpha.shape) for result in results] == [(n, (height, width)) for n in range(count)]
    assert all(np.isfinite(result.alpha).all() and 0 <= result.score <= 1 for result in results)


@pytest.mark.parametrize(("live", "max_read_count"), [(True, 1), (False, 60)])
def test_lookahead_is_bounded_on_infinite_source(base_model, draw_horses, live, max_read_count):
    counter = itertools.count()
    results = base_model.video((draw_horses(100)[0] for _ in counter), live=live)
    next(results)
    results.close()
    assert next(counter) <= max_read_count


def test_transparent_pixels_are_never_foreground(base_model, draw_horses):
    rgb, _ = draw_horses(10, 250)
    alpha = np.full(rgb.shape[:2], 255, np.uint8)
    alpha[:, :200] = 0
    assert compute_jaccard(base_model.image(Image.fromarray(np.dstack([rgb, alpha]))).mask, draw_horses(250)[1]) > 0.8


def test_cli_segments_real_video(bunny_path, tmp_path):
    assert run_cli("video", str(bunny_path), "-o", str(tmp_path / "out"), "--start", "3", "--end", "3.2") == 0
    cutouts = [np.asarray(Image.open(path)) for path in sorted((tmp_path / "out").iterdir())]
    assert len(cutouts) == 5
    assert all(cutout[400, 430, 3] == 255 and not cutout[:, 900:, 3].any() for cutout in cutouts)


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("predictor", ["auto", "motion"])
def test_subject_stays_whole_when_only_a_part_moves(base_model, predictor, live):
    rgb = data.astronaut()
    x, y = np.meshgrid(*[np.arange(512, dtype=np.float32)] * 2)
    shoulder_weight = np.exp(-(((x - 110) / 60) ** 2) - ((y - 340) / 60) ** 2)
    frames = [cv2.remap(rgb, x + 6 * index * shoulder_weight, y, cv2.INTER_LINEAR) for index in range(6)]
    expected = base_model.image(frames[-1]).mask
    assert expected.mean() > 0.2
    *_, result = base_model.video(frames, predictor=predictor, live=live)
    assert compute_jaccard(result.mask, expected) > 0.93
