"""Time a GPU against the same machine's CPU and the peer, in one run: python benchmarks/gpu.py VIDEO

VIDEO is a 480p H.264 file, which is upscaled for the larger inputs. All rows but the last time a loaded model.
"""

import argparse
import tempfile
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import cv2
from peer import time_peer
from speed import Timing, encode_video, format_cell, time_call, time_command

import figureground
from figureground.media.video.stream import open_video

FRAME_COUNT_1080P, FRAME_COUNT_4K, IMAGE_COUNT = 120, 48, 20


def write_inputs(video: Path, directory: Path) -> int:
    """Write the input videos and images to `directory`, and return the frame count of `video`."""
    frames = []
    for frame in open_video(video).read_frames():
        frames.append(directory / f"{frame.index}.jpg")
        cv2.imwrite(str(frames[-1]), frame.rgb[..., ::-1])
    encode_video(frames[:60], directory / "60-frames.mp4", 854, 480)
    encode_video(frames[:FRAME_COUNT_1080P], directory / "1080.mp4", 1920, 1080)
    encode_video(frames[:FRAME_COUNT_4K], directory / "4k.mp4", 3840, 2160)
    return len(frames)


def time_model(model_name: str, device: str, video: Path, frame_count: int, directory: Path) -> Iterator[Timing]:
    model, output_counter = figureground.load(model_name, device), count()
    output_directory = Path(tempfile.mkdtemp(dir=directory))

    def time_render(source: Path, extension: str, **options: object) -> float:
        return time_call(
            lambda: model.render(source, output_directory / f"{next(output_counter)}{extension}", **options)
        )

    time_render(directory / "60-frames.mp4", ""), model.image(directory / "0.jpg")
    yield Timing("480p H.264 to PNG masks", frame_count, time_render(video, "", render="mask"))
    yield Timing("The same, live", 60, time_render(directory / "60-frames.mp4", "", render="mask", live=True))
    yield Timing(
        "1080p to .mp4 with a background",
        FRAME_COUNT_1080P,
        time_render(directory / "1080.mp4", ".mp4", background="green"),
    )
    yield Timing(
        "4K to .mp4 with a background", FRAME_COUNT_4K, time_render(directory / "4k.mp4", ".mp4", background="green")
    )
    yield Timing(
        "480p images",
        IMAGE_COUNT,
        time_call(lambda: [model.image(directory / f"{index}.jpg") for index in range(IMAGE_COUNT)]),
    )
    seconds, _ = time_command(
        "image", directory / "0.jpg", "-o", output_directory / "image.png", "--model", model_name, "--device", device
    )
    yield Timing("One image, whole process", 0, seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("--cases", nargs="+", default=["base,cuda", "base,cpu", "fast,cuda"], metavar="MODEL,DEVICE")
    args = parser.parse_args()
    cases, peer_time = [case.split(",") for case in args.cases], time_peer()
    with tempfile.TemporaryDirectory() as directory_name:
        frame_count = write_inputs(args.video, directory := Path(directory_name))
        columns = [list(time_model(*case, args.video, frame_count, directory)) for case in cases]
    print(f"Peer, on the CPU: {peer_time * 1000:.0f} ms per frame.")
    print(f"\n| Workload | {' | '.join(map(', '.join, cases))} |\n|---|{'---|' * len(cases)}")
    for timings in zip(*columns, strict=True):
        print(f"| {timings[0].workload} | {' | '.join(format_cell(timing, peer_time) for timing in timings)} |")


if __name__ == "__main__":
    main()
