"""Count the videos in which the subject stays whole: python benchmarks/webcam.py VIDEOS LABELS [--models ...]

LABELS holds frames/NAME/ and masks/NAME/, which `figureground evaluate` also reads. If it does not exist, `best`
labels every eighth frame as a single image. Inspect those model-labeled masks before trusting the scores.
"""

import argparse
from pathlib import Path

import av
import numpy as np
from PIL import Image

import figureground
from figureground.datasets.masks import read_mask
from figureground.evaluation.jf import compute_jaccard

LABEL_INTERVAL = 8
MIN_WHOLE_IOU = 0.93


def write_labels(video_paths: list[Path], label_directory: Path) -> None:
    """Write every frame of each video, and `best`'s mask of every `LABEL_INTERVAL`th."""
    labeler = figureground.load("best")
    for video_path in video_paths:
        with av.open(video_path) as container:
            for index, frame in enumerate(container.decode(video=0)):
                images = {"frames": frame.to_image()}
                if index % LABEL_INTERVAL == 0:
                    images["masks"] = Image.fromarray(labeler.image(images["frames"]).mask.astype(np.uint8) * 255)
                for role, image in images.items():
                    (directory := label_directory / role / video_path.stem).mkdir(parents=True, exist_ok=True)
                    image.save(directory / f"{index:05}.png", compress_level=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video_directory", type=Path)
    parser.add_argument("label_directory", type=Path)
    parser.add_argument("--models", nargs="+", default=["base", "fast"])
    args = parser.parse_args()
    video_paths = sorted(args.video_directory.iterdir())
    if not args.label_directory.exists():
        write_labels(video_paths, args.label_directory)
    print("| Model | Mode | Whole videos | Lowest IoU |\n|---|---|---|---|")
    for model_name in args.models:
        model = figureground.load(model_name)
        for mode in ("offline", "live"):
            lowest_ious = [
                min(
                    compute_jaccard(
                        result.mask, read_mask(args.label_directory / "masks" / path.stem / f"{index:05}.png")
                    )
                    for index, result in enumerate(model.video(path, live=mode == "live"))
                    if index % LABEL_INTERVAL == 0
                )
                for path in video_paths
            ]
            whole_count = sum(iou >= MIN_WHOLE_IOU for iou in lowest_ious)
            print(f"| `{model_name}` | {mode} | {whole_count} of {len(video_paths)} | {min(lowest_ious):.3f} |")


if __name__ == "__main__":
    main()
