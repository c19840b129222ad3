"""Time figureground against the peer, in one run: python benchmarks/speed.py DAVIS [--all] [--models base fast]

Except for the Python rows, each row times a whole process with default settings, including file input and output.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np
from peer import time_paper_model, time_peer

import figureground
from figureground.datasets.videos import list_video_sequences

SEQUENCE_NAMES = ("bear", "boat", "bus", "car-turn", "hike", "hockey", "lucia", "tennis")
FRAME_COUNT_1080P, FRAME_COUNT_4K, IMAGE_COUNT = 120, 32, 12


class Timing(NamedTuple):
    """One measurement. `frame_count` is 0 if only the total time is reported."""

    workload: str
    frame_count: int
    seconds: float
    peak_memory_mb: float | None = None


def encode_video(frames: list[Path], path: Path, width: int, height: int) -> Path:
    """Encode the image files `frames` as an H.264 video, and return `path`."""
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 24, {"crf": "20", "preset": "veryfast"}, width=width, height=height)
        for frame in frames:
            image = cv2.resize(cv2.imread(str(frame)), (width, height))
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
        container.mux(stream.encode())
    return path


def time_command(*arguments: object, **environment: str) -> tuple[float, float]:
    """Run the CLI, and return its wall time in seconds and its peak memory in MB."""
    start = time.perf_counter()
    # GNU time reports the peak of the command alone. A direct child would inherit this process's peak.
    command = ["/usr/bin/time", "-f", "%M", sys.executable, "-m", "figureground", *map(str, arguments)]
    process = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=True)
    return time.perf_counter() - start, int(process.stderr.split()[-1]) / 1000


def time_call(function: Callable[[], object]) -> float:
    """Return the wall time of `function()` in seconds."""
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def write_inputs(frames: list[Path], directory: Path, all_workloads: bool) -> None:
    """Write the input videos and images to `directory`."""
    for name, selected_frames in (("480", frames), ("60-frames", frames[40:100]), ("8-frames", frames[:8])):
        encode_video(selected_frames, directory / f"{name}.mp4", 854, 480)
    if all_workloads:
        encode_video(frames[40 : 40 + FRAME_COUNT_1080P], directory / "1080.mp4", 1920, 1080)
        encode_video(frames[40 : 40 + FRAME_COUNT_4K], directory / "4k.mp4", 3840, 2160)
        (directory / "images").mkdir()
        for index, frame in enumerate(frames[::50][:IMAGE_COUNT]):
            cv2.imwrite(str(directory / "images" / f"{index}.jpg"), cv2.resize(cv2.imread(str(frame)), (1920, 1080)))


def time_model(model_name: str, directory: Path, frame_count: int, all_workloads: bool) -> Iterator[Timing]:
    """Time one model. `best` is slow, so it runs only on a 60-frame video."""
    output_counter, cache_directory = count(), str(directory / f"cache-{Path(model_name).stem}")
    cache_environment = {"FIGUREGROUND_CACHE": cache_directory} if all_workloads and model_name != "best" else {}

    def time_subcommand(subcommand: str, source: str, extension: str, *options: str) -> tuple[float, float]:
        output_path = directory / f"output-{Path(model_name).stem}-{next(output_counter)}{extension}"
        return time_command(
            subcommand, directory / source, "-o", output_path, "--model", model_name, *options, **cache_environment
        )

    first_run = time_subcommand("video", "8-frames.mp4", "")
    source, source_frame_count = ("60-frames.mp4", 60) if model_name == "best" else ("480.mp4", frame_count)
    yield Timing(
        "480p H.264 to PNG masks", source_frame_count, *time_subcommand("video", source, "", "--render", "mask")
    )
    if not cache_environment:
        return
    yield Timing(
        "1080p to .mp4 with a background",
        FRAME_COUNT_1080P,
        *time_subcommand("video", "1080.mp4", ".mp4", "--background", "green"),
    )
    for extension in (".mov", ".webm", ""):
        yield Timing(
            f"1080p to {extension or 'PNG'} cutouts",
            FRAME_COUNT_1080P,
            *time_subcommand("video", "1080.mp4", extension),
        )
    yield Timing(
        "4K to .mp4 with a background",
        FRAME_COUNT_4K,
        *time_subcommand("video", "4k.mp4", ".mp4", "--background", "green"),
    )
    yield Timing("First video, 8 frames, empty cache", 0, *first_run)
    yield Timing("First image after it", 0, *time_subcommand("image", "images/0.jpg", ".png"))
    yield Timing("A 2-megapixel image", 0, *time_subcommand("image", "images/1.jpg", ".png"))
    yield Timing("A directory of them", IMAGE_COUNT, *time_subcommand("image", "images", ""))
    yield Timing("`--help`", 0, *time_command("--help"))

    model = figureground.load(model_name)
    images = [cv2.resize(cv2.imread(str(path)), (640, 480))[..., ::-1].copy() for path in directory.glob("images/*")]
    depth = np.tile(np.linspace(4000, 800, 480).astype(np.uint16)[:, None], 640)
    model.image(images[0], depth=depth), list(model.video(directory / "8-frames.mp4"))
    for label, live in (("480p masks", False), ("the same, live", True)):
        results = islice(model.video(directory / "480.mp4", live=live), FRAME_COUNT_1080P)
        yield Timing(
            f"Python: {label}",
            FRAME_COUNT_1080P,
            time_call(lambda results=results: [result.mask.any() for result in results]),
        )
    for label, depth_input in (("images", None), ("RGB-D pairs", depth)):
        seconds = time_call(
            lambda depth_input=depth_input: [model.image(image, depth=depth_input).mask for image in images]
        )
        yield Timing(f"Python: 640×480 {label}", IMAGE_COUNT, seconds)


def format_cell(timing: Timing | None, peer_time: float) -> str:
    """Format the time, the speedup over `peer_time` (seconds per frame) and the peak memory."""
    if timing is None:
        return ""
    seconds_per_frame = timing.seconds / (timing.frame_count or 1)
    speed = (
        f"{seconds_per_frame * 1000:.0f} ms, **{peer_time / seconds_per_frame:.1f}×**"
        if timing.frame_count
        else f"{timing.seconds:.2f} s"
    )
    return speed + (f", {timing.peak_memory_mb:.0f} MB" if timing.peak_memory_mb else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("davis", type=Path)
    parser.add_argument("--models", nargs="+", default=["base", "fast", "best"])
    parser.add_argument("--all", action="store_true", help="also time other sizes, formats and interfaces")
    args = parser.parse_args()
    frames = [
        frame
        for sequence in list_video_sequences(args.davis, "train")
        if sequence.name in SEQUENCE_NAMES
        for frame in sequence.frames
    ]
    with tempfile.TemporaryDirectory() as directory_name:
        write_inputs(frames, directory := Path(directory_name), args.all)
        peer_time_before = time_peer()
        columns = [
            {timing.workload: timing for timing in time_model(model, directory, len(frames), args.all)}
            for model in args.models
        ]
        peer_time_after = time_peer()

    print(
        f"Peer: {peer_time_before * 1000:.0f} ms per frame before, {peer_time_after * 1000:.0f} after. "
        "Ratios use the faster."
    )
    if args.all:
        print(f"msaps-paper with RAFT, in eager PyTorch: {time_paper_model() * 1000:.0f} ms per frame.")
    print(f"\n| Workload | {' | '.join(args.models)} |\n|---|{'---|' * len(columns)}")
    peer_time = min(peer_time_before, peer_time_after)
    for workload in max(columns, key=len):
        print(f"| {workload} | {' | '.join(format_cell(column.get(workload), peer_time) for column in columns)} |")


if __name__ == "__main__":
    main()
