"""The `fast`, `best` and `drlf` models, and the README's examples."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
from commands import run_cli
from media.files import write_video
from PIL import Image
from skimage import data

import figureground
from figureground.evaluation.jf import compute_jaccard

README = (Path(__file__).parents[1] / "README.md").read_text("utf-8")


def create_depth_map(subject):
    floor = np.linspace(4000, 2500, len(subject))[:, None] + np.random.default_rng(0).normal(0, 10, subject.shape)
    return np.where(subject, 1500, floor).astype(np.uint16)


def test_fast_runs_offline_with_empty_caches(draw_horses, tmp_path):
    frames, targets = zip(*(draw_horses(100 + 6 * index) for index in range(3)), strict=True)
    write_video(tmp_path / "walk.mp4", frames)
    offline_environment = {
        "HF_HUB_OFFLINE": "1",
        "HF_HUB_CACHE": str(tmp_path / "hub"),
        "FIGUREGROUND_CACHE": str(tmp_path),
    }
    command = [sys.executable, "-m", "figureground", "video", "walk.mp4", "-o", "out", "--model=fast", "--render=mask"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | offline_environment, check=True)
    masks = [cv2.imread(str(path), 0) > 0 for path in sorted((tmp_path / "out").iterdir())]
    assert min(compute_jaccard(mask, target) for mask, target in zip(masks, targets, strict=True)) > 0.8


def test_best_refines_base_mask_and_keeps_empty_scene_empty(base_model, draw_horses):
    best, (rgb, target) = figureground.load("best", "cpu"), draw_horses(140)
    mask = best.image(rgb).mask
    assert compute_jaccard(mask, target) > 0.9
    assert not np.array_equal(mask, base_model.image(rgb).mask)
    assert not best.image(draw_horses()[0]).mask.any()


def test_depth_reveals_camouflaged_subject(base_model, draw_horses):
    grass = draw_horses()[0]
    subject = cv2.circle(np.zeros(grass.shape[:2], np.uint8), (200, 140), 70, 1, -1) > 0
    assert compute_jaccard(base_model.image(grass, depth=create_depth_map(subject)).mask, subject) > 0.8
    assert not base_model.image(grass).mask.any()


def test_real_rgbd_mask_is_invariant_to_depth_polarity(base_model):
    rgb, _, disparity = data.stereo_motorcycle()
    mask = base_model.image(rgb, depth=disparity).mask
    assert 0.15 < mask.mean() < 0.5
    assert compute_jaccard(base_model.image(rgb, depth=100 - disparity).mask, mask) > 0.99


def test_readme_examples_run(draw_horses, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rgb, target = draw_horses(140)
    write_video("clip.mp4", [rgb] * 2)
    (tmp_path / "products").mkdir()
    for path in ("photo.jpg", "products/horse.jpg"):
        Image.fromarray(rgb).save(path)
    Image.fromarray(create_depth_map(target)).save("depth.png")
    for command in re.findall(r"^figureground (.+)", README, re.MULTILINE):
        assert run_cli(*shlex.split(command)) == 0
    exec(re.search(r"```python\n(.*?)```", README, re.DOTALL)[1], {})
    for name in ("cutout.png", "near.png", "subject.png"):
        assert compute_jaccard(np.asarray(Image.open(name))[..., 3] > 127, target) > 0.85
