import numpy as np
import pytest
from PIL import Image

from figureground import FiguregroundError
from figureground.datasets.masks import read_mask, read_probability_map

MASK = np.zeros((23, 37), bool)
MASK[4:12, 5:20] = MASK[15:, 30:] = True
MASK_0_1 = MASK.astype(np.uint8)
MASK_0_255 = MASK_0_1 * 255
OPAQUE = np.full_like(MASK_0_1, 255)
INSTANCE_IDS = MASK_0_1 * (1 + (np.arange(37) > 25)).astype(np.uint8)
NOISE = np.random.default_rng(0).integers(0, 256, (*MASK.shape, 3), np.uint8)


def make_palette_image(indices, colors, **info):
    image = Image.fromarray(indices)
    image.putpalette(np.array(colors, np.uint8).tobytes())
    image.info.update(info)
    return image


def make_davis_palette():
    colors = np.zeros((256, 3), np.uint8)
    colors[[1, 2, 255]] = (128, 0, 0), (0, 128, 0), (224, 224, 192)
    return colors


def fill_corner(pixels, value):
    pixels = pixels.copy()
    pixels[:2, :2] = value
    return pixels


ENCODINGS = {
    "0-255.png": Image.fromarray(MASK_0_255),
    "0-1.png": Image.fromarray(MASK_0_1),
    "ids.png": Image.fromarray(INSTANCE_IDS),
    "1-bit.png": Image.fromarray(MASK),
    "16-bit.png": Image.fromarray(MASK_0_1.astype(np.uint16) * 65535),
    "16-bit-0-1.png": Image.fromarray(MASK_0_1.astype(np.uint16)),
    "float.tif": Image.fromarray(MASK_0_1.astype(np.float32)),
    "rgb.png": Image.fromarray(MASK_0_255).convert("RGB"),
    "colors.png": make_palette_image(INSTANCE_IDS, make_davis_palette()).convert("RGB"),
    "palette.png": make_palette_image(INSTANCE_IDS, make_davis_palette()),
    "palette-void.png": make_palette_image(fill_corner(INSTANCE_IDS, 255), make_davis_palette()),
    "palette-dark.png": make_palette_image(MASK_0_1, [(0, 0, 0), (0, 0, 64)]),
    "palette-gray.png": Image.fromarray(MASK_0_255).convert("P"),
    "palette-white-first.png": make_palette_image(1 - MASK_0_1, [(255, 255, 255), (0, 0, 0)]),
    "palette-without-black.png": make_palette_image(MASK_0_1, [(68, 1, 84), (253, 231, 37)]),
    "palette-255.png": make_palette_image(MASK_0_255, [(0, 0, 0)] * 255 + [(255, 0, 0)]),
    "palette-transparent.png": make_palette_image(MASK_0_1, [(0, 0, 0), (128, 0, 0)], transparency=0),
    "gray-opaque.png": Image.fromarray(np.dstack([MASK_0_255, OPAQUE])),
    "gray-alpha.png": Image.fromarray(np.dstack([MASK_0_255, MASK_0_255])),
    "gray-transparent-patch.png": Image.fromarray(np.dstack([MASK_0_255, fill_corner(OPAQUE, 0)])),
    "alpha-only.png": Image.fromarray(np.dstack([0 * MASK_0_1, MASK_0_255])),
    "cutout.png": Image.fromarray(np.dstack([NOISE, MASK_0_255])),
    "ringing.jpg": Image.fromarray(MASK_0_255),
    "uncompressed.bmp": Image.fromarray(MASK_0_255),
}


@pytest.mark.parametrize("name", ENCODINGS)
def test_read_mask_decodes_every_encoding_identically(tmp_path, name):
    ENCODINGS[name].save(tmp_path / name)
    np.testing.assert_array_equal(read_mask(tmp_path / name), MASK, strict=True)


def test_read_mask_applies_exif_orientation(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(MASK_0_255)).save(tmp_path / "a.png", exif=exif)
    np.testing.assert_array_equal(read_mask(tmp_path / "a.png"), MASK)


def test_read_probability_map_preserves_gray_levels(write_image):
    np.testing.assert_array_equal(read_probability_map(write_image("a.png", NOISE[..., 0])), NOISE[..., 0])
    np.testing.assert_array_equal(read_probability_map(write_image("b.png", NOISE[..., 0] // 3)), NOISE[..., 0] // 3)


def test_read_mask_treats_low_values_as_probabilities_beside_probability_maps(write_image):
    write_image("a.png", NOISE[..., 0])
    assert not read_mask(write_image("b.png", MASK_0_1)).any()


@pytest.mark.parametrize(
    "corrupt_bytes", [lambda data: data[:-40], lambda data: data[:50] + b"x" + data[51:], lambda _: b""]
)
def test_read_mask_reports_corrupt_file(write_image, corrupt_bytes):
    path = write_image("corrupt.png", MASK)
    path.write_bytes(corrupt_bytes(path.read_bytes()))
    with pytest.raises(FiguregroundError, match=r"corrupt\.png"):
        read_mask(path)
