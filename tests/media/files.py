"""Creates input files, and decodes outputs with decoders that are independent of the product's."""

import json
import shutil
import subprocess
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from fakes import draw_scene
from PIL import Image

SAMPLE_RATE = 48000
_MATRICES = {1: "itu709", 6: "itu601", 9: "bt2020"}


def draw_scenes(frame_count=12, width=160, height=128):
    return [draw_scene(index, width, height) for index in range(frame_count)]


def write_video(
    path,
    frames=None,
    *,
    frame_rate=25,
    timestamps_ms=None,
    codec="libx264",
    pix_fmt="yuv420p",
    options=None,
    muxer_options=None,
    matrix=6,
    full_range=False,
    configure_stream=None,
    audio_tracks=(),
):
    """Encode RGB or RGBA `frames`. Each of `audio_tracks` is (codec, layout, samples, delay in seconds)."""
    frames = iter(draw_scenes() if frames is None else frames)
    pixels = next(frames)
    time_base = Fraction(1, 1000) if timestamps_ms else 1 / Fraction(frame_rate)
    if options is None:
        options = {"crf": "8", "preset": "veryfast"} if codec == "libx264" else {}
    with av.open(str(Path(path).absolute()), "w", container_options=muxer_options) as container:
        stream = container.add_stream(
            codec, frame_rate, options, width=pixels.shape[1], height=pixels.shape[0], time_base=time_base
        )
        stream.codec_context.pix_fmt, stream.codec_context.thread_count = pix_fmt, 1
        color_options = {}
        if pix_fmt.startswith(("yuv", "nv")):
            stream.codec_context.colorspace, stream.codec_context.color_range = matrix, 2 if full_range else 1
            color_options = {"dst_colorspace": _MATRICES[matrix], "dst_color_range": "JPEG" if full_range else "MPEG"}
        if configure_stream:
            configure_stream(stream)
        tracks = [container.add_stream(audio[0], SAMPLE_RATE, layout=audio[1]) for audio in audio_tracks]
        index = 0
        while pixels is not None:
            layout = "rgb48le" if pixels.dtype == np.uint16 else "rgba" if pixels.shape[2] == 4 else "rgb24"
            frame = av.VideoFrame.from_ndarray(pixels, layout).reformat(format=pix_fmt, threads=1, **color_options)
            frame.pts, frame.time_base = timestamps_ms[index] if timestamps_ms else index, time_base
            container.mux(stream.encode(frame))
            pixels, index = next(frames, None), index + 1
        container.mux(stream.encode(None))
        for track, (_, layout, samples, delay) in zip(tracks, audio_tracks, strict=True):
            audio = av.AudioFrame.from_ndarray(samples.T.reshape(1, -1), "flt", layout)
            audio.sample_rate, audio.time_base = SAMPLE_RATE, Fraction(1, SAMPLE_RATE)
            audio.pts = round(delay * SAMPLE_RATE)
            container.mux(track.encode(audio) + track.encode(None))
    return Path(path)


def generate_clicks(seconds, *times):
    """Return (channels, samples) float32 silence, with one click per channel at its entry in `times`, in seconds."""
    samples = np.zeros((len(times), round(seconds * SAMPLE_RATE)), np.float32)
    for channel, time in zip(samples, times, strict=True):
        if time is not None:
            channel[round(time * SAMPLE_RATE) :][:240] = 0.8 * np.sin(np.arange(240) / 6)
    return samples


def write_frames(directory, file_names, frames=None):
    Path(directory).mkdir()
    for index, name in enumerate(file_names):
        Image.fromarray(draw_scene(index) if frames is None else frames[index]).save(Path(directory, name))
    return Path(directory)


def read_pixels(path):
    with Image.open(path) as image:
        return np.array(image)


def read_directory_pixels(directory):
    return [read_pixels(path) for path in sorted(Path(directory).iterdir())]


def list_names(directory="."):
    return sorted(path.name for path in Path(directory).iterdir())


def compute_iou(a, b):
    a, b = np.asarray(a) > 0, np.asarray(b) > 0
    return (a & b).sum() / (a | b).sum()


def compute_max_difference(a, b):
    return np.abs(np.asarray(a, int) - b).max()


def decode_with_opencv(path):
    """Return the RGB frames and their timestamps in milliseconds, decoded by OpenCV's build of FFmpeg."""
    capture, frames, times = cv2.VideoCapture(str(path)), [], []
    while (frame := capture.read()[1]) is not None:
        frames.append(frame[..., ::-1])
        times.append(capture.get(cv2.CAP_PROP_POS_MSEC))
    return frames, times


def _run_program(program, *arguments):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    return subprocess.run([program, "-v", "error", *map(str, arguments)], check=True, capture_output=True).stdout


def run_ffmpeg(*arguments):
    """Run the ffmpeg program, and return its standard output."""
    return _run_program("ffmpeg", *arguments)


def probe_streams(path):
    """Return the streams that the ffprobe program reports."""
    return json.loads(_run_program("ffprobe", "-of", "json", "-show_streams", path))["streams"]


def decode_rgba_with_ffmpeg(path, width=160, height=128):
    """Return (N, H, W, 4) uint8, decoded by the ffmpeg program."""
    decoder = ["-c:v", "libvpx-vp9"] if str(path).endswith(".webm") else []
    accuracy_options = ["-sws_flags", "accurate_rnd+full_chroma_int", "-fps_mode", "passthrough"]
    raw = _run_program("ffmpeg", *decoder, "-i", path, *accuracy_options, "-f", "rawvideo", "-pix_fmt", "rgba", "-")
    return np.frombuffer(raw, np.uint8).reshape(-1, height, width, 4)


def decode_audio_with_ffmpeg(path, channels=1, track=0):
    """Return (channels, samples) float32 aligned to container time 0, decoded by the ffmpeg program."""
    alignment_filter = f"aresample={SAMPLE_RATE}:async=1:min_hard_comp=0.005:first_pts=0"
    raw = _run_program(
        "ffmpeg", "-copyts", "-i", path, "-map", f"0:a:{track}", "-af", alignment_filter, "-f", "f32le", "-"
    )
    return np.frombuffer(raw, np.float32).reshape(-1, channels).T


def find_click_time(channel):
    return np.flatnonzero(np.abs(channel) > 0.3)[0] / SAMPLE_RATE


class StubCamera:
    """Replaces `cv2.VideoCapture`. Raises `KeyboardInterrupt` after five frames."""

    def __init__(self):
        self.frames, self.released = draw_scenes(5), False

    def isOpened(self):
        return True

    def set(self, *_):
        return True

    def read(self):
        if not self.frames:
            raise KeyboardInterrupt
        return True, self.frames.pop(0)[..., ::-1].copy()

    def release(self):
        self.released = True
