"""Renders a frame and its mattes to pixels, in the mode that the `render` option selects."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from figureground.errors import format_option
from figureground.media.formats import IMAGE_FORMATS, VIDEO_FORMATS, needs_edge_bleed, supports_alpha
from figureground.media.gamut import SRGB, are_equivalent, convert_colors
from figureground.media.validation import MAX_IMAGE_PIXELS, check_pixel_count
from figureground.ops.image_ops import CPU_IMAGE_OPS, ImageOps
from figureground.ops.pixels import blend_over, convert_bit_depth
from figureground.render.background import open_background
from figureground.render.framing import Framing, add_shadow, compute_framing
from figureground.render.visualization import binarize_alpha, draw_overlay, draw_sources_panel, get_instance_alphas
from figureground.segment.options import ImageOptions
from figureground.structures import Box, ColorEncoding, Frame, Prediction, SourcePixels

log = logging.getLogger(__name__)

_MIN_VISIBLE_ALPHA = 8  # Fainter pixels would shift a centered subject for no visible reason.

EncodingFilter = Callable[[ColorEncoding], bool]
"""Returns whether an output can store pixels that have the given encoding."""


class RenderedImage(NamedTuple):
    """An output frame.

    Attributes:
        pixels: (H, W) grayscale, (H, W, 3) RGB or (H, W, 4) RGBA with straight alpha; uint8 or uint16.
        encoding: The meaning of their values.
    """

    pixels: np.ndarray
    encoding: ColorEncoding = SRGB

    def convert_pixels(self, encoding: ColorEncoding, dtype: np.dtype) -> np.ndarray:
        """Return `pixels` in `encoding`, as `dtype`. Grayscale pixels are a matte, and are only rescaled."""
        pixels = convert_bit_depth(self.pixels, dtype)
        if pixels.ndim == 2 or are_equivalent(self.encoding, encoding):
            return pixels
        return np.dstack([convert_colors(self.pixels[..., :3], self.encoding, encoding, dtype), pixels[..., 3:]])


class FrameRenderer:
    """Renders predictions with `options`, for an output file with `extension`.

    Attributes:
        background: The cutout's background; None keeps it transparent.
    """

    def __init__(self, options: ImageOptions, extension: str) -> None:
        self.options, self.extension = options, extension
        background = options.background
        is_image = extension in IMAGE_FORMATS
        is_opaque_format = (is_image or extension in VIDEO_FORMATS) and not supports_alpha(extension)
        if background is None and options.render == "cutout" and is_opaque_format:
            background = "white" if is_image else "#00b140"
            color_name, alpha_formats = ("white", ".png or .webp") if is_image else ("green", ".mov or .webm")
            log.info(
                ".%s has no transparency, so the background is %s: use %s, or keep transparency in %s",
                *(extension, color_name, format_option("background"), alpha_formats),
            )
        self.background = None if background is None else open_background(background)

    def find_crop_box(self, prediction: Prediction) -> Box | None:
        """Return the subject's bounding box; None without the `crop` option, or without a subject."""
        if not self.options.crop:
            return None
        is_centered = self.options.size is not None or self.options.margin is not None
        return Box.from_mask(prediction.alpha_uint8 >= (_MIN_VISIBLE_ALPHA if is_centered else 1))

    def render_frame(
        self, prediction: Prediction, crop_box: Box | None = None, image_ops: ImageOps = CPU_IMAGE_OPS
    ) -> np.ndarray:
        """Return the pixels of `render_output` as 8-bit sRGB, whatever the source's encoding."""
        return self.render_output(prediction, crop_box, image_ops, lambda _: False).pixels

    def render_output(
        self, prediction: Prediction, crop_box: Box | None, image_ops: ImageOps, can_store: EncodingFilter
    ) -> RenderedImage:
        """Render the part of `prediction` in `crop_box`, or all of it if that is None, on the options' canvas.

        A cutout has the source's own values and bit depth if `can_store` accepts their encoding. Every other output is
        8-bit sRGB.
        """
        if self.options.render == "sources":
            return RenderedImage(draw_sources_panel(prediction))
        return self.render_mattes(prediction.frame, get_instance_alphas(prediction), crop_box, image_ops, can_store)

    def render_mattes(
        self,
        frame: Frame,
        alphas: Mapping[int, np.ndarray],
        crop_box: Box | None,
        image_ops: ImageOps,
        can_store: EncodingFilter,
    ) -> RenderedImage:
        """Like `render_output`, from each instance id's (H, W) uint8 matte. It supports every mode except "sources"."""
        options, source_box = self.options, crop_box or Box.from_shape(frame.rgb.shape)
        reserve_shadow = options.shadow and crop_box is not None
        framing = compute_framing(source_box, options.canvas_size, options.margin_fraction, reserve_shadow)
        check_pixel_count("the output", (framing.canvas.width, framing.canvas.height), MAX_IMAGE_PIXELS)
        if options.render == "overlay":
            return RenderedImage(framing.transform_image(draw_overlay(frame.rgb, alphas)))
        alpha = reduce(np.maximum, alphas.values())
        if options.render == "soft":
            return RenderedImage(framing.transform_image(alpha))
        if options.render == "mask":
            return RenderedImage(binarize_alpha(framing.transform_image(alpha)))
        source = frame.source_pixels
        if source is None or not can_store(source.encoding):
            source = SourcePixels(frame.rgb)
        return RenderedImage(self._render_cutout(frame, source, alpha, framing, image_ops), source.encoding)

    def close(self) -> None:
        """Close a video background's file. The renderer stays usable, and the background restarts."""
        if self.background:
            self.background.close()

    def _render_cutout(
        self, frame: Frame, source: SourcePixels, alpha: np.ndarray, framing: Framing, image_ops: ImageOps
    ) -> np.ndarray:
        frame = replace(frame, rgb=source.rgb)
        if self.background and framing.is_crop_only and not self.options.shadow:
            crop = framing.source.crop
            frame = replace(frame, rgb=crop(frame.rgb), alpha=None if frame.alpha is None else crop(frame.alpha))
            alpha, framing = crop(alpha), compute_framing(framing.canvas)
            background = self.background.get_background_frame(frame, alpha, source.encoding, framing)
            return image_ops.composite_over(frame, alpha, background)
        bleed = needs_edge_bleed(self.extension)
        rgba = image_ops.create_cutout(frame, alpha, bleed or framing.is_scaled)
        if source.alpha is not None:  # The matte has 8 bits, and the source's alpha may have 16.
            np.copyto(rgba[..., 3], source.alpha, where=(alpha == frame.alpha) & (alpha > 0))
        rgba = framing.transform_cutout(rgba, bleed)
        if self.options.shadow:
            rgba = add_shadow(rgba, framing)
        if self.background is None:
            return rgba
        return blend_over(rgba, self.background.get_background_frame(frame, alpha, source.encoding, framing))
