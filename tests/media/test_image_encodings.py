"""Reading images whose color tags, sample layout or framing bytes are unusual, and images in memory."""

import io
import struct
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from fakes import draw_scene, draw_scene_mask
from media.color_files import (
    ADOBE_RGB_PROFILE,
    P3_COLORANTS,
    P3_PROFILE,
    compress_lzw,
    create_profile,
    draw_16_bit_scene,
    read_displayed_pixels,
    transform_with_littlecms,
    write_png,
    write_tiff,
)
from media.files import compute_iou, compute_max_difference, read_pixels
from PIL import ExifTags, Image, PngImagePlugin

from figureground import FiguregroundError

RAMP = np.tile(np.arange(256, dtype=np.uint8), (4, 1))
MIN_IS_WHITE, MIN_IS_BLACK, RGB, CMYK = 0, 1, 2, 5


def linearize_srgb(rgb):
    signal = rgb / 255
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


@pytest.mark.parametrize(
    "chunks", [{"gAMA": struct.pack(">I", 100_000)}, {"cICP": bytes([1, 8, 0, 1]), "gAMA": struct.pack(">I", 45_455)}]
)
def test_linear_png_is_converted_without_banding(model, chunks):
    write_png("in.png", np.rint(65535 * linearize_srgb(np.dstack([RAMP] * 3))).astype(np.uint16), **chunks)
    assert np.array_equal(model.image("in.png").rgb[..., 0], RAMP)


def test_linear_tiff_profile_is_applied_at_16_bits(model):
    linear = np.rint(65535 * linearize_srgb(np.dstack([RAMP] * 3))).astype(np.uint16)
    tifffile.imwrite("in.tif", linear, iccprofile=create_profile(gamma=1))
    assert np.array_equal(model.image("in.tif").rgb[..., 0], RAMP)


def test_png_gamma_of_2_2_is_srgb(model):
    chromaticities = struct.pack(">8I", 31270, 32900, 64000, 33000, 30000, 60000, 15000, 6000)
    result = model.image(write_png("in.png", draw_scene(), gAMA=struct.pack(">I", 45_455), cHRM=chromaticities))
    assert np.array_equal(result.rgb, draw_scene())


def test_png_gamma_and_chromaticities_are_applied(model):
    chromaticities = struct.pack(">8I", 31270, 32900, 68000, 32000, 26500, 69000, 15000, 6000)
    result = model.image(write_png("in.png", draw_scene(), gAMA=struct.pack(">I", 55_556), cHRM=chromaticities))
    expected = transform_with_littlecms(draw_scene(), create_profile(P3_COLORANTS, 1.8))
    assert np.abs(result.rgb.astype(int) - expected).mean() < 0.5


def test_png_narrow_range_is_expanded(model):
    result = model.image(write_png("in.png", np.array([[16, 235]], np.uint8), cICP=bytes([1, 13, 0, 0])))
    assert result.rgb[0, :, 0].tolist() == [0, 255]


def write_tagged_image(name, rgb_uint16, primaries, transfer):
    if name.endswith("png"):
        return write_png(name, rgb_uint16, cICP=bytes([primaries, transfer, 0, 1]))
    options = [cv2.IMWRITE_AVIF_DEPTH, 10, cv2.IMWRITE_AVIF_QUALITY, 99]
    data = bytearray(cv2.imencode(".avif", rgb_uint16[..., ::-1] >> 6, options)[1])
    struct.pack_into(">HH", data, data.index(b"nclx") + 4, primaries, transfer)
    Path(name).write_bytes(data)
    return name


@pytest.mark.parametrize("name", ["in.png", "in.avif"])
@pytest.mark.parametrize(
    ("primaries", "transfer", "signal", "expected"),
    [(9, 16, 0.58, 226), (9, 18, 0.75, 226), (12, 13, (0.764, 0.379, 0.303), (209, 89, 70))],
    ids=["PQ", "HLG", "P3"],
)
def test_code_points_are_applied(model, name, primaries, transfer, signal, expected):
    write_tagged_image(name, np.full((16, 16, 3), np.multiply(signal, 65535), np.uint16), primaries, transfer)
    assert compute_max_difference(model.image(name).rgb, expected) <= 3


def test_adobe_rgb_is_recognized_from_exif(run_render):
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.ColorSpace: 65535, ExifTags.IFD.Interop: {1: "R03"}}
    Image.new("RGB", (32, 32), (190, 60, 60)).save("in.jpg", exif=exif)
    run_render("image", "in.jpg", "out.png", background="white")
    expected = transform_with_littlecms(read_pixels("in.jpg"), ADOBE_RGB_PROFILE)
    assert compute_max_difference(expected, read_pixels("in.jpg")) > 20
    assert compute_max_difference(read_displayed_pixels("out.png"), expected) <= 1


def test_uncalibrated_exif_alone_is_srgb(model):
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.ColorSpace: 65535}
    Image.fromarray(draw_scene()).save("in.jpg", exif=exif)
    assert np.array_equal(model.image("in.jpg").rgb, read_pixels("in.jpg"))


@pytest.mark.parametrize("profile", [P3_PROFILE, ADOBE_RGB_PROFILE], ids=["P3", "Adobe RGB"])
def test_profile_conversion_matches_littlecms(model, profile):
    rgb = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    Image.fromarray(rgb).save("in.png", icc_profile=profile)
    assert np.abs(model.image("in.png").rgb.astype(int) - transform_with_littlecms(rgb, profile)).mean() < 0.2


@pytest.mark.parametrize("color_key", [(1000,), (1000, 2000, 3000)])
def test_16_bit_png_color_key_is_transparent(model, color_key):
    pixels = np.array([[color_key, np.add(color_key, 1)]], np.uint16)
    pixels = pixels[..., 0] if len(color_key) == 1 else pixels
    result = model.image(write_png("in.png", pixels, tRNS=np.array(color_key, ">u2").tobytes()))
    assert result.frame.alpha.tolist() == [[0, 255]]


@pytest.mark.parametrize("bit_depth", [10, 12, 14])
@pytest.mark.parametrize("photometric", [MIN_IS_BLACK, MIN_IS_WHITE])
def test_packed_tiff_is_scaled_by_its_bit_depth(model, bit_depth, photometric):
    ramp = RAMP[:, :251]  # Rows then end within a byte.
    values = np.rint((ramp if photometric == MIN_IS_BLACK else ~ramp) / 255 * (2**bit_depth - 1)).astype(int)
    bits = (values[..., None] >> np.arange(bit_depth)[::-1] & 1).reshape(len(ramp), -1)
    write_tiff("in.tif", np.packbits(bits, axis=1).tobytes(), (*ramp.shape, 1), bit_depth, photometric)
    assert np.array_equal(model.image("in.tif").rgb[..., 0], ramp)


@pytest.mark.parametrize("byte_order", "<>")
def test_16_bit_min_is_white_tiff_is_positive(model, byte_order):
    tifffile.imwrite("in.tif", ~(RAMP * np.uint16(257)), photometric="miniswhite", byteorder=byte_order)
    assert np.array_equal(model.image("in.tif").rgb[..., 0], RAMP)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("layout", ["plain", "planar tiles", "LZW with predictor"])
def test_float_rgb_tiff_is_read(model, dtype, layout):
    values = (draw_scene() / 255).astype(dtype)
    if layout == "plain":
        tifffile.imwrite("in.tif", values, photometric="rgb")
    elif layout == "planar tiles":
        tifffile.imwrite("in.tif", np.moveaxis(values, 2, 0), photometric="rgb", planarconfig="separate", tile=(48, 48))
    else:
        value_bytes = values.astype(values.dtype.newbyteorder(">")).view(np.uint8).reshape(128, 160 * 3, -1)
        differences = np.diff(value_bytes.swapaxes(1, 2).reshape(128, -1, 3), axis=1, prepend=np.uint8(0))
        data = compress_lzw(differences.tobytes())
        write_tiff("in.tif", data, values.shape, 8 * values.itemsize, RGB, tag_259=5, tag_317=3, tag_339=3)
    assert np.array_equal(model.image("in.tif").rgb, draw_scene())


@pytest.mark.parametrize(
    ("photometric", "scale"), [(CMYK, np.uint8(1)), (CMYK, np.uint16(257)), (MIN_IS_BLACK, np.uint16(257))]
)
def test_lzw_tiff_with_alpha_is_read(model, photometric, scale):
    colors = [~RAMP, ~RAMP, ~RAMP, 0 * RAMP] if photometric == CMYK else [RAMP]
    samples = np.dstack([*colors, RAMP[:, ::-1]]) * scale
    data = compress_lzw(np.diff(samples, axis=1, prepend=0 * scale).tobytes())
    write_tiff("in.tif", data, samples.shape, 8 * samples.itemsize, photometric, tag_259=5, tag_317=2, tag_338=2)
    frame = model.image("in.tif").frame
    assert np.array_equal(frame.rgb, np.dstack([RAMP] * 3))
    assert np.array_equal(frame.alpha, RAMP[:, ::-1])


def test_premultiplied_tiff_is_converted_to_straight_alpha(model):
    rgba = np.full((4, 4, 4), (16384, 8192, 0, 32768), np.uint16)
    tifffile.imwrite("in.tif", rgba, photometric="rgb", extrasamples=["assocalpha"])
    assert compute_max_difference(model.image("in.tif").rgb, (128, 64, 0)) <= 1


def test_16_bit_tiff_orientation_is_applied(model):
    tifffile.imwrite("in.tif", np.rot90(draw_16_bit_scene()), extratags=[(274, "H", 1, 6)])
    assert np.array_equal(model.image("in.tif").rgb, draw_scene())


@pytest.mark.parametrize("pixels", [draw_scene(), draw_16_bit_scene()], ids=["8 bits", "16 bits"])
def test_png_with_large_xmp_is_read(model, pixels):
    info = PngImagePlugin.PngInfo()
    info.add_itxt("XML:com.adobe.xmp", "<rdf:li>history</rdf:li>" * 100_000, zip=True)
    assert np.array_equal(model.image(write_png("in.png", pixels, iTXt=info.chunks[0][1])).rgb, draw_scene())


def encode_noisy_jpeg(**options):
    noise = np.random.default_rng(0).integers(0, 20, (128, 160, 3), np.uint8)
    Image.fromarray(draw_scene() + noise).save(file := io.BytesIO(), "JPEG", **options)
    return file.getvalue()


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
@pytest.mark.parametrize("appends_video", [False, True])
def test_jpeg_without_end_marker_is_read_only_if_complete(model, video_path, options, appends_video):
    data, trailer = encode_noisy_jpeg(**options), video_path.read_bytes() if appends_video else b""
    Path("in.jpg").write_bytes(data[:-2] + trailer)
    assert np.array_equal(model.image("in.jpg").rgb, read_pixels(io.BytesIO(data)))
    for length in (len(data) - 30, len(data) // 2, data.rindex(b"\xff\xda")):
        with pytest.raises(FiguregroundError, match="corrupt"):
            model.image(data[:length])


def test_derived_pil_image_is_not_rotated_again(model):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(draw_scene())).save("phone.jpg", exif=exif)
    with Image.open("phone.jpg") as image:
        assert compute_iou(model.image(image.rotate(-90, expand=True)).mask, draw_scene_mask()) > 0.9
        assert compute_iou(model.image(image.convert("RGB")).mask, np.rot90(draw_scene_mask())) > 0.9


@pytest.mark.parametrize("wrap_content", [bytes, bytearray, memoryview, io.BytesIO])
def test_image_is_read_from_memory(model, wrap_content):
    content = Path(write_png("in.png", draw_16_bit_scene())).read_bytes()
    assert np.array_equal(model.image(wrap_content(content)).frame.source_pixels.rgb, draw_16_bit_scene())


def test_file_object_stays_open_and_its_file_is_protected(model):
    with Path(write_png("in.png", draw_scene())).open("rb") as file:
        result = model.image(file)
        assert not file.closed
    with pytest.raises(FiguregroundError, match="input"):
        result.save("in.png", overwrite=True)


@pytest.mark.parametrize(
    ("source", "message"), [(b"", "is empty"), (b"<html>", "supported image format"), (io.StringIO("a"), "binary mode")]
)
def test_invalid_in_memory_image_is_refused(model, source, message):
    with pytest.raises(FiguregroundError, match=message):
        model.image(source)


def test_raw_file_is_refused_by_content(model):
    content = Path(write_tiff("in.tif", bytes(12), (2, 2, 3), 8, RGB, tag_50706=1)).read_bytes()
    with pytest.raises(FiguregroundError, match="raw file"):
        model.image(content)
