"""Converts cached samples to training examples.

A view is a cached sample that has been cropped, flipped and resized to the network's input size. A scene is a view's
network inputs and target: image, normalized depth, prior logit and mask.
"""

from collections.abc import Callable

import numpy as np

from figureground.ops.depth import normalize_depth
from figureground.ops.logit import compute_logit
from figureground.ops.resize import crop_and_resize, resize_image
from figureground.structures import DepthMap, DepthNear
from figureground.training.augmentation import Rng, add_noise, jitter_color, sample_crop_box
from figureground.training.drlf.depth_synthesis import (
    degrade_depth,
    insert_object_depth,
    sample_noise_depth,
    simulate_depth_sensor,
    synthesize_background_depth,
)
from figureground.training.drlf.priors import perturb_prior, shift_region_logit, synthesize_prior
from figureground.training.drlf.regions import (
    get_normalized_coordinates,
    sample_noise,
    sample_plane,
    sample_region,
    sample_shape_mask,
    scale_and_translate,
)
from figureground.training.drlf.sample_keys import ESTIMATED_DEPTH_KEY, MASK_KEY, PRIOR_KEY
from figureground.training.sample_keys import DEPTH_KEY, IMAGE_KEY
from figureground.training.synthesis.scenes import blend_images
from figureground.training.task import Sample


def create_view(sample: Sample, size: int, rng: Rng, augment: bool = True) -> Sample:
    """Resize `sample` to `size` and flip it randomly. With `augment`, also crop it and jitter its colors."""
    box = sample_crop_box(sample[MASK_KEY].shape, rng, 0.72 if augment else 1)
    column_step = rng.choice([-1, 1])
    view = {
        key: np.ascontiguousarray(crop_and_resize(box, values, size)[:, ::column_step])
        for key, values in sample.items()
    }
    if augment:
        channel_order = rng.permutation(3) if rng.random() < 0.5 else np.arange(3)
        view[IMAGE_KEY] = jitter_color(np.ascontiguousarray(view[IMAGE_KEY][..., channel_order]), rng, 0.3)
    return view


def convert_to_scene(view: Sample) -> Sample:
    """Convert a `view` that has depth to a scene, without augmentation. A missing prior has a probability of 0."""
    prior = view.get(PRIOR_KEY, np.zeros_like(view[DEPTH_KEY]))
    return {key: view[key] for key in (IMAGE_KEY, MASK_KEY, DEPTH_KEY)} | {PRIOR_KEY: compute_logit(prior)}


class SceneGenerator:
    """Creates randomized scenes from views.

    Args:
        sample_view: Returns a random view, which supplies a distractor or an unrelated depth map.
        with_prior: The network reads a prior. As in inference, the prior then also informs the depth's polarity.
    """

    def __init__(self, sample_view: Callable[[Rng], Sample], with_prior: bool) -> None:
        self._sample_view, self._with_prior = sample_view, with_prior

    def create_sensor_scene(self, view: Sample, rng: Rng, perturbation_rate: float = 0.4) -> Sample:
        """Use the view's sensor depth. The prior is perturbed, because stage 1 is too accurate on its training data."""
        prior = _sample_prior(view, rng, perturbation_rate)
        return self._assemble_scene(view[IMAGE_KEY], view[MASK_KEY], prior, degrade_depth(view[DEPTH_KEY], rng), rng)

    def create_unrelated_scene(self, view: Sample, rng: Rng) -> Sample:
        """Replace the view's depth with another view's or with noise, which the network must learn to ignore."""
        depth = self._sample_view(rng).get(DEPTH_KEY)
        if depth is None or rng.random() < 0.2:
            depth = sample_noise_depth(rng, len(view[MASK_KEY]))
        return self._assemble_scene(view[IMAGE_KEY], view[MASK_KEY], _sample_prior(view, rng, 0), depth, rng)

    def create_synthetic_scene(self, view: Sample, rng: Rng) -> Sample:
        """Synthesize depth for `view`. In 11% of scenes it is uninformative: noise, or the depth of another view."""
        image, mask = view[IMAGE_KEY], view[MASK_KEY]
        prior = _sample_prior(view, rng, 0.3 if PRIOR_KEY in view else 0.7)
        subject_mask, other_view, depth_variate = mask > 127, self._sample_view(rng), rng.random()
        if depth_variate < 0.03:
            return self._assemble_scene(image, mask, prior, sample_noise_depth(rng, len(mask)), rng)
        if depth_variate < 0.11:
            unrelated = other_view if DEPTH_KEY in other_view else self.create_synthetic_scene(other_view, rng)
            return self._assemble_scene(image, mask, prior, unrelated[DEPTH_KEY], rng)
        base_depth = other_view.get(DEPTH_KEY, view.get(ESTIMATED_DEPTH_KEY) if rng.random() < 0.4 else None)
        depth = synthesize_background_depth(image, subject_mask, rng, base_depth)
        # The prior's false positives become an object, at the subject's depth or behind it.
        if (object_variate := rng.random()) < 0.5:
            object_depth = rng.normal(0, 0.08) if object_variate < 0.25 else -rng.uniform(0.15, 0.6)
            depth = np.maximum(depth, insert_object_depth(depth, (prior > 0.3) & ~subject_mask, object_depth, rng))
        if rng.random() < 0.25:
            image, mask, prior, depth = _add_distractor(image, mask, prior, depth, other_view, rng)
        if rng.random() < 0.94:  # Otherwise the subject is coplanar with the background, like a sign on a wall.
            depth = insert_object_depth(depth, subject_mask, 0, rng)
        return self._assemble_scene(image, mask, prior, simulate_depth_sensor(depth, image, rng), rng)

    def create_camouflage_scene(self, view: Sample, rng: Rng) -> Sample:
        """Synthesize a subject that has the background's texture and differs from it only in depth."""
        size = len(view[MASK_KEY])
        image, subject_mask = _sample_texture(view, rng), sample_shape_mask(rng, size)
        if rng.random() < 0.4:
            view_mask = scale_and_translate(view[MASK_KEY], rng, rng.uniform(0.5, 1), 0.15) > 127
            if view_mask.any():
                subject_mask = view_mask
        if rng.random() < 0.4:
            image = np.where(subject_mask[..., None], np.roll(image, rng.integers(size, size=2), (0, 1)), image)
        prior = synthesize_prior(np.zeros((size, size), np.float32), rng) * (rng.random() < 0.6)
        for _ in range(rng.choice(3, p=(0.45, 0.35, 0.2))):
            prior = shift_region_logit(prior, sample_region(image, rng, rng.uniform(0.1, 0.7)), rng.normal(0, 3), rng)
        _, y = get_normalized_coordinates(size)
        depth = (0.3 * sample_plane(rng, size) + y * rng.uniform(0, 0.8)) * (rng.random() < 0.7)
        subject_depth = float(depth[subject_mask].max()) + rng.uniform(0.1, 1)
        if rng.random() < 0.5:
            depth = insert_object_depth(depth, subject_mask, subject_depth, rng)
        else:
            depth = np.where(subject_mask, subject_depth, depth)
        depth = simulate_depth_sensor(depth, image, rng) if rng.random() < 0.3 else degrade_depth(depth, rng)
        return self._assemble_scene(image, subject_mask * np.uint8(255), prior, depth, rng)

    def _assemble_scene(
        self, image: np.ndarray, mask: np.ndarray, prior: np.ndarray, raw_depth: np.ndarray, rng: Rng
    ) -> Sample:
        prior = prior.astype(np.float32) * self._with_prior
        # "auto" sometimes infers the wrong polarity, which trains the network to tolerate that error.
        depth_near: DepthNear = "auto" if rng.random() < 0.8 else "bright"
        depth = normalize_depth(DepthMap(raw_depth, depth_near), prior)
        if depth is None:
            depth = np.full_like(prior, 0.5)
        return convert_to_scene({IMAGE_KEY: image, MASK_KEY: mask, PRIOR_KEY: prior, DEPTH_KEY: depth})


def _sample_prior(view: Sample, rng: Rng, perturbation_rate: float) -> np.ndarray:
    """Return the view's prior or a synthesized one, perturbed up to twice."""
    prior = view[PRIOR_KEY] if PRIOR_KEY in view else synthesize_prior(view[MASK_KEY] / np.float32(255), rng)
    for _ in range(rng.binomial(2, perturbation_rate / 1.5)):
        prior = perturb_prior(prior, view[IMAGE_KEY], view[MASK_KEY] > 127, rng)
    return prior


def _add_distractor(
    image: np.ndarray, mask: np.ndarray, prior: np.ndarray, depth: np.ndarray, other_view: Sample, rng: Rng
) -> tuple[np.ndarray, ...]:
    """Paste the subject of `other_view` behind the subject, and return the new `image`, `mask`, `prior` and `depth`.

    It is added to `mask` if its prior logit exceeds a threshold, which is much lower at the subject's depth.
    """
    rgba = scale_and_translate(
        np.dstack([other_view[IMAGE_KEY], other_view[MASK_KEY]]), rng, rng.uniform(0.4, 0.9), 0.45
    )
    alpha = blend_images(rgba[..., 3].copy(), np.zeros_like(mask), mask)
    is_at_subject_depth, logit = rng.random() < 0.55, rng.normal(0.5, 4.5)
    is_foreground = logit + rng.normal(0, 1.5) > (-1 if is_at_subject_depth else 6)
    distractor_depth = rng.normal(0, 0.08) if is_at_subject_depth else -rng.uniform(0.25, 0.9)
    depth = np.where(alpha > 127, distractor_depth, depth - max(0, -distractor_depth) / 2)
    return (
        blend_images(image, rgba[..., :3], alpha),
        np.maximum(mask, alpha) if is_foreground else mask,
        shift_region_logit(prior, alpha > 200, logit, rng),
        insert_object_depth(depth, alpha > 127, distractor_depth, rng),
    )


def _sample_texture(view: Sample, rng: Rng) -> np.ndarray:
    """Return an (S, S, 3) uint8 texture: a tiled or upsampled crop of the view's background, or colored noise."""
    size = len(view[MASK_KEY])
    if rng.random() < 0.5:
        boxes = [sample_crop_box((size, size), rng, 0.2, 0.6) for _ in range(5)]
        crop = min(boxes, key=lambda box: box.crop(view[MASK_KEY]).mean()).crop(view[IMAGE_KEY])
        tiled = np.pad(crop, ((0, size - crop.shape[0]), (0, size - crop.shape[1]), (0, 0)), "symmetric")
        return tiled if rng.random() < 0.5 else resize_image(crop, size, size)
    noise = sample_noise(rng, size, 4, size, int(rng.choice([1, 3]))).reshape(size, size, -1)
    colors = rng.uniform(40, 215, 3) + noise * rng.uniform(3, 60)
    return add_noise(colors.clip(0, 255).astype(np.uint8), rng, rng.uniform(0, 12))
