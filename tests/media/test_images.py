"""Reading images: orientation, color modes, color profiles and formats."""

from pathlib import Path

import cv2
import numpy as np
import pillow_heif
import pytest
from fakes import SUBJECT_COLOR, draw_scene, draw_scene_mask
from media.files import compute_iou, compute_max_difference, draw_scenes, list_names, read_pixels
from PIL import ExifTags, Image

from figureground import FiguregroundError
from figureground.media.images.reader import read_image

Transpose = Image.Transpose
STORAGE_TRANSPOSES = {
    2: Transpose.FLIP_LEFT_RIGHT,
    3: Transpose.ROTATE_180,
    4: Transpose.FLIP_TOP_BOTTOM,
    5: Transpose.TRANSPOSE,
    6: Transpose.ROTATE_90,
    7: Transpose.TRANSVERSE,
    8: Transpose.ROTATE_270,
}


def to_stored_orientation(pixels, orientation):
    image = Image.fromarray(pixels)
    return image.transpose(STORAGE_TRANSPOSES[orientation]) if orientation in STORAGE_TRANSPOSES else image


def save_with_orientation(path, orientation):
    pillow_heif.register_heif_opener()
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    to_stored_orientation(draw_scene(), orientation).save(
        path, exif=exif.tobytes(), **({} if path.endswith("tif") else {"quality": 95})
    )
    return path


@pytest.mark.parametrize("orientation", range(9))
def test_exif_orientation_is_applied_and_tag_is_removed(run_render, orientation):
    run_render("image", save_with_orientation("in.jpg", orientation), "out.tif")
    with Image.open("out.tif") as image:
        assert compute_iou(image.getchannel("A"), draw_scene_mask()) > 0.9
        assert ExifTags.Base.Orientation not in image.getexif()


@pytest.mark.parametrize("name", ["in.png", "in.webp", "in.tif", "in.avif", "in.heic"])
@pytest.mark.parametrize("orientation", [3, 6])
def test_exif_orientation_is_applied_once_per_format(model, name, orientation):
    assert compute_iou(model.image(save_with_orientation(name, orientation)).mask, draw_scene_mask()) > 0.9
    with Image.open(name) as image:
        assert compute_iou(model.image(image).mask, draw_scene_mask()) > 0.9


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("as_stored", [True, False])
def test_depth_aligns_in_stored_or_display_orientation(model, orientation, as_stored):
    depth = np.where(draw_scene_mask(), 800, 3000).astype(np.uint16)
    to_stored_orientation(depth, orientation if as_stored else 1).save("depth.png")
    assert np.array_equal(
        model.image(save_with_orientation("in.jpg", orientation), "depth.png").frame.depth.values, depth
    )


def test_read_image_ignores_invalid_exif():
    Image.fromarray(draw_scene()).save("in.png", exif=b"Exif\0\0not a directory of tags")
    assert np.array_equal(read_image("in.png").rgb, draw_scene())


@pytest.mark.parametrize(("name", "mode"), [("in.jpg", "CMYK"), ("in.tif", "CMYK"), ("in.png", "P"), ("in.bmp", "RGB")])
def test_color_modes_are_converted_to_rgb(run_render, name, mode):
    Image.fromarray(draw_scene()).convert(mode, palette=Image.Palette.ADAPTIVE).save(name)
    run_render("image", name, "out.png")
    assert compute_max_difference(read_pixels("out.png")[40, 30], (*SUBJECT_COLOR, 255)) < 6


def test_read_image_converts_lab():
    Image.fromarray(draw_scene()).convert("LAB").save("in.tif")
    assert compute_max_difference(read_image("in.tif").rgb[40, 30], SUBJECT_COLOR) < 6


@pytest.mark.parametrize("mode", ["L", "LA", "1"])
def test_read_image_converts_grayscale_to_rgb(mode):
    Image.fromarray(255 * draw_scene_mask().view(np.uint8)).convert(mode).save("in.png")
    frame = read_image("in.png")
    assert np.array_equal(frame.rgb, np.dstack([255 * draw_scene_mask()] * 3))
    assert frame.alpha is None


@pytest.mark.parametrize("kind", ["RGBA", "palette", "color key"])
def test_source_transparency_is_preserved(run_render, kind):
    rgb, transparent_region = draw_scene(), np.s_[100:, 100:]
    rgb[transparent_region] = (255, 0, 0)
    if kind == "RGBA":
        rgba = np.dstack([rgb, np.full(rgb.shape[:2], 255, np.uint8)])
        rgba[*transparent_region, 3] = 0
        Image.fromarray(rgba).save("in.png")
    else:
        image = Image.fromarray(rgb).quantize() if kind == "palette" else Image.fromarray(rgb)
        image.save("in.png", transparency=image.getpixel((159, 127)))
    run_render("image", "in.png", "out.png")
    assert np.array_equal(read_pixels("out.png")[..., 3], 255 * draw_scene_mask())


@pytest.mark.parametrize(
    ("name", "convert_ramp"),
    [
        ("gray.png", lambda ramp: ramp.astype(np.uint16) * 257),
        ("color.png", lambda ramp: np.dstack([ramp.astype(np.uint16) * 257] * 3)),
        ("gray.tif", lambda ramp: ramp.astype(np.uint16) * 257),
        ("float.tif", lambda ramp: ramp / np.float32(255)),
    ],
)
def test_read_image_scales_high_bit_depth_to_uint8(name, convert_ramp):
    ramp = np.tile(np.arange(256, dtype=np.uint8), (8, 1))
    cv2.imwrite(name, convert_ramp(ramp))
    assert np.array_equal(read_image(name).rgb, read_image(ramp).rgb)


def test_read_image_ignores_corrupt_profile_with_warning(caplog):
    Image.fromarray(draw_scene()).save("in.png", icc_profile=b"not a profile")
    assert np.array_equal(read_image("in.png").rgb, draw_scene())
    assert "color profile" in caplog.text


def test_read_image_tone_maps_hdr_heic():
    reference_white = np.full((64, 64, 3), round(0.58 * 65535), np.uint16)
    tags = {"transfer_characteristics": 16, "color_primaries": 9, "matrix_coefficients": 9}
    pillow_heif.encode("RGB;16", (64, 64), reference_white.tobytes(), "in.heic", **tags)
    assert compute_max_difference(read_image("in.heic").rgb, 226) <= 4


def test_directory_input_accepts_every_format_and_suffix_case(run_render):
    Path("images").mkdir()
    for name in ("a.HEIC", "b.JPG", "c.avif", "d.webp"):
        save_with_orientation(f"images/{name}", 6)
    run_render("image", "images", "out", render="mask")
    assert list_names("out") == ["a.png", "b.png", "c.png", "d.png"]
    assert compute_iou(read_pixels("out/a.png"), draw_scene_mask()) > 0.9


def test_image_format_is_detected_from_content(run_render):
    Image.fromarray(draw_scene()).save("download", "WEBP", lossless=True)
    run_render("image", "download", "out.png", render="mask")
    assert np.array_equal(read_pixels("out.png"), 255 * draw_scene_mask())


def test_image_input_rejects_animation(run_render):
    first, *rest = map(Image.fromarray, draw_scenes(3))
    first.save("in.gif", append_images=rest)
    with pytest.raises(FiguregroundError, match="is an animation"):
        run_render("image", "in.gif", "out.png")


def test_camera_raw_file_is_rejected(run_command):
    Path("images").mkdir()
    Image.fromarray(draw_scene()).save("images/a.NEF", "TIFF")
    Image.fromarray(draw_scene()).save("images/b.jpg")
    assert "raw file" in run_command("image", "images/a.NEF", "-o", "out.png")[1][0]
    assert "skipping a.NEF" in run_command("image", "images", "-o", "out")[1][0]
