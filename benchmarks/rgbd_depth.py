"""Measure the effect of depth on the S-measure of `model.image`: with the true map, with none, and with incorrect ones.

python benchmarks/rgbd_depth.py DATASET                                # RGB/, depth/ and GT/
python benchmarks/rgbd_depth.py OSD/test --tabletop --variants none true dark   # dark: true depth, with the lights off
python benchmarks/rgbd_depth.py --camouflage 40 --variants none true   # seeded subjects that are visible only in depth
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from py_sod_metrics import Smeasure
from rgbd_cache import memoize_stage_one
from skimage import data

import figureground
from figureground.datasets.images import list_image_samples
from figureground.datasets.masks import read_mask
from figureground.media.depth import read_depth
from figureground.media.images.reader import read_image
from figureground.ops.resize import resize_image

VARIANTS = ("none", "true", "another", "inverted", "noise", "dark")
WIDTH, HEIGHT = 640, 480


class Scene(NamedTuple):
    """An (H, W, 3) uint8 image, its depth map as an array or a file, and its (H, W) boolean ground truth."""

    rgb: np.ndarray
    depth: np.ndarray | Path
    target: np.ndarray


def read_scenes(directory: Path) -> Iterator[Scene]:
    for sample in list_image_samples(directory):
        if sample.image and sample.depth and sample.mask:
            yield Scene(read_image(sample.image).rgb, sample.depth, read_mask(sample.mask))


def generate_camouflage_scenes(count: int, seed: int) -> Iterator[Scene]:
    """Yield blobs with their background's texture, and depth in millimeters. Training uses a different generator."""
    rng, (y, x) = np.random.default_rng(seed), np.mgrid[:HEIGHT, :WIDTH]
    texture_sources = (data.grass, data.gravel, data.brick, lambda: rng.integers(256, size=(120, 160), dtype=np.uint8))
    for index in range(count):
        gray = resize_image(texture_sources[index % 4](), WIDTH, HEIGHT)
        texture = (gray[..., None] * rng.uniform(0.5, 1, 3)).astype(np.uint8)
        dx, dy = (x - WIDTH * rng.uniform(0.25, 0.75)), (y - HEIGHT * rng.uniform(0.3, 0.7))
        angle = np.arctan2(dy, dx)
        radius_offset = sum(rng.uniform(0, 0.12) * np.cos(order * angle + rng.uniform(0, 6)) for order in (2, 3, 5))
        target = np.hypot(dx / rng.uniform(60, 140), dy / rng.uniform(60, 130)) < 1 + radius_offset
        rgb = np.where(target[..., None], texture[::-1, ::-1], texture)
        background_depth = rng.uniform(2500, 4000) - y * rng.uniform(0, 2) + x * rng.uniform(-0.5, 0.5)
        subject_depth = background_depth[target].min() * rng.uniform(0.4, 0.8)
        depth = np.where(target, subject_depth, background_depth) + rng.normal(0, 15, target.shape)
        yield Scene(rgb, (depth * (rng.random(target.shape) > 0.02)).astype(np.uint16), target)


def create_depth_input(
    variant: str, scene: Scene, other_scene: Scene, rng: np.random.Generator
) -> np.ndarray | Path | None:
    if variant == "another":
        return cv2.resize(read_depth(other_scene.depth).values, scene.rgb.shape[1::-1], interpolation=cv2.INTER_NEAREST)
    if variant == "inverted":
        values = np.nan_to_num(read_depth(scene.depth).values)
        return 255 - np.rint(values * 255 / max(255, values.max())).astype(np.uint8)
    if variant == "noise":
        return rng.integers(256, size=scene.rgb.shape[:2], dtype=np.uint8)
    return scene.depth if variant in ("true", "dark") else None


def score_alpha(alpha: np.ndarray, scene: Scene, is_tabletop: bool) -> float:
    """Return the S-measure of (H, W) uint8 `alpha` or, for a tabletop scene, its IoU where depth was measured."""
    alpha = resize_image(alpha, *scene.target.shape[::-1])
    if is_tabletop:
        is_measured = np.isfinite(read_depth(scene.depth).values)
        mask, target = alpha[is_measured] > 127, scene.target[is_measured]
        return float((mask & target).sum() / max(1, (mask | target).sum()))
    s_measure = Smeasure()
    s_measure.step(alpha, scene.target * np.uint8(255))
    return float(s_measure.get_results()["sm"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    source_group = parser.add_mutually_exclusive_group(required=True)
    source_group.add_argument("directory", type=Path, nargs="?")
    source_group.add_argument("--camouflage", type=int, metavar="COUNT")
    parser.add_argument("--tabletop", action="store_true", help="score the IoU where depth was measured")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=VARIANTS[:-1])
    parser.add_argument("--model", default="base")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cache", type=Path, help="a directory that keeps stage 1's outputs between runs")
    arguments = parser.parse_args()
    if arguments.directory:
        scenes = list(read_scenes(arguments.directory))
    else:
        scenes = list(generate_camouflage_scenes(arguments.camouflage, arguments.seed))
    model, rng = figureground.load(arguments.model), np.random.default_rng(arguments.seed)
    scores: dict[str, list[float]] = {variant: [] for variant in arguments.variants}
    with memoize_stage_one(arguments.cache):
        for index, scene in enumerate(scenes):
            other_scene = scenes[index - len(scenes) // 2]  # Adjacent samples may be frames of the same shot.
            for variant, values in scores.items():
                rgb = scene.rgb
                if variant == "dark":
                    rgb = np.rint(0.04 * rgb + rng.normal(0, 3, rgb.shape)).clip(0, 255).astype(np.uint8)
                alpha = model.image(rgb, create_depth_input(variant, scene, other_scene, rng)).soft
                values.append(score_alpha(alpha, scene, arguments.tabletop))
    print(f"{len(scenes)} scenes; each difference is from the first row, with its standard error")
    for variant, values in scores.items():
        differences = np.subtract(values, scores[arguments.variants[0]])
        standard_error = differences.std() / np.sqrt(max(1, len(differences) - 1))
        metric_name = "IoU" if arguments.tabletop else "S"
        print(f"{variant:9} {metric_name} {np.mean(values):.4f} ({differences.mean():+.4f} ± {standard_error:.4f})")


if __name__ == "__main__":
    main()
