"""Every frame of a damaged video is delivered under its source index and time, or is counted in a warning."""

import io
import itertools
import json
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from media.damage import (
    CONTAINERS,
    FRAME_COUNT,
    damage_bytes,
    draw_distinct_frames,
    list_packet_offsets,
    overwrite_bytes,
    write_container,
)
from media.files import StubCamera, decode_with_opencv, list_names, run_ffmpeg, write_frames, write_video
from PIL import Image

from figureground import FiguregroundError
from figureground.media.video.color import convert_to_yuv
from figureground.media.video.source import TimeRange
from figureground.media.video.stream import open_video
from figureground.run_warnings import collect_warnings

# These store no display time for some frames, so a frame beside a loss can take the index of a lost neighbor.
APPROXIMATE_CONTAINERS = ("mpeg2.mpg", "mpeg4.avi", "h264.avi", "mjpeg.avi", "mpeg2.mxf", "vp8.ogv")


@pytest.fixture(scope="module")
def get_container(tmp_path_factory):
    """`get_container(name)` returns the path of an intact video of `CONTAINERS`."""
    directory = tmp_path_factory.mktemp("containers")
    return lambda name: directory / name if (directory / name).exists() else write_container(directory / name)


def read_frames_and_losses(source, time_range=TimeRange()):  # noqa: B008
    with collect_warnings() as warnings:
        frames = list(open_video(source, time_range).read_frames())
    return frames, [warning for warning in warnings if warning.code == "frames_lost"]


def describe_frames(frames):
    return [(frame.index, frame.source_timestamp, frame.rgb.tobytes()) for frame in frames]


def check_damaged_copies(path, seeds):
    intact_frames, losses = read_frames_and_losses(path)
    assert ([frame.index for frame in intact_frames], losses) == (list(range(FRAME_COUNT)), [])
    indices_by_pixels = {frame.rgb.tobytes(): frame.index for frame in reversed(intact_frames)}
    data, offsets, is_exact = path.read_bytes(), list_packet_offsets(path), path.name not in APPROXIMATE_CONTAINERS
    for seed in seeds:
        damaged, description = damage_bytes(data, offsets[2], len(data), np.random.default_rng([seed, len(path.name)]))
        Path(path.name).write_bytes(damaged)
        frames, losses = read_frames_and_losses(path.name)
        total = len(frames) + sum(loss.count or 0 for loss in losses)
        is_lower_bound = any(loss.count is None or "at least" in loss.message for loss in losses)
        assert len(frames) == FRAME_COUNT or losses, description
        tolerance = 0 if is_exact else 2
        assert (0 if is_lower_bound else FRAME_COUNT - tolerance) <= total <= FRAME_COUNT + tolerance, description
        # A decoder conceals an error by repeating a frame, so only the first frame with those pixels is compared.
        # It can also show a lost picture under the timestamp of a packet with which that was merged.
        delivered_indices, time_offsets = {frame.index for frame in frames}, []
        for pixels, frame in {frame.rgb.tobytes(): frame for frame in reversed(frames)}.items():
            if is_exact and indices_by_pixels.get(pixels) in delivered_indices:
                assert frame.index == indices_by_pixels[pixels], description
                time_offsets.append(frame.time - intact_frames[frame.index].time)
        # Time 0 is the start of the earliest stream, so damage to the audio can shift all frames together.
        assert np.ptp(time_offsets or [0]) < 0.02, description  # Half a frame: timestamps are damaged too.
        assert np.abs(time_offsets).max(initial=0) < 0.1, description


@pytest.mark.parametrize("name", CONTAINERS)
def test_damaged_video_delivers_all_frames_or_counts_the_lost(get_container, name):
    check_damaged_copies(get_container(name), range(8))


@pytest.mark.soak
@pytest.mark.parametrize("name", CONTAINERS)
def test_damaged_video_delivers_all_frames_or_counts_the_lost_for_many_seeds(get_container, name):
    check_damaged_copies(get_container(name), range(8, 60))


@pytest.mark.soak
@pytest.mark.parametrize("name", [name for name, keywords in CONTAINERS.items() if "audio" in keywords])
def test_damaged_video_with_audio_is_rendered(model, get_container, name):
    data, offsets = get_container(name).read_bytes(), list_packet_offsets(get_container(name))
    for seed in range(100, 116):
        Path(name).write_bytes(damage_bytes(data, offsets[2], len(data), np.random.default_rng(seed))[0])
        output, results = f"{seed}.{['mp4', 'mkv', 'mov', 'webm'][seed % 4]}", []
        model.render(name, output, on_result=results.append)
        assert len(decode_with_opencv(output)[0]) == len(results)


def test_frames_after_destroyed_first_keyframe_keep_index_and_time(run_command):
    write_video("in.mp4", draw_distinct_frames(), options={"g": "30", "sc_threshold": "0"})
    overwrite_bytes("in.mp4", 48, bytes(512))
    exit_status, lines = run_command("video", "in.mp4", "-o", "out.jsonl")
    records = [json.loads(record) for record in Path("out.jsonl").read_text().splitlines()]
    assert exit_status == 0
    assert "in.mp4 is corrupt or truncated: 30 frames were lost, starting at 0.00 s" in "".join(lines)
    assert [(record["index"], record["time"]) for record in records] == [(index, index / 25) for index in range(30, 60)]


@pytest.mark.parametrize("thread_count", [1, 6])
@pytest.mark.parametrize("lost_index", [20, 56, 59])
def test_invalid_packet_loses_only_its_own_frame(model, monkeypatch, thread_count, lost_index):
    monkeypatch.setattr("figureground.media.video.decoder.CODEC_THREAD_COUNT", thread_count)
    write_video("in.mp4", draw_distinct_frames(), options={"g": "1"})
    overwrite_bytes("in.mp4", list_packet_offsets("in.mp4")[lost_index], b"\xff" * 4)
    with collect_warnings() as warnings:
        indices = [result.index for result in model.video("in.mp4")]
    assert indices == [index for index in range(60) if index != lost_index]
    assert [(warning.code, warning.count) for warning in warnings] == [("frames_lost", 1)]


def test_output_keeps_the_timeline_across_lost_frames(run_render):
    write_video("in.mp4", draw_distinct_frames(6), options={"g": "1"})
    overwrite_bytes("in.mp4", list_packet_offsets("in.mp4")[2], b"\xff" * 4)
    run_render("video", "in.mp4", "out.mov")
    run_render("video", "in.mp4", "frames")
    assert decode_with_opencv("out.mov")[1] == pytest.approx([0, 40, 120, 160, 200])
    assert [name for name in list_names("frames") if name.endswith(".png")] == [f"0000{i}.png" for i in (0, 1, 3, 4, 5)]


@pytest.mark.parametrize("name", ["live.webm", "fragmented.mp4", "faststart.mp4", "h264.mkv", "mjpeg.avi"])
def test_truncated_video_is_rendered_with_a_warning(run_command, get_container, name):
    Path(name).write_bytes(get_container(name).read_bytes()[: list_packet_offsets(get_container(name))[30] + 9])
    exit_status, lines = run_command("video", name, "-o", "out.mp4")
    expected_count = {"live.webm": "at least 1 frame was", "fragmented.mp4": "at least 10 frames were"}.get(name)
    assert (exit_status, len(decode_with_opencv("out.mp4")[0])) == (0, 30)
    assert f"{expected_count or '30 frames were'} lost" in "".join(lines)


def test_mp4_truncated_inside_a_fragment_header_is_read(get_container):
    data = get_container("fragmented.mp4").read_bytes()
    Path("cut.mp4").write_bytes(data[: data.rindex(b"trun") + 20])
    frames, losses = read_frames_and_losses("cut.mp4")
    assert (len(frames), len(losses)) == (50, 1)


def test_losses_outside_the_time_range_are_not_reported():
    write_video("in.mp4", draw_distinct_frames(), options={"g": "1"})
    for index in (5, 25, 50):
        overwrite_bytes("in.mp4", list_packet_offsets("in.mp4")[index], b"\xff" * 4)
    assert read_frames_and_losses("in.mp4", TimeRange(0.24, 1))[1] == []
    assert [loss.count for loss in read_frames_and_losses("in.mp4", TimeRange(0.8, 1.6))[1]] == [1]


def test_video_without_a_decodable_frame_raises_error(run_render, get_container):
    path = get_container("faststart.mp4")
    Path("cut.mp4").write_bytes(path.read_bytes()[: list_packet_offsets(path)[0] + 9])
    with pytest.raises(FiguregroundError, match=r"cut\.mp4"):
        run_render("video", "cut.mp4", "out.mp4")
    assert list_names() == ["cut.mp4"]


@pytest.mark.parametrize("name", ["h264.mkv", "fragmented.mp4", "live.webm", "h264.ts", "h264.flv", "h264.avi"])
def test_gap_in_intact_video_is_not_a_loss(model, name):
    write_container(name, timestamps_ms=[40 * index + 2000 * (index >= 30) for index in range(FRAME_COUNT)])
    with collect_warnings() as warnings:
        results = list(model.video(name))
    assert ([result.index for result in results], warnings) == (list(range(FRAME_COUNT)), [])
    assert results[-1].time - results[0].time == pytest.approx(4.36, abs=0.001)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("vcd.mpg", ["-target", "pal-vcd"]),
        ("in.m1v", []),
        ("in.dv", ["-target", "pal-dv"]),
        ("in.ts", ["-flags", "+ildct"]),
    ],
)
def test_intact_video_has_no_loss_and_is_seekable(video_path, name, options):
    run_ffmpeg("-i", video_path, *options, name)
    video = open_video(name)
    with collect_warnings() as warnings:
        expected = describe_frames(video.read_frames())
    assert ([index for index, *_ in expected], warnings) == (list(range(12)), [])
    assert describe_frames(video.read_frame_range(7, 9)) == expected[7:9]


def test_truncated_video_pairs_with_the_depth_maps_of_the_whole(model, get_container):
    path = get_container("faststart.mp4")
    Path("cut.mp4").write_bytes(path.read_bytes()[: list_packet_offsets(path)[10]])
    depth_maps = [np.tile(np.arange(64, dtype=np.uint8) + 1, (48, 1))] * FRAME_COUNT
    write_frames("depth", [f"{index}.png" for index in range(FRAME_COUNT)], depth_maps)
    assert [result.frame.depth_path.stem for result in model.video("cut.mp4", depth="depth")] == list("0123456789")


def test_recording_keeps_the_buffered_frames_after_an_encoding_error(model, monkeypatch):
    def convert_or_fail(*arguments):
        if next(call_indices) >= 4:
            raise OSError("the encoder failed")
        return convert_to_yuv(*arguments)

    call_indices, camera = itertools.count(), StubCamera()
    monkeypatch.setattr(cv2, "VideoCapture", lambda _: camera)
    monkeypatch.setattr("figureground.media.video.writer.convert_to_yuv", convert_or_fail)
    with pytest.raises(FiguregroundError, match="the encoder failed") as error_info:
        model.render(0, "out.mp4")
    (kept_name,) = list_names()
    assert kept_name in str(error_info.value)
    with av.open(kept_name) as container:
        assert len(list(container.decode())) == 4


def test_timestamps_in_decoding_order_are_not_a_loss(get_container):
    with av.open(str(get_container("faststart.mp4"))) as source, av.open("in.mp4", "w") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        for index, packet in enumerate(packet for packet in source.demux(video=0) if packet.size):
            packet.stream, packet.pts, packet.dts = stream, index * packet.duration, index * packet.duration
            output.mux(packet)
    frames, losses = read_frames_and_losses("in.mp4")
    assert (describe_frames(frames), losses) == (
        describe_frames(read_frames_and_losses(get_container("faststart.mp4"))[0]),
        [],
    )


@pytest.mark.parametrize(("name", "count_text"), [("in.gif", "at least 1 frame was"), ("in.png", "2 frames were")])
def test_truncated_animation_is_read_with_a_warning(name, count_text):
    first, *others = map(Image.fromarray, draw_distinct_frames(4))
    first.save(name, save_all=True, append_images=others, duration=100)
    assert read_frames_and_losses(name)[1] == []
    Path(name).write_bytes(Path(name).read_bytes()[: Path(name).stat().st_size * 5 // 8])
    frames, (loss,) = read_frames_and_losses(name)
    assert len(frames) == 2
    assert f"{count_text} lost, starting at 0.20 s" in loss.message


@pytest.mark.parametrize("name", CONTAINERS)
def test_seeking_gives_the_frames_of_a_full_read(get_container, name):
    expected = describe_frames(read_frames_and_losses(get_container(name))[0])
    video = open_video(get_container(name))
    for start, stop in [(47, 70), (29, 41), (40, 41), (19, 22), (0, 3)]:
        assert describe_frames(video.read_frame_range(start, stop)) == expected[start:stop]
    assert video.source.read_frame_times() == {index: time for index, time, _ in expected}
    assert video.read_frame(time=float(expected[33][1]) + 0.03).index == 33
    frames, losses = read_frames_and_losses(get_container(name), TimeRange(float(expected[52][1])))
    assert (describe_frames(frames), losses) == (expected[52:], [])


def test_seeking_in_damaged_video_gives_the_indices_of_a_full_read(get_container):
    Path("in.mkv").write_bytes(get_container("h264.mkv").read_bytes())
    overwrite_bytes("in.mkv", list_packet_offsets("in.mkv")[14] - 4, bytes(40))
    frames = read_frames_and_losses("in.mkv")[0]
    assert len(frames) < FRAME_COUNT
    assert describe_frames(open_video("in.mkv").read_frame_range(45, 60)) == describe_frames(frames[-15:])


def test_read_frame_beyond_the_end_raises_error(get_container):
    video = open_video(io.BytesIO(get_container("faststart.mp4").read_bytes()))
    with pytest.raises(FiguregroundError, match="the stream has no frame 60"):
        video.read_frame(60)
    with pytest.raises(FiguregroundError, match=r"has no frame at 2\.4 s"):
        video.read_frame(time=2.4)
