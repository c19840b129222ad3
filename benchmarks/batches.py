"""Compare a batch's throughput and masks with one `video` call's: python benchmarks/batches.py FRAME_DIRECTORY

`video` is timed as a whole process. The batch is timed from when Ray has started, so it also includes Python startup
and model loading, in every worker.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import cv2
from speed import encode_video

from figureground.batch.run import run_batch
from figureground.evaluation.jf import compute_jaccard
from figureground.media.listing import list_files
from figureground.segment.options import Options


def time_video_command(videos: list[Path], output_directory: Path, model: str) -> float:
    """Return the wall time of one `video` command in seconds."""
    start = time.perf_counter()
    arguments = ["video", *videos, "-o", output_directory, "--model", model, "--render", "mask"]
    subprocess.run([sys.executable, "-m", "figureground", *arguments], check=True)
    return time.perf_counter() - start


def compute_file_iou(first_path: Path, second_path: Path) -> float:
    """Return the IoU of two mask files, or 1 if both are empty."""
    first_mask, second_mask = (cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) > 0 for path in (first_path, second_path))
    return compute_jaccard(first_mask, second_mask)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frame_directory", type=Path, help="the source frames of the videos, such as a DAVIS sequence")
    parser.add_argument("--model", default="base")
    parser.add_argument("--clips", dest="video_count", type=int, default=40)
    parser.add_argument("--frames", type=int, default=5, help="frames per video")
    parser.add_argument("--workers", type=int)
    args = parser.parse_args()
    frames = list_files(args.frame_directory)
    offsets = islice(cycle(range(0, len(frames) - args.frames + 1, args.frames)), args.video_count)

    with tempfile.TemporaryDirectory() as directory:
        input_directory, video_output, batch_output = (
            Path(directory, "inputs"),
            Path(directory, "video"),
            Path(directory, "batch"),
        )
        input_directory.mkdir()
        videos = [
            encode_video(frames[offset : offset + args.frames], input_directory / f"{index}.mp4", 854, 480)
            for index, offset in enumerate(offsets)
        ]
        time_video_command(videos[:1], Path(directory, "warmup"), args.model)
        video_seconds = time_video_command(videos, video_output, args.model)
        start = time.perf_counter()
        summary = run_batch(
            input_directory, batch_output, Options(render="mask"), model=args.model, workers=args.workers
        )
        total_seconds = time.perf_counter() - start
        if summary.failed:
            sys.exit(1)
        min_iou = min(
            compute_file_iou(mask, batch_output / mask.relative_to(video_output))
            for mask in video_output.rglob("*.png")
        )

    print(f"{args.video_count} videos of {args.frames} frames at 480p, to PNG masks")
    ray_seconds = total_seconds - summary.seconds
    print(f"video {video_seconds:.1f} s, batch {summary.seconds:.1f} s; Ray startup and shutdown {ray_seconds:.1f} s")
    print(f"throughput {video_seconds / summary.seconds:.0%} of video's; minimum mask IoU {min_iou:.5f}")


if __name__ == "__main__":
    main()
