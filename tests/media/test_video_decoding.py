"""Decoding videos: orientation, color, timestamps, containers and frame directories."""

from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np
import pytest
from fakes import draw_scene, draw_scene_mask
from media.files import (
    compute_iou,
    compute_max_difference,
    decode_rgba_with_ffmpeg,
    decode_with_opencv,
    draw_scenes,
    list_names,
    probe_streams,
    read_directory_pixels,
    read_pixels,
    write_frames,
    write_video,
)
from PIL import Image

from figureground import FiguregroundError

PATCHES = np.array([[(255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 0), (16, 16, 16), (235, 128, 64)]], np.uint8)


def draw_patches(width=192, height=32):
    return cv2.resize(PATCHES, (width, height), interpolation=cv2.INTER_NEAREST)


def get_patch_centers(pixels):
    step = pixels.shape[1] // 6
    return pixels[pixels.shape[0] // 2, step // 2 :: step, :3]


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_display_matrix_is_applied_once(run_render, degrees, mirrored):
    write_video(
        "in.mp4", draw_scenes(2), configure_stream=lambda stream: stream.set_display_rotation(degrees, hflip=mirrored)
    )
    run_render("video", "in.mp4", "out.mp4", render="mask")
    expected_mask = np.rot90(draw_scene_mask(), degrees // 90)[:, :: -1 if mirrored else 1]
    assert compute_iou(decode_with_opencv("out.mp4")[0][0][..., 0] > 127, expected_mask) > 0.9


def test_mirrored_rotation_matches_ffmpeg(model):
    write_video("in.mp4", draw_scenes(1), configure_stream=lambda stream: stream.set_display_rotation(90, hflip=True))
    assert (
        np.abs(
            next(model.video("in.mp4")).rgb - decode_rgba_with_ffmpeg("in.mp4", 128, 160)[0, ..., :3].astype(int)
        ).mean()
        < 2
    )


@pytest.mark.parametrize(("matrix", "full_range"), [(1, False), (6, False), (1, True), (6, True), (9, False)])
@pytest.mark.parametrize("pix_fmt", ["yuv420p", "yuv422p10le"])
def test_decoding_uses_yuv_matrix_and_range(model, pix_fmt, matrix, full_range):
    write_video("in.mp4", [draw_patches()], pix_fmt=pix_fmt, matrix=matrix, full_range=full_range)
    assert compute_max_difference(get_patch_centers(next(model.video("in.mp4")).rgb), PATCHES[0]) <= 2


@pytest.mark.parametrize("output", ["out.mp4", "out.mov", "out.webm"])
def test_output_preserves_colors_and_is_tagged_bt709(run_render, output):
    write_video("background.mp4", [draw_patches()], matrix=6, full_range=True)
    write_video("in.mp4", [np.zeros((32, 192, 3), np.uint8)] * 2)
    run_render("video", "in.mp4", output, background="background.mp4")
    assert compute_max_difference(get_patch_centers(decode_rgba_with_ffmpeg(output, 192, 32)[0]), PATCHES[0]) <= 3
    (stream,) = probe_streams(output)
    assert [stream[f"color_{set_color_tags}"] for set_color_tags in ("space", "primaries", "transfer")] == ["bt709"] * 3


@pytest.mark.parametrize(("size", "matrix"), [((192, 32), 6), ((1296, 32), 1)])
def test_untagged_matrix_is_inferred_from_frame_size(model, size, matrix):
    write_video("in.y4m", [draw_patches(*size)], codec="rawvideo", matrix=matrix)  # Y4M has no matrix tag.
    assert compute_max_difference(get_patch_centers(next(model.video("in.y4m")).rgb), PATCHES[0]) <= 2


def test_reserved_matrix_is_treated_as_untagged(model):
    write_video(
        "in.mp4", [draw_patches()], configure_stream=lambda stream: setattr(stream.codec_context, "colorspace", 3)
    )
    assert compute_max_difference(get_patch_centers(next(model.video("in.mp4")).rgb), PATCHES[0]) <= 2


def write_hdr(signal, transfer):
    def set_color_tags(stream):
        stream.codec_context.color_trc, stream.codec_context.color_primaries = transfer, 9

    pixels = np.rint(65535 * np.array([signal])).astype(np.uint16).repeat(32, axis=0).repeat(32, axis=1)
    return write_video("hdr.mp4", [pixels], pix_fmt="yuv420p10le", matrix=9, configure_stream=set_color_tags)


# From ITU-R BT.2408: black, an 18% gray card, reference white, 1000 cd/m², and sRGB red at 75%.
@pytest.mark.parametrize(
    ("transfer", "gray_levels", "red"),
    [(18, (0, 0.38, 0.75, 1), (0.624, 0.246, 0.121)), (16, (0, 0.38, 0.58, 0.75), (0.465, 0.273, 0.182))],
    ids=["hlg", "pq"],
)
def test_hdr_is_tone_mapped_and_tagged_bt709(run_render, model, transfer, gray_levels, red):
    source = write_hdr([(level,) * 3 for level in gray_levels] + [red], transfer)
    black, gray_card, reference_white, highlight, decoded_red = next(model.video(source)).rgb[16, 16::32].astype(int)
    assert black.max() <= 2
    assert compute_max_difference(gray_card, 110) <= 6
    assert compute_max_difference(reference_white, 226) <= 4
    assert 245 <= highlight.min() < 255
    assert decoded_red[0] > 170 and decoded_red[1:].max() < 40
    run_render("video", source, "out.mp4", render="overlay")
    assert probe_streams("out.mp4")[0]["color_transfer"] == "bt709"


def test_anamorphic_pixels_are_scaled_to_square(model):
    def set_sample_aspect_ratio(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(4, 3)

    write_video("in.mp4", [cv2.resize(draw_scene(), (120, 128))], configure_stream=set_sample_aspect_ratio)
    assert compute_iou(next(model.video("in.mp4")).mask, draw_scene_mask()) > 0.9


def test_interlaced_video_is_deinterlaced(model):
    def set_field_order(stream):
        stream.codec_context.field_order = 2

    interlaced_frames = [draw_scene(2 * index) for index in range(5)]
    for index, frame in enumerate(interlaced_frames):
        frame[1::2] = draw_scene(2 * index + 1)[1::2]
    write_video(
        "in.mkv",
        interlaced_frames,
        pix_fmt="yuv444p",
        options={"crf": "8", "x264-params": "tff=1"},
        configure_stream=set_field_order,
    )
    results = list(model.video("in.mkv"))
    assert [result.time for result in results] == pytest.approx([0, 0.04, 0.08, 0.12, 0.16])
    assert max(compute_iou(results[2].mask, draw_scene_mask(field)) for field in (4, 5)) > 0.9


def test_concatenated_streams_use_first_frame_size(model):
    first, second = write_video("a.ts", draw_scenes(6)), write_video("b.ts", draw_scenes(6, 64, 64))
    Path("joined.ts").write_bytes(first.read_bytes() + second.read_bytes())
    results = list(model.video("joined.ts"))
    assert [result.time for result in results] == pytest.approx(np.arange(12) / 25)
    assert {result.mask.shape for result in results} == {(128, 160)}
    assert compute_iou(results[6].mask[:, 16:144], draw_scene_mask(0, 128, 128)) > 0.8
    assert not results[6].rgb[:, :16].any()


@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("live.webm", {"codec": "libvpx", "muxer_options": {"live": "1"}}),
        ("fragments.mp4", {"muxer_options": {"movflags": "frag_keyframe+empty_moov"}}),
        ("bare.h264", {}),
        ("old.avi", {"codec": "mpeg4", "options": {"bf": "2"}}),
        ("dashcam.avi", {}),
        ("camera.avi", {"codec": "mjpeg", "pix_fmt": "yuvj422p", "full_range": True}),
        ("stream.flv", {}),
        ("disc.mpg", {"codec": "mpeg2video"}),
        ("phone.mov", {"codec": "libx265", "options": {"x265-params": "log-level=none:pools=none"}}),
    ],
)
def test_every_container_yields_all_frames(model, name, keywords):
    times = [result.time for result in model.video(write_video(name, **keywords))]
    assert np.diff(times) == pytest.approx([0.04] * 11, abs=0.001)


def test_stream_cut_mid_gop_starts_at_next_keyframe(model):
    data = write_video("whole.ts", draw_scenes(24), options={"g": "6", "crf": "8"}).read_bytes()
    Path("cut.ts").write_bytes(data[len(data) // 188 // 3 * 188 :])
    results = list(model.video("cut.ts"))
    assert len(results) in (12, 18)
    assert compute_iou(results[-1].mask, draw_scene_mask(23)) > 0.9


def test_edit_list_hides_preroll_frames(model):
    write_video("cut.mp4", timestamps_ms=range(-120, 360, 40))  # A stream-copy cut, with an edit list.
    results = list(model.video("cut.mp4"))
    assert (len(results), results[0].time) == (9, 0)
    assert compute_iou(results[0].mask, draw_scene_mask(3)) > 0.9


@pytest.mark.parametrize("name", ["in.mov", "in.webm", "in.gif", "in.webp", "in.png"])
def test_alpha_survives_encoding_and_decoding(model, name):
    model.render(draw_scenes(3), name)
    results = list(model.video(name))
    assert [result.time for result in results] == pytest.approx([0, 0.04, 0.08])
    assert compute_iou(results[2].frame.alpha > 127, draw_scene_mask(2)) > 0.98


def test_frame_directory_uses_natural_order_and_keeps_names(run_render):
    stems = [*map(str, range(1, 13)), "f2", "F10"]
    directory = write_frames("frames", [f"{stem}.png" for stem in stems])
    for ignored_name in (".DS_Store", "._1.png", "Thumbs.db", "notes.txt"):
        (directory / ignored_name).write_bytes(b"stray")
    run_render("video", directory, "masks", render="mask")
    run_render("video", directory, "masks.mp4", render="mask")
    assert list_names("masks") == sorted(f"{stem}.png" for stem in stems)
    for index, (stem, frame) in enumerate(zip(stems, decode_with_opencv("masks.mp4")[0], strict=True)):
        assert np.array_equal(read_pixels(f"masks/{stem}.png"), 255 * draw_scene_mask(index))
        assert compute_iou(frame[..., 0] > 127, draw_scene_mask(index)) > 0.98


def test_inconsistent_frame_directory_is_rejected_before_decoding(model):
    write_frames("sizes", ["1.png", "2.png"], [draw_scene(), draw_scene(0, 80, 64)])
    with pytest.raises(FiguregroundError, match=r"2.png is 80x64 but the first frame is 160x128"):
        model.video("sizes")
    write_frames("duplicates", ["1.png", "1.jpg"])
    with pytest.raises(FiguregroundError, match="differ only in their extension"):
        model.video("duplicates")


def test_image_is_accepted_as_one_frame_video(run_render):
    Image.fromarray(draw_scene()).save("image.png")
    run_render("video", "image.png", "masks", render="mask")
    assert np.array_equal(read_directory_pixels("masks"), [255 * draw_scene_mask()])


@pytest.mark.parametrize("name", ["in.mp4", "in.mkv", "in.ts"])
def test_time_range_selects_same_frames_with_or_without_seeking(model, name):
    write_video(name, draw_scenes(40), frame_rate=10, options={"g": "7", "crf": "8"})
    results = list(model.video(name, start=2.6, end=3.0))
    assert [(result.index, result.time) for result in results] == [(26, 2.6), (27, 2.7), (28, 2.8), (29, 2.9)]
    assert compute_iou(results[0].mask, draw_scene_mask(26)) > 0.9


def test_start_beyond_duration_raises_error(run_render, video_path):
    with pytest.raises(FiguregroundError, match=r"no frame could be read from input.mp4 from 9 s on"):
        run_render("video", video_path, "out.mp4", start=9)
    assert list_names() == ["input.mp4"]


def test_directory_of_videos_includes_every_container_extension(run_render):
    codecs = {
        "3g2": "libx264",
        "asf": "wmv2",
        "m2v": "mpeg2video",
        "h264": "libx264",
        "qt": "libx264",
        "lrv": "libx264",
    }
    Path("in").mkdir()
    for extension, codec in codecs.items():
        written_extension = {"qt": "mov", "lrv": "mp4"}.get(extension, extension)
        write_video(f"video.{written_extension}", draw_scenes(3), codec=codec).rename(f"in/{extension}.{extension}")
    run_render("video", "in", "out", format="mp4")
    assert {name: len(decode_with_opencv(f"out/{name}")[0]) for name in list_names("out")} == {
        f"{extension}.mp4": 3 for extension in codecs
    }
