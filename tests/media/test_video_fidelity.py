"""What a video keeps on its way to the output: values, tags, timecode, timing and framing."""

import struct
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from fakes import SUBJECT_COLOR, draw_scene, draw_scene_mask
from media.damage import draw_distinct_frames
from media.files import (
    compute_iou,
    compute_max_difference,
    decode_audio_with_ffmpeg,
    draw_scenes,
    find_click_time,
    generate_clicks,
    list_names,
    probe_streams,
    run_ffmpeg,
    write_video,
)
from PIL import Image, ImageSequence

from figureground import FiguregroundError
from figureground.media.video.timecode import advance_timecode
from figureground.run_warnings import collect_warnings


def decode_planes(path, pixel_format="yuv444p10le"):
    """Return the first frame as (3, 128, 160) uint16, decoded by the ffmpeg program."""
    raw = run_ffmpeg("-i", path, "-frames:v", 1, "-f", "rawvideo", "-pix_fmt", pixel_format, "-")
    return np.frombuffer(raw, np.uint16).reshape(3, 128, 160).astype(int)


def write_deep_video(path, primaries, transfer):
    """Write the scene in 10 bits, with a vertical ramp of about three 8-bit levels."""

    def set_color_tags(stream):
        stream.codec_context.color_primaries, stream.codec_context.color_trc = primaries, transfer

    scale = 140 if transfer == 16 else 240  # PQ's reference white is at 58%.
    pixels = draw_scene().astype(np.uint16) * scale + 12 * np.arange(128, dtype=np.uint16)[:, None, None]
    keywords = {"codec": "ffv1", "pix_fmt": "yuv444p10le", "matrix": 9 if primaries == 9 else 1}
    return write_video(path, [pixels] * 2, configure_stream=set_color_tags, **keywords)


@pytest.mark.parametrize("output", ["out.mov", "out.mkv"])
@pytest.mark.parametrize(
    ("primaries", "transfer", "tags"),
    [
        (1, 1, ["bt709", "bt709", "bt709"]),
        (9, 18, ["bt2020nc", "bt2020", "arib-std-b67"]),
        (9, 16, ["bt2020nc", "bt2020", "smpte2084"]),
        (12, 1, ["bt709", "smpte432", "bt709"]),
    ],
)
def test_deep_video_keeps_its_values_and_tags(model, output, primaries, transfer, tags):
    source = write_deep_video("in.mkv", primaries, transfer)
    model.render(source, output, quality=100)
    (stream,) = probe_streams(output)
    assert [stream[f"color_{tag}"] for tag in ("space", "primaries", "transfer")] == tags
    interior = cv2.erode(draw_scene_mask().astype(np.uint8), np.ones((13, 13))) > 0
    expected, actual = decode_planes(source)[:, interior], decode_planes(output)[:, interior]
    # In 10-bit levels. Rounding to 8 bits would give 1, and leave a quarter of the distinct values.
    assert np.abs(actual - expected).mean() < (0.6 if output == "out.mov" else 0.9)
    assert len(np.unique(actual[0])) > len(np.unique(expected[0])) / 2


def test_hdr_video_to_apng_has_16_bits_and_code_points(model):
    model.render(write_deep_video("in.mkv", 9, 18), "out.png")
    data = Path("out.png").read_bytes()
    assert data[24] == 16
    assert b"cICP" + bytes([9, 18, 0, 1]) in data


@pytest.mark.parametrize("output", ["out.mp4", "out.webm"])
def test_hdr_video_is_converted_for_8_bit_formats(model, output):
    source = write_deep_video("in.mkv", 9, 18)
    model.render(source, output)
    expected, actual = (next(model.video(path)).rgb[draw_scene_mask()] for path in (source, output))
    assert probe_streams(output)[0]["color_transfer"] == "bt709"
    assert compute_max_difference(np.median(actual, axis=0), np.median(expected, axis=0)) <= 3


def test_deep_video_keeps_its_alpha(model):
    pixels = np.dstack([draw_scene(), np.where(draw_scene_mask(), 255, 0).astype(np.uint8)])
    write_video("in.mov", [pixels], codec="prores_ks", pix_fmt="yuva444p10le", matrix=1)
    frame = next(model.video("in.mov")).frame
    assert np.array_equal(frame.alpha, pixels[..., 3])
    assert compute_max_difference(frame.source_pixels.alpha, pixels[..., 3] * np.uint16(257)) < 257


@pytest.mark.parametrize("output", ["out.mov", "out.mp4", "out.mkv"])
@pytest.mark.parametrize(("start", "expected"), [(0, "01:02:03:20"), (0.4, "01:02:04:05")])
def test_timecode_is_kept_and_location_is_dropped(run_render, video_path, output, start, expected):
    run_ffmpeg("-i", video_path, "-c", "copy", "-timecode", "01:02:03:20", "-metadata", "location=+48.8+2.2/", "in.mov")
    run_render("video", "in.mov", output, start=start)
    assert {key.lower(): value for key, value in probe_streams(output)[0]["tags"].items()}["timecode"] == expected
    assert b"+48.8" not in Path(output).read_bytes()


@pytest.mark.parametrize(
    ("timecode", "frame_count", "expected"),
    [
        ("00:00:59;29", 1, "00:01:00;02"),
        ("00:09:59;29", 1, "00:10:00;00"),
        ("01:00:00;00", 107_892, "02:00:00;00"),
        ("00:00:59:29", 1, "00:01:00:00"),
        ("23:59:59:29", 1, "00:00:00:00"),
    ],
)
def test_advance_timecode_follows_drop_frame_rules(timecode, frame_count, expected):
    frame_rate = Fraction(30000, 1001)
    assert advance_timecode(timecode, frame_count / frame_rate, frame_rate) == expected


@pytest.mark.parametrize(
    ("codec", "output"), [("aac", "out.mp4"), ("aac", "out.mkv"), ("pcm_s16le", "out.mov"), ("aac", "out.webm")]
)
def test_audio_that_an_edit_list_hides_is_not_in_the_output(model, codec, output):
    audio = generate_clicks(4, 2.5) + generate_clicks(4, 3.4)
    write_video(
        "all.mov", draw_scenes(40), frame_rate=10, options={"g": "20"}, audio_tracks=[(codec, "mono", audio, 0)]
    )
    run_ffmpeg("-ss", 3, "-i", "all.mov", "-c", "copy", "trim.mov")
    model.render("trim.mov", output)
    options = [] if output.endswith(("mkv", "webm")) else ["-ignore_editlist", 1]
    stored = np.frombuffer(run_ffmpeg(*options, "-i", output, "-ar", 48000, "-f", "f32le", "-"), np.float32)
    assert 0.39 < find_click_time(stored) < 0.45
    start_time = float(probe_streams(output)[0]["start_time"])
    assert find_click_time(decode_audio_with_ffmpeg(output)[0]) - start_time == pytest.approx(0.4, abs=0.004)


@pytest.mark.parametrize("output", ["out.mp4", "out.mkv", "out.webm"])
def test_audio_after_the_end_of_an_edit_list_is_not_in_the_output(model, output):
    write_video("in.mp4", draw_scenes(20), frame_rate=10, audio_tracks=[("aac", "mono", generate_clicks(2, 1.2), 0)])
    data = bytearray(Path("in.mp4").read_bytes())
    (timescale,) = struct.unpack_from(">I", data, data.rindex(b"mvhd") + 16)
    for offset in (data.index(b"elst", data.rindex(b"moov")), data.rindex(b"elst")):
        struct.pack_into(">I", data, offset + 12, timescale)  # The first edit lasts one second.
    Path("in.mp4").write_bytes(data)
    with collect_warnings() as warnings:
        model.render("in.mp4", output)
    options = ["-ignore_editlist", 1] if output == "out.mp4" else []
    stored = np.frombuffer(run_ffmpeg(*options, "-i", output, "-f", "f32le", "-"), np.float32)
    assert (len(list(model.video(output))), warnings) == (10, [])
    assert len(stored) / 48000 == pytest.approx(1, abs=0.07)
    assert np.abs(stored).max() < 0.1


@pytest.mark.parametrize("name", ["dv.avi", "huffyuv.mov"])
def test_interlacing_is_removed_if_either_frames_or_container_are_flagged(model, name):
    frames = [draw_scene(2 * index, 720, 576) for index in range(3)]
    for index, frame in enumerate(frames):
        frame[1::2] = draw_scene(2 * index + 1, 720, 576)[1::2]
    write_video("woven.mkv", frames, codec="ffv1", pix_fmt="yuv444p")
    codec_options = ["-c:v", "dvvideo", "-pix_fmt", "yuv420p"] if name == "dv.avi" else ["-c:v", "huffyuv"]
    run_ffmpeg("-i", "woven.mkv", "-vf", "setfield=bff", *codec_options, name)

    def measure_combing(path):
        green = list(model.video(path))[1].rgb[..., 1].astype(int)
        return (np.abs(2 * green[1:-1] - green[:-2] - green[2:]) > 60).sum()

    assert measure_combing(name) < measure_combing("woven.mkv") / 3


def insert_clean_aperture(path, width, height, x_offset, y_offset):
    """Add a `clap` box to the sample description of a MOV whose index is at the end."""
    data = bytearray(Path(path).read_bytes())
    box = struct.pack(">I4s8i", 40, b"clap", width, 1, height, 1, x_offset, 1, y_offset, 1)
    offset = data.rindex(b"moov")
    for box_type in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"):
        offset = data.index(box_type, offset)
        struct.pack_into(">I", data, offset - 4, struct.unpack_from(">I", data, offset - 4)[0] + len(box))
    offset = data.index(b"avcC", offset) - 4
    Path(path).write_bytes(data[:offset] + box + data[offset:])


@pytest.mark.parametrize("name", ["in.mov", "in.mkv"])
@pytest.mark.parametrize("quarter_turns", [0, 1])
def test_container_cropping_is_applied(model, name, quarter_turns):
    write_video(
        "in.mov", [draw_scene()], configure_stream=lambda stream: stream.set_display_rotation(90 * quarter_turns)
    )
    insert_clean_aperture("in.mov", 140, 120, 4, -2)
    with av.open("in.mov") as source, av.open("in.mkv", "w") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        packet = next(source.demux())
        packet.stream = stream
        output.mux(packet)
    mask, expected = next(model.video(name)).mask, np.rot90(draw_scene_mask()[2:122, 14:154], quarter_turns)
    assert mask.shape == expected.shape
    assert compute_iou(mask, expected) > 0.95


def read_animation_timing(path):
    """Return the delays in milliseconds, and the number of plays, which is 0 for an endless loop."""
    with Image.open(path) as image:
        loop = image.info.get("loop")
        play_count = (1 if loop is None else loop and loop + 1) if image.format == "GIF" else loop
        return [frame.load() and frame.info["duration"] for frame in ImageSequence.Iterator(image)], play_count


@pytest.mark.parametrize("output", ["out.gif", "out.webp", "out.png"])
@pytest.mark.parametrize(
    ("name", "options", "play_count"),
    [("in.gif", {}, 1), ("in.gif", {"loop": 0}, 0), ("in.gif", {"loop": 2}, 3), ("in.webp", {"loop": 2}, 2)],
)
def test_animation_keeps_its_delays_and_loop_count(model, name, options, play_count, output):
    first, *others = map(Image.fromarray, draw_scenes(3))
    first.save(name, save_all=True, append_images=others, duration=[100, 100, 2000], **options)
    model.render(name, output)
    assert read_animation_timing(output) == ([100, 100, 2000], play_count)


@pytest.mark.parametrize("output", ["out.mp4", "out.mov", "out.mkv", "out.webm"])
@pytest.mark.parametrize(
    "delays", [[40, 40, 40, 900, 40, 40, 40, 40], [500, 40, 40, 40, 40, 40, 700, 60], [40] * 7 + [2000]]
)
def test_variable_frame_rate_video_keeps_its_duration(model, delays, output):
    first, *others = map(Image.fromarray, draw_scenes(len(delays)))
    first.save("in.png", save_all=True, append_images=others, duration=delays)
    model.render("in.png", "in.mp4")
    model.render("in.mp4", output)
    for path in ("in.mp4", output):
        with av.open(path) as container:
            stream = container.streams.video[0]
            assert container.duration == 1000 * sum(delays)
            assert stream.duration is None or stream.duration * stream.time_base == Fraction(sum(delays), 1000)


@pytest.mark.parametrize("timestamps", ["N/25+gte(N,7)", "N/25+gte(N,1)"])
def test_variable_frame_rate_mp4_with_b_frames_keeps_its_duration(model, video_path, timestamps):
    run_ffmpeg("-i", video_path, "-vf", f"setpts='({timestamps})/TB'", "-fps_mode", "vfr", "in.mp4")
    model.render("in.mp4", "out.mp4")
    with av.open("in.mp4") as source, av.open("out.mp4") as output:
        assert [frame.time for frame in output.decode()] == [frame.time for frame in source.decode()]
        assert output.duration == 1_480_000


def test_apng_default_image_is_not_a_frame(model):
    default, *frames = map(Image.fromarray, [np.zeros_like(draw_scene()), *draw_scenes(2)])
    default.save("in.png", save_all=True, append_images=frames, default_image=True, duration=[100, 200])
    results = list(model.video("in.png"))
    assert [(result.index, result.time) for result in results] == [(0, 0), (1, 0.1)]
    assert np.array_equal(results[0].rgb, draw_scene(0))


@pytest.mark.parametrize("name", ["scan.pdf", "scan", "layers.psd", "archive", "image.pcx"])
def test_document_is_refused_with_the_supported_formats(run_render, name):
    image = Image.fromarray(cv2.resize(draw_distinct_frames(1)[0], (640, 480)))
    image.save(name, {"archive": "JPEG", "image.pcx": "PCX"}.get(name, "PDF"))
    prefix = {"layers.psd": b"8BPS\0\1", "archive": b"an unknown container, with a JPEG inside"}.get(name, b"")
    Path(name).write_bytes(prefix + Path(name).read_bytes())
    with pytest.raises(FiguregroundError, match=r"MP4, MOV.* JPEG, PNG"):
        run_render("video", name, "out.mp4")


def test_ycgco_matrix_is_decoded(model):
    red, green, blue = np.array(SUBJECT_COLOR) * 219 / 255
    planes = [16 + green / 2 + (red + blue) / 4, 128 + green / 2 - (red + blue) / 4, 128 + (red - blue) / 2]
    Path("in.yuv").write_bytes(np.rint(planes).astype(np.uint8).repeat(32 * 32).tobytes())
    tag = "h264_metadata=matrix_coefficients=8"
    run_ffmpeg("-f", "rawvideo", "-pix_fmt", "yuv444p", "-s", "32x32", "-i", "in.yuv", "-bsf:v", tag, "in.mp4")
    with collect_warnings() as warnings:
        assert compute_max_difference(next(model.video("in.mp4")).rgb, SUBJECT_COLOR) <= 2
    assert warnings == []


def test_unsupported_matrix_is_named(run_render, video_path):
    run_ffmpeg("-i", video_path, "-c", "copy", "-bsf:v", "h264_metadata=matrix_coefficients=14", "in.mp4")
    with pytest.raises(FiguregroundError, match=r"in.mp4 is tagged matrix_coefficients=14 \(ICtCp\)"):
        run_render("video", "in.mp4", "out.mp4")


@pytest.mark.parametrize(("output", "limit"), [("out.mp4", 16384), ("out.mkv", 16384), ("out.webp", 16383)])
def test_size_above_the_encoder_limit_is_refused_before_segmentation(model, output, limit):
    write_video("in.mkv", [np.zeros((16, 17_000, 3), np.uint8)], codec="ffv1")
    results = []
    with pytest.raises(FiguregroundError, match=f"limited to {limit} pixels per side, got 17000x16"):
        model.render("in.mkv", output, on_result=results.append)
    assert (results, list_names()) == ([], ["in.mkv"])


@pytest.mark.parametrize("output", ["out.mov", "out.webm", "out.gif", "out.png"])
def test_other_formats_hold_a_very_wide_video(model, output):
    model.render([np.zeros((16, 17_000, 3), np.uint8)], output)
    assert next(model.video(output)).rgb.shape == (16, 17_000, 3)


@pytest.mark.parametrize("extension", ["mp4", "webm", "webp"])
def test_file_size_increases_with_quality(model, extension):
    frames = [
        np.clip(draw_scene(index) + np.random.default_rng(0).normal(0, 6, (128, 160, 1)), 0, 255) for index in (0, 1)
    ]
    for quality in (1, 60, 100):
        model.render(np.uint8(frames), f"{quality}.{extension}", quality=quality, render="overlay")
    sizes = [Path(f"{quality}.{extension}").stat().st_size for quality in (1, 60, 100)]
    assert sizes[0] < sizes[1] < sizes[2]
