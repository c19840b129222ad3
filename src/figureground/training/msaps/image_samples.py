"""Stage 1's square samples of images, including the scene types that saliency data sets lack."""

from collections.abc import Callable

import cv2
import numpy as np

from figureground.datasets.images import ImageSample
from figureground.media.depth import read_depth
from figureground.media.images.reader import read_image
from figureground.ops.resize import crop_and_resize, resize_image
from figureground.segment.roi import compute_mask_roi
from figureground.structures import Box
from figureground.training.augmentation import (
    Rng,
    add_noise,
    degrade_image,
    generate_smooth_noise,
    jitter_color,
    jitter_exposure,
    sample_crop_box,
)
from figureground.training.labeled_images import LabeledImage, read_random_image
from figureground.training.msaps.samples import DISTRACTOR_MASK_KEY
from figureground.training.sample_keys import DEPTH_KEY, IMAGE_KEY
from figureground.training.synthesis.scenes import (
    SceneSources,
    blend_images,
    create_webcam_scene,
    extract_subject,
    inpaint_subject,
    replace_background,
)
from figureground.training.task import Sample

SampleFactory = Callable[[LabeledImage, SceneSources, int, Rng], Sample]
SCENE_TYPE_PROBABILITIES = {
    "full": 0.41,
    "crop": 0.2,
    "distant": 0.09,
    "distractor": 0.12,
    "close_up": 0.05,
    "empty": 0.06,
    "pasted": 0.07,
}


def create_resized_sample(image: LabeledImage, size: int) -> Sample:
    """Resize the full image and its mask to `size` × `size`, without augmentation."""
    return {IMAGE_KEY: resize_image(image.rgb, size, size), "mask": resize_image(image.mask, size, size)}


def create_paper_sample(image: LabeledImage, size: int, rng: Rng) -> Sample:
    """Apply the paper's augmentation: a horizontal flip, a rotation of up to 10 degrees, and color jitter."""
    sample, matrix = create_resized_sample(image, size), sample_flip_and_rotation(size, rng, 10)
    rgb, mask = (cv2.warpAffine(sample[key], matrix, (size, size)) for key in (IMAGE_KEY, "mask"))
    return {IMAGE_KEY: jitter_color(rgb, rng, 0.1), "mask": mask}


def sample_flip_and_rotation(size: int, rng: Rng, max_degrees: float) -> np.ndarray:
    """Return a (2, 3) affine matrix that randomly flips a square and rotates it about its center."""
    matrix = cv2.getRotationMatrix2D(((size - 1) / 2,) * 2, rng.uniform(-max_degrees, max_degrees), 1)
    return matrix @ np.array([[-1, 0, size - 1], [0, 1, 0], [0, 0, 1]]) if rng.random() < 0.5 else matrix


def create_varied_sample(image: LabeledImage, sources: SceneSources, size: int, rng: Rng) -> Sample:
    """Augment `image` as a random scene type. With a distractor mask, only a prompt identifies the subject."""
    scene_type = rng.choice(list(SCENE_TYPE_PROBABILITIES), p=list(SCENE_TYPE_PROBABILITIES.values()))
    if scene_type == "empty":
        return augment_sample(_create_empty_sample(image, sources, size, rng), rng)
    if scene_type == "distant":
        image = _extend_background(image, rng)
    if scene_type == "pasted":
        image, scene_type = replace_background(image, sources, rng), rng.choice(["full", "crop"])
    sample = _crop_randomly(image, size, rng, scene_type)
    if scene_type == "distractor":
        sample = _add_distractor(sample, image if rng.random() < 0.4 else read_random_image(sources.subjects, rng), rng)
    return _degrade_and_augment(sample, rng, 0.4 if scene_type in ("crop", "distractor") else 0.15)


def create_portrait_sample(image: LabeledImage, sources: SceneSources, size: int, rng: Rng) -> Sample:
    """Augment a portrait, on its own background or composited into a webcam scene."""
    if rng.random() < 0.6 and (scene := create_webcam_scene(image, sources, rng)):
        image = scene.composite_layers()
    return _degrade_and_augment(_crop_randomly(image, size, rng, rng.choice(["full", "full", "crop"])), rng, 0.4)


def create_trimap_sample(image: LabeledImage, sources: SceneSources, size: int, rng: Rng) -> Sample:
    """Augment an image whose boundary is unlabeled, and which therefore cannot be composited."""
    scene_type = rng.choice(["full", "full", "crop", "close_up"])
    return _degrade_and_augment(_crop_randomly(image, size, rng, scene_type), rng, 0.15)


def create_depth_sample(pair: ImageSample, size: int, rng: Rng) -> Sample:
    """Crop and flip an RGB-D pair at random, and normalize its depth to [0, 1] with near = 1."""
    assert pair.image and pair.depth
    rgb, depth = read_image(pair.image).rgb, read_depth(pair.depth).values
    box = sample_crop_box(rgb.shape, rng, 0.8)
    depth = crop_and_resize(box, resize_image(depth, rgb.shape[1], rgb.shape[0]), size // 2)
    low, high = np.nanquantile(depth, (0.02, 0.98))
    normalized = ((depth - low) / max(high - low, 1e-6)).clip(0, 1).astype(np.float32)
    sample = {
        IMAGE_KEY: crop_and_resize(box, rgb, size),
        DEPTH_KEY: normalized if pair.depth_near == "bright" else 1 - normalized,
    }
    return _flip_randomly(sample, rng)


def sample_subject_roi(image: LabeledImage, rng: Rng) -> Box:
    """Return the crop pass's ROI for the subject, with a random offset and margin."""
    offset = rng.normal(0, 0.02, 2) * np.sqrt(np.count_nonzero(image.mask))
    mask = cv2.warpAffine(image.mask, np.column_stack([np.eye(2), offset]), image.mask.shape[::-1])
    return compute_mask_roi(mask > 127, mask.shape, rng.uniform(0.05, 0.3)) or sample_crop_box(mask.shape, rng, 0.5)


def augment_sample(sample: Sample, rng: Rng) -> Sample:
    """Apply color jitter and, at random, exposure jitter, grayscale conversion, letterboxing and a horizontal flip."""
    sample = {**sample, IMAGE_KEY: jitter_color(sample[IMAGE_KEY], rng, 0.2)}
    if rng.random() < 0.35:
        sample[IMAGE_KEY] = jitter_exposure(sample[IMAGE_KEY], rng)
    if rng.random() < 0.04:
        sample[IMAGE_KEY] = cv2.transform(sample[IMAGE_KEY], np.full((3, 3), 1 / 3))
    if rng.random() < 0.04:
        size = len(sample["mask"])
        padding = np.roll([int(size * rng.uniform(0.08, 0.3)), 0], rng.integers(2))
        inner_size = (size - 2 * padding).tolist()
        x, y = padding.tolist()
        sample = {
            key: cv2.copyMakeBorder(resize_image(array, *inner_size), y, y, x, x, cv2.BORDER_CONSTANT)
            for key, array in sample.items()
        }
    return _flip_randomly(sample, rng)


def _crop_randomly(image: LabeledImage, size: int, rng: Rng, scene_type: str) -> Sample:
    """Resize a crop to `size`: around the subject for "crop", inside it for "close_up", else most of the image."""
    if scene_type == "close_up" and (subject_box := Box.from_mask(image.mask > 127)):
        image = LabeledImage(subject_box.crop(image.rgb), subject_box.crop(image.mask))
        box = sample_crop_box(image.mask.shape, rng, 0.6, 0.95)
    elif scene_type == "crop":
        box = sample_subject_roi(image, rng)
    else:
        box = sample_crop_box(image.mask.shape, rng, rng.choice([0.85, 0.65]))
    sample = create_resized_sample(LabeledImage(box.crop(image.rgb), box.crop(image.mask)), size)
    if rng.random() >= 0.2:
        return sample
    matrix = sample_flip_and_rotation(size, rng, 15)
    return {
        key: cv2.warpAffine(array, matrix, (size, size), borderMode=cv2.BORDER_REFLECT) for key, array in sample.items()
    }


def _create_empty_sample(image: LabeledImage, sources: SceneSources, size: int, rng: Rng) -> Sample:
    """Return a blank frame, a background, or a crop of `image` outside its mask; all of `image` if there is none."""
    if rng.random() < 0.15:
        return _create_blank_sample(size, rng)
    if sources.backgrounds and rng.random() < 0.4:
        return {IMAGE_KEY: sources.sample_background(rng, size, size), "mask": np.zeros((size, size), np.uint8)}
    candidates = (sample_crop_box(image.mask.shape, rng, 0.2, 0.9 - attempt / 80) for attempt in range(50))
    box = next((box for box in candidates if not box.crop(image.mask).any()), Box.from_shape(image.mask.shape))
    return create_resized_sample(LabeledImage(box.crop(image.rgb), box.crop(image.mask)), size)


def _degrade_and_augment(sample: Sample, rng: Rng, degradation_probability: float) -> Sample:
    if rng.random() < degradation_probability:
        sample[IMAGE_KEY] = degrade_image(sample[IMAGE_KEY], rng)
    return augment_sample(sample, rng)


def _flip_randomly(sample: Sample, rng: Rng) -> Sample:
    return {key: array[:, ::-1] for key, array in sample.items()} if rng.random() < 0.5 else sample


def _extend_background(image: LabeledImage, rng: Rng) -> LabeledImage:
    """Pad `image` with reflections of its inpainted background, which makes the subject smaller."""
    total_padding = np.array(image.mask.shape) * rng.uniform(0.2, 1.3) * (1, rng.uniform(1, 1.6))
    offset = (total_padding * rng.uniform(0.15, 0.85, 2)).astype(int)
    padding = list(zip(offset, total_padding.astype(int) - offset, strict=True))
    rgb = np.pad(inpaint_subject(image), [*padding, (0, 0)], "symmetric")
    rgb[offset[0] :, offset[1] :][: image.mask.shape[0], : image.mask.shape[1]] = image.rgb
    return LabeledImage(rgb, np.pad(image.mask, padding))


def _create_blank_sample(size: int, rng: Rng) -> Sample:
    """Create a nearly uniform image with an empty mask, like a wall, a sky, a fade or a black frame."""
    color = rng.uniform(0, 255) * (rng.random() < 0.8) + rng.normal(0, 30, 3) * rng.integers(2)
    shading = generate_smooth_noise(rng, 2, size, size)[..., None] * rng.choice([0, 15])
    rgb = add_noise((color + shading).clip(0, 255).astype(np.uint8), rng, rng.choice([0, 2, 8, 25]))
    return {IMAGE_KEY: rgb, "mask": np.zeros((size, size), np.uint8)}


def _add_distractor(sample: Sample, source: LabeledImage, rng: Rng) -> Sample:
    """Paste the subject of `source` behind or in front of the sample's subject."""
    size = len(sample["mask"])
    rgba = extract_subject(source, size * rng.uniform(0.35, 0.9))[:, :: rng.choice([-1, 1])]
    top_left = rng.uniform(0.1, 0.9, 2) * size - np.array(rgba.shape[1::-1]) / 2
    rgba = cv2.warpAffine(rgba, np.column_stack([np.eye(2), top_left]), (size, size))
    distractor_mask, mask = rgba[..., 3], sample["mask"]
    if rng.random() < 0.65:
        distractor_mask = blend_images(distractor_mask.copy(), np.zeros_like(mask), mask)
    else:
        mask = blend_images(mask, np.zeros_like(mask), distractor_mask)
    rgb = blend_images(sample[IMAGE_KEY], rgba[..., :3], distractor_mask)
    return {IMAGE_KEY: rgb, "mask": mask, DISTRACTOR_MASK_KEY: distractor_mask}
