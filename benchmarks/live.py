"""Time live mode against the peer, in one run: python benchmarks/live.py VIDEOS [--models base fast]

The mean includes decoding and each video's first frame. That frame waits for the three stages, so the percentiles
leave it out.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from peer import time_peer

import figureground


def time_frames(model: figureground.Model, path: Path) -> np.ndarray:
    """Return the seconds that each frame's mask took."""
    times = [time.perf_counter()]
    for result in model.video(path, live=True):
        result.mask.any()
        times.append(time.perf_counter())
    return np.diff(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video_directory", type=Path)
    parser.add_argument("--models", nargs="+", default=["base", "fast"])
    arguments = parser.parse_args()
    paths, peer_time = sorted(arguments.video_directory.iterdir()), time_peer()
    print(f"Peer: {peer_time * 1000:.0f} ms per frame.")
    for model_name in arguments.models:
        model = figureground.load(model_name, "cpu")
        time_frames(model, paths[0])  # Creates the sessions.
        durations = [time_frames(model, path) for path in paths]
        mean, later_durations = np.concatenate(durations).mean(), np.concatenate([item[1:] for item in durations])
        ratios = ", ".join(f"p{rank} {np.percentile(later_durations, rank) / mean:.1f}" for rank in (95, 99, 100))
        print(f"{model_name}: {mean * 1000:.0f} ms, {peer_time / mean:.1f}× the peer; relative to the mean: {ratios}")


if __name__ == "__main__":
    main()
