"""Paths, synthetic inputs and the tiny encoder that the compatibility tests share."""

import json
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from skimage import data
from timm.models import register_model
from torch import nn

from figureground.cli import main

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures"
"""Files written by release 229eb4e. They are never regenerated."""
EXPECTED_DIRECTORY = Path(__file__).parent / "expected"
"""Files written by `regenerate.py`."""
MSAPS_CHECKPOINT = FIXTURE_DIRECTORY / "checkpoints/msaps.safetensors"
DRLF_CHECKPOINT = FIXTURE_DIRECTORY / "checkpoints/drlf.safetensors"


class TinyEncoder(nn.Module):
    """Five stride-2 convolutions. timm's smallest network would make each training state several megabytes."""

    def __init__(self, input_channels):
        super().__init__()
        channels = [4, 4, 8, 8, 8]
        self.feature_info = SimpleNamespace(channels=lambda: channels)
        self.stages = nn.ModuleList(
            nn.Sequential(nn.Conv2d(inputs, outputs, 3, 2, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU())
            for inputs, outputs in pairwise([input_channels, *channels])
        )

    def forward(self, features):
        return [features := stage(features) for stage in self.stages]


@register_model
def compatibility_encoder(pretrained=False, in_chans=3, **_):
    """Build the encoder that the fixtures name. timm takes the model name from this function's name."""
    return TinyEncoder(in_chans)


def run_cli(*arguments):
    """Run a command line in this process and return its exit status."""
    with pytest.raises(SystemExit) as exit_info:
        main([str(argument) for argument in arguments])
    return exit_info.value.code


def read_json(path):
    return json.loads(path.read_text("utf-8"))


def write_json(path, value):
    path.write_text(json.dumps(value, indent=1) + "\n", "utf-8")


def write_image(path, pixels):
    """Write an RGB or single-channel array, creating its directory."""
    path.parent.mkdir(parents=True, exist_ok=True)
    assert cv2.imwrite(str(path), pixels[..., ::-1] if pixels.ndim == 3 else pixels)


def draw_scene(*x_offsets, shot_index=0):
    """Return a (192, 320) RGB image, mask and uint16 depth map in millimeters, with a horse at each x offset."""
    silhouette = cv2.resize((~data.horse()).astype(np.uint8), (120, 98), interpolation=cv2.INTER_AREA) > 0
    texture, gain, offset, color = (
        (data.grass(), (0.35, 0.5, 0.25), (60, 100, 40), (90, 45, 20)),
        (data.brick(), (0.1, 0.15, 0.3), (10, 20, 70), (215, 205, 190)),
    )[shot_index]
    rgb = (cv2.resize(texture, (320, 192))[..., None] * gain + offset).astype(np.uint8)
    foreground = (cv2.resize(data.gravel(), (120, 98))[..., None] * 0.15 + color).astype(np.uint8)
    mask = np.zeros(rgb.shape[:2], bool)
    for x in x_offsets:
        rgb[50:148, x : x + 120][silhouette] = foreground[silhouette]
        mask[50:148, x : x + 120] |= silhouette
    return rgb, mask, np.where(mask, 1500, np.linspace(4000, 2500, 192)[:, None]).astype(np.uint16)


def write_datasets(directory, image_count=12, video_count=2, frame_count=4):
    """Write an RGB-D data set to `directory/images` and a video data set to `directory/videos`, at 96x64."""

    def draw_sample(x_offset, shot_index):
        rgb, mask, depth = draw_scene(x_offset, shot_index=shot_index)
        return [np.ascontiguousarray(pixels[::3, ::3][:, :96]) for pixels in (rgb, mask.astype(np.uint8) * 255, depth)]

    for index in range(image_count):
        for role, pixels in zip(("RGB", "GT", "depth"), draw_sample(10 + 13 * index % 150, index % 2), strict=True):
            write_image(directory / f"images/{role}/{index:02}.png", pixels)
    for video_index in range(video_count):
        for index in range(frame_count):
            rgb, mask, _ = draw_sample(40 + 9 * index, video_index % 2)
            write_image(directory / f"videos/frames/video{video_index}/{index:05}.png", rgb)
            write_image(directory / f"videos/masks/video{video_index}/{index:05}.png", mask)
