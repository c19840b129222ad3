"""Images with color metadata, and reference conversions that use none of the code under test."""

import io
import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
from fakes import draw_scene
from PIL import Image, ImageCms

P3_COLORANTS = ((0.5151, 0.2412, -0.0011), (0.292, 0.6922, 0.0419), (0.1571, 0.0666, 0.7841))
ADOBE_RGB_COLORANTS = ((0.6097, 0.3111, 0.0195), (0.2053, 0.6257, 0.0609), (0.1492, 0.0632, 0.7446))
SRGB_PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def create_profile(colorants=None, gamma=None):
    """Return littleCMS's sRGB profile, with its description, but with other XYZ `colorants` or a power curve."""
    data = bytearray(SRGB_PROFILE)

    def find_tag(name):
        return struct.unpack_from(">I", data, data.index(name) + 4)[0]

    for name, xyz in zip((b"rXYZ", b"gXYZ", b"bXYZ"), colorants or (), strict=False):
        struct.pack_into(">3i", data, find_tag(name) + 8, *(round(65536 * value) for value in xyz))
    if gamma:
        struct.pack_into(">HHi", data, find_tag(b"rTRC") + 8, 0, 0, round(65536 * gamma))
    return bytes(data)


P3_PROFILE = create_profile(P3_COLORANTS)
ADOBE_RGB_PROFILE = create_profile(ADOBE_RGB_COLORANTS, 563 / 256)


def transform_with_littlecms(rgb, source_profile, target_profile=SRGB_PROFILE):
    image = Image.fromarray(np.ascontiguousarray(rgb))
    return np.asarray(ImageCms.profileToProfile(image, io.BytesIO(source_profile), io.BytesIO(target_profile)))


def read_displayed_pixels(path):
    """Return the 8-bit sRGB that a viewer shows for an image with or without an ICC profile."""
    with Image.open(path) as image:
        return transform_with_littlecms(image.convert("RGB"), image.info.get("icc_profile") or SRGB_PROFILE)


def draw_16_bit_scene(index=0):
    """Return the scene as uint16, with noise in the low bits."""
    noise = np.random.default_rng(0).integers(0, 128, (128, 160, 3), np.uint16)
    return draw_scene(index) * np.uint16(257) + noise


def write_png(path, pixels, **chunks):
    """Write grayscale, RGB or RGBA `pixels`, with `chunks` by name after the header."""
    bgr = pixels if pixels.ndim == 2 else pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]
    data = cv2.imencode(".png", bgr)[1].tobytes()
    bodies = [name.encode() + content for name, content in chunks.items()]
    packed = b"".join(struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body)) for body in bodies)
    Path(path).write_bytes(data[:33] + packed + data[33:])
    return path


def read_unchanged_pixels(path):
    """Return RGB or RGBA at the file's bit depth."""
    bgr = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
    return bgr[..., [2, 1, 0, 3][: bgr.shape[2]]]


def write_tiff(path, data, shape, bit_depth, photometric, **tags):
    """Write one strip of encoded `data` for (H, W, samples) `shape`. Each of `tags` is named like `tag_259`."""
    height, width, sample_count = shape
    entries = {256: width, 257: height, 258: bit_depth, 259: 1, 262: photometric, 273: 8, 277: sample_count}
    entries |= {278: height, 279: len(data), **{int(name[4:]): value for name, value in tags.items()}}
    packed = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in sorted(entries.items()))
    header = struct.pack("<4sI", b"II*\0", 8 + len(data))
    Path(path).write_bytes(header + data + struct.pack("<H", len(entries)) + packed + bytes(4))
    return path


def compress_lzw(data):
    Image.frombytes("L", (len(data), 1), data).save(file := io.BytesIO(), "TIFF", compression="tiff_lzw")
    with Image.open(file) as image:
        return file.getvalue()[image.tag_v2[273][0] :][: image.tag_v2[279][0]]
