"""Score a frozen frame under a shaking camera, as a video and as images: python benchmarks/frozen_frame.py DATASET

DATASET is an image data set with masks. Each video is one image, cropped at a random offset in every frame.
"""

import argparse
from pathlib import Path

import numpy as np

import figureground
from figureground.datasets.images import list_image_samples
from figureground.evaluation.jf import compute_jaccard
from figureground.training.labeled_images import LabeledImage

FRAME_COUNT = 9
MAX_OFFSET = 8
"""In pixels, along each axis."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset_directory", type=Path)
    parser.add_argument("--model", default="base")
    parser.add_argument("--count", type=int, default=40, help="the number of videos")
    args = parser.parse_args()
    model, rng = figureground.load(args.model), np.random.default_rng(0)
    samples = list_image_samples(args.dataset_directory)
    video_ious, image_ious = [], []
    for sample_index in rng.choice(len(samples), args.count, replace=False):
        rgb, mask = LabeledImage.from_sample(samples[sample_index])
        height, width = np.array(mask.shape) - MAX_OFFSET
        crops = [np.s_[y : y + height, x : x + width] for x, y in rng.integers(MAX_OFFSET + 1, size=(FRAME_COUNT, 2))]
        for crop, result in zip(crops, model.video(rgb[crop] for crop in crops), strict=True):
            video_ious.append(compute_jaccard(result.mask, mask[crop] > 127))
            image_ious.append(compute_jaccard(model.image(rgb[crop]).mask, mask[crop] > 127))
    print(f"J as video: {np.mean(video_ious):.4f}. J as images: {np.mean(image_ious):.4f}.")


if __name__ == "__main__":
    main()
