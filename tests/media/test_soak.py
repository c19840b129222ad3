"""Corrupt files, long videos and large images."""

import itertools
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
from fakes import draw_scene
from media.files import draw_scenes, generate_clicks, list_names, write_video
from media.process import FAKE_CLI_PROGRAM
from PIL import Image

pytestmark = pytest.mark.soak

VIDEOS = {
    "in.mp4": {
        "muxer_options": {"movflags": "faststart"},
        "audio_tracks": [("aac", "mono", generate_clicks(0.48, 0.1), 0)],
    },
    "in.mov": {
        "codec": "prores_aw",
        "pix_fmt": "yuv422p10le",
        "audio_tracks": [("pcm_s16le", "mono", generate_clicks(0.1, 0), 0)],
    },
    "in.mkv": {"audio_tracks": [("flac", "mono", generate_clicks(0.48, 0.1), 0)]},
    "in.webm": {
        "codec": "libvpx-vp9",
        "pix_fmt": "yuva420p",
        "audio_tracks": [("libopus", "mono", generate_clicks(0.48, 0.1), 0)],
    },
    "in.ts": {"audio_tracks": [("aac", "mono", generate_clicks(0.48, 0.1), 0)]},
    "in.avi": {"codec": "mpeg4", "audio_tracks": [("mp2", "mono", generate_clicks(0.48, 0.1), 0)]},
}
IMAGES = ["in.jpg", "in.png", "in.webp", "in.tif", "in.heic", "in.avif", "in.gif"]


def corrupt_bytes(data, rng):
    data, offset = bytearray(data), int(rng.integers(1, len(data)))
    match rng.integers(5):
        case 0:
            del data[offset:]
        case 1:
            data[offset : offset + 200] = rng.bytes(200)
        case 2:
            del data[offset : offset + 100]
        case mode:
            for index in rng.integers(0, len(data) if mode == 3 else min(len(data), 900), 8):
                data[index] = rng.integers(256)
    return data


@pytest.mark.parametrize("seed", range(260))
def test_corrupt_file_gives_output_or_one_line_error_within_timeout(run_command, capfd, seed):
    name = [*VIDEOS, *IMAGES][seed % 13]
    if name in VIDEOS:
        write_video(name, draw_scenes(12, 64, 48), **VIDEOS[name])
    else:
        pillow_heif.register_heif_opener()
        first, *rest = map(Image.fromarray, draw_scenes(3, 64, 48))
        first.save(name, **{"in.gif": {"append_images": rest}, "in.tif": {"compression": "tiff_lzw"}}.get(name, {}))
    Path(name).write_bytes(corrupt_bytes(Path(name).read_bytes(), np.random.default_rng(seed)))
    kind, output = ("image", "out.png") if name in IMAGES[:-1] else ("video", ["out.mov", "out.webm"][seed % 2])
    start_time = time.monotonic()
    exit_status, lines = run_command(kind, name, "-o", output)
    assert time.monotonic() - start_time < 10
    assert capfd.readouterr().err == ""
    assert list_names() == ([name] if exit_status else [name, output])
    assert exit_status in (0, 1)
    assert not exit_status or (len(lines) == 1 and name in lines[0])


def measure_peak_megabytes(*arguments):
    # Use VmHWM, because `ru_maxrss` is inherited from the test process.
    report = """
import atexit, re
get_peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1000
atexit.register(lambda: print(get_peak()))
"""
    if not Path("/proc/self/status").exists():
        pytest.skip("peak memory is read from /proc")
    command_line = [sys.executable, "-c", FAKE_CLI_PROGRAM.format(report), *arguments]
    return float(subprocess.run(command_line, check=True, capture_output=True).stdout)


@pytest.mark.parametrize("output", ["out.mp4", "frames"])
def test_peak_memory_is_independent_of_frame_count(output):
    peaks = []
    for frame_count in (1000, 10_000):
        frames = itertools.islice(itertools.cycle(draw_scenes()), frame_count)
        write_video(
            "in.mp4",
            frames,
            options={"preset": "ultrafast"},
            audio_tracks=[("mp3", "mono", generate_clicks(frame_count / 250, 0), 0)],
        )
        peaks.append(measure_peak_megabytes("video", "in.mp4", "-o", output, "--overwrite"))
    assert peaks[1] < 1.1 * peaks[0]


@pytest.mark.parametrize("output", ["out.mp4", "out.mov"])
def test_4k_video_peak_memory_is_below_2_gb(output):
    write_video("in.mp4", itertools.repeat(draw_scene(0, 3840, 2160), 36), options={"preset": "ultrafast"})
    assert measure_peak_megabytes("video", "in.mp4", "-o", output) < 2000


def test_48_megapixel_image_peak_memory_is_below_2_gb():
    Image.fromarray(draw_scene(0, 8064, 6048)).save("in.jpg")
    assert measure_peak_megabytes("image", "in.jpg", "-o", "out.png") < 2000
