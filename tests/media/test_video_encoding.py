"""Encoding videos and audio, verified with an independent decoder."""

from fractions import Fraction

import av
import numpy as np
import pytest
from fakes import SUBJECT_COLOR, draw_scene, draw_scene_mask
from media.files import (
    SAMPLE_RATE,
    compute_iou,
    compute_max_difference,
    decode_audio_with_ffmpeg,
    decode_rgba_with_ffmpeg,
    decode_with_opencv,
    draw_scenes,
    find_click_time,
    generate_clicks,
    probe_streams,
    write_frames,
    write_video,
)
from PIL import Image, ImageSequence

OUTPUTS_WITH_AUDIO = ["out.mp4", "out.mov", "out.webm", "out.mkv"]


@pytest.mark.parametrize("output", OUTPUTS_WITH_AUDIO)
def test_variable_frame_rate_timestamps_are_preserved(run_render, caplog, output):
    times = [0, 33, 66, 300, 333, 900]
    write_video(
        "in.mp4", draw_scenes(6), timestamps_ms=times, audio_tracks=[("aac", "mono", generate_clicks(1, 0.3), 0)]
    )
    run_render("video", "in.mp4", output, render="mask")
    frames, output_times = decode_with_opencv(output)
    assert "corrupt" not in caplog.text
    assert np.subtract(output_times, output_times[0]) == pytest.approx(times, abs=0.01)
    assert all(compute_iou(frame[..., 0] > 127, draw_scene_mask(index)) > 0.9 for index, frame in enumerate(frames))


@pytest.mark.parametrize("frame_rate", ["30000/1001", "24000/1001"])
def test_fractional_frame_rate_is_exact(run_render, frame_rate):
    write_video("in.mp4", [draw_scene(0, 16, 16)] * 300, frame_rate=Fraction(frame_rate))
    run_render("video", "in.mp4", "out.mp4")
    (stream,) = probe_streams("out.mp4")
    assert (stream["r_frame_rate"], stream["avg_frame_rate"], stream["nb_frames"]) == (frame_rate, frame_rate, "300")


def test_fps_option_sets_output_frame_rate(model):
    model.render(draw_scenes(3), "out.mov", fps=29.97)
    assert probe_streams("out.mov")[0]["avg_frame_rate"] == "30000/1001"


@pytest.mark.parametrize("output", OUTPUTS_WITH_AUDIO)
@pytest.mark.parametrize(
    ("name", "codec", "delay"),
    [("in.mp4", "aac", 0), ("in.mov", "pcm_s16le", 0.1), ("in.mkv", "libopus", 0.1), ("in.ts", "mp2", 0)],
)
def test_audio_stays_synchronized(model, name, codec, delay, output):
    write_video(name, audio_tracks=[(codec, "mono", generate_clicks(0.48 - delay, 0.24 - delay), delay)])
    model.render(name, output)
    video_start_time = float(probe_streams(output)[0]["start_time"])
    assert find_click_time(decode_audio_with_ffmpeg(output)[0]) - video_start_time == pytest.approx(0.24, abs=0.004)


def test_supported_audio_codec_is_copied_exactly(run_render):
    write_video("in.mp4", audio_tracks=[("aac", "mono", generate_clicks(0.48, 0.2), 0)])
    run_render("video", "in.mp4", "out.mov")
    assert np.array_equal(decode_audio_with_ffmpeg("out.mov"), decode_audio_with_ffmpeg("in.mp4"))


@pytest.mark.parametrize("output", ["out.mp4", "out.webm"])
@pytest.mark.parametrize(("codec", "layout"), [("aac", "5.1"), ("ac3", "5.1(side)"), ("flac", "5.1(side)")])
def test_all_audio_tracks_and_channels_are_preserved(model, codec, layout, output):
    times = (0.05, 0.1, 0.15, None, 0.25, 0.3)
    write_video(
        "in.mkv",
        audio_tracks=[
            (codec, layout, generate_clicks(0.48, *times), 0),
            ("aac", "mono", generate_clicks(0.48, 0.4), 0),
        ],
    )
    model.render("in.mkv", output)
    click_times = [find_click_time(channel) for channel in np.delete(decode_audio_with_ffmpeg(output, 6), 3, axis=0)]
    assert np.subtract(click_times, click_times[0]) == pytest.approx([0, 0.05, 0.1, 0.2, 0.25], abs=0.003)
    assert find_click_time(decode_audio_with_ffmpeg(output, track=1)[0]) == pytest.approx(0.4, abs=0.03)


@pytest.mark.parametrize("output", ["out.mp4", "out.webm"])
def test_trimmed_video_starts_at_zero_with_synchronized_audio(run_render, output):
    write_video("in.mp4", draw_scenes(30), frame_rate=10, audio_tracks=[("aac", "mono", generate_clicks(3, 2.2), 0)])
    run_render("video", "in.mp4", output, start=1.95, end=2.5, render="mask")
    frames, times = decode_with_opencv(output)
    assert np.diff(times) == pytest.approx([100] * 4)
    assert compute_iou(frames[0][..., 0] > 127, draw_scene_mask(20)) > 0.9
    (audio,) = decode_audio_with_ffmpeg(output)
    assert find_click_time(audio) == pytest.approx(0.2, abs=0.008)
    assert len(audio) / SAMPLE_RATE == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize(
    ("output", "size"), [("out.mp4", (162, 128)), ("out.mov", (161, 127)), ("out.webm", (161, 127))]
)
def test_odd_size_is_preserved_unless_codec_requires_even(run_render, output, size):
    directory = write_frames("frames", ["0.png", "1.png"], draw_scenes(2, 161, 127))
    run_render("video", directory, output, render="mask")
    frame = decode_with_opencv(output)[0][1]
    assert frame.shape[1::-1] == size
    assert compute_iou(frame[:127, :161, 0] > 127, draw_scene_mask(1, 161, 127)) > 0.99


@pytest.mark.parametrize("output", ["out.mov", "out.webm"])
def test_decoded_alpha_video_has_no_dark_edge(run_render, output):
    run_render("video", write_frames("frames", ["0.png", "1.png", "2.png"]), output)
    frames = decode_rgba_with_ffmpeg(output)
    assert len(frames) == 3
    for index, frame in enumerate(frames):
        assert np.abs(frame[..., 3] - 255 * draw_scene_mask(index)).mean() < 1
        assert compute_max_difference(frame[draw_scene_mask(index), :3], SUBJECT_COLOR) < 25
        assert frame[-8:, -8:].max() < 4


@pytest.mark.parametrize("output", ["out.gif", "out.webp", "out.png"])
def test_animation_frames_do_not_accumulate(run_render, video_path, output):
    run_render("video", video_path, output)
    with Image.open(output) as image:
        frames = [(np.array(frame.convert("RGBA")), frame.info["duration"]) for frame in ImageSequence.Iterator(image)]
    assert [duration for _, duration in frames] == [40] * 12
    assert compute_iou(frames[-1][0][..., 3], draw_scene_mask(11)) > 0.9
    assert compute_max_difference(np.median(frames[-1][0][draw_scene_mask(11), :3], axis=0), SUBJECT_COLOR) < 10


def test_gif_above_50_fps_drops_frames_and_preserves_duration(model):
    model.render(draw_scenes(20), "out.gif", fps=100, background="blue")
    with Image.open("out.gif") as image:
        assert [frame.info["duration"] for frame in ImageSequence.Iterator(image)] == [20] * 10


@pytest.mark.parametrize("output", ["out.mp4", "out.mov", "out.webm"])
def test_last_frame_duration_is_preserved(model, output):
    first, last = map(Image.fromarray, draw_scenes(2))
    first.save("in.gif", append_images=[last], duration=[100, 2000])
    model.render("in.gif", output)
    with av.open(output) as container:
        assert container.duration == 2_100_000
