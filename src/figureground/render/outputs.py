"""Renders one prediction in memory, as pixels or as the content of a file."""

from contextlib import closing

import numpy as np

from figureground.errors import FiguregroundError, wrap_write_errors
from figureground.ops.image_ops import ImageOps
from figureground.render.annotations import check_annotation_options, encode_annotation, is_annotation_output
from figureground.render.naming import IMAGE_OUTPUT_EXTENSIONS
from figureground.render.renderer import FrameRenderer
from figureground.render.writers import encode_prediction
from figureground.segment.options import ImageOptions
from figureground.structures import Prediction


def render_pixels(prediction: Prediction, options: ImageOptions, image_ops: ImageOps) -> np.ndarray:
    """Return a new grayscale, RGB or RGBA uint8 array in sRGB; instance ids if `options.render` is "labels"."""
    if options.render == "labels":
        return prediction.labels.copy()
    with closing(FrameRenderer(options, "png")) as renderer:
        return np.array(renderer.render_frame(prediction, renderer.find_crop_box(prediction), image_ops))


def encode_output(prediction: Prediction, options: ImageOptions, extension: str, image_ops: ImageOps) -> bytes:
    """Return the file that the `image` command writes for `prediction`, in the format of a normalized `extension`."""
    if extension not in IMAGE_OUTPUT_EXTENSIONS:
        supported = ", .".join(IMAGE_OUTPUT_EXTENSIONS)
        raise FiguregroundError(f"cannot write an image as .{extension}: the extension must be one of .{supported}")
    if is_annotation_output(options, extension):
        check_annotation_options(options, extension)
        return encode_annotation(prediction, extension)
    with closing(FrameRenderer(options, extension)) as renderer, wrap_write_errors(f"the image as .{extension}"):
        return encode_prediction(prediction, renderer, image_ops)
