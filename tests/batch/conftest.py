import os
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import pytest
from batch import fake_model
from fakes import draw_scene
from media.files import draw_scenes, write_video
from PIL import Image

import figureground
from figureground.batch.worker import Worker
from figureground.errors import is_flag_syntax_used
from figureground.models.checkpoint import CheckpointMetadata, save_checkpoint
from figureground.models.specs import MODEL_SPECS


@pytest.fixture(autouse=True)
def _use_fake_models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TEST_MARKER_DIRECTORY", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=os.pathsep)
    monkeypatch.setattr(figureground, "load", fake_model.load_model)
    for name, spec in list(MODEL_SPECS.items()):
        paths = {field: tmp_path / getattr(spec, field).name for field in ("checkpoint", "depth_checkpoint")}
        monkeypatch.setitem(MODEL_SPECS, name, replace(spec, **paths))
    for name, method in (("base", "msaps"), ("fast", "msaps"), ("drlf", "drlf")):
        save_checkpoint(tmp_path / f"{name}.safetensors", {}, CheckpointMetadata(method, {"name": name}))


@pytest.fixture
def source_directory():
    """A source directory that contains trip/cat.jpg and trip/walk.mp4."""
    Path("archive/trip").mkdir(parents=True)
    Image.fromarray(draw_scene()).save("archive/trip/cat.jpg", quality=95)
    write_video(Path("archive/trip/walk.mp4"), draw_scenes(3))
    return Path("archive")


@pytest.fixture
def in_process_worker(monkeypatch):
    """Replace Ray and the watchdog by one worker in this process."""

    def run_pool(items, config, load_model, shared_path):
        worker = Worker()
        worker.initialize(load_model, config.cpus_per_worker, shared_path)
        return ((item, worker.render_item(item, is_flag_syntax_used())) for item in items)

    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # Restores the variable, which the worker sets, on teardown.
    monkeypatch.setattr("cv2.setNumThreads", lambda _: None)
    monkeypatch.setattr("figureground.batch.cluster.connect_to_cluster", lambda *_: nullcontext())
    monkeypatch.setattr("figureground.batch.watchdog.Watchdog", Mock)
    monkeypatch.setattr("ray.nodes", list)
    monkeypatch.setattr("figureground.batch.pool.run_pool", run_pool)
