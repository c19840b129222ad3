"""A batch replaces or deletes only its own unedited files from the same source, and reports everything else."""

import json
import os
import shutil
from pathlib import Path

import pytest
from batch.support import FRAME_NAMES, JOURNAL_PATH, list_outputs, run_and_summarize
from commands import run_cli
from fakes import FakeSegmenter, draw_scene
from media.files import draw_scenes, write_video
from PIL import ExifTags, Image

from figureground.batch.fingerprints import compute_fingerprint
from figureground.batch.run import run_batch
from figureground.segment.options import Options

pytestmark = pytest.mark.usefixtures("in_process_worker")


def read_outputs():
    return {name: Path("out", name).read_bytes() for name in list_outputs()}


def write_photo(path, index, capture_time=None):
    exif = Image.Exif()
    if capture_time:
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = capture_time
    Path(path).parent.mkdir(exist_ok=True)
    Image.fromarray(draw_scene(index)).save(path, exif=exif)


def call_on_video_frames(monkeypatch, callback):
    segment_frame = FakeSegmenter._segment_video_frame
    monkeypatch.setattr(
        FakeSegmenter, "_segment_video_frame", lambda *arguments: callback() or segment_frame(*arguments)
    )


def convert_journal_to_format_1():
    entries = [json.loads(line) for line in JOURNAL_PATH.read_text().splitlines()[1:]]
    lines = [{key: entry[key] for key in ("out", "source", "state", "inputs", "written", "error")} for entry in entries]
    JOURNAL_PATH.write_text("".join(json.dumps(line) + "\n" for line in [{"format_version": 1}, *lines]))


@pytest.mark.parametrize("uses_format_1", [False, True])
def test_file_written_after_interruption_is_kept(source_directory, monkeypatch, uses_format_1):
    def interrupt():
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        call_on_video_frames(patch, interrupt)
        run_and_summarize(format="mov")
    assert not list(Path("out").rglob("*.partial"))
    if uses_format_1:
        convert_journal_to_format_1()
    Path("out/trip/walk.mov").write_text("user data")
    assert run_and_summarize(format="mov") == (0, 1, ["walk.mp4"])
    assert Path("out/trip/walk.mov").read_text() == "user data"


@pytest.mark.parametrize(("extension", "name"), [("mov", "trip/walk.mov"), ("png", FRAME_NAMES[1])])
def test_file_written_during_processing_is_kept(source_directory, monkeypatch, extension, name):
    def write_user_file():
        Path("out", name).parent.mkdir(exist_ok=True)
        Path("out", name).write_text("user data")

    call_on_video_frames(monkeypatch, write_user_file)
    assert run_and_summarize(format=extension) == (1, 0, ["walk.mp4"])
    assert list_outputs() == ["trip/cat.png", name]
    assert Path("out", name).read_text() == "user data"


@pytest.mark.parametrize("second_name", ["cardB/IMG_0001.jpg", "cardA/IMG_0001.png"])
def test_output_of_different_source_is_kept(second_name):
    write_photo("cardA/IMG_0001.jpg", 0)
    run_batch("cardA", "out")
    original_outputs = read_outputs()
    Path("cardA/IMG_0001.jpg").rename("first.jpg")
    write_photo(second_name, 5)
    (message,) = run_batch(Path(second_name).parent, "out").failed.values()
    assert "was written from a different source" in message
    assert read_outputs() == original_outputs
    assert run_batch(Path(second_name).parent, "out", Options(overwrite=True)).written == 1
    assert read_outputs() != original_outputs


def test_source_of_equal_size_and_time_is_told_apart_by_content():
    for index, directory in enumerate(["cardA", "cardB"]):
        write_photo(f"{directory}/a.bmp", index)
        os.utime(f"{directory}/a.bmp", (1000, 1000))
    results = [run_and_summarize(source=name) for name in ("cardA", "cardB", "cardA")]
    assert results == [(1, 0, []), (0, 0, ["a.bmp"]), (0, 1, [])]


def test_capture_time_tells_second_card_from_edit_at_same_path():
    results = []
    for index, capture_time in enumerate(["2024:05:01 10:00:00", "2024:05:01 10:00:00", "2024:06:09 18:30:00"]):
        write_photo("archive/IMG_0001.jpg", index, capture_time)
        results.append(run_and_summarize())
    assert results == [(1, 0, []), (1, 0, []), (0, 0, ["IMG_0001.jpg"])]


def test_moved_source_and_copied_output_directories_stay_owned(source_directory):
    run_and_summarize()
    source_directory.rename("moved")
    shutil.copytree("out", "copy", copy_function=shutil.copy)
    assert run_and_summarize("copy", source="moved") == (0, 2, [])
    assert run_and_summarize(source="moved", render="mask") == (2, 0, [])


@pytest.mark.parametrize("uses_format_1", [False, True])
def test_older_file_moved_over_frame_is_kept_and_deleted_frame_is_restored(source_directory, uses_format_1):
    Path("older.png").write_text("user data")
    run_and_summarize()
    expected_outputs = read_outputs() | {FRAME_NAMES[1]: b"user data"}
    if uses_format_1:
        convert_journal_to_format_1()
    Path("older.png").replace(Path("out", FRAME_NAMES[1]))
    Path("out", FRAME_NAMES[2]).unlink()
    for expected_written_count in (1, 0):
        summary = run_batch("archive", "out")
        ((warning,),) = summary.warnings.values()
        assert (summary.written, warning.code, read_outputs()) == (
            expected_written_count,
            "output_edited",
            expected_outputs,
        )
        assert FRAME_NAMES[1] in warning.message
    assert run_and_summarize(render="mask") == (1, 0, ["walk.mp4"])


def test_edit_that_preserves_size_and_time_is_kept(source_directory):
    run_and_summarize()
    status = (path := Path("out/trip/cat.png")).stat()
    path.write_bytes(content := bytes(status.st_size))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert run_and_summarize(render="mask") == (1, 0, ["cat.jpg"])
    assert path.read_bytes() == content


def test_overwrite_deletes_neither_edited_frames_nor_those_of_another_source(source_directory):
    run_and_summarize()
    Path("out", FRAME_NAMES[2]).write_text("user data")
    assert run_and_summarize(end=0.04, overwrite=True) == (1, 1, [])
    assert list_outputs() == ["trip/cat.png", FRAME_NAMES[0], FRAME_NAMES[2]]
    run_and_summarize(overwrite=True)
    Path("other/trip").mkdir(parents=True)
    write_video(Path("other/trip/walk.mp4"), draw_scenes(1))
    ((warning,),) = run_batch("other", "out", Options(overwrite=True)).warnings.values()
    assert (warning.code, warning.count, list_outputs()) == ("stale_frames", 2, ["trip/cat.png", *FRAME_NAMES])


def test_user_frame_counted_by_format_1_is_not_deleted(source_directory):
    run_and_summarize()
    Path("out/trip/walk/00003.png").write_text("user data")
    entry = {"out": "trip/walk/*.png", "source": "trip/walk.mp4", "state": "done", "inputs": "0", "error": None}
    entry["written"] = compute_fingerprint(Path("out/trip/walk"))
    JOURNAL_PATH.write_text(f'{{"format_version": 1}}\n{json.dumps(entry)}\n')
    assert run_and_summarize() == (1, 0, ["cat.jpg"])
    assert Path("out/trip/walk/00003.png").read_text() == "user data"


def test_owned_output_that_is_an_input_is_kept(source_directory):
    run_and_summarize()
    content = Path("out/trip/cat.png").read_bytes()
    assert run_and_summarize(background="out/trip/cat.png", overwrite=True) == (1, 0, ["cat.jpg"])
    assert Path("out/trip/cat.png").read_bytes() == content


@pytest.mark.parametrize("failing_call_index", [0, 1])  # The worker's rename, and the driver's.
def test_finished_output_is_kept_if_rename_fails(monkeypatch, failing_call_index):
    def replace_or_fail(source, target):
        if Path(target).name == "a.png" and next(call_indices) == failing_call_index:
            raise PermissionError(13, "Permission denied")
        replace_file(source, target)

    write_photo("archive/a.jpg", 0)
    call_indices, replace_file = iter(range(9)), os.replace
    monkeypatch.setattr(os, "replace", replace_or_fail)
    (message,) = run_batch("archive", "out").failed.values()
    assert run_and_summarize() == (1, 0, [])
    assert Path(message.split("is kept at ")[1]).read_bytes() == Path("out/a.png").read_bytes()


def test_batch_converts_by_content_and_lists_other_files_and_stale_outputs(source_directory, capsys):
    run_and_summarize()
    Path("archive/trip/walk.mp4").rename("archive/trip/take.unknown")
    Path("archive/trip/cat.jpg").rename("archive/trip/kitten")
    Path("archive/notes.txt").write_text("not a video\n" * 500)
    assert run_cli("batch", "archive", "-o", "out") == 0
    messages = capsys.readouterr().err
    assert messages.endswith("2 written, 0 up to date, 1 unsupported, 2 stale\n")
    assert all(text in messages for text in ("archive/notes.txt", "trip/cat.png is stale", "trip/walk is stale"))
    assert {"trip/cat.png", "trip/kitten.png", "trip/take/00002.png", *FRAME_NAMES} <= set(list_outputs())
    summary = run_batch("archive", "out")
    assert [path.name for path in summary.unsupported + summary.stale] == ["notes.txt", "cat.png", "walk"]


def test_summary_has_warnings_of_written_and_up_to_date_sources(source_directory, capsys):
    Image.new("RGB", (40, 30), "gray").save("archive/gray.png")
    for _ in range(2):
        warnings = run_batch("archive", "out").warnings
        assert {path.name: [warning.code for warning in warnings[path]] for path in warnings} == {
            "gray.png": ["no_subject"]
        }
    run_cli("batch", "archive", "-o", "out")
    assert capsys.readouterr().err.endswith("0 written, 3 up to date, 1 with warnings\n")


def test_new_options_and_prompt_contents_are_hashed(source_directory):
    def write_prompts(x):
        Path("archive/prompts.json").write_text(json.dumps([{"points": [[x, 30]]}]))

    write_prompts(30)
    results = [run_and_summarize(prompts="archive/prompts.json")]
    for x in (30, 31):
        write_prompts(x)
        results.append(run_and_summarize(prompts="archive/prompts.json"))
    assert results == [(2, 0, []), (0, 2, []), (2, 0, [])]
    for options in ({"point": ["30,30", "31,31"]}, {"size": "64x64"}, {"quality": 50, "format": "jpg"}):
        assert [run_and_summarize(**options), run_and_summarize(**options)] == [(2, 0, []), (0, 2, [])]
