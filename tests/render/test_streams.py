"""Pipes, bytes and file objects, `remove`, pickling, and warnings for Python callers."""

import base64
import io
import json
import multiprocessing
import os
import pickle
import sys
import threading
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from fakes import SUBJECT_COLOR, draw_scene, draw_scene_mask
from media.files import decode_with_opencv, list_names, write_video
from PIL import Image

import figureground
from figureground import FiguregroundError
from figureground.api import load_model
from figureground.segment.options import Options

MASK, BLANK = draw_scene_mask(), np.zeros((128, 160, 3), np.uint8)


def encode_png(pixels, **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG", **options)
    return file.getvalue()


def decode_image(content):
    return Image.open(io.BytesIO(content))


@pytest.fixture
def run_piped(run_command, monkeypatch):
    """`run_piped(stdin_content, *arguments)` returns the exit status, stdout's bytes and stderr's lines."""

    def run_with_pipes(content, *arguments):
        read_descriptor, write_descriptor = os.pipe()

        def write_content():
            with open(write_descriptor, "wb") as file:  # noqa: PTH123 (a descriptor)
                file.write(content)

        (writer := threading.Thread(target=write_content)).start()
        stdout = io.TextIOWrapper(io.BytesIO())
        with open(read_descriptor) as stdin, monkeypatch.context() as patch:  # noqa: PTH123
            patch.setattr(sys, "stdin", stdin)
            patch.setattr(sys, "stdout", stdout)
            exit_status, lines = run_command(*arguments)
        writer.join()
        return exit_status, stdout.buffer.getvalue(), lines

    return run_with_pipes


def test_image_command_reads_stdin_and_writes_stdout(run_piped):
    exit_status, content, _ = run_piped(encode_png(draw_scene()), "image", "-", "-o", "-")
    assert exit_status == 0
    assert np.array_equal(np.asarray(decode_image(content))[..., 3], 255 * MASK)
    assert (
        decode_image(run_piped(encode_png(draw_scene()), "image", "-", "-o", "-", "--format=jpg")[1]).format == "JPEG"
    )
    assert list_names() == []


def test_video_command_reads_stdin_and_writes_stdout(run_piped):
    content = write_video(Path("input.mkv")).read_bytes()
    exit_status, output, _ = run_piped(content, "video", "-", "-o", "-", "--format", "jsonl")
    assert (exit_status, [json.loads(line)["index"] for line in output.splitlines()]) == (0, [*range(12)])
    assert run_piped(content, "video", "-", "-o", "cropped.mp4", "--crop")[0] == 0
    frames = decode_with_opencv("cropped.mp4")[0]
    assert (len(frames), len(frames[0]) < 80) == (12, True)


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        (b"", "image - -o -", "empty"),
        (b"<html>", "image - -o -", "format"),
        (b"", "image - - -o out", "must be the only source"),
        (b"", "video - -o -", "needs --format"),
    ],
)
def test_failed_pipe_writes_one_error_and_no_output(run_piped, content, arguments, message):
    exit_status, output, lines = run_piped(content, *arguments.split())
    assert (exit_status, output, len(lines)) == (1, b"", 1)
    assert message in lines[0]


@pytest.mark.parametrize(("stream", "arguments"), [("stdin", "- -o out.png"), ("stdout", "photo.png -o -")])
def test_terminal_is_refused_as_a_pipe(run_command, monkeypatch, stream, arguments):
    with monkeypatch.context() as patch:
        patch.setattr(sys, stream, SimpleNamespace(isatty=lambda: True))
        exit_status, lines = run_command("image", *arguments.split())
    assert exit_status == 1
    assert f"{stream}, which is not a pipe" in lines[0]


@pytest.mark.parametrize("convert", [bytes, bytearray, io.BytesIO])
def test_image_video_and_render_take_encoded_sources(model, video_path, convert):
    assert np.array_equal(model.image(convert(encode_png(draw_scene()))).mask, MASK)
    assert len(list(model.video(convert(video_path.read_bytes())))) == 12
    assert model.render(convert(encode_png(draw_scene())), file := io.BytesIO(), render="mask") == []
    assert np.array_equal(decode_image(file.getvalue()), 255 * MASK)


def test_save_writes_to_file_objects(model):
    result = model.image(encode_png(draw_scene(), dpi=(300, 300)))
    result.save(file := io.BytesIO())
    image = decode_image(file.getvalue())
    assert (image.format, image.mode, round(image.info["dpi"][0])) == ("PNG", "RGBA", 300)
    result.save(file := io.BytesIO(), format="JPEG", size=(90, 70))
    assert (decode_image(file.getvalue()).format, decode_image(file.getvalue()).size) == ("JPEG", (90, 70))
    with Path("named.webp").open("wb") as file:
        result.save(file)
    assert decode_image(Path("named.webp").read_bytes()).format == "WEBP"
    with pytest.raises(FiguregroundError, match="binary file object"):
        result.save(io.StringIO())
    with pytest.raises(FiguregroundError, match=r"is not a \.webp"):
        result.save("out.png", format="webp")


def test_remove_returns_the_type_of_its_input(model):
    encoded, image, array = (
        figureground.remove(convert(draw_scene()), model=model) for convert in (encode_png, Image.fromarray, np.asarray)
    )
    assert (type(encoded), type(image), type(array)) == (bytes, Image.Image, np.ndarray)
    for pixels in (np.asarray(decode_image(encoded)), np.asarray(image), array):
        assert np.array_equal(pixels[..., 3], 255 * MASK)
    assert np.array_equal(figureground.remove(draw_scene(), model=model, render="mask"), 255 * MASK)
    with pytest.raises(FiguregroundError, match="remove takes bytes"):
        figureground.remove("photo.jpg", model=model)


def test_cutout_takes_background_and_crop(model):
    result = model.image(draw_scene())
    cutout = result.cutout(background=Image.new("RGB", (8, 8), "blue"), crop=True)
    assert (cutout.mode, cutout.size) == ("RGB", (40, 64))
    assert (cutout.getpixel((10, 10)), cutout.getpixel((35, 5))) == (SUBJECT_COLOR, (0, 0, 255))


def test_result_shows_a_bounded_preview_in_a_notebook(model):
    preview = decode_image(model.image(draw_scene(0, 1280, 1024))._repr_png_())
    assert preview.size == (640, 512)
    assert (preview.getpixel((120, 150)), preview.getpixel((0, 0))) == (SUBJECT_COLOR, (255, 255, 255))


def test_model_and_results_cross_a_process_pool():
    model, image = load_model("fast", "cpu"), draw_scene()
    assert len(pickle.dumps(model)) < 1000
    assert pickle.loads(pickle.dumps(model)) is pickle.loads(pickle.dumps(model))
    expected = model.image(image)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        actual = pool.submit(model.image, image).result(timeout=300)
    assert np.array_equal(actual.soft, expected.soft)
    assert actual.warnings == expected.warnings


def test_warnings_reach_python_callers(model):
    assert not model.image(draw_scene()).warnings
    assert [warning.code for warning in model.image(BLANK).warnings] == ["no_subject"]
    assert [warning.code for warning in model.render(BLANK, "out.png").warnings] == ["no_subject"]
    first_result, *_ = model.video([BLANK] * 3)
    assert [warning.code for warning in first_result.warnings] == ["no_subject"]
    with figureground.collect_warnings() as warnings:
        figureground.remove(BLANK, model=model)
    assert [warning.code for warning in warnings] == ["no_subject"]


def test_errors_name_keywords_in_python_and_flags_in_the_command(model, run_command):
    Image.fromarray(draw_scene()).save("photo.png")
    Path("out.png").write_bytes(b"")
    with pytest.raises(FiguregroundError, match="overwrite=True"):
        model.image("photo.png").save("out.png")
    with pytest.raises(FiguregroundError, match=r"^negative_point must be"):
        model.image("photo.png", negative_point="1")
    assert "--negative-point must be" in run_command("image", "photo.png", "-o", "new.png", "--negative-point=1")[1][0]


def test_framing_options_are_parsed():
    assert {Options(size=size).canvas_size for size in ("30x20", "30 X 20", (30, 20), [30, 20])} == {(30, 20)}
    assert {Options(margin=margin).margin_fraction for margin in ("8%", "8.0 %", 0.08)} == {0.08}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("size", size) for size in ("1600", "0x5", "20000x5", (1.5, 2), 7)),
        *(("margin", margin) for margin in ("8", 8, "50%", "-1%", "nan%")),
        *(("quality", quality) for quality in (0, 101, 0.9, True)),
        *(("point", point) for point in ("1", "a:1,2", "1,2@x", "1,inf", 5, [])),
    ],
)
def test_malformed_option_raises(name, value):
    with pytest.raises(FiguregroundError, match=f"^{name} must be"):
        Options(**{name: value})


def test_embedded_depth_is_read_from_an_unnamed_stream(model):
    depth = base64.b64encode(encode_png(np.where(MASK, 40, 200).astype(np.uint8)))
    Image.fromarray(draw_scene()).save(file := io.BytesIO(), "JPEG", xmp=b'<rdf:Description GDepth:Data="%s"/>' % depth)
    stream = io.BufferedReader(io.BytesIO(file.getvalue()))
    assert np.array_equal(model.image(stream).frame.depth.values < 100, MASK)
