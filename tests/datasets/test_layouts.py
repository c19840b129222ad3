import numpy as np
import pytest

from figureground import FiguregroundError
from figureground.datasets.images import filter_by_split, list_image_samples
from figureground.datasets.layouts import DATASET_LAYOUTS, DatasetLayout
from figureground.datasets.videos import DAVIS16_VAL, list_video_sequences


def get_names(items):
    return [item.name for item in items]


@pytest.fixture
def davis_root(write_image, tmp_path):
    for sequence in ("dog", "train"):
        for resolution in ("480p", "1080p"):
            for index in range(3):
                write_image(f"DAVIS/JPEGImages/{resolution}/{sequence}/{index:05}.jpg")
                write_image(f"DAVIS/Annotations/{resolution}/{sequence}/{index:05}.png")
    (tmp_path / "DAVIS/ImageSets/480p").mkdir(parents=True)
    (tmp_path / "DAVIS/ImageSets/2017").mkdir()
    return tmp_path / "DAVIS"


def test_list_video_sequences_reads_davis16_split_files_from_root_or_parent(davis_root):
    line = "/JPEGImages/480p/{0}/00000.jpg /Annotations/480p/{0}/00000.png \n"
    (davis_root / "ImageSets/480p/val.txt").write_text(line.format("dog"))
    (davis_root / "ImageSets/480p/train.txt").write_text(line.format("train"))
    for root in (davis_root, davis_root.parent):
        (sequence,) = list_video_sequences(root, "val")
        assert sequence.frames == tuple(davis_root / f"JPEGImages/480p/dog/{index:05}.jpg" for index in range(3))
        assert sequence.masks == {index: davis_root / f"Annotations/480p/dog/{index:05}.png" for index in range(3)}
        assert get_names(list_video_sequences(root, "train")) == ["train"]
        assert get_names(list_video_sequences(root)) == ["dog", "train"]


@pytest.mark.parametrize(
    "content",
    [
        b"dog\n",
        b"\xef\xbb\xbfdog\r\n\r\n",
        b"# validation\r dog\t",
        "dog\r\n".encode("utf-16"),
        b"dog/\ndog\n",
        b"JPEGImages\\480p\\dog\\00000.jpg\tAnnotations\\480p\\dog\\00000.png",
    ],
)
def test_split_file_accepts_common_encodings_and_line_formats(davis_root, content):
    (davis_root / "ImageSets/2017/val.txt").write_bytes(content)
    assert get_names(list_video_sequences(davis_root, "val")) == ["dog"]


@pytest.mark.parametrize(
    ("content", "message"), [(b"dog\ncat\n", "no masks.*: cat"), (b"\n", "no entries"), (b"\xe9", "UTF-8")]
)
def test_invalid_split_file_raises_with_cause(davis_root, content, message):
    (davis_root / "ImageSets/2017/val.txt").write_bytes(content)
    with pytest.raises(FiguregroundError, match=message):
        list_video_sequences(davis_root, "val")


def test_list_video_sequences_rejects_unknown_split(davis_root):
    (davis_root / "ImageSets/2017/train.txt").write_text("train")
    with pytest.raises(FiguregroundError, match='split "val"'):
        list_video_sequences(davis_root, "val")


def test_list_video_sequences_rejects_listed_frame_without_mask(davis_root):
    (davis_root / "ImageSets/480p/val.txt").write_text(
        "".join(f"/JPEGImages/480p/dog/{index:05}.jpg\n" for index in range(3))
    )
    (davis_root / "Annotations/480p/dog/00001.png").unlink()
    with pytest.raises(FiguregroundError, match="dog/00001"):
        list_video_sequences(davis_root, "val")


def test_list_video_sequences_uses_standard_davis16_split_without_split_files(write_image, tmp_path):
    for name in (*DAVIS16_VAL, "bear"):
        write_image(f"Annotations/480p/{name}/00000.png")
    assert get_names(list_video_sequences(tmp_path, "val")) == sorted(DAVIS16_VAL)
    assert get_names(list_video_sequences(tmp_path, "train")) == ["bear"]


def test_list_video_sequences_reads_fbms_ppm_and_pgm_masks(write_image, tmp_path):
    expected_mask = np.zeros((4, 6), bool)
    expected_mask[1:3, :2] = expected_mask[0, 5] = True
    color_mask = np.full((4, 6, 3), 255, np.uint8)
    color_mask[1:3, :2], color_mask[0, 5] = (255, 0, 0), (0, 0, 0)
    gray_mask = expected_mask.astype(np.uint8) * 20
    marple2_mask = np.where(expected_mask, 255, 100).astype(np.uint8)
    for number in range(1, 12):
        write_image(f"Testset/cats01/cats01_{number:04}.jpg")
        write_image(f"Testset/tennis/tennis{453 + number}.jpg")
        write_image(f"Testset/marple2/marple2_{number:03}.jpg")
    for name in ("cats01_0001_gt.ppm", "cats01_0010_gt.ppm", "cats01_0010_PROB_gt.ppm"):
        write_image(f"Testset/cats01/GroundTruth/{name}", color_mask)
    write_image("Testset/cats01/GroundTruth/cats01_0001.pgm", 255 - gray_mask)
    for number in (0, 9):
        write_image(f"Testset/tennis/GroundTruth/tennis_{number:03}.pgm", gray_mask)
        write_image(f"Testset/marple2/GroundTruth/marple2_{number + 1:03}.pgm", marple2_mask)
    write_image("Trainingset/cars2/cars2_01.jpg")
    write_image("Trainingset/cars2/GroundTruth/cars2_01.pgm")

    sequences = list_video_sequences(tmp_path, "val")
    assert get_names(sequences) == ["cats01", "marple2", "tennis"]
    for sequence in sequences:
        assert (len(sequence.frames), list(sequence.masks)) == (11, [0, 9])
        np.testing.assert_array_equal(sequence.read_mask(9), expected_mask)
    assert get_names(list_video_sequences(tmp_path, "train")) == ["cars2"]


@pytest.mark.parametrize(
    ("frame_path", "mask_path"),
    [
        (
            "{class_name}/data/0001/shots/001/frame{number:04}.jpg",
            "youtube_masks/{class_name}/data/0001/shots/001/labels/{number:05}.jpg",
        ),
        ("JPEGImages/{class_name}/0001/frame{number:04}.jpg", "Annotations/{class_name}/0001/{number:05}.png"),
    ],
)
def test_list_video_sequences_includes_unlabeled_youtube_objects_frames(write_image, tmp_path, frame_path, mask_path):
    for name in ("cat", "train"):
        for number in range(1, 13):
            write_image(frame_path.format(class_name=name, number=number))
        for number in (1, 11):
            write_image(mask_path.format(class_name=name, number=number))
            write_image(f"youtube_masks/{name}/data/0001/shots/001/images/{number:05}.png")
    sequences = list_video_sequences(tmp_path, "val")
    assert [(sequence.name, sequence.class_name) for sequence in sequences] == [
        ("cat/0001", "cat"),
        ("train/0001", "train"),
    ]
    assert [(len(sequence.frames), list(sequence.masks)) for sequence in sequences] == [(12, [0, 10])] * 2


def test_list_video_sequences_selects_davsod_object_level_masks_and_splits(write_image, tmp_path):
    for sequence_path in ("Easy-35/select_0043", "Validation Set/select_0007_1"):
        for directory in ("Imgs", "GT_object_level", "GT_instance_level", "Fixation_maps"):
            write_image(f"{sequence_path}/{directory}/00390.png")
    (sequence,) = list_video_sequences(tmp_path, "easy-35")
    assert (sequence.name, sequence.frames[0].parent.name, sequence.masks[0].parent.name) == (
        "select_0043",
        "Imgs",
        "GT_object_level",
    )
    assert get_names(list_video_sequences(tmp_path, "val")) == ["select_0007_1"]


@pytest.mark.parametrize(
    ("frame_path", "mask_path"),
    [
        ("frames/walk", "masks/walk"),
        ("walk/Frame", "walk/GT"),
        ("walk/Imgs", "walk/ground-truth"),
        ("walk", "walk/mask"),
        ("images", "masks"),
    ],
)
def test_list_video_sequences_reads_generic_layouts(write_image, tmp_path, frame_path, mask_path):
    for number in (1, 2, 10):
        write_image(f"walk/{frame_path}/{number}.jpg")
    write_image(f"walk/{mask_path}/10.png")
    write_image(f"walk/{mask_path}/._10.png")
    (sequence,) = list_video_sequences(tmp_path / "walk", "val")
    assert (sequence.name, [frame.stem for frame in sequence.frames], list(sequence.masks)) == (
        "walk",
        ["1", "2", "10"],
        [2],
    )


def test_list_video_sequences_reports_mask_without_frame(write_image, tmp_path):
    write_image("frames/a/1.jpg")
    write_image("masks/a/7.png")
    with pytest.raises(FiguregroundError, match=r"7\.png"):
        list_video_sequences(tmp_path)


@pytest.mark.parametrize("frame", ["a/1.jpg", "frames/a/1.png"])
def test_list_video_sequences_does_not_use_frames_as_masks(write_image, tmp_path, frame):
    write_image(frame)
    with pytest.raises(FiguregroundError, match="no masks"):
        list_video_sequences(tmp_path)


def test_list_video_sequences_skips_symlink_cycle(write_image, tmp_path):
    write_image("masks/a/1.png")
    (tmp_path / "masks/a/cycle").symlink_to(tmp_path)
    assert get_names(list_video_sequences(tmp_path)) == ["a"]


@pytest.mark.parametrize(
    "files",
    [
        ("DUTS-TE-Image/{}.jpg", "DUTS-TE-Mask/{}.png"),
        ("images/{}.jpg", "ground_truth_mask/{}.png"),
        ("RGB/{}.jpg", "GT/{}.png", "depth/{}.bmp"),
        ("Image/{}.jpg", "Mask/{}.jpg", "Depth/{}.png"),
        ("test_data/test_images/{}.jpg", "test_data/test_masks/{}.png", "test_data/test_depth/{}.png"),
        ("RGB/{}_ori.jpg", "GT/{}_GT.png", "depths/{}_Depth.png"),
        ("{}.jpg", "{}.png"),
        ("{}.jpg", "masks/{}.png"),
    ],
)
def test_list_image_samples_pairs_files_by_stem(write_image, tmp_path, files):
    expected = {name: [write_image(file.format(name)) for file in files] for name in ("001139_left", "RGBD_data_1")}
    paths_by_name = {
        sample.name: [file for file in (sample.image, sample.mask, sample.depth) if file]
        for sample in list_image_samples(tmp_path)
    }
    assert paths_by_name == expected


def test_list_image_samples_uses_predicted_masks_only_if_passed(write_image, tmp_path):
    write_image("RGB/a.jpg")
    write_image("RGB/b.jpg")
    proxy_mask = write_image("proxy_test_masks/b.png")
    assert [sample.mask for sample in list_image_samples(tmp_path)] == [None, None]
    assert [sample.mask for sample in list_image_samples(tmp_path, proxy_mask.parent)] == [None, proxy_mask]


def test_list_image_samples_rejects_ambiguous_mask_directories(write_image, tmp_path):
    write_image("images/a.jpg")
    write_image("old_masks/a.png")
    selected_mask = write_image("new_masks/a.png")
    with pytest.raises(FiguregroundError, match="new_masks, old_masks"):
        list_image_samples(tmp_path)
    assert list_image_samples(tmp_path, selected_mask.parent)[0].mask == selected_mask


def test_list_image_samples_reports_nested_datasets(write_image, tmp_path):
    write_image("NLPR/GT/a.png")
    write_image("SIP/GT/a.png")
    with pytest.raises(FiguregroundError, match="NLPR, SIP"):
        list_image_samples(tmp_path)


def test_list_image_samples_rejects_duplicate_masks(write_image, tmp_path):
    write_image("GT/a.png")
    write_image("GT/a.jpg")
    with pytest.raises(FiguregroundError, match="same sample"):
        list_image_samples(tmp_path)


def test_filter_by_split_selects_listed_samples(write_image, tmp_path):
    for name in ("a", "my cat", "v1.2", "z"):
        write_image(f"GT/{name}.png")
    split_path = tmp_path / "test.lst"
    split_path.write_text("RGB/a.jpg GT/a.png\nmy cat\nv1.2\n")
    assert get_names(filter_by_split(list_image_samples(tmp_path), tmp_path, str(split_path))) == [
        "a",
        "my cat",
        "v1.2",
    ]
    split_path.write_text("a\nabsent\n")
    with pytest.raises(FiguregroundError, match="absent"):
        filter_by_split(list_image_samples(tmp_path), tmp_path, str(split_path))


def test_new_video_layout_requires_only_a_table_entry(write_image, tmp_path, monkeypatch):
    frame, mask = write_image("input/highway/1.jpg"), write_image("mattes/highway/1.jpg")
    with pytest.raises(FiguregroundError, match="no masks"):
        list_video_sequences(tmp_path)
    monkeypatch.setitem(DATASET_LAYOUTS, "video-mattes", DatasetLayout("video", image=("input",), mask=("mattes",)))
    (sequence,) = list_video_sequences(tmp_path)
    assert (sequence.name, sequence.frames, sequence.masks) == ("highway", (frame,), {0: mask})


def test_new_image_layout_requires_only_a_table_entry(write_image, tmp_path, monkeypatch):
    image, mask = write_image("train_input/a.jpg"), write_image("train_targets/a.png")
    with pytest.raises(FiguregroundError, match="no images or masks"):
        list_image_samples(tmp_path)
    monkeypatch.setitem(DATASET_LAYOUTS, "image-targets", DatasetLayout("image", image=("input",), mask=("targets",)))
    (sample,) = list_image_samples(tmp_path)
    assert (sample.name, sample.image, sample.mask) == ("a", image, mask)
