"""Cached scenes: an image, its true alpha, and the coarse map that a segmentation model predicts for it."""

from collections.abc import Sequence
from typing import Literal

import cv2
import numpy as np

from figureground.datasets.images import ImageSample, get_sample_name
from figureground.media.images.reader import read_image
from figureground.media.listing import list_files
from figureground.models.specs import open_checkpoint
from figureground.ops.resize import resize_image
from figureground.runtime.device import create_backend
from figureground.runtime.session_cache import SessionCache
from figureground.segment.roi import ROI_MARGIN, WIDE_ROI_MARGIN
from figureground.segment.saliency import SaliencyPredictor
from figureground.structures import Instance
from figureground.training.augmentation import Rng
from figureground.training.labeled_images import LabeledImage, fingerprint_image_samples, read_random_image
from figureground.training.matting import scenes
from figureground.training.matting.recipe import MattingRecipe
from figureground.training.sample_cache import SampleCache
from figureground.training.sample_keys import IMAGE_KEY
from figureground.training.splits import split_images
from figureground.training.synthesis.scenes import SceneSources
from figureground.training.task import Sample

SCENE_TYPE_PROBABILITIES = {"hair": 0.3, "fur": 0.1, "object": 0.13, "matte": 0.07, "portrait": 0.22, "photo": 0.18}
"""The last two are unchanged images, whose labels are too blurred or too rough to be exact."""
VALIDATION_IMAGE_COUNT = 500
PROMPT_SIZE = 24
"""The true alpha is reduced to this size before it prompts the crop pass, so that it only identifies the subject."""


def cache_scenes(recipe: MattingRecipe, subset: Literal["train", "validation"]) -> SampleCache:
    """Return one subset's populated cache.

    A sample has (H, W, 3) uint8 `IMAGE_KEY`, (H, W) uint8 "alpha", a square uint8 "prior" that covers the same region
    at the model's resolution, and the flag "is_exact".
    """
    photos, portraits, pets, mattes = (
        getattr(split_images(directory, VALIDATION_IMAGE_COUNT, 0, recipe.split_method, mask_directory_name), subset)
        for directory, mask_directory_name in (
            (recipe.image_directory, None),
            (recipe.portrait_directory, "matte"),
            (recipe.pet_directory, "trimap"),
            (recipe.matte_directory, "matte"),
        )
    )
    if recipe.portrait_test_directory:
        test_names = set(map(get_sample_name, list_files(recipe.portrait_test_directory)))
        portraits = [sample for sample in portraits if sample.name not in test_names]
    sources = SceneSources(photos, portraits, list_files(recipe.background_directory))
    checkpoints = {model: open_checkpoint(model) for model in recipe.coarse_models}
    backend = create_backend("cpu")
    predictors = {model: SaliencyPredictor(SessionCache(file, backend)) for model, file in checkpoints.items()}

    def create_sample(index: int) -> Sample:
        rng = np.random.default_rng([recipe.seed, index, *subset.encode()])
        scene_type = rng.choice(list(SCENE_TYPE_PROBABILITIES), p=list(SCENE_TYPE_PROBABILITIES.values()))
        scene = _create_scene(scene_type, sources, pets, mattes, rng)
        predictor = predictors[recipe.coarse_models[index % len(recipe.coarse_models)]]
        prompt = Instance.from_full_frame(
            resize_image(scene.mask, PROMPT_SIZE, PROMPT_SIZE) / np.float32(255), scene.rgb.shape
        )
        is_video, config = rng.random() < 0.5, predictor.config
        size, margin = (config.video_input_size, ROI_MARGIN) if is_video else (config.size, WIDE_ROI_MARGIN)
        instance = predictor.predict_crop(scene.rgb, prompt, size, margin)
        return {
            IMAGE_KEY: instance.roi.crop(scene.rgb),
            "alpha": instance.roi.crop(scene.mask),
            "prior": (255 * instance.probability).round().astype(np.uint8),
            "is_exact": np.array(scene_type not in ("portrait", "photo")),
        }

    digests = [checkpoints[model].digest for model in recipe.coarse_models]
    key = recipe.seed, digests, sources.fingerprint_files(), fingerprint_image_samples([*pets, *mattes])
    count = recipe.scene_count if subset == "train" else recipe.validation_scene_count
    return SampleCache(f"matting-{subset}", count, create_sample, key).populate_cache()


def _create_scene(
    scene_type: str, sources: SceneSources, pets: Sequence[ImageSample], mattes: Sequence[ImageSample], rng: Rng
) -> LabeledImage:
    if scene_type == "fur":
        return scenes.create_fur_scene(LabeledImage.from_trimap(pets[int(rng.integers(len(pets)))]), sources, rng)
    if scene_type in ("object", "photo"):
        photo = read_random_image(sources.subjects, rng)
        return scenes.create_object_scene(photo, sources, rng) if scene_type == "object" else photo
    samples = mattes if scene_type == "matte" else sources.portraits
    sample = samples[int(rng.integers(len(samples)))]
    assert sample.image and sample.mask
    rgb = read_image(sample.image).rgb
    alpha = resize_image(cv2.cvtColor(read_image(sample.mask).rgb, cv2.COLOR_RGB2GRAY), *rgb.shape[1::-1])
    image = LabeledImage(rgb, alpha)
    if scene_type == "hair":
        return scenes.create_hair_scene(image, sources, rng)
    return (
        scenes.replace_matte_background(image, sources, rng) if scene_type == "matte" and rng.random() < 0.6 else image
    )
