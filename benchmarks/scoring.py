"""Time `figureground evaluate` against the PyPI package vos-benchmark on the same saved DAVIS 2016 val masks.

    pip install --no-deps --target /tmp/peer vos-benchmark
    PYTHONPATH=/tmp/peer python benchmarks/scoring.py DAVIS PREDICTIONS

Each tool runs as a whole process, including startup, and may use every core. Their runs alternate.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from figureground.datasets.videos import list_video_sequences

FIGUREGROUND_SCRIPT = "from figureground.cli import main; main()"
PEER_SCRIPT = """
import sys
from vos_benchmark.benchmark import benchmark
_, (j,), (f,), _ = benchmark([sys.argv[1]], [sys.argv[2]], verbose=False)
print(j / 100, f / 100)
"""


def time_script(code: str, *arguments: object) -> tuple[float, str]:
    """Run `code` in a new Python process, and return its wall time in seconds and its stdout."""
    start = time.perf_counter()
    process = subprocess.run([sys.executable, "-c", code, *map(str, arguments)], check=True, stdout=subprocess.PIPE)
    return time.perf_counter() - start, process.stdout.decode()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("davis", type=Path)
    parser.add_argument("predictions", type=Path, help="0/255 masks, one directory per sequence")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as directory:
        # vos-benchmark ignores splits and writes to the prediction directory, so it gets trees of symbolic links.
        target_directory, prediction_directory, report_path = (
            Path(directory, "targets"),
            Path(directory, "predictions"),
            Path(directory, "report.json"),
        )
        target_directory.mkdir()
        prediction_directory.mkdir()
        for sequence in list_video_sequences(args.davis, "val"):
            (target_directory / sequence.name).symlink_to(sequence.masks[0].parent.resolve())
            (prediction_directory / sequence.name).symlink_to((args.predictions / sequence.name).resolve())
        command = ["evaluate", args.davis, "--protocol", "davis16", "--predictions", args.predictions]
        rounds = [
            (
                time_script(FIGUREGROUND_SCRIPT, *command, "--json", report_path, "--overwrite"),
                time_script(PEER_SCRIPT, target_directory, prediction_directory),
            )
            for _ in range(args.rounds)
        ]
        scores = json.loads(report_path.read_text())

    figureground_seconds, peer_seconds = (
        statistics.median(seconds for seconds, _ in tool_runs) for tool_runs in zip(*rounds, strict=True)
    )
    peer_j, peer_f = map(float, rounds[-1][1][1].split())
    print(f"{scores['scored']} frames, {os.cpu_count()} cores, median of {args.rounds}")
    print(f"figureground   {figureground_seconds:6.2f} s   J {scores['J_mean']:.6f}   F {scores['F_mean']:.6f}")
    print(f"vos-benchmark  {peer_seconds:6.2f} s   J {peer_j:.6f}   F {peer_f:.6f}")
    print(f"ratio          {peer_seconds / figureground_seconds:6.2f}")


if __name__ == "__main__":
    main()
