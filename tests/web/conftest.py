import os
import tempfile
from pathlib import Path

import pytest
from media.files import write_video
from web.live_server import run_test_server


@pytest.fixture(autouse=True)
def list_stored_files(tmp_path, monkeypatch):
    """Return a function that lists the servers' files. Each test runs in an empty working directory."""
    (storage_directory := tmp_path / "server").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(storage_directory))
    monkeypatch.chdir(tmp_path)
    # Unlike `Path.glob`, `os.walk` tolerates a directory that the server deletes during the traversal.
    return lambda: [
        Path(parent, name)
        for root in storage_directory.glob("figureground-*")
        for parent, _, names in os.walk(root)
        for name in names
    ]


@pytest.fixture
def server():
    with run_test_server() as client:
        yield client


@pytest.fixture
def video_upload():
    return "walk.mp4", write_video(Path("walk.mp4")).read_bytes()
