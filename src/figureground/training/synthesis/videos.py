"""Synthesizes videos with exact masks by animating layers of labeled images."""

from collections.abc import Iterator, Sequence
from typing import Literal, get_args

import cv2
import numpy as np

from figureground.datasets.images import ImageSample
from figureground.ops.warp import get_pixel_grid
from figureground.training.augmentation import Rng, add_noise, generate_smooth_noise
from figureground.training.labeled_images import LabeledImage, read_random_image
from figureground.training.synthesis.close_range import CLOSE_RANGE_MOTIONS, create_close_range_layers
from figureground.training.synthesis.layer import Layer, make_similarity_matrix
from figureground.training.synthesis.scenes import (
    HEIGHT,
    WIDTH,
    SceneSources,
    blend_images,
    convert_to_rgba,
    extract_subject,
    inpaint_subject,
    scale_image,
)

InformativeMotion = Literal["moving", "pasted", "articulated", "webcam"]
"""The subject moves, in its own image or pasted over another; or only parts of it move, in its image or in a room."""
UninformativeMotion = Literal["stationary", "camera", "background", "repeated", "shake", "distracted"]
"""The flow hides the subject: nothing moves, frames repeat, or the camera, the background or a distractor moves."""
MotionType = InformativeMotion | UninformativeMotion
INFORMATIVE_MOTIONS: tuple[InformativeMotion, ...] = (
    "moving",
    "moving",
    "moving",
    "pasted",
    "articulated",
    "articulated",
    "webcam",
)
"""Sampled uniformly, so a repeated entry has a higher probability."""
UNINFORMATIVE_MOTIONS: tuple[UninformativeMotion, ...] = get_args(UninformativeMotion)
MAX_LAYER_WIDTH = 16384
"""In pixels. `cv2.remap` rejects a source that is 32767 pixels wide or more."""


def synthesize_video(
    sources: SceneSources, rng: Rng, motion_type: MotionType, times: Sequence[float]
) -> Iterator[LabeledImage]:
    """Yield a random video's frames at `times`, in frames. At time 0, every layer is at its initial position."""
    if motion_type in CLOSE_RANGE_MOTIONS:
        layers, camera_speeds = create_close_range_layers(sources, rng, motion_type), [0, 0, 0, 0.5]
    else:
        layers, camera_speeds = _create_layers(sources.subjects, rng, motion_type), [0, 0.5, 1.5]
    camera_speed = {"stationary": 0, "camera": 2.0}.get(motion_type, rng.choice(camera_speeds))
    pan, (roll, zoom) = rng.normal(0, 2, 2) * camera_speed, rng.normal(0, (0.002, 0.006)) * camera_speed
    if motion_type in ("moving", "pasted") and rng.random() < 0.5:  # The camera tracks the subject.
        pan = pan / 3 + next(layer.velocity for layer in layers if layer.is_subject)
    center, noise_sigma = np.array([WIDTH, HEIGHT]) / 2, rng.uniform(0, 4)
    frame_cache: dict[float, LabeledImage] = {}
    for time in times:
        time = (time + 2) // 4 * 4 if motion_type == "repeated" else time
        if time not in frame_cache:
            camera_matrix = make_similarity_matrix(roll * time, np.exp(zoom * time))
            jitter = rng.normal(0, 3, 2) if motion_type == "shake" else 0
            camera_offset = center + pan * time + jitter - camera_matrix @ center
            world_coordinates = cv2.transform(
                get_pixel_grid(HEIGHT, WIDTH), np.column_stack([camera_matrix, camera_offset])
            )
            rgb, mask = np.zeros((HEIGHT, WIDTH, 3), np.uint8), np.zeros((HEIGHT, WIDTH), np.uint8)
            for layer in layers:
                rgba = layer.render_rgba(time, world_coordinates)
                rgb = blend_images(rgb, rgba[..., :3], rgba[..., 3])
                mask = blend_images(mask, np.full_like(mask, 255 * layer.is_subject), rgba[..., 3])
            frame_cache = {time: LabeledImage(add_noise(rgb, rng, noise_sigma), mask)}
        yield frame_cache[time]


def _create_layers(images: Sequence[ImageSample], rng: Rng, motion_type: MotionType) -> list[Layer]:
    """Return a scene's layers, from back to front."""
    image, frame_size = read_random_image(images, rng), np.array([WIDTH, HEIGHT])
    if rng.random() < 0.5:
        image = LabeledImage(image.rgb[:, ::-1].copy(), image.mask[:, ::-1].copy())
    scale = HEIGHT / len(image.rgb) * rng.uniform(0.5 if motion_type == "moving" else 0.85, 1.25)
    scale = min(scale, MAX_LAYER_WIDTH / image.rgb.shape[1])
    center = frame_size * (0.5 + rng.normal(0, (0.08, 0.03)))
    background_rgba = np.dstack([inpaint_subject(image), np.full_like(image.mask, 255)])
    background = Layer(scale_image(background_rgba, scale), center, 1, is_tiled=True)
    subject = Layer(scale_image(convert_to_rgba(image), scale), center, 1, is_subject=motion_type != "pasted")
    layers = [background, subject]
    speed = 0.8 * 10 ** rng.random()

    def create_object_layer(size: float, max_offset: float) -> Layer:
        rgba = extract_subject(read_random_image(images, rng), size)
        return Layer(rgba, frame_size * rng.uniform(0.5 - max_offset, 0.5 + max_offset, 2), 1)

    if motion_type == "pasted":
        layers.append(subject := create_object_layer(HEIGHT * rng.uniform(0.2, 0.9), 0.25))
        subject.is_subject = True
    if motion_type in INFORMATIVE_MOTIONS:
        # Distractors are other objects or mirrored copies of the subject. Most are static, and the rest small and slow.
        for _ in range(rng.integers(4 if motion_type == "moving" else 2)):
            distractor = create_object_layer(HEIGHT * rng.uniform(0.2, 0.7), 0.45)
            if rng.random() < 0.4:
                distractor.rgba = scale_image(subject.rgba[:, ::-1], rng.uniform(0.5, 1))
            if rng.random() < 0.25:
                distractor.scale = 0.5
                distractor.randomize_motion(rng, speed / 2)
            layers.insert(1, distractor)
    if motion_type in (*INFORMATIVE_MOTIONS, "repeated"):
        subject.randomize_motion(rng, speed)
    if motion_type == "background" or (motion_type in (*INFORMATIVE_MOTIONS, "camera") and rng.random() < 0.4):
        # Part of the background moves independently, as with water, foliage or parallax.
        region = generate_smooth_noise(rng, int(rng.integers(2, 6)), HEIGHT, WIDTH)[..., None].clip(0, 1)
        translation = rng.normal(0, 1, 2)
        flow = translation + generate_smooth_noise(rng, int(rng.integers(3, 20)), HEIGHT, WIDTH, 2) * rng.random()
        strength = 1 if motion_type == "background" else 0.4
        background.deformation = (region * flow * speed * strength).astype(np.float32)
    return layers
