"""A real server on a free loopback port, with fake models."""

import io
import socket
import threading
import time
import zipfile
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import httpx
import numpy as np
import uvicorn
from fakes import FakeSegmenter, create_prediction, draw_scene
from PIL import Image

from figureground.api import Model
from figureground.web.app import create_app
from figureground.web.limits import Limits

TOKEN = "a-token-for-these-tests"
YELLOW_POINT, WHITE_POINT = [28, 108], [124, 108]
YELLOW_BOX, WHITE_BOX = [16, 96, 40, 120], [112, 96, 136, 120]


class FakePromptEditor:
    """A point adds, and a negative point removes, the pixels of its color. A box selects the color at its center."""

    def __init__(self, frame):
        self.frame = frame

    def segment_prompts(self, prompts, threshold=0.5):
        masks = {}
        for prompt in prompts:
            mask = np.zeros(self.frame.rgb.shape[:2], bool) if prompt.mask is None else prompt.mask
            centers = [np.reshape(prompt.box, (2, 2)).mean(0)] if prompt.box else []
            for point in (*prompt.points, *centers):
                mask = mask | self.select_color(point)
            for point in prompt.negative_points:
                mask = mask & ~self.select_color(point)
            masks[prompt.instance_id] = mask * np.uint8(255)
        prediction = create_prediction(self.frame, next(iter(masks.values())))
        instances = tuple(replace(prediction.instances[0], instance_id=instance_id) for instance_id in masks)
        return replace(prediction, instances=instances, alphas=tuple(masks.values()))

    def select_color(self, point):
        rgb = self.frame.rgb.astype(int)
        return np.abs(rgb - rgb[int(point[1]), int(point[0])]).max(axis=2) < 50


class BlockingSegmenter(FakeSegmenter):
    """Sets `called`, blocks until `unblocked` is set, and records the last frame. Prompts apply to every frame."""

    def __init__(self):
        super().__init__(lookahead=0)
        self.unblocked, self.called, self.frame_count = threading.Event(), threading.Event(), 0
        self.unblocked.set()
        self.encoding_count = 0

    def open_prompt_editor(self, frame, draft):
        self.encoding_count += 1
        return FakePromptEditor(frame)

    def segment_image(self, frame, settings):
        self.called.set()
        self.unblocked.wait()
        self.last_frame, self.frame_count = frame, self.frame_count + 1
        prediction = super().segment_image(frame, settings)
        return FakePromptEditor(frame).segment_prompts(settings.prompts) if settings.prompts else prediction


def draw_scene_with_squares(index=0):
    """Return `draw_scene` with a yellow and a white square, which only prompts select."""
    rgb = draw_scene(index)
    rgb[96:120, 16:40], rgb[96:120, 112:136] = (250, 240, 20), 255
    return rgb


@contextmanager
def run_test_server(token=None, **limits):
    """Yield an HTTP client, whose `segmenters` are those of the models base and fast."""
    segmenters = {"base": BlockingSegmenter(), "fast": BlockingSegmenter()}
    loaders = {name: partial(Model, segmenter) for name, segmenter in segmenters.items()}
    app = create_app(loaders, Limits(**limits), token)
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", ws="none"))
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            with httpx.Client(
                base_url=f"http://127.0.0.1:{listener.getsockname()[1]}", timeout=60, trust_env=False
            ) as client:
                wait_until(lambda: server.started)
                client.segmenters = segmenters
                yield client
        finally:
            for segmenter in segmenters.values():
                segmenter.unblocked.set()
            server.should_exit = True
            thread.join()


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.03)
    return value


def wait_for_job(client, response):
    """Wait for the job that `response` created to end, and return its final status."""
    assert response.status_code == 202, response.text
    return wait_for_status(client, response.headers["location"])


def wait_for_status(client, job_url):
    return wait_until(lambda: (status := client.get(job_url).json())["state"] in ("done", "failed") and status)


def submit_editable_job(client, upload, **fields):
    """Run an editable job to its end, and return its URL."""
    response = client.post("/api/jobs", files={"file": upload}, data={"editable": True, **fields})
    assert wait_for_job(client, response)["state"] == "done"
    return response.headers["location"]


def update_job(client, job_url, files=None, **fields):
    """Change an editable job, and return its final status."""
    response = client.patch(job_url, data=fields, files=files)
    assert response.status_code == 200, response.text
    return wait_for_status(client, job_url)


def read_zip(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def encode_png(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()


def decode_image(content):
    return np.array(Image.open(io.BytesIO(content)))
