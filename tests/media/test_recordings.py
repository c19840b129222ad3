"""The layouts of RGB-D recordings, frame order, and depth maps embedded in photos."""

import base64
import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from figureground import FiguregroundError
from figureground.media.embedded_depth import attach_embedded_depth
from figureground.media.images.reader import read_image
from figureground.media.listing import list_files
from figureground.media.recordings import find_recording, list_frame_depth_maps, pair_depth_maps
from figureground.run_warnings import collect_warnings

DEPTH_RAMP = np.tile(np.arange(10, 250, 10, dtype=np.uint8), (16, 1))


def create_files(directory, names):
    for name in names:
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).touch()


def encode_image(pixels, image_format, **options):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, image_format, **options)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "stems",
    [
        ["1700000000.05", "1700000000.075", "1700000000.1", "1700000000.125"],
        ["0.05", "0.075", "0.1", "0.125", "1.0"],
        ["shot.2", "shot.10"],
        ["1.0", "1.9", "1.10"],
    ],
)
def test_list_files_orders_decimals_by_value_and_counters_as_integers(tmp_path, stems):
    create_files(tmp_path, [f"{stem}.png" for stem in stems])
    assert [path.stem for path in list_files(tmp_path)] == stems


@pytest.mark.parametrize(
    ("expected_pairs", "other_names"),
    [
        ({"frame-0.color.jpg": "frame-0.depth.png", "frame-1.color.jpg": "frame-1.depth.png"}, ["frame-0.pose.txt"]),
        ({"0-color.png": "0-depth.png"}, ["0-label.png"]),
        ({"chair.jpg": "chair_depth.npy"}, []),
        ({"a_Color_1603813712345.67.png": "a_Depth_1603813712351.2.png"}, ["a_Depth_1603813712384.5.png"]),
        ({"rgb/1305031102.175304.png": "depth/1305031102.160407.png"}, ["depth/1305031102.194330.png", "rgb.txt"]),
        ({"color/7.jpg": "transformed_depth/007.png"}, ["depth/007.png"]),
        ({"color/233344.jpg": "depth/233355.png"}, ["depth/200022.png", "depth/266688.png"]),
        ({"rgb/left1.jpg": "depth/d1.png", "rgb/left2.jpg": "depth/d2.png"}, []),
    ],
)
def test_find_recording_pairs_color_with_depth(tmp_path, expected_pairs, other_names):
    create_files(tmp_path, [*expected_pairs, *expected_pairs.values(), *other_names])
    recording = find_recording(tmp_path)
    assert recording.image_paths == [tmp_path / name for name in expected_pairs]
    assert recording.depth_paths == {tmp_path / image: tmp_path / depth for image, depth in expected_pairs.items()}


def test_find_recording_ignores_unpaired_photo_named_depth(tmp_path):
    create_files(tmp_path, ["cat-1.jpg", "depth-of-field-1.jpg"])
    assert find_recording(tmp_path) is None


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["0-color.png", "0-depth.png", "0-depth.npy"], r"0-depth.npy and 0-depth.png"),
        (["rgb_left/0.png", "rgb_right/0.png", "depth/0.png"], "rgb_left, rgb_right"),
    ],
)
def test_find_recording_names_the_files_of_an_ambiguous_layout(tmp_path, names, message):
    create_files(tmp_path, names)
    with pytest.raises(FiguregroundError, match=message):
        find_recording(tmp_path)


def test_pair_depth_maps_rejects_a_coincidental_number(tmp_path):
    create_files(tmp_path, ["dog_1.png", "dog_2.png"])
    with pytest.raises(FiguregroundError, match=r"cat_1.jpg"):
        pair_depth_maps([Path("images/cat_1.jpg")], tmp_path)


def test_dropped_depth_frame_gives_a_warning(tmp_path):
    create_files(tmp_path, ["rgb/1305031102.1.png", "rgb/1305031102.9.png", "depth/1305031102.11.png"])
    recording = find_recording(tmp_path)
    with collect_warnings() as warnings:
        depth_paths = list_frame_depth_maps(recording.image_paths, recording.depth_paths)
    assert depth_paths == [tmp_path / "depth/1305031102.11.png", None]
    assert [warning.code for warning in warnings] == ["depth_unused"]


@pytest.mark.parametrize("is_corrupt", [False, True])
def test_google_depth_map_is_attached_unless_corrupt(is_corrupt):
    data = base64.b64encode(encode_image(DEPTH_RAMP, "PNG")[: 20 if is_corrupt else None])
    content = encode_image(np.zeros((32, 48, 3), np.uint8), "JPEG", xmp=b'<x GDepth:Data="' + data + b'"/>')
    with collect_warnings() as warnings:
        depth = attach_embedded_depth(read_image(content), content).depth
    if is_corrupt:
        assert (depth, [warning.code for warning in warnings]) == (None, ["depth_unused"])
    else:
        assert depth.near == "dark"
        assert np.array_equal(depth.values, DEPTH_RAMP)


@pytest.mark.parametrize(("image_type", "expected_near"), [(b"disparity", "bright"), (b"hdrgainmap", None)])
def test_apple_auxiliary_image_is_attached_only_if_it_is_depth(image_type, expected_near):
    auxiliary = Image.fromarray(DEPTH_RAMP)
    auxiliary.encoderinfo = {"xmp": b"<apdi:AuxiliaryImageType>" + image_type + b"</apdi:AuxiliaryImageType>"}
    content = encode_image(np.zeros((32, 48, 3), np.uint8), "MPO", save_all=True, append_images=[auxiliary])
    depth = attach_embedded_depth(read_image(content), content).depth
    assert (depth and depth.near) == expected_near
