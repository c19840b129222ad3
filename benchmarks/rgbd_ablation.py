"""Train a small version of the paper's Table II, every variant on the same samples, and score it on RGB-D data sets.

    python benchmarks/rgbd_ablation.py OUTPUT RGBD/train --exclude OVERLAP --score NJU2K NLPR STERE DES

A variant that already has a checkpoint in OUTPUT is not trained again.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np

from figureground.datasets.images import list_image_samples
from figureground.datasets.masks import read_mask
from figureground.evaluation.saliency import compute_saliency_metrics
from figureground.media.depth import read_depth
from figureground.media.images.reader import read_image
from figureground.models.checkpoint import Checkpoint
from figureground.ops.depth import normalize_depth
from figureground.ops.logit import compute_sigmoid
from figureground.ops.resize import resize_image
from figureground.runtime.session_cache import SessionCache
from figureground.runtime.torch_backend import TorchBackend
from figureground.training.loop import train
from figureground.training.recipe_loader import read_recipe

CONCATENATION_FUSION = "network.fusion=concatenation"
OVERRIDES_BY_VARIANT = {
    "rgb": ['network.streams=["RGB"]', CONCATENATION_FUSION],
    "d": ['network.streams=["D"]', CONCATENATION_FUSION],
    "rgb+d": ['network.streams=["RGB", "D"]', CONCATENATION_FUSION],
    "concatenation": [CONCATENATION_FUSION],
    "chains": [],
    "second-pass": ["network.passes=2", "second_share=0.17"],
}


def score_checkpoints(checkpoints: dict[str, Checkpoint], directory: Path) -> None:
    """Print each checkpoint's S-measure, MAE and maximum F-measure on the data set in `directory`."""
    size = next(iter(checkpoints.values())).metadata.config["size"]
    # PyTorch, because compiling six ONNX graphs would take longer than scoring them.
    sessions = {name: SessionCache(checkpoint, TorchBackend("cpu")) for name, checkpoint in checkpoints.items()}
    empty_prior = np.zeros((size, size), np.float32)
    scores = defaultdict(list)
    for sample in list_image_samples(directory):
        if not sample.mask:
            continue
        target, image = read_mask(sample.mask), resize_image(read_image(sample.image).rgb, size, size)
        depth = normalize_depth(read_depth(sample.depth), empty_prior)
        for name, session_cache in sessions.items():
            logit = session_cache.run_graph("rgbd", image, nearness=depth, prior=empty_prior)["shift"]
            alpha_uint8 = np.rint(255 * compute_sigmoid(resize_image(logit, *target.shape[::-1]))).astype(np.uint8)
            metrics, curves = compute_saliency_metrics(alpha_uint8, target)
            scores[name].append([metrics["S"], metrics["MAE"], *curves["F"]])
    for name, rows in scores.items():
        s_measure, mae, *f_curve = np.mean(rows, 0)
        summary = f"S {s_measure:.3f}  MAE {mae:.3f}  max F {max(f_curve):.3f}"
        print(f"{directory.name:8} {name:14} {summary}  ({len(rows)} images)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("training_directory", type=Path)
    parser.add_argument("--exclude", type=Path, required=True, help="the output of find_overlap.py")
    parser.add_argument("--steps", type=int, default=5000)
    parser.add_argument("--score", type=Path, nargs="+", default=[], metavar="DATASET")
    arguments = parser.parse_args()
    settings = [f"pairs={arguments.training_directory}", f"pairs_test={arguments.exclude}", f"steps={arguments.steps}"]
    checkpoints = {}
    for name, overrides in OVERRIDES_BY_VARIANT.items():
        if not (path := arguments.output_directory / name / "model.safetensors").exists():
            train(*read_recipe("drlf-ablation", [*settings, *overrides]), path.parent)
        checkpoints[name] = Checkpoint(path)
        print(name, checkpoints[name].metadata.scores, flush=True)
    for directory in arguments.score:
        score_checkpoints(checkpoints, directory)


if __name__ == "__main__":
    main()
