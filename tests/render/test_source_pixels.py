"""Outputs keep the subject's values, bit depth, color profile and resolution."""

import struct
from pathlib import Path

import av
import cv2
import numpy as np
import pillow_heif
import pytest
import tifffile
from fakes import SUBJECT_COLOR, draw_scene, draw_scene_mask
from media.color_files import (
    ADOBE_RGB_PROFILE,
    P3_PROFILE,
    SRGB_PROFILE,
    create_profile,
    draw_16_bit_scene,
    read_displayed_pixels,
    read_unchanged_pixels,
    transform_with_littlecms,
    write_png,
)
from media.files import compute_max_difference, read_pixels
from PIL import ExifTags, Image

MASK = draw_scene_mask()
INSIDE, OUTSIDE = (40, 30), (-1, -1)


@pytest.mark.parametrize("extension", ["png", "tif", "jpg", "webp", "avif"])
def test_p3_heic_keeps_values_and_profile(run_render, extension):
    pillow_heif.register_heif_opener()
    Image.fromarray(np.where(MASK[..., None], np.uint8([255, 0, 0]), draw_scene())).save(
        "in.heic", icc_profile=P3_PROFILE
    )
    run_render("image", "in.heic", output := f"out.{extension}")
    with Image.open(output) as image:
        assert image.info["icc_profile"] == P3_PROFILE
    tolerance = 0 if extension in ("png", "tif") else 4
    assert compute_max_difference(read_pixels(output)[INSIDE][:3], read_pixels("in.heic")[INSIDE]) <= tolerance


def test_heic_keeps_10_bits_and_tagged_primaries(model):
    tags = {"transfer_characteristics": 13, "color_primaries": 12, "matrix_coefficients": 6}
    pillow_heif.encode("RGB;16", (160, 128), draw_16_bit_scene().tobytes(), "in.heic", quality=95, **tags)
    model.render("in.heic", "out.png")
    expected = np.asarray(pillow_heif.open_heif("in.heic", convert_hdr_to_8bit=False))
    assert np.array_equal(read_unchanged_pixels("out.png")[INSIDE][:3], expected[INSIDE])
    displayed = transform_with_littlecms(read_pixels("out.png")[..., :3], P3_PROFILE)
    assert compute_max_difference(read_displayed_pixels("out.png")[INSIDE], displayed[INSIDE]) <= 2


@pytest.mark.parametrize("source", ["in.png", "in.tif", "in.ppm", "in.jp2"])
@pytest.mark.parametrize("output", ["out.png", "out.tif"])
def test_16_bit_values_are_kept(run_render, source, output):
    cv2.imwrite(
        source, draw_16_bit_scene()[..., ::-1], [cv2.IMWRITE_JPEG2000_COMPRESSION_X1000, 1000] * source.endswith("jp2")
    )
    run_render("image", source, output)
    rgba = read_unchanged_pixels(output)
    assert np.array_equal(rgba[..., 3], 65535 * MASK)
    assert np.array_equal(rgba[MASK, :3], read_unchanged_pixels(source)[MASK])


def test_16_bit_alpha_is_kept(model):
    model.render(write_png("in.png", np.dstack([draw_16_bit_scene(), MASK * np.uint16(50_001)])), "out.png")
    rgba = read_unchanged_pixels("out.png")
    assert np.array_equal(rgba[..., 3], 50_001 * MASK)
    assert np.array_equal(rgba[MASK, :3], draw_16_bit_scene()[MASK])


@pytest.mark.parametrize(
    "options",
    [{"background": "blur"}, {"crop": True, "size": "30x30", "shadow": True}, {"background": "white", "margin": "10%"}],
)
def test_16_bit_profile_survives_every_option(model, options):
    tifffile.imwrite("in.tif", draw_16_bit_scene(), iccprofile=ADOBE_RGB_PROFILE)
    model.render("in.tif", "out.tif", **options)
    with tifffile.TiffFile("out.tif") as tiff:
        assert tiff.pages.first.iccprofile == ADOBE_RGB_PROFILE
        assert (np.abs(tiff.asarray()[..., :3] / 257 - SUBJECT_COLOR).max(axis=2) < 1).sum() > 100


def create_per_channel_profile():
    """Return a P3 profile whose green channel has its own curve, which only littleCMS applies."""
    data = bytearray(P3_PROFILE + b"curv" + struct.pack(">4xIH2x", 1, 461))
    struct.pack_into(">I", data, 0, len(data))
    struct.pack_into(">II", data, data.index(b"gTRC") + 4, len(P3_PROFILE), 14)
    return bytes(data)


def test_grayscale_profile_becomes_rgb_profile_with_same_curve(model):
    profile = create_profile(gamma=1.8).replace(b"RGB XYZ ", b"GRAYXYZ ").replace(b"rTRC", b"kTRC")
    Image.new("L", (8, 8), 100).save("in.png", icc_profile=profile)
    model.render("in.png", "out.png", background="blur")
    assert compute_max_difference(read_pixels("out.png"), 100) == 0
    assert compute_max_difference(read_displayed_pixels("out.png"), 119) <= 1


@pytest.mark.parametrize(
    "profile", [P3_PROFILE, ADOBE_RGB_PROFILE, create_per_channel_profile()], ids=["P3", "Adobe RGB", "per channel"]
)
@pytest.mark.parametrize("background", ["#20b140", "green.png", "wide_green.png"])
def test_background_is_converted_to_subject_profile(model, profile, background):
    green = np.full((8, 8, 3), (0x20, 0xB1, 0x40), np.uint8)
    Image.fromarray(green).save("green.png")
    Image.fromarray(transform_with_littlecms(green, SRGB_PROFILE, P3_PROFILE)).save(
        "wide_green.png", icc_profile=P3_PROFILE
    )
    Image.fromarray(draw_scene()).save("in.png", icc_profile=profile)
    model.render("in.png", "out.png", background=background)
    expected = transform_with_littlecms(green, SRGB_PROFILE, profile)[0, 0]
    assert compute_max_difference(read_pixels("out.png")[OUTSIDE], expected) <= 1
    assert np.array_equal(read_pixels("out.png")[MASK], draw_scene()[MASK])


def test_hdr_is_kept_in_png_and_tone_mapped_in_jpeg(model):
    rgb = np.where(MASK[..., None], np.uint16([36_001, 22_001, 18_001]), np.uint16(10_000))
    result = model.image(write_png("in.png", rgb, cICP=bytes([9, 16, 0, 1])))
    result.save("out.png", background="white")
    assert b"cICP" + bytes([9, 16, 0, 1]) in Path("out.png").read_bytes()
    assert np.array_equal(read_unchanged_pixels("out.png")[MASK], rgb[MASK])
    assert np.allclose(read_unchanged_pixels("out.png")[OUTSIDE] / 65535, 0.58, atol=0.002)  # 203 cd/m²
    result.save("out.jpg")
    assert compute_max_difference(read_displayed_pixels("out.jpg")[INSIDE], result.rgb[INSIDE]) <= 2


def test_linear_source_is_converted_for_8_bit_formats(model):
    rgb = np.where(MASK[..., None], np.uint16([50_000, 100, 100]), np.uint16(10_000))
    tifffile.imwrite("in.tif", rgb, iccprofile=create_profile(gamma=1))
    model.render("in.tif", "out.jpg")
    assert compute_max_difference(read_pixels("out.jpg")[INSIDE], (226, 5, 5)) <= 2


def test_masks_and_previews_are_8_bit_srgb(model):
    tifffile.imwrite("in.tif", draw_16_bit_scene(), iccprofile=P3_PROFILE)
    result = model.image("in.tif")
    result.save("mask.png", render="mask")
    with Image.open("mask.png") as image:
        assert (image.mode, image.info.get("icc_profile")) == ("L", None)
    assert compute_max_difference(result.rgb, transform_with_littlecms(draw_scene(), P3_PROFILE)) <= 4


@pytest.mark.parametrize("source", ["in.jpg", "in.png", "in.tif", "in.webp"])
@pytest.mark.parametrize("extension", ["png", "jpg", "tif", "webp", "avif"])
def test_resolution_is_kept_and_location_is_dropped(model, source, extension):
    exif, tags = Image.Exif(), ExifTags.Base
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitudeRef: "N"}
    if source == "in.webp":
        exif.update({tags.XResolution: 300, tags.YResolution: 150, tags.ResolutionUnit: 2})
    Image.fromarray(draw_scene()).save(source, dpi=(300, 150), exif=exif.tobytes())
    model.render(source, output := f"out.{extension}")
    with Image.open(output) as image:
        output_exif = image.getexif()
        dpi = image.info.get("dpi") or (output_exif[tags.XResolution], output_exif[tags.YResolution])
        assert np.allclose(np.array(dpi, float), (300, 150), atol=0.02)
        assert ExifTags.IFD.GPSInfo not in output_exif


def test_resolution_follows_orientation_and_is_never_invented(model):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(draw_scene()).save("rotated.jpg", dpi=(300, 150), exif=exif)
    Image.fromarray(draw_scene()).save("plain.jpg", exif=exif)
    assert (model.image("rotated.jpg").frame.dpi, model.image("plain.jpg").frame.dpi) == ((150, 300), None)


def decode_deep_video(path):
    with av.open(path) as container:
        return [(frame.to_ndarray(format="rgb48le"), frame.color_primaries) for frame in container.decode(video=0)]


def test_frames_with_different_encodings_share_the_first_one(model):
    Path("frames").mkdir()
    write_png("frames/0.png", draw_16_bit_scene(), cICP=bytes([12, 13, 0, 1]))
    write_png("frames/1.png", draw_scene())
    model.render("frames", "out.mov", kind="video")
    (first, primaries), (second, _) = decode_deep_video("out.mov")
    assert primaries == 12
    assert compute_max_difference(first[INSIDE] // 257, SUBJECT_COLOR) <= 3
    expected = transform_with_littlecms(draw_scene(), SRGB_PROFILE, P3_PROFILE)[INSIDE]
    assert compute_max_difference(second[INSIDE] // 257, expected) <= 3
