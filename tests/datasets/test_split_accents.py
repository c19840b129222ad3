"""A split file selects the same samples whether its accents, or the directory's, are composed or decomposed."""

import unicodedata

import pytest
from media.files import write_frames

from figureground.datasets.images import filter_by_split, list_image_samples
from figureground.datasets.videos import list_video_sequences

pytestmark = pytest.mark.parametrize(("listed_form", "stored_form"), [("NFD", "NFC"), ("NFC", "NFD")])


@pytest.mark.parametrize("line", ["café", "/frames/café/é0.jpg /masks/café/é0.png"])
def test_video_split_ignores_normalization_form(tmp_path, listed_form, stored_form, line):
    name = unicodedata.normalize(stored_form, "café")
    for role in ("frames", "masks"):
        (tmp_path / role).mkdir()
        for sequence_name in (name, "other"):
            write_frames(tmp_path / role / sequence_name, [unicodedata.normalize(stored_form, "é0.png")])
    (tmp_path / "val.txt").write_text(unicodedata.normalize(listed_form, line), "utf-8")
    assert [sequence.name for sequence in list_video_sequences(tmp_path, "val")] == [name]


def test_image_split_ignores_normalization_form(tmp_path, listed_form, stored_form):
    name = unicodedata.normalize(stored_form, "café")
    for role in ("images", "masks"):
        write_frames(tmp_path / role, [f"{name}.png", "other.png"])
    (tmp_path / "val.txt").write_text(unicodedata.normalize(listed_form, "café"), "utf-8")
    assert [sample.name for sample in filter_by_split(list_image_samples(tmp_path), tmp_path, "val")] == [name]
