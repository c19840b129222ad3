"""Reads images in display orientation: as 8-bit sRGB for the networks, and with their own values for the outputs."""

import ctypes
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO, BinaryIO, TypeGuard

import cv2
import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageFile, PngImagePlugin, TiffImagePlugin, UnidentifiedImageError

from figureground.errors import FiguregroundError, format_error, wrap_read_errors
from figureground.media.gamut import SRGB, convert_colors
from figureground.media.images.decoder import TiffHeader, decode_source_pixels
from figureground.media.images.metadata import get_orientation, read_dpi, read_exif
from figureground.media.listing import IMAGE_SUFFIXES
from figureground.media.validation import MAX_IMAGE_PIXELS, check_input_file, check_pixel_count
from figureground.ops.pixels import convert_bit_depth
from figureground.structures import Frame, SourcePixels

InMemoryImage = bytes | bytearray | memoryview | BinaryIO | Image.Image | np.ndarray
ImageSource = str | os.PathLike[str] | InMemoryImage

# An allowlist: Pillow decodes some other formats (EPS) by running an external program.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF", "GIF", "BMP", "PPM", "JPEG2000", "TGA")
# Pillow opens these as TIFF, but decodes only the thumbnail.
_RAW_SUFFIXES = (".dng", ".cr2", ".nef", ".nrw", ".arw", ".pef", ".srw", ".3fr")
_ANIMATED_FORMATS = ("GIF", "PNG", "WEBP", "AVIF")
_IN_MEMORY_NAME = "the image"


def read_image(source: ImageSource) -> Frame:
    """Read a path, a file's bytes, a binary file object, a PIL image, or a uint8 RGB, RGBA or grayscale array.

    A file object is read from its current position, and stays open. An array is copied.
    """
    if isinstance(source, np.ndarray):
        return _read_array(source)
    if isinstance(source, Image.Image):
        check_pixel_count(_IN_MEMORY_NAME, source.size, MAX_IMAGE_PIXELS)
        with wrap_read_errors(_IN_MEMORY_NAME):
            return decode_pil_image(source, Path(name) if (name := getattr(source, "filename", "")) else None)
    if isinstance(source, str | os.PathLike):
        return _read_encoded_image(Path(source), Path(source))
    if isinstance(source, bytes | bytearray | memoryview):
        return _read_encoded_image(bytes(source), None)
    if hasattr(source, "read"):
        return _read_file_object(source)
    raise FiguregroundError(
        f"an image must be a path, bytes, a binary file, a PIL image or a uint8 array, got {type(source).__name__}"
    )


def is_in_memory_image(value: object) -> TypeGuard[InMemoryImage]:
    """Return whether `value` has a type that `read_image` takes, other than a path."""
    return isinstance(value, bytes | bytearray | memoryview | Image.Image | np.ndarray) or hasattr(value, "read")


def decode_pil_image(image: Image.Image, path: Path | None = None, file: IO[bytes] | None = None) -> Frame:
    """Decode an open image's current frame. Its `file` supplies the bits and color tags that Pillow drops."""
    stored = decode_source_pixels(image, file)
    orientation, dpi = _get_pending_orientation(image), read_dpi(image)
    rgb = apply_exif_orientation(stored.rgb, orientation)
    alpha = None if stored.alpha is None else apply_exif_orientation(stored.alpha, orientation)
    is_plain_srgb = rgb.dtype == np.uint8 and stored.encoding == SRGB
    return Frame(
        convert_colors(rgb, stored.encoding, SRGB, np.uint8),
        name=path.stem if path else None,
        alpha=None if alpha is None else convert_bit_depth(alpha, np.uint8),
        path=path,
        orientation=orientation,
        source_pixels=None if is_plain_srgb else SourcePixels(rgb, stored.encoding, alpha),
        dpi=(dpi[1], dpi[0]) if dpi and orientation >= 5 else dpi,
    )


@contextmanager
def open_image(source: Path | bytes) -> Iterator[Image.Image]:
    """Open a file or its content without decoding it. An exception in the block becomes a `FiguregroundError`."""
    _configure_pillow()
    name = source if isinstance(source, Path) else _IN_MEMORY_NAME
    if isinstance(source, Path):
        check_input_file(source)
        if source.suffix.lower() in _RAW_SUFFIXES:
            raise _create_raw_file_error(name)
    elif not source:
        raise FiguregroundError(f"{name} is empty")
    with wrap_read_errors(name), _identify_image(source, name) as image:
        if _is_raw_tiff(image):
            raise _create_raw_file_error(name)
        check_pixel_count(name, image.size, MAX_IMAGE_PIXELS)
        try:
            yield image
        except OSError as error:
            raise FiguregroundError(f"{name} is corrupt ({format_error(error)})") from error


def is_image_file(path: Path) -> bool:
    """Return whether `path` has an image suffix and is not an animation. An unreadable file counts as an image."""
    if path.suffix.lower() not in IMAGE_SUFFIXES:
        return False
    with suppress(FiguregroundError), open_image(path) as image:
        return not is_animation(image)
    return True


def is_animation(image: Image.Image) -> bool:
    """Return whether `image` is animated. The extra frames of a JPEG, TIFF or HEIC are previews or pages."""
    return image.format in _ANIMATED_FORMATS and getattr(image, "is_animated", False)


def get_exif_orientation(image: Image.Image) -> int:
    """Return the pending EXIF orientation, 1 to 8. Decodes `image`, because some formats apply it on loading."""
    image.load()
    return _get_pending_orientation(image)


def apply_exif_orientation(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Apply an EXIF orientation to an (H, W) or (H, W, C) array."""
    if orientation >= 5:
        pixels = cv2.transpose(pixels)
    flip_code = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}.get(orientation)
    return pixels if flip_code is None else cv2.flip(pixels, flip_code)


def split_alpha(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Split (H, W, 3 or 4) uint8 into contiguous RGB and (H, W) alpha, which is None if every pixel is opaque."""
    if pixels.shape[2] == 3:
        return np.ascontiguousarray(pixels), None
    alpha = cv2.extractChannel(pixels, 3)
    return cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB), None if alpha.min() == 255 else alpha


def _get_pending_orientation(image: Image.Image) -> int:
    """An image that was derived from a file's, by `rotate` for example, inherits a tag that no longer applies."""
    return get_orientation(read_exif(image)) if isinstance(image, ImageFile.ImageFile) else 1


def _identify_image(source: Path | bytes, name: object) -> Image.Image:
    try:
        return Image.open(source if isinstance(source, Path) else io.BytesIO(source), formats=_FORMATS)
    except UnidentifiedImageError:
        with suppress(SyntaxError, OSError):
            return TiffHeader(source if isinstance(source, Path) else io.BytesIO(source))
        raise FiguregroundError(f"{name} is corrupt, or is not in a supported image format") from None
    except Image.DecompressionBombError:
        raise FiguregroundError(f"{name} is above the limit of {MAX_IMAGE_PIXELS // 10**6} megapixels") from None


def _is_raw_tiff(image: Image.Image) -> bool:
    """Return whether `image` is a DNG, or a thumbnail whose full image is in a subdirectory of tags."""
    tags, names = getattr(image, "tag_v2", {}), ExifTags.Base
    return names.DNGVersion in tags or (tags.get(names.NewSubfileType) == 1 and names.SubIFDs in tags)


def _create_raw_file_error(name: object) -> FiguregroundError:
    return FiguregroundError(f"{name} is a camera raw file: convert it to JPEG or TIFF first")


def _read_encoded_image(source: Path | bytes, path: Path | None) -> Frame:
    with open_image(source) as image, source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
        if is_animation(image):
            raise FiguregroundError(f"{path or _IN_MEMORY_NAME} is an animation: give it to `video`")
        return decode_pil_image(image, path, file)


def _read_file_object(file: BinaryIO) -> Frame:
    with wrap_read_errors(_IN_MEMORY_NAME):
        content = "" if isinstance(file, io.TextIOBase) else file.read()
    if not isinstance(content, bytes | bytearray):
        raise FiguregroundError("an image file object must be open in binary mode")
    name = getattr(file, "name", None)
    is_named_file = isinstance(name, str) and Path(name).is_file()
    return _read_encoded_image(bytes(content), Path(str(name)) if is_named_file else None)


@cache
def _configure_pillow() -> None:
    Image.init()
    pillow_heif.register_heif_opener(thumbnails=False, aux_images=False)
    # Many depth maps are float64. Pillow can unpack that type, but has no TIFF entry for it.
    TiffImagePlugin.OPEN_INFO.setdefault((TiffImagePlugin.II, 1, (3,), 1, (64,), ()), ("F", "F;64F"))
    with suppress(AttributeError, OSError):  # libtiff prints the errors that Pillow raises, and has no option.
        ctypes.CDLL(Image.core.__file__).TIFFSetErrorHandler(None)
    # Editors store megabytes of history in XMP. The limit on the total of a file's text stays.
    PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY)
    # Pillow's default limit would reject images from 200-megapixel phone cameras.
    if Image.MAX_IMAGE_PIXELS is not None:
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_IMAGE_PIXELS)


def _read_array(pixels: np.ndarray) -> Frame:
    if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (1,), (3,), (4,)):
        raise FiguregroundError(f"an image array must be uint8 and (H, W, 3), got {pixels.dtype} and {pixels.shape}")
    check_pixel_count("the array", (pixels.shape[1], pixels.shape[0]), MAX_IMAGE_PIXELS)
    if pixels.shape[2:] in ((), (1,)):
        return Frame(cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB))
    rgb, alpha = split_alpha(pixels.copy())
    return Frame(rgb, alpha=alpha)
