"""Reading depth maps, and pairing them with images and frames."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from fakes import draw_scene, draw_scene_mask
from media.files import list_names, write_frames
from PIL import Image

from figureground import FiguregroundError
from figureground.media.depth import read_depth

DEPTH_MILLIMETERS = np.where(draw_scene_mask(), 800, 3000).astype(np.uint16)
HOLES = np.random.default_rng(0).random(DEPTH_MILLIMETERS.shape) < 0.2


def write_depths(directory, stems):
    """Write one constant depth map per stem. The map at `index` has the value 1000 + `index` millimeters."""
    maps = [np.full((32, 40), 1000 + index, np.uint16) for index in range(len(stems))]
    return write_frames(directory, [f"{stem}.png" for stem in stems], maps)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("16.png", DEPTH_MILLIMETERS),
        ("16.pgm", DEPTH_MILLIMETERS),
        ("16.tif", DEPTH_MILLIMETERS),
        ("meters.tif", DEPTH_MILLIMETERS / np.float32(1000)),
        ("doubles.tif", DEPTH_MILLIMETERS / 1024),
        ("meters.pfm", DEPTH_MILLIMETERS / np.float32(1000)),
        ("8.png", (DEPTH_MILLIMETERS // 16).astype(np.uint8)),
    ],
)
def test_read_depth_preserves_units(name, values):
    cv2.imwrite(name, values)
    depth = read_depth(name, "dark")
    assert (depth.values.dtype, depth.near) == (np.float32, "dark")
    assert np.array_equal(depth.values, values)


@pytest.mark.parametrize(
    "values", [DEPTH_MILLIMETERS[None], DEPTH_MILLIMETERS[..., None], DEPTH_MILLIMETERS.astype(">f8")]
)
def test_read_depth_accepts_npy_and_copies_arrays(values):
    np.save("depth.npy", values)
    assert np.array_equal(read_depth("depth.npy").values, DEPTH_MILLIMETERS)
    assert not np.shares_memory(read_depth(values).values, values)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_read_depth_preserves_bit_depth_of_gray_saved_as_rgb(dtype):
    values = (DEPTH_MILLIMETERS if dtype is np.uint16 else DEPTH_MILLIMETERS // 16).astype(dtype)
    cv2.imwrite("depth.png", np.dstack([values] * 3))
    assert np.array_equal(read_depth("depth.png").values, values)


def test_read_depth_rejects_colormapped_image():
    cv2.imwrite("depth.png", cv2.applyColorMap((DEPTH_MILLIMETERS // 16).astype(np.uint8), cv2.COLORMAP_JET))
    with pytest.raises(FiguregroundError, match=r"depth.png is a color image"):
        read_depth("depth.png")


def test_read_depth_rejects_pickle():
    np.save("depth.npy", np.array([{"not": "depth"}]))
    with pytest.raises(FiguregroundError, match=r"cannot read depth.npy"):
        read_depth("depth.npy")


@pytest.mark.parametrize("hole", [0, np.nan, np.inf, -np.inf])
def test_read_depth_converts_holes_to_nan(hole):
    holes = HOLES.copy()
    holes[:, :10] = True
    assert np.array_equal(np.isnan(read_depth(np.where(holes, hole, DEPTH_MILLIMETERS / 1000)).values), holes)


@pytest.mark.parametrize("inverted", [False, True])
def test_read_depth_treats_uint8_extremes_as_holes_only_if_scattered(inverted):
    normalized, speckled = np.where(draw_scene_mask(), 0, 255), np.where(HOLES, 0, DEPTH_MILLIMETERS // 16)
    normalized, speckled = (np.uint8(255 - values if inverted else values) for values in (normalized, speckled))
    assert np.array_equal(read_depth(normalized).values, normalized)
    assert np.array_equal(np.isnan(read_depth(speckled).values), HOLES)


def test_depth_without_measurements_is_ignored_with_warning(model, caplog):
    assert model.image(draw_scene(), np.zeros((128, 160), np.uint16)).frame.depth is None
    assert "only color is used" in caplog.text


@pytest.mark.parametrize(("image_size", "depth_size"), [((1024, 768), (256, 192)), ((1296, 968), (640, 480))])
def test_lower_resolution_depth_is_accepted(model, image_size, depth_size):
    result = model.image(draw_scene(0, *image_size), np.full(depth_size[::-1], 900, np.uint16), depth_near="bright")
    assert (result.mask.shape, result.frame.depth.values.shape) == (image_size[::-1], depth_size[::-1])
    assert result.frame.depth.near == "bright"


def test_transposed_depth_error_reports_both_sizes(run_render):
    Image.fromarray(draw_scene()).save("image.png")
    np.save("depth.npy", DEPTH_MILLIMETERS.T)
    with pytest.raises(FiguregroundError, match=r"depth.npy is 128x160 but image is 160x128"):
        run_render("image", "image.png", "out.png", depth="depth.npy")


def test_images_pair_with_depth_by_stem_and_unpaired_files_are_reported(run_command):
    write_frames("images", ["a.jpg", "b.jpg", "c.jpg"])
    write_depths("depths", ["a", "c", "z"])
    exit_status, (unpaired_warning, missing_error, _) = run_command("image", "images", "--depth", "depths", "-o", "out")
    assert (exit_status, list_names("out")) == (1, ["a.png", "c.png"])
    assert "z.png" in unpaired_warning
    assert "no depth map for b.jpg" in missing_error


def test_frames_pair_with_depth_by_stem(model):
    write_frames("frames", ["2.png", "10.png"])
    results = model.video("frames", write_depths("depths", ["10", "1", "2"]))
    assert [result.frame.depth.values[0, 0] for result in results] == [1002, 1000]
    Path("depths/2.png").unlink()
    with pytest.raises(FiguregroundError, match=r"no depth map for 2.png"):
        model.video("frames", "depths")


def test_trimmed_video_pairs_with_depth_by_source_index(model, video_path):
    depth_maps = []
    depths = write_depths("depths", range(12))
    model.render(
        video_path, "out", depth=depths, start=0.4, on_result=lambda result: depth_maps.append(result.frame.depth)
    )
    assert [depth.values[0, 0] for depth in depth_maps] == [1010, 1011]


@pytest.mark.parametrize(
    ("map_count", "message"), [(11, "end before frame 11"), (13, "13 depth maps do not pair with 12")]
)
def test_video_requires_one_depth_map_per_frame(run_render, video_path, map_count, message):
    with pytest.raises(FiguregroundError, match=message):
        run_render("video", video_path, "out.mp4", depth=write_depths("depths", range(map_count)))


def test_read_depth_finds_holes_despite_saturated_pixel():
    values = DEPTH_MILLIMETERS.copy()
    values[:, :10], values[-1, -1] = 0, 65535
    assert np.array_equal(np.isnan(read_depth(values).values), values == 0)
