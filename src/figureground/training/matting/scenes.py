"""Composites with exact alpha: a subject with drawn strands, lens blur and camera noise, over a new background."""

from collections.abc import Sequence

import cv2
import numpy as np

from figureground.ops.resize import resize_image
from figureground.structures import Box
from figureground.training.augmentation import Rng, generate_smooth_noise, jitter_color, sample_crop_box
from figureground.training.labeled_images import LabeledImage, read_random_image
from figureground.training.matting.strands import FUR, HAIR, WIRES, StrandStyle, draw_strands
from figureground.training.synthesis.scenes import SceneSources, blend_images, scale_image

SCENE_SIZE = 880
"""The longer side of a composite, in pixels."""
EXTENSION_BLURS = ((3, 1), (13, 0.05), (71, 0.003))
"""The size and weight of each blur that extends colors. A wider one matters only where the narrower find no color."""


def create_hair_scene(portrait: LabeledImage, sources: SceneSources, rng: Rng) -> LabeledImage:
    """Replace a portrait's blurred outline with a sharp one, and draw hair on its upper part."""
    return _create_scene(portrait, HAIR, rng.uniform(0.3, 0.75), sources, rng)


def create_fur_scene(pet: LabeledImage, sources: SceneSources, rng: Rng) -> LabeledImage:
    """Draw fur around the part of a pet that its trimap labels as foreground."""
    return _create_scene(LabeledImage(pet.rgb, (pet.mask == 255) * np.uint8(255)), FUR, 1, sources, rng)


def create_object_scene(subject: LabeledImage, sources: SceneSources, rng: Rng) -> LabeledImage:
    """Give an object a hard edge, and at random some wires."""
    return _create_scene(subject, WIRES if rng.random() < 0.3 else (), 1, sources, rng)


def replace_matte_background(image: LabeledImage, sources: SceneSources, rng: Rng) -> LabeledImage:
    """Composite an image that has an exact matte over a new background."""
    difference = _sample_background(image, sources, rng) - _extend_colors(image.rgb, image.mask == 0).astype(np.float32)
    rgb = image.rgb + (1 - image.mask[..., None] / np.float32(255)) * difference
    return LabeledImage(rgb.clip(0, 255).astype(np.uint8), image.mask)


def _create_scene(
    subject: LabeledImage, styles: Sequence[StrandStyle], strand_extent: float, sources: SceneSources, rng: Rng
) -> LabeledImage:
    """Draw each of `styles` on the top `strand_extent` of the subject's height, and composite the result."""
    scale = SCENE_SIZE / max(subject.mask.shape)
    rgb = scale_image(subject.rgb, scale)
    silhouette = scale_image(cv2.GaussianBlur(subject.mask.astype(np.float32), (0, 0), rng.uniform(0.8, 1.6)), scale)
    # Dividing by the gradient gives the distance to the contour, and so an edge that is one pixel wide.
    gradient = cv2.morphologyEx(silhouette, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) / 2.5
    alpha = (((silhouette - 160) / (gradient + 1) + 0.5).clip(0, 1) * 255).astype(np.uint8)
    is_interior = cv2.erode(alpha, np.ones((3, 3), np.uint8)) == 255
    extended = _extend_colors(rgb, is_interior)
    rgb = blend_images(extended, rgb, cv2.blur(is_interior * np.uint8(255), (3, 3)))
    box = Box.from_mask(alpha > 127) or Box.from_shape(alpha.shape)
    root_region = np.broadcast_to(np.arange(len(alpha))[:, None] < box.top + strand_extent * box.height, alpha.shape)
    mask = alpha
    for style in styles:
        if style is styles[0] or rng.random() < 0.8:
            rgb, alpha = _add_strands(rgb, alpha, extended, draw_strands(mask, root_region, style, rng), rng)
    rgb, alpha = _blur_randomly(rgb, alpha, rng)
    if rng.random() < 0.35:  # Rim light, or the shading of a surface that turns away.
        rim = 1 - cv2.GaussianBlur(alpha, (0, 0), rng.uniform(1, 5)) / np.float32(255)
        rim *= generate_smooth_noise(rng, 4, *alpha.shape) * rng.uniform(20, 90)
        rgb = cv2.add(rgb, cv2.merge([rim] * 3), dtype=cv2.CV_8U)
    background = _sample_background(LabeledImage(rgb, alpha), sources, rng)
    return LabeledImage(blend_images(background, rgb, alpha), alpha)


def _add_strands(
    rgb: np.ndarray, alpha: np.ndarray, strand_color: np.ndarray, strands: np.ndarray, rng: Rng
) -> tuple[np.ndarray, np.ndarray]:
    """Composite the output of `draw_strands` over a subject with straight alpha."""
    rgb, alpha, (rows, columns) = rgb.copy(), alpha.copy(), np.nonzero(strands[..., 0])
    coverage, brightness = strands[rows, columns].T / np.float32(255)
    variation = (brightness / coverage - 0.4)[:, None] * rng.uniform(0.2, 1)
    color = strand_color[rows, columns] * (1 + variation) + 40 * variation
    coverage *= rng.choice([1, rng.uniform(0.55, 1)])
    combined = 1 - (1 - coverage) * (1 - alpha[rows, columns] / np.float32(255))
    weight = (coverage / combined)[:, None]
    rgb[rows, columns] = (weight * color + (1 - weight) * rgb[rows, columns]).clip(0, 255)
    alpha[rows, columns] = (255 * combined).round()
    return rgb, alpha


def _blur_randomly(rgb: np.ndarray, alpha: np.ndarray, rng: Rng) -> tuple[np.ndarray, np.ndarray]:
    """Apply the blur of a sharp lens, of defocus or of motion."""
    if rng.random() < 0.1:
        kernel, (dx, dy) = np.zeros((11, 11), np.float32), rng.integers(-5, 6, 2).tolist()
        cv2.line(kernel, (5 - dx, 5 - dy), (5 + dx, 5 + dy), (1,))
        return cv2.filter2D(rgb, -1, kernel / kernel.sum()), cv2.filter2D(alpha, -1, kernel / kernel.sum())
    sigma = rng.uniform(0.4, 0.9) if rng.random() < 0.7 else rng.uniform(0.9, 2.6)
    return cv2.GaussianBlur(rgb, (0, 0), sigma), cv2.GaussianBlur(alpha, (0, 0), sigma)


def _sample_background(subject: LabeledImage, sources: SceneSources, rng: Rng) -> np.ndarray:
    """Return a room, a part of a photo or a studio backdrop, sometimes out of focus or in the subject's colors."""
    height, width = subject.mask.shape
    kind = rng.choice(["room", "photo", "backdrop"], p=[0.4, 0.45, 0.15])
    if kind == "room":
        background = sources.sample_background(rng, width, height)
    elif kind == "photo":
        photo = read_random_image(sources.subjects, rng).rgb
        background = resize_image(sample_crop_box(photo.shape, rng, 0.6).crop(photo), width, height)
    else:
        colors = rng.uniform(0, 270) + rng.normal(0, rng.choice([4, 40]), 3) + rng.normal(0, 12, (3, 3, 1))
        background = resize_image(colors.clip(0, 255).astype(np.uint8), width, height)
    if rng.random() < 0.4:
        background = cv2.stackBlur(background, (2 * int(rng.integers(2, 20)) + 1,) * 2)
    if rng.random() < 0.3:
        offset = np.subtract(cv2.mean(subject.rgb, subject.mask), cv2.mean(background)) * rng.uniform(0.5, 1)
        background = cv2.add(background, tuple(offset))  # type: ignore[call-overload]
    return jitter_color(background, rng, 0.3)


def _extend_colors(rgb: np.ndarray, is_known: np.ndarray) -> np.ndarray:
    """Return a smooth uint8 image that continues the colors of the `is_known` pixels outward."""
    sums = scale_image(np.dstack([rgb, np.full_like(rgb[..., 0], 255)]) * is_known[..., None], 0.25).astype(np.float32)
    sums = np.sum([weight * cv2.blur(cv2.blur(sums, (size,) * 2), (size,) * 2) for size, weight in EXTENSION_BLURS], 0)
    colors = (255 * sums[..., :3] / (sums[..., 3:] + 1e-6)).clip(0, 255)
    return resize_image(colors.astype(np.uint8), *is_known.shape[::-1])
