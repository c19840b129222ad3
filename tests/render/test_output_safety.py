"""Outputs are written atomically, and inputs are never overwritten."""

import resource
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from fakes import draw_scene
from media.files import decode_with_opencv, list_names, write_frames
from media.process import FAKE_CLI_PROGRAM

from figureground import FiguregroundError

OUTPUTS = ["out.mp4", "out.jsonl", "frames"]


def read_file_contents(directory="."):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


@pytest.mark.parametrize("output", OUTPUTS)
def test_existing_output_requires_overwrite(run_render, video_path, output):
    run_render("video", video_path, output)
    original_contents = read_file_contents()
    with pytest.raises(FiguregroundError, match=r"already exists.*(--overwrite|overwrite=True)"):
        run_render("video", video_path, output, end=0.2)
    assert read_file_contents() == original_contents
    run_render("video", video_path, output, start=0.04, render="mask", overwrite=True)
    assert read_file_contents() != original_contents


@pytest.mark.parametrize(
    ("time_range", "expected_indices"), [({"start": 0.32}, range(8, 12)), ({"end": 0.08}, range(2))]
)
def test_overwrite_replaces_only_written_frames(run_render, video_path, caplog, time_range, expected_indices):
    run_render("video", video_path, "frames")
    Path("frames/notes.txt").write_text("user data")
    original_contents = read_file_contents("frames")
    run_render("video", video_path, "frames", render="mask", overwrite=True, **time_range)
    contents = read_file_contents("frames")
    assert contents.keys() == original_contents.keys()
    changed_names = sorted(path.name for path in contents if contents[path] != original_contents[path])
    assert changed_names == [f"{index:05d}.png" for index in expected_indices]
    assert "frames also has frames that this run did not write" in caplog.text


@pytest.mark.parametrize("link", [None, Path.symlink_to, Path.hardlink_to])
def test_input_is_protected_through_links(run_render, video_path, link):
    if link:
        link(Path("alias.mp4"), video_path)
    original_contents = read_file_contents()
    with pytest.raises(FiguregroundError, match="is an input"):
        run_render("video", video_path, "alias.mp4" if link else "./input.mp4", overwrite=True)
    assert read_file_contents() == original_contents


@pytest.mark.parametrize(
    ("kind", "source", "output", "options"),
    [
        ("image", "images", "images", {}),
        ("video", "images", "images", {"format": "jpg"}),
        ("video", "images", "depths", {"depth": "depths"}),
        ("image", "images", "depths", {"depth": "depths"}),
        ("image", "images/a.png", "depths/a.png", {"depth": "depths/a.png"}),
        ("image", "images/a.png", "images/b.png", {"background": "images/b.png"}),
    ],
)
def test_frames_depth_maps_and_backgrounds_are_protected_inputs(run_render, kind, source, output, options):
    write_frames("images", ["a.png", "b.png"])
    write_frames("depths", ["a.png", "b.png"], [draw_scene()[..., 0]] * 2)
    original_contents = read_file_contents()
    with pytest.raises(FiguregroundError, match="is an input"):
        run_render(kind, source, output, overwrite=True, **options)
    assert read_file_contents() == original_contents


def test_inputs_never_share_output_path(run_render):
    run_render("image", write_frames("images", ["a.jpg", "A.png", "b.jpg"]), "out")
    assert list_names("out") == ["A.png.png", "a.jpg.png", "b.png"]
    with pytest.raises(FiguregroundError, match="would both be written"):
        run_render("image", ["images/b.jpg", write_frames("more", ["b.jpg"])], "conflict")
    with pytest.raises(FiguregroundError, match="3 sources need an output directory"):
        run_render("image", "images", "one.png")
    assert list_names() == ["images", "more", "out"]


def test_concurrent_render_to_same_output_is_rejected(model, video_path):
    def start_second_run(_):
        with pytest.raises(FiguregroundError, match="another run is writing"):
            model.render(video_path, "out.mp4", overwrite=True)

    model.render(video_path, "out.mp4", progress=start_second_run, end=0.08)
    assert len(decode_with_opencv("out.mp4")[0]) == 2


def test_file_created_during_render_is_preserved(model, video_path):
    with pytest.raises(FiguregroundError, match="already exists"):
        model.render(video_path, "out.mp4", progress=lambda _: Path("out.mp4").write_text("user data"))
    assert Path("out.mp4").read_text() == "user data"


def test_render_continues_after_invalid_image(run_command):
    write_frames("images", ["a.png", "b.png", "d.png"])
    Path("images/b.png").write_bytes(Path("images/b.png").read_bytes()[:500])
    Path("images/c.jpg").touch()
    exit_status, (empty_error, truncated_error, summary) = run_command("image", "images", "-o", "out")
    assert (exit_status, list_names("out")) == (1, ["a.png", "d.png"])
    assert "c.jpg is empty" in empty_error
    assert "b.png" in truncated_error
    assert "2 of 4 sources failed" in summary


def test_render_continues_after_invalid_video(run_render, video_path):
    Path("bad.mp4").write_text("not a video")
    with pytest.raises(FiguregroundError, match="1 of 2 sources failed"):
        run_render("video", ["bad.mp4", video_path], "out", format="jsonl")
    assert list_names("out") == ["input.jsonl"]


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("error", [KeyboardInterrupt, FiguregroundError("cancelled")])
def test_cancellation_cleans_up_and_preserves_existing_output(model, video_path, output, error):
    def cancel(progress):
        if progress.done == 6:
            raise error

    thread_count = threading.active_count()
    with pytest.raises((KeyboardInterrupt, FiguregroundError)):
        model.render(video_path, output, progress=cancel)
    assert (list_names(), threading.active_count()) == (["input.mp4"], thread_count)
    model.render(video_path, output, end=0.1)
    original_contents = read_file_contents()
    with pytest.raises((KeyboardInterrupt, FiguregroundError)):
        model.render(video_path, output, progress=cancel, overwrite=True)
    assert read_file_contents() == original_contents


def test_cancellation_stops_remaining_sources(model):
    def cancel(_):
        raise FiguregroundError("cancelled")

    with pytest.raises(FiguregroundError, match="cancelled"):
        model.render(write_frames("images", ["a.png", "b.png"]), "out", kind="image", progress=cancel)


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_killed_process_leaves_no_output_and_next_run_cleans_up(model, video_path, signal_number):
    blocking_patch = (
        "import time; FakeSegmenter._segment_video_frame = lambda *_: print(flush=True) or time.sleep(60)\n"
    )
    arguments = [sys.executable, "-c", FAKE_CLI_PROGRAM.format(blocking_patch), "video", video_path, "-o", "out.mov"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal_number)
        assert process.wait() != 0
        assert not process.stderr.read()
    assert [name for name in list_names() if signal_number != signal.SIGKILL or not name.startswith(".")] == [
        "input.mp4"
    ]
    model.render(video_path, "out.mov")
    assert list_names() == ["input.mp4", "out.mov"]


@pytest.mark.parametrize("output", [*OUTPUTS, "out.mov", "out.webm", "out.gif"])
def test_write_failure_gives_one_line_and_leaves_no_output(model, video_path, output):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (300, limits[1]))
    try:
        with pytest.raises(FiguregroundError, match=f"cannot write {output}: File too large"):
            model.render(video_path, output)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list_names() == ["input.mp4"]
