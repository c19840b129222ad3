"""Time an image request and a click's preview, then load-test the server: python benchmarks/serving.py IMAGE

An image request is compared with the Python API, and a click with one pass of the peer's network.
Both interfaces convert the image file to a PNG cutout with a warmed-up model. Their runs alternate.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import psutil
from peer import time_peer

import figureground

CLIENT_COUNT = 16


def post_image(http_client: httpx.Client, image_path: Path, **fields: object) -> httpx.Response:
    """POST the image file with the form `fields`."""
    return http_client.post("api/image", files={"file": (image_path.name, image_path.read_bytes())}, data=fields)


def measure_overhead(base_url: str, image_path: Path, model_name: str, round_count: int) -> None:
    """Print the median latency of each interface, and the median difference."""
    model, durations = figureground.load(model_name), []
    with (
        httpx.Client(base_url=base_url, timeout=600, trust_env=False) as http_client,
        tempfile.TemporaryDirectory() as directory,
    ):
        output_path = Path(directory, "cutout.png")
        for _ in range(2 + round_count):
            start = time.perf_counter()
            model.image(image_path).save(output_path, overwrite=True)
            http_start = time.perf_counter()
            response = post_image(http_client, image_path).raise_for_status()
            python_seconds, http_seconds = http_start - start, time.perf_counter() - http_start
            durations.append((python_seconds, http_seconds, http_seconds - python_seconds))
        is_identical = response.content == output_path.read_bytes()
    python_ms, http_ms, overhead_ms = (1000 * statistics.median(column) for column in zip(*durations[2:], strict=True))
    print(
        f"Python {python_ms:.1f} ms, HTTP {http_ms:.1f} ms, overhead {overhead_ms:.1f} ms "
        f"(median of {round_count}); same file: {is_identical}"
    )


def measure_click(base_url: str, image_path: Path, round_count: int) -> None:
    """Print the median round trip of a click's preview on an encoded frame, as a fraction of the peer's pass."""
    with httpx.Client(base_url=base_url, timeout=600, trust_env=False) as http_client:
        files = {"file": (image_path.name, image_path.read_bytes())}
        job_url = (
            http_client.post("api/jobs", files=files, data={"editable": True}).raise_for_status().headers["location"]
        )
        while http_client.get(job_url).json()["state"] in ("queued", "running"):
            time.sleep(0.1)
        frame = http_client.get(f"{job_url}/frames/0").raise_for_status().json()
        http_client.post(f"{job_url}/frames/0/masks", json={"prompts": []}).raise_for_status()  # Encodes the frame.
        durations = []
        for index in range(round_count):
            # Each click is at a new position, on a diagonal through the center.
            fraction = 0.4 + 0.2 * index / round_count
            body = {"prompts": [{"points": [[fraction * frame["width"], fraction * frame["height"]]]}]}
            start = time.perf_counter()
            http_client.post(f"{job_url}/frames/0/masks", json=body).raise_for_status()
            durations.append(time.perf_counter() - start)
        http_client.delete(job_url).raise_for_status()
    click_seconds, peer_seconds = statistics.median(durations), time_peer()
    print(
        f"click preview {1000 * click_seconds:.0f} ms (median of {round_count}), "
        f"peer {1000 * peer_seconds:.0f} ms: {click_seconds / peer_seconds:.2f} of a pass"
    )


def run_load_test(base_url: str, image_path: Path, process: psutil.Process, seconds: int) -> None:
    """Print response counts and server memory. Each client's threshold is distinct, to detect misrouted responses."""
    thresholds = [(index + 1) / (CLIENT_COUNT + 1) for index in range(CLIENT_COUNT)]
    with httpx.Client(base_url=base_url, timeout=600, trust_env=False) as http_client:
        expected = {
            threshold: post_image(http_client, image_path, threshold=threshold).raise_for_status().content
            for threshold in thresholds
        }
    deadline, memory_mb = time.monotonic() + seconds, []

    def run_client(threshold: float) -> Counter[str]:
        response_counts: Counter[str] = Counter()
        with httpx.Client(base_url=base_url, timeout=600, trust_env=False) as http_client:
            while time.monotonic() < deadline:
                response = post_image(http_client, image_path, threshold=threshold)
                outcome = "correct" if response.content == expected[threshold] else f"status {response.status_code}"
                response_counts[outcome] += 1
                time.sleep(int(response.headers.get("Retry-After", 0)))
        return response_counts

    with ThreadPoolExecutor(CLIENT_COUNT) as pool:
        client_counts = pool.map(run_client, thresholds)
        while time.monotonic() < deadline:
            time.sleep(seconds / 60)
            memory_mb.append(process.memory_info().rss / 1e6)
        response_counts = sum(client_counts, Counter[str]())
    incorrect_count = response_counts.total() - response_counts["correct"] - response_counts["status 429"]
    print(
        f"{CLIENT_COUNT} clients for {seconds} s: {response_counts['correct']} correct, "
        f"{response_counts['status 429']} with status 429, {incorrect_count} incorrect"
    )
    print(f"server memory: {max(memory_mb[:20]):.0f} MB in the first third, {max(memory_mb[-20:]):.0f} MB in the last")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image_path", metavar="image", type=Path)
    parser.add_argument("--model", default="base")
    parser.add_argument("--rounds", type=int, default=12)
    parser.add_argument("--seconds", type=int, default=60, help="duration of the load test; 0 skips it")
    args = parser.parse_args()

    command = [sys.executable, "-m", "figureground", "serve", "--port", "0", "--model", args.model]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            base_url = server.stdout.readline().strip() or sys.exit("the server did not start")
            measure_overhead(base_url, args.image_path, args.model, args.rounds)
            measure_click(base_url, args.image_path, args.rounds)
            if args.seconds:
                run_load_test(base_url, args.image_path, psutil.Process(server.pid), args.seconds)
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
