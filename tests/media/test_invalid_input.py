"""Corrupt, unsupported and oversized inputs give one-line errors or warnings."""

import os
import struct
import zlib
from pathlib import Path

import av
import pytest
from media.files import generate_clicks, write_video
from PIL import Image

from figureground import FiguregroundError
from figureground.media.validation import MAX_FRAME_PIXELS, MAX_IMAGE_PIXELS, check_pixel_count


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nother.ts\n#EXT-X-ENDLIST\n", "playlist"),
        ("disguised.mp4", "ffconcat version 1.0\nfile other.ts\n", "playlist"),
        ("notes.txt", "Only words. " * 400, "not a video"),
    ],
)
def test_playlist_and_text_files_are_rejected(run_render, name, text, message):
    write_video("other.ts")
    Path(name).write_text(text)
    with pytest.raises(FiguregroundError, match=message):
        run_render("video", name, "out.mp4")


def test_undetected_playlist_cannot_open_other_files(model, monkeypatch):
    monkeypatch.setattr("figureground.media.video.container._SIGNATURES", {})
    write_video("other.ts")
    Path("disguised.mp4").write_text("ffconcat version 1.0\nfile other.ts\n")
    with pytest.raises(FiguregroundError, match="not a video"):
        model.video("disguised.mp4")


def test_video_rejects_audio_file_pipe_and_protocol_prefix(model):
    with av.open("audio.wav", "w") as container:
        audio_frame = av.AudioFrame.from_ndarray(generate_clicks(0.1, 0), "flt", "mono")
        audio_frame.sample_rate = 48000
        container.mux(container.add_stream("pcm_s16le", 48000, layout="mono").encode(audio_frame))
    os.mkfifo("pipe.mp4")
    for name, message in (("audio.wav", "has no video"), ("pipe.mp4", "a pipe"), ("file:audio.wav", "No such file")):
        with pytest.raises(FiguregroundError, match=message):
            model.video(name)


def test_pixel_limits_allow_8k_video_and_200_megapixel_images():
    check_pixel_count("8K", (8192, 4320), MAX_FRAME_PIXELS)
    check_pixel_count("an image", (16320, 12240), MAX_IMAGE_PIXELS)
    with pytest.raises(FiguregroundError, match="16K is 15360x8640, above the limit of 40 megapixels"):
        check_pixel_count("16K", (15360, 8640), MAX_FRAME_PIXELS)


@pytest.mark.parametrize(("kind", "size"), [("image", 16_000), ("image", 100_000), ("video", 7000)])
def test_oversized_image_is_rejected_from_header(run_command, kind, size):
    Image.new("L", (1, 1)).save("huge.png")
    data = bytearray(Path("huge.png").read_bytes())
    struct.pack_into(">II", data, 16, size, size)
    struct.pack_into(">I", data, 29, zlib.crc32(data[12:29]))
    Path("huge.png").write_bytes(data)
    exit_status, (line,) = run_command(kind, "huge.png", "-o", "out")
    assert (exit_status, "above the limit" in line) == (1, True)


def test_oversized_video_is_rejected_from_header(model):
    Path("huge.y4m").write_bytes(b"YUV4MPEG2 W15360 H8640 F25:1 C420\nFRAME\n" + bytes(100))
    with pytest.raises(FiguregroundError, match="15360x8640, above the limit"):
        model.video("huge.y4m")
