"""MS-APS's Table 4 at `base`'s size: python benchmarks/ablation.py STAGE1 DAVIS DUTS-TR OUT [key=value ...]

Trains each variant of stage 2 with the same schedule, then scores its output on every fifth frame of DAVIS val, without
temporal propagation or a crop pass.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from figureground.datasets.videos import list_video_sequences
from figureground.evaluation.jf import compute_boundary_f, compute_jaccard
from figureground.models.specs import open_checkpoint
from figureground.ops.resize import resize_image
from figureground.training.loop import train
from figureground.training.msaps.motion_stage import compute_motion_logit
from figureground.training.recipe_loader import read_recipe
from figureground.training.task import collate_samples

BASELINE_OVERRIDES = ["network.isam=false", "network.fpm=false"]
VARIANTS = {
    "RGB": ['network.sources=["rgb"]', *BASELINE_OVERRIDES],
    "RGB, depth": ['network.sources=["rgb", "depth"]', *BASELINE_OVERRIDES],
    "RGB, saliency": ['network.sources=["rgb", "saliency"]', *BASELINE_OVERRIDES],
    "RGB, flow": ['network.sources=["rgb", "flow"]', *BASELINE_OVERRIDES],
    "all four": BASELINE_OVERRIDES,
    "then ISAM": ["network.fpm=false"],
    "then FPM": [],
}

initial_checkpoint, video_directory, image_directory, output_directory, *user_overrides = sys.argv[1:]
data_overrides = [f"start={initial_checkpoint}", f"clips={video_directory}", f"stills={image_directory}"]
videos = list_video_sequences(video_directory, "val")
frames = [replace(video, masks={index: video.masks[index]}) for video in videos for index in list(video.masks)[1:-1:5]]
print("| Variant | J | F |\n|---|---|---|")
for variant_index, (variant_name, variant_overrides) in enumerate(VARIANTS.items()):
    task_type, recipe = read_recipe("base-motion", [*data_overrides, *variant_overrides, *user_overrides])
    best_checkpoint = open_checkpoint(train(task_type, recipe, Path(output_directory, str(variant_index)), "cpu"))
    task = task_type(recipe, torch.device("cpu"))
    task.network.load_stages(best_checkpoint)
    cache = task.frozen_prefix.cache_outputs(task.sampler.cache_real_samples("val", len(frames), frames, augment=False))
    scores: dict[str, list[tuple[float, float]]] = {video.name: [] for video in videos}
    for index, frame in enumerate(frames):
        target = frame.read_mask(*frame.masks)
        with torch.no_grad():
            logit = compute_motion_logit(task.network, collate_samples([cache[index]]))[0, 0].numpy()
        mask = resize_image(logit, *target.shape[::-1]) > 0
        scores[frame.name].append((compute_jaccard(mask, target), compute_boundary_f(mask, target)))
    mean_j, mean_f = 100 * np.mean([np.mean(rows, 0) for rows in scores.values()], 0)
    print(f"| {variant_name} | {mean_j:.1f} | {mean_f:.1f} |", flush=True)
