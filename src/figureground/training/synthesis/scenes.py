"""Composites labeled subjects over new backgrounds."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from figureground.datasets.images import ImageSample
from figureground.media.images.reader import read_image
from figureground.ops.resize import resize_image
from figureground.structures import Box
from figureground.training.augmentation import Rng, generate_smooth_noise, jitter_color, sample_crop_box
from figureground.training.labeled_images import LabeledImage, fingerprint_image_samples, read_random_image
from figureground.training.sample_cache import fingerprint_files

WIDTH, HEIGHT = 512, 288
"""The size of a synthesized frame, in pixels."""
MAX_PORTRAIT_ASPECT_RATIO = 20
"""A mask with a more elongated bounding box is not composited as a person."""


class SceneSources(NamedTuple):
    """The images that scenes are composited from. `portraits` and `backgrounds` may be empty."""

    subjects: Sequence[ImageSample]
    portraits: Sequence[ImageSample] = ()
    backgrounds: Sequence[Path] = ()

    def sample_background(self, rng: Rng, width: int, height: int) -> np.ndarray:
        """Return (height, width, 3) uint8: a crop of one of `backgrounds`, or else of an inpainted subject image."""
        if self.backgrounds:
            rgb = read_image(self.backgrounds[int(rng.integers(len(self.backgrounds)))]).rgb
        else:
            rgb = inpaint_subject(read_random_image(self.subjects, rng))
        return resize_image(sample_crop_box(rgb.shape, rng, 0.55).crop(rgb), width, height)

    def fingerprint_files(self) -> object:
        """Return the part of a sample cache's key that depends on these files."""
        return fingerprint_image_samples([*self.subjects, *self.portraits]), fingerprint_files(self.backgrounds)


class Scene(NamedTuple):
    """An (H, W, 3) uint8 background, and one (H, W, 4) uint8 RGBA layer per subject, back to front."""

    background: np.ndarray
    subjects: list[np.ndarray]

    def composite_layers(self) -> LabeledImage:
        """Flatten the layers into an image and the mask of all subjects."""
        rgb, mask = self.background, np.zeros(self.background.shape[:2], np.uint8)
        for rgba in self.subjects:
            rgb, mask = blend_images(rgb, rgba[..., :3], rgba[..., 3]), np.maximum(mask, rgba[..., 3])
        return LabeledImage(rgb, mask)


def create_webcam_scene(portrait: LabeledImage, sources: SceneSources, rng: Rng) -> Scene | None:
    """Composite one or two people at the bottom edge of a background. Returns None if no portrait is usable."""
    is_pair = rng.random() < 0.15
    portraits = [portrait, read_random_image(sources.portraits, rng)] if is_pair else [portrait]
    centers = rng.normal([0.27, 0.73], 0.04) if is_pair else rng.normal([0.5], 0.12)
    height_fraction = rng.uniform(0.45, 0.8 if is_pair else 1)
    layers = [
        _create_portrait_layer(image, x, height_fraction, rng) for image, x in zip(portraits, centers, strict=True)
    ]
    if not (subjects := [layer for layer in layers if layer is not None]):
        return None
    background = jitter_color(sources.sample_background(rng, WIDTH, HEIGHT), rng, 0.3)
    if rng.random() < 0.25:
        background = cv2.GaussianBlur(background, (0, 0), rng.uniform(0.7, 2.5))
    return Scene(background, subjects)


def _create_portrait_layer(
    portrait: LabeledImage, center_x: float, height_fraction: float, rng: Rng
) -> np.ndarray | None:
    """Return a frame-sized RGBA layer in which the source image truncates the person only at the bottom, or None."""
    rgba = extract_subject(portrait, max(portrait.mask.shape))[:, :: rng.choice([-1, 1])]
    if min(rgba.shape[:2]) < max(3, max(rgba.shape[:2]) / MAX_PORTRAIT_ASPECT_RATIO):
        return None
    is_opaque = rgba[..., 3] > 127
    truncated_rows = [column.argmax() for column in (is_opaque[:, 2], is_opaque[:, -3]) if column.mean() > 0.12]
    row_count = min(truncated_rows, default=len(rgba))
    if row_count < 0.65 * len(rgba):
        return None
    if is_opaque[1].mean() > 0.25:  # The top of the head is truncated.
        height_fraction = 1.04
    scale = height_fraction * HEIGHT / row_count
    # Frames of 4:3 and 16:9 are resized to the same square, so the horizontal scale varies.
    rgba = resize_image(
        rgba[:row_count], round(rgba.shape[1] * scale * rng.uniform(0.95, 1.45)), round(row_count * scale)
    )
    return translate_layer(rgba, (center_x * WIDTH - rgba.shape[1] / 2, HEIGHT + 3 - len(rgba)), WIDTH, HEIGHT)


def replace_background(image: LabeledImage, sources: SceneSources, rng: Rng) -> LabeledImage:
    """Composite the subject, at its position, over a sampled background or a uniform one with a drop shadow."""
    height, width = image.mask.shape
    if rng.random() < 0.45:
        background = sources.sample_background(rng, width, height)
    else:
        # Half of the uniform backgrounds have the subject's mean color: white on white, black on black.
        is_low_contrast = rng.random() < 0.5
        color = cv2.mean(image.rgb, image.mask)[:3] if is_low_contrast else rng.choice([15, 128, 245, 255])
        color = color + rng.normal(0, rng.choice([3, 20 if is_low_contrast else 60]), 3)
        shadow = translate_layer(image.mask, rng.normal((0, 0.02), 0.03) * height, width, height)
        shadow = cv2.blur(shadow, (int(rng.integers(5, 30)),) * 2) / np.float32(255)
        shading = (1 + rng.uniform(0, 0.1) * generate_smooth_noise(rng, 2, height, width)) * (
            1 - rng.uniform(0, 0.45) * shadow
        )
        background = (shading[..., None] * color.astype(np.float32)).clip(0, 255).astype(np.uint8)
    return LabeledImage(blend_images(background, image.rgb, cv2.GaussianBlur(image.mask, (3, 3), 0.7)), image.mask)


def translate_layer(layer: np.ndarray, offset: Sequence[float] | np.ndarray, width: int, height: int) -> np.ndarray:
    """Draw `layer` on a zero canvas of (height, width), with its top left corner at `offset`, (x, y) in pixels."""
    return cv2.warpAffine(layer, np.column_stack([np.eye(2), np.round(offset)]), (width, height))


def inpaint_subject(image: LabeledImage) -> np.ndarray:
    """Return the RGB image with its subject removed by inpainting."""
    hole = cv2.dilate(image.mask, np.ones((7, 7), np.uint8))
    inpainted = cv2.inpaint(resize_image(image.rgb, 80, 64), resize_image(hole, 80, 64), 2, cv2.INPAINT_NS)
    return np.where(hole[..., None] > 0, resize_image(inpainted, *hole.shape[::-1]), image.rgb)


def extract_subject(image: LabeledImage, size: float) -> np.ndarray:
    """Return the subject as uint8 RGBA, cropped to its bounding box and scaled to a longer side of `size` pixels."""
    box = Box.from_mask(image.mask > 0) or Box(0, 0, 1, 1)
    rgba = box.crop(convert_to_rgba(image))
    return scale_image(rgba, size / max(rgba.shape))


def blend_images(background: np.ndarray, foreground: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Blend two uint8 images or masks with an (H, W) uint8 `alpha`."""
    weight = alpha / np.float32(255)
    return cv2.blendLinear(np.ascontiguousarray(foreground), background, weight, 1 - weight)


def convert_to_rgba(image: LabeledImage) -> np.ndarray:
    """Return (H, W, 4) uint8, with the antialiased mask as alpha."""
    return np.dstack([image.rgb, cv2.GaussianBlur(image.mask, (3, 3), 0.7)])


def scale_image(image: np.ndarray, scale: float) -> np.ndarray:
    """Resize by `scale`, to at least 2 pixels per side."""
    return resize_image(image, max(2, round(image.shape[1] * scale)), max(2, round(image.shape[0] * scale)))
