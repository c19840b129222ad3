"""Finished work survives a failure to commit it, and the error names its path."""

import errno
import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

import pytest
from fakes import draw_scene
from media.files import decode_with_opencv, list_names

from figureground import FiguregroundError
from figureground.filesystem import atomic_write, write_bytes_atomically


def raise_permission_error(*_):
    raise PermissionError(errno.EACCES, "Permission denied")


def get_kept_path(error_info):
    return Path(str(error_info.value).split(" is kept at ")[1])


def test_output_is_written_if_permissions_cannot_be_copied(model, video_path, monkeypatch):
    Path("out.mp4").write_text("earlier output")
    monkeypatch.setattr(shutil, "copymode", raise_permission_error)
    model.render(video_path, "out.mp4", overwrite=True)
    assert len(decode_with_opencv("out.mp4")[0]) == 12


@pytest.mark.parametrize("failing_functions", [["replace"], ["replace", "rename"]])
@pytest.mark.parametrize("output", ["out.mp4", "frames"])
def test_output_that_cannot_be_renamed_survives_next_run(model, video_path, monkeypatch, output, failing_functions):
    with monkeypatch.context() as patch, pytest.raises(FiguregroundError, match="Permission denied") as error_info:
        for name in failing_functions:
            patch.setattr(os, name, raise_permission_error)
        model.render(video_path, output)
    monkeypatch.setattr("figureground.filesystem.atomic._kept_directories", set())  # As in a new process.
    model.render(video_path, output)
    kept_path = get_kept_path(error_info)
    assert len(list_names(kept_path) if output == "frames" else decode_with_opencv(kept_path)[0]) == 12


def test_output_is_kept_if_its_path_is_taken_during_render(model, video_path):
    with pytest.raises(FiguregroundError, match="already exists") as error_info:
        model.render(video_path, "out.mp4", progress=lambda _: Path("out.mp4").write_text("user data"))
    assert len(decode_with_opencv(get_kept_path(error_info))[0]) == 12


@pytest.mark.parametrize("output", ["out.mp4", "out.jsonl", "frames"])
def test_camera_recording_survives_error(model, monkeypatch, output):
    class FailingCapture:
        def __init__(self, _):
            self.frame_count = 0

        def read(self):
            self.frame_count += 1
            if self.frame_count > 5:
                raise RuntimeError("the device failed")
            return True, draw_scene()[..., ::-1]

        isOpened = set = release = lambda *_: True

    with monkeypatch.context() as patch, pytest.raises(FiguregroundError, match="the device failed") as error_info:
        patch.setattr("cv2.VideoCapture", FailingCapture)
        model.render(0, output)
    path = get_kept_path(error_info)
    read_frames = {".mp4": lambda: decode_with_opencv(path)[0], ".jsonl": lambda: path.read_text().splitlines()}
    assert len(read_frames.get(Path(output).suffix, lambda: list_names(path))()) == 5


def test_file_is_synced_before_rename_and_directory_after(monkeypatch):
    events = []
    monkeypatch.setattr(
        os, "fsync", lambda file: events.append((stat.S_ISDIR(os.fstat(file).st_mode), Path("a").exists()))
    )
    write_bytes_atomically(Path("a"), b"content")
    assert events == [(False, False), (True, True)]


@pytest.mark.parametrize(("error_number", "expected_content"), [(errno.EINVAL, "new"), (errno.EIO, "old")])
def test_sync_error_keeps_old_file_unless_sync_is_unsupported(monkeypatch, error_number, expected_content):
    def raise_error(_):
        raise OSError(error_number, os.strerror(error_number))

    Path("a").write_text("old")
    monkeypatch.setattr(os, "fsync", raise_error)
    with suppress(FiguregroundError), atomic_write(Path("a"), overwrite=True) as temporary_path:
        temporary_path.write_text("new")
    assert (list_names(), Path("a").read_text()) == (["a"], expected_content)
