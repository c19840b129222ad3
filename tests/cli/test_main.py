"""The CLI's help, messages, exit statuses and progress bar."""

import io
import logging
import subprocess
import sys

import pytest
from commands import run_cli
from media.files import list_names

import figureground


@pytest.mark.parametrize("arguments", [["--help"], ["video", "--help"]])
def test_help_does_not_import_heavy_libraries(arguments):
    process = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "figureground", *arguments],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.split("|")[-1].strip() for line in process.stderr.splitlines()}
    assert "Segment the subject in videos" in process.stdout
    assert "cyclopts" in imported
    assert not imported & {"numpy", "cv2", "av", "PIL", "torch"}


@pytest.mark.parametrize(
    ("arguments", "expected_status", "message"),
    [
        (["video", "missing.mp4", "-o", "out.mov"], 1, "cannot read missing.mp4: No such file or directory"),
        (["video", "input.mp4", "-o", "out.avi"], 1, "cannot write .avi: choose from"),
        (["video", "input.mp4", "-o", "out.jpg"], 1, "a video cannot be one .jpg"),
        (["video", "input.mp4", "-o", "input.mp4/out.mov"], 1, "input.mp4 is not a directory"),
        (["video", "input.mp4", "-o", "x" * 300 + ".mov"], 1, "File name too long"),
        (["video", "input.mp4", "-o", "out.mov", "--rendr", "mask"], 2, "Did you mean --render?"),
        (["video", "-o", "out.mov"], 1, "no source given"),
        (["image", "input.mp4", "-o", "out.mp4"], 1, "an image cannot be written as .mp4"),
        (["image", "input.mp4", "-o", "out.png"], 1, "input.mp4 is a video"),
        (["image", ".", "-o", "out"], 1, ". contains no images"),
    ],
)
def test_invalid_arguments_give_one_line_before_model_loads(
    run_command, video_path, monkeypatch, arguments, expected_status, message
):
    monkeypatch.delattr(figureground, "load")
    exit_status, (line,) = run_command(*arguments)
    assert (exit_status, list_names()) == (expected_status, ["input.mp4"])
    assert message in line


def test_error_message_escapes_control_characters(run_command):
    exit_status, (line,) = run_command("image", "[bold]a\nb\x1b[2J.png", "-o", "out.png")
    assert exit_status == 1
    assert r"[bold]a\nb\x1b[2J.png" in line


def test_library_log_messages_go_to_stderr(run_command, model, video_path, monkeypatch):
    def load(name, device):
        logging.getLogger("figureground.runtime").info("%s on %s", name, device)
        return model

    monkeypatch.setattr(figureground, "load", load)
    assert run_command("video", video_path, "-o", "out", "--model", "fast", "--device", "cpu") == (
        0,
        ["figureground: fast on cpu"],
    )


def test_missing_dependency_error_names_extra(run_command, monkeypatch):
    monkeypatch.setitem(sys.modules, "figureground.cli.train", type(sys)("train"))

    def train():
        import an_absent_library  # noqa: F401

    sys.modules["figureground.cli.train"].train = train
    exit_status, (line,) = run_command("train")
    assert exit_status == 1
    assert "`train` needs the train extra (an_absent_library is not installed)" in line


def test_progress_bar_is_shown_on_terminal(model, video_path, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    assert run_cli("video", video_path, "-o", "[red]out") == 0
    assert "[red]out" in terminal.getvalue()
    assert "12/12" in terminal.getvalue()
