"""Videos from pipes and file objects."""

import io
import subprocess
import sys
from pathlib import Path

import pytest
from media.damage import FRAME_COUNT, draw_distinct_frames, write_container
from media.files import decode_audio_with_ffmpeg, decode_with_opencv, find_click_time
from media.process import FAKE_CLI_PROGRAM
from PIL import Image

from figureground import FiguregroundError
from figureground.media.video.stream import open_video
from figureground.run_warnings import collect_warnings


class Pipe(io.RawIOBase):
    """A non-seekable stream with short reads. At its end it raises `final_error`, if given."""

    def __init__(self, data, final_error=None):
        self.buffer, self.final_error = io.BytesIO(data), final_error

    def read(self, size=-1):
        if not (content := self.buffer.read(min(size, 1000))) and self.final_error:
            raise self.final_error
        return content


@pytest.mark.parametrize("name", ["fragmented.mp4", "faststart.mp4", "h264.mkv", "h264.ts", "h264.flv"])
def test_pipe_is_rendered_with_synchronized_audio(model, name):
    model.render(write_container(name), "expected.mp4")
    model.render(Pipe(Path(name).read_bytes()), "out.mp4")
    assert decode_with_opencv("out.mp4")[1] == decode_with_opencv("expected.mp4")[1]
    click_times = [find_click_time(decode_audio_with_ffmpeg(path)[0]) for path in ("out.mp4", "expected.mp4")]
    assert click_times[0] == click_times[1]


def test_command_reads_mp4_with_trailing_index_from_standard_input():
    data = write_container("faststart.mp4", muxer_options={}).read_bytes()
    command_line = [sys.executable, "-c", FAKE_CLI_PROGRAM.format(""), "video", "-", "-o", "out.mov", "--crop"]
    subprocess.run(command_line, input=data, check=True, timeout=300)
    assert len(decode_with_opencv("out.mov")[0]) == FRAME_COUNT


def test_pipe_is_consumed_as_frames_are_read_and_passed_bytes_are_deleted(monkeypatch):
    monkeypatch.setattr("figureground.media.pipes._SEGMENT_SIZE", 20_000)
    pipe = Pipe(data := write_container("raw.y4m").read_bytes())
    video = open_video(pipe)
    frames = video.read_frames()
    next(frames)
    assert pipe.buffer.tell() < len(data) / 2
    assert len(list(frames)) == FRAME_COUNT - 1
    with pytest.raises(FiguregroundError, match="can be read only once"):
        next(video.read_frames())


def test_repeatable_pipe_can_be_read_again(monkeypatch):
    monkeypatch.setattr("figureground.media.pipes._SEGMENT_SIZE", 5000)
    video = open_video(Pipe(write_container("h264.mkv").read_bytes()))
    assert video.make_repeatable()
    frames = list(video.read_frames())
    assert (video.read_frame(45).rgb == frames[45].rgb).all()


def test_truncated_pipe_gives_a_warning():
    data = write_container("live.webm").read_bytes()
    with collect_warnings() as warnings:
        frame_count = len(list(open_video(Pipe(data[: len(data) // 2])).read_frames()))
    assert 20 < frame_count < 40
    assert [warning.code for warning in warnings] == ["frames_lost"]


@pytest.mark.parametrize(
    ("error", "expected_type"), [(KeyboardInterrupt(), KeyboardInterrupt), (ConnectionResetError(), FiguregroundError)]
)
def test_error_in_pipe_is_not_taken_for_its_end(model, error, expected_type):
    data = write_container("raw.y4m").read_bytes()
    with collect_warnings() as warnings, pytest.raises(expected_type):
        model.render(Pipe(data[: len(data) // 2], error), "out.mp4")
    assert not Path("out.mp4").exists()
    assert "frames_lost" not in [warning.code for warning in warnings]


def test_seekable_file_object_is_read_from_its_position_and_stays_open(model):
    file = io.BytesIO(b"prefix" + write_container("faststart.mp4", muxer_options={}).read_bytes())
    file.seek(6)
    assert (len(list(model.video(file))), file.closed) == (FRAME_COUNT, False)


@pytest.mark.parametrize(
    ("stream", "message"),
    [(Pipe(b""), "is empty"), (io.StringIO("text"), "must be binary"), (Pipe(b"?"), "not a video")],
)
def test_invalid_stream_raises_error(model, stream, message):
    with pytest.raises(FiguregroundError, match=message):
        model.video(stream)


def test_animation_from_pipe_keeps_its_timing(model):
    first, last = map(Image.fromarray, draw_distinct_frames(2))
    first.save("in.gif", append_images=[last], duration=[100, 700])
    model.render(Pipe(Path("in.gif").read_bytes()), "out.png", kind="video")
    with Image.open("out.png") as image:
        image.seek(1)
        assert (image.info["loop"], image.info["duration"]) == (1, 700)
