"""Decodes an open image to RGB at its own bit depth. Pillow reads 8-bit images, and other libraries the deeper ones."""

from typing import IO

import cv2
import numpy as np
import pillow_heif
from PIL import ExifTags, Image, TiffImagePlugin

from figureground.media.gamut import SRGB
from figureground.media.icc import parse_matrix_profile
from figureground.media.images.jpeg import decode_unterminated_jpeg
from figureground.media.images.metadata import find_header_box, find_srgb_transform, read_color_encoding
from figureground.media.images.png import decode_16_bit_png, read_png_header
from figureground.ops.pixels import convert_bit_depth, scale_to_uint16
from figureground.run_warnings import report_warning
from figureground.structures import SourcePixels

_Channels = tuple[np.ndarray, np.ndarray | None]
"""(H, W) or (H, W, C) colors, and (H, W) alpha of the same dtype or None."""
_JPEG2000_CODESTREAM = b"\xff\x4f\xff\x51"
_JPEG2000_DEPTH_OFFSET = 42  # bytes from the start of the codestream


class TiffHeader(TiffImagePlugin.TiffImageFile):
    """The size and tags of a TIFF whose layout Pillow refuses. Only `decode_source_pixels` can decode it."""

    def _setup(self) -> None:
        tags = ExifTags.Base
        self._mode, self._size = "RGB", (int(self.tag_v2[tags.ImageWidth]), int(self.tag_v2[tags.ImageLength]))
        self.info["icc_profile"] = self.tag_v2.get(tags.InterColorProfile)


def decode_source_pixels(image: Image.Image, file: IO[bytes] | None) -> SourcePixels:
    """Decode the current frame of `image`. Without its `file`, color has at most the 8 bits that Pillow decodes.

    The orientation that `image` declares afterwards has not been applied. CMYK and Lab are converted to sRGB.
    """
    if file and image.format == "TIFF" and _needs_tifffile(image):
        from figureground.media.images.tiff import decode_tiff

        colors, alpha, mode = decode_tiff(file)
    elif file and (channels := _decode_deep_color(image, file)):
        (colors, alpha), mode = channels, "RGB"
    else:
        colors, alpha, mode = _decode_with_pillow(_load_image(image, file))
    profile = image.info.get("icc_profile")
    has_gray_lookup_profile = profile and profile[16:20] == b"GRAY" and not parse_matrix_profile(profile)
    if mode in ("CMYK", "LAB") or (mode == "L" and has_gray_lookup_profile):
        colors, encoding = _convert_to_srgb(colors, mode, profile), SRGB
    else:
        encoding = read_color_encoding(image, file)
    if colors.shape[2:] != (3,):
        colors = cv2.cvtColor(colors, cv2.COLOR_GRAY2RGB)
    if file and image.format == "PNG" and read_png_header(file).get(b"cICP", b"")[3:] == b"\0":
        colors = _expand_narrow_range(colors)
    is_opaque = alpha is None or alpha.min() == np.iinfo(alpha.dtype).max
    return SourcePixels(
        colors, encoding, None if alpha is None or is_opaque else convert_bit_depth(alpha, colors.dtype)
    )


def _needs_tifffile(image: Image.Image) -> bool:
    bit_depths = getattr(image, "tag_v2", {}).get(ExifTags.Base.BitsPerSample, (1,))
    return isinstance(image, TiffHeader) or max(bit_depths) > 8


def _load_image(image: Image.Image, file: IO[bytes] | None) -> Image.Image:
    try:
        image.load()
    except OSError:
        if file is None or image.format not in ("JPEG", "MPO"):
            raise
        if (repaired := decode_unterminated_jpeg(_read_content(file), len(image.getbands()))) is None:
            raise
        return repaired
    return image


def _decode_with_pillow(image: Image.Image) -> tuple[np.ndarray, np.ndarray | None, str]:
    """Return the colors, the alpha and the color model, like `decode_tiff`."""
    if image.mode == "F" or image.mode.startswith("I"):
        values, color_key = np.array(image), image.info.get("transparency")
        is_16_bit = image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM")
        alpha = None if color_key is None else (values != color_key) * np.uint16(65535)
        return scale_to_uint16(values, 16 if is_16_bit else None), alpha, "L"
    if image.mode in ("CMYK", "LAB"):
        return np.asarray(image), None, image.mode
    mode, alpha = "L" if image.mode in ("1", "L", "LA", "La") else "RGB", None
    if image.has_transparency_data:
        image = image if image.mode == f"{mode}A" else image.convert(f"{mode}A")
        alpha = np.asarray(image.getchannel("A"))
    return np.array(image if image.mode == mode else image.convert(mode)), alpha, mode


def _decode_deep_color(image: Image.Image, file: IO[bytes]) -> _Channels | None:
    """Return uint16 channels; None if Pillow loses no bits of `image`, or is the only library that decodes it."""
    if image.format == "HEIF" and image.info.get("bit_depth", 8) > 8:
        pixels = np.atleast_3d(np.asarray(pillow_heif.open_heif(_read_content(file), convert_hdr_to_8bit=False)))
        return np.array(pixels[..., :3]), np.array(pixels[..., 3]) if pixels.shape[2] == 4 else None
    if image.format == "PNG" and read_png_header(file)[b"IHDR"][8] == 16:
        image.load()  # Its EXIF chunk may follow the pixels, and libpng would print what Pillow raises.
        bgr, white_level = decode_16_bit_png(file), 65535
    elif (white_level := _read_white_level(image, file)) > 255:
        bgr = cv2.imdecode(np.frombuffer(_read_content(file), np.uint8), cv2.IMREAD_UNCHANGED)
    else:
        return None
    if bgr is None or bgr.dtype != np.uint16 or bgr.shape[1::-1] != image.size:
        image.load()
        report_warning("bit_depth_reduced", f"a {image.format} image could be decoded only at 8 bits per channel")
        return None
    pixels = np.atleast_3d(bgr if white_level == 65535 else cv2.addWeighted(bgr, 65535 / white_level, bgr, 0, 0))
    if pixels.shape[2] < 3:
        return np.array(pixels[..., 0]), np.array(pixels[..., 1]) if pixels.shape[2] == 2 else None
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB), cv2.extractChannel(pixels, 3) if pixels.shape[2] == 4 else None


def _read_white_level(image: Image.Image, file: IO[bytes]) -> int:
    """Return the largest sample value of an AVIF, a color JPEG 2000 or a color PPM, and 255 for any other image."""
    if image.format == "AVIF" and (box := find_header_box(file, rb"av1C..(.)")):
        return {0x40: 1023, 0x60: 4095}.get(ord(box[1]) & 0x60, 255)  # The high_bitdepth and twelve_bit flags.
    if image.format == "JPEG2000" and image.mode in ("RGB", "RGBA"):
        content = _read_content(file)
        return (2 << (content[content.index(_JPEG2000_CODESTREAM) + _JPEG2000_DEPTH_OFFSET] & 0x7F)) - 1
    if image.format == "PPM" and image.mode == "RGB" and (tile := getattr(image, "tile", [])[0]).codec_name != "raw":
        return int(tile.args[-1])
    return 255


def _convert_to_srgb(colors: np.ndarray, mode: str, profile: bytes | None) -> np.ndarray:
    colors = (colors >> 8).astype(np.uint8) if mode == "LAB" and colors.itemsize == 2 else colors
    image = Image.frombytes(mode, colors.shape[1::-1], convert_bit_depth(colors, np.uint8).tobytes())
    transform = find_srgb_transform(profile, mode) if profile and mode != "LAB" else None
    return np.array(transform.apply(image) if transform else image.convert("RGB"))


def _expand_narrow_range(colors: np.ndarray) -> np.ndarray:
    """Map the video levels from 16 to 235, or their 16-bit equivalents, to the full range of the dtype."""
    white_level = np.iinfo(colors.dtype).max
    levels = (np.arange(white_level + 1) / (white_level + 1) * 256 - 16) / 219
    return np.rint(white_level * levels.clip(0, 1)).astype(colors.dtype)[colors]


def _read_content(file: IO[bytes]) -> bytes:
    file.seek(0)
    return file.read()
