"""Batches on real Ray processes, bound to loopback."""

import ipaddress
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from fakes import FakeSegmenter, draw_scene
from media.files import compute_iou, draw_scenes, read_directory_pixels, write_video
from PIL import Image
from ray.cluster_utils import Cluster

from figureground import FiguregroundError
from figureground.api import Model
from figureground.batch import cluster
from figureground.batch.run import run_batch
from figureground.segment.options import Options


def assert_masks_match_single_process(video_paths):
    for video_path in video_paths:
        Model(FakeSegmenter()).render(video_path, f"single/{video_path.stem}", render="mask")
        pairs = zip(
            read_directory_pixels(f"out/{video_path.stem}"),
            read_directory_pixels(f"single/{video_path.stem}"),
            strict=True,
        )
        assert min(compute_iou(*pair) for pair in pairs) >= 0.999
    assert not list(Path("out").rglob("*.partial"))


def test_local_cluster_retries_crashed_item_and_binds_to_loopback(monkeypatch, caplog):
    Path("archive").mkdir()
    video_paths = [write_video(Path(f"archive/{width}.mp4"), draw_scenes(12, width, 48)) for width in (64, 80, 96)]
    Path("archive/bad.mp4").write_text("junk")
    addresses, commands, shutdown = set(), [], cluster.ray.shutdown
    # An earlier test's download of weights can leave a keep-alive connection in this process.
    earlier_connections = {connection.laddr for connection in psutil.Process().net_connections()}

    def inspect_processes_and_shut_down():
        for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                commands.append(process.cmdline())
                addresses.update(
                    endpoint.ip
                    for connection in process.net_connections()
                    if connection.laddr not in earlier_connections
                    for endpoint in (connection.laddr, connection.raddr)
                    if endpoint
                )
        shutdown()

    monkeypatch.setattr(cluster.ray, "shutdown", inspect_processes_and_shut_down)
    summary = run_batch("archive", "out", Options(render="mask"), workers=1, device="cpu")

    assert (summary.written, [path.name for path in summary.failed]) == (3, ["bad.mp4"])
    assert "a worker crashed" in caplog.text
    assert len(Path("loader-pids").read_text().split()) == 2
    assert_masks_match_single_process(video_paths)
    assert {ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in addresses} == {True}
    programs = {Path(argument).name for command in commands for argument in command[:3]}
    assert "raylet" in programs
    assert "dashboard.py" not in programs  # The process that would query cloud metadata services.


@pytest.mark.parametrize(
    "signal_number",
    [signal.SIGKILL, *(pytest.param(number, marks=pytest.mark.soak) for number in (signal.SIGHUP, signal.SIGTERM))],
)
def test_signal_leaves_no_process_and_no_partial_output(signal_number):
    def wait_until(condition):
        deadline = time.monotonic() + 180
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    def is_running(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.cmdline()  # A process that is exiting has no command line.

    Path("archive").mkdir()
    write_video(Path("archive/blocking.mp4"), draw_scenes(12, 62, 48))
    program = "import figureground.cli, batch.fake_model as fake; figureground.load = fake.load_model"
    program += "; figureground.cli.main()"
    with subprocess.Popen(
        [sys.executable, "-c", program, "batch", "archive", "-o", "out", "--device", "cpu"]
    ) as driver:
        try:
            wait_until(Path("crash-marker").exists)
            descendants = psutil.Process(driver.pid).children(recursive=True)
            (watchdog,) = (process for process in descendants if "figureground.batch.watchdog" in process.cmdline())
            assert list(Path("out").glob("*.partial"))
        finally:
            driver.send_signal(signal_number)
    assert driver.returncode == (-signal.SIGKILL if signal_number == signal.SIGKILL else 130)
    wait_until(lambda: not is_running(watchdog))
    assert [process.cmdline() for process in descendants if is_running(process)] == []
    assert [path for path in Path("out").iterdir() if not path.name.startswith(".figureground-batch.")] == []


def test_run_batch_rejects_unreachable_or_malformed_address(source_directory):
    with socket.socket() as non_listening_socket:
        non_listening_socket.bind(("127.0.0.1", 0))
        for address, expected_message in (
            (f"127.0.0.1:{non_listening_socket.getsockname()[1]}", "no Ray cluster"),
            ("head", "HOST:PORT"),
        ):
            with pytest.raises(FiguregroundError, match=expected_message):
                run_batch(source_directory, "out", address=address)


@pytest.mark.soak
def test_run_batch_completes_after_one_of_two_nodes_is_killed():
    Path("archive").mkdir()
    video_paths = [
        write_video(Path(f"archive/{index}.mp4"), draw_scenes(12, 62 if index == 4 else 80 + 2 * index, 48))
        for index in range(10)
    ]

    def kill_busy_node():
        while not (Path("crash-marker").exists() and Path("crash-marker").read_text()):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        raylet = psutil.Process(int(Path("crash-marker").read_text()))
        assert (raylet.name(), raylet.parent()) == ("raylet", psutil.Process())
        raylet.suspend()  # Simulates an instant node failure: the raylet must not start a replacement worker.
        for process in (*raylet.children(recursive=True), raylet):
            process.kill()

    with cluster.restrict_to_loopback(), ThreadPoolExecutor(1) as pool:
        nodes, deadline = Cluster(), time.monotonic() + 300
        try:
            # The driver attaches to the head, which has no CPUs, so that either worker node can be killed.
            for cpu_count in (0, 1, 1):
                nodes.add_node(num_cpus=cpu_count, resources={"TPU": 0})
            kill_future = pool.submit(kill_busy_node)
            summary = run_batch("archive", "out", Options(render="mask"), address=nodes.address)
            kill_future.result()
        finally:
            nodes.shutdown()
    assert (summary.written, summary.failed) == (10, {})
    assert len(set(Path("loader-pids").read_text().split())) == 2
    assert_masks_match_single_process(video_paths)


@pytest.mark.soak
def test_run_batch_fails_item_after_max_attempts(source_directory):
    Image.fromarray(draw_scene(0, 66, 48)).save(source_directory / "fatal.png")
    summary = run_batch(source_directory, "out", workers=1, device="cpu")
    assert (summary.written, [error[:17] for error in summary.failed.values()]) == (2, ["3 workers crashed"])
