"""Reads the depth map that a phone embeds in a portrait photo."""

import base64
import io
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image

from figureground.errors import FiguregroundError
from figureground.media.depth import attach_depth
from figureground.media.images.reader import ImageSource, open_image
from figureground.run_warnings import report_warning
from figureground.structures import DepthNear, Frame

_EXTENDED_XMP_SIGNATURE = b"http://ns.adobe.com/xmp/extension/\0"
_EXTENDED_XMP_DATA_OFFSET = len(_EXTENDED_XMP_SIGNATURE) + 40  # A GUID, the total length and this chunk's offset.
_GOOGLE_DEPTH_DATA = re.compile(rb"""GDepth:Data(?:=["']|>)([^"'<]+)""")
_APPLE_DEPTH_TYPE = re.compile(rb"""apdi:AuxiliaryImageType(?:=["']|>)(disparity|depth)""")

_EmbeddedMap = tuple[np.ndarray, DepthNear]


def attach_embedded_depth(frame: Frame, source: ImageSource) -> Frame:
    """Return `frame` with the depth map in the file `source` that it was decoded from, or unchanged if there is none.

    An unusable map gives a warning, because the photo itself is intact. A PIL image or an array has no file.
    """
    if isinstance(source, io.BytesIO):
        source = source.getvalue()
    file: Path | bytes | None = bytes(source) if isinstance(source, bytes | bytearray | memoryview) else frame.path
    if file is None or isinstance(source, Image.Image):
        return frame
    with suppress(FiguregroundError), open_image(file) as image:
        try:
            if embedded := _read_apple_map(image) or _read_google_map(image) or _read_heif_map(image):
                return attach_depth(frame, *embedded)
        except (FiguregroundError, OSError, ValueError, EOFError, SyntaxError, RuntimeError):
            name = frame.path or "the image"
            report_warning("depth_unused", f"the depth map in {name} is corrupt or has another aspect ratio")
    return frame


def _read_apple_map(image: Image.Image) -> _EmbeddedMap | None:
    """Find the depth map among the auxiliary images of a multi-picture JPEG, which may also be mattes or gain maps."""
    if image.format != "MPO":
        return None
    for index in range(1, getattr(image, "n_frames", 1)):
        try:
            image.seek(index)
        except (OSError, ValueError, EOFError, SyntaxError):  # Editors drop the auxiliary images, but keep their index.
            return None
        xmp = image.info.get("xmp", b"")
        if (match := _APPLE_DEPTH_TYPE.search(xmp)) and b"AuxiliaryImageSubType" not in xmp:
            return np.asarray(image), "bright" if match[1] == b"disparity" else "dark"
    return None


def _read_google_map(image: Image.Image) -> _EmbeddedMap | None:
    """Decode the GDepth image in a JPEG's extended XMP. In both of its encodings, 0 is the near plane."""
    if b"GDepth:" not in (xmp := image.info.get("xmp") or b""):
        return None
    chunks = sorted(data for _, data in getattr(image, "applist", ()) if data.startswith(_EXTENDED_XMP_SIGNATURE))
    if not (match := _GOOGLE_DEPTH_DATA.search(xmp + b"".join(data[_EXTENDED_XMP_DATA_OFFSET:] for data in chunks))):
        return None
    with open_image(base64.b64decode(match[1].replace(b"&#xA;", b"") + b"==")) as depth_image:
        return np.asarray(depth_image), "dark"


def _read_heif_map(image: Image.Image) -> _EmbeddedMap | None:
    if not (depth_images := image.info.get("depth_images")):
        return None
    # The representation types 0 and 1 are inverse depth and disparity.
    is_disparity = depth_images[0].info["metadata"].get("representation_type") in (0, 1)
    return np.asarray(depth_images[0]), "bright" if is_disparity else "auto"
