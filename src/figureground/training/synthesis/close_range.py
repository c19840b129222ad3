"""Scenes in which a large subject is stationary, as in front of a webcam."""

import cv2
import numpy as np

from figureground.ops.resize import resize_image
from figureground.ops.warp import get_pixel_grid
from figureground.structures import Box
from figureground.training.augmentation import Rng, generate_smooth_noise
from figureground.training.labeled_images import LabeledImage, read_random_image
from figureground.training.synthesis.layer import Layer
from figureground.training.synthesis.scenes import (
    HEIGHT,
    WIDTH,
    Scene,
    SceneSources,
    create_webcam_scene,
    extract_subject,
    inpaint_subject,
)

CLOSE_RANGE_MOTIONS = ("articulated", "webcam", "shake", "distracted")
FRAME_CENTER = np.array([WIDTH, HEIGHT]) / 2


def create_close_range_layers(sources: SceneSources, rng: Rng, motion_type: str) -> list[Layer]:
    """Return the layers of a large stationary subject, while parts of it or objects behind it move."""
    scene = None
    if sources.portraits and (motion_type == "webcam" or (motion_type != "articulated" and rng.random() < 0.4)):
        portrait = read_random_image(sources.portraits, rng)
        scene = (rng.random() < 0.7 and create_webcam_scene(portrait, sources, rng)) or _crop_scene(portrait, rng)
    scene = scene or _crop_scene(read_random_image(sources.subjects, rng), rng)
    background = Layer(cv2.cvtColor(scene.background, cv2.COLOR_RGB2RGBA), FRAME_CENTER, 1, is_tiled=True)
    layers = [background, *(Layer(rgba, FRAME_CENTER, 1, is_subject=True, is_tiled=True) for rgba in scene.subjects)]
    if motion_type == "shake":
        return layers
    speed, subject = 0.6 * 25 ** rng.random(), layers[rng.integers(1, len(layers))]
    if motion_type != "distracted" or rng.random() < 0.5:
        part_speed = speed * (0.25 if motion_type == "distracted" else 1)
        layers += _animate_parts(subject, rng, part_speed)
    if motion_type == "distracted" or (motion_type == "webcam" and rng.random() < 0.25):
        layers.insert(1, _create_distractor(sources, rng, speed))
    return layers


def _crop_scene(image: LabeledImage, rng: Rng) -> Scene:
    """Crop a frame from `image`. The crop keeps the top of the subject, and often truncates its bottom."""
    height, width = image.mask.shape
    box = Box.from_mask(image.mask > 127) or Box(0, 0, width, height)
    top = int(box.top * rng.uniform(0, 0.8))
    bottom = max(top + 2, int(box.top + box.height * rng.uniform(0.55, 1.4)), top + height // 2)
    rgb, inpainted, mask = (
        resize_image(array[top:bottom], WIDTH, HEIGHT) for array in (image.rgb, inpaint_subject(image), image.mask)
    )
    return Scene(inpainted, [np.dstack([rgb, mask])])


def _animate_parts(subject: Layer, rng: Rng, speed: float) -> list[Layer]:
    """Move one or two parts of `subject`, by a local warp or as layers of their own, which are returned."""
    points = get_pixel_grid(HEIGHT, WIDTH)
    part_layers: list[Layer] = []
    if not len(subject_points := points[::4, ::4][subject.rgba[::4, ::4, 3] > 127]):
        return part_layers
    subject.velocity = rng.normal(0, 0.03 * speed, 2) * rng.integers(2)
    for _ in range(rng.integers(1, 3)):
        seed_point = subject_points[rng.integers(len(subject_points))]
        radius = np.float32(4 * np.sqrt(len(subject_points)) * rng.uniform(0.15, 0.45))
        weight = np.exp(-(cv2.transform(np.square((points - seed_point) / radius), np.ones((1, 2))) ** 2))
        velocity = rng.normal(0, speed, 2).astype(np.float32)
        if rng.random() < 0.4:
            subject.deformation = weight[..., None] * velocity + (
                0 if subject.deformation is None else subject.deformation
            )
            continue
        # A part of one color moves against the rest, as a bare arm does in front of a shirt.
        colors = cv2.blur(subject.rgba[..., :3], (7, 7)).astype(np.int16)
        distance = np.abs(colors - colors[int(seed_point[1]), int(seed_point[0])]).mean(2)
        rgba = subject.rgba.copy()
        rgba[..., 3] *= (weight > 0.1) & (distance < rng.uniform(20, 70))
        part_layers.append(
            Layer(rgba, FRAME_CENTER, 1, is_subject=True, velocity=velocity, rotation_rate=rng.normal(0, 0.002 * speed))
        )
    return part_layers


def _create_distractor(sources: SceneSources, rng: Rng, speed: float) -> Layer:
    """Return a moving background layer: a screen that shows video, or another subject."""
    image = read_random_image(sources.subjects, rng)
    center = np.array([WIDTH * (0.5 + rng.choice([-1, 1]) * rng.uniform(0.2, 0.42)), HEIGHT * rng.uniform(0.2, 0.55)])
    if rng.random() < 0.5:
        layer = Layer(extract_subject(image, HEIGHT * rng.uniform(0.25, 0.65)), center, 1)
        layer.randomize_motion(rng, speed)
        return layer
    width = int(WIDTH * rng.uniform(0.18, 0.4))
    bezel = int(rng.integers(2, 8))
    screen = np.pad(resize_image(image.rgb, width, width * 9 // 16), [(bezel, bezel), (bezel, bezel), (0, 0)])
    layer = Layer(cv2.cvtColor(screen, cv2.COLOR_RGB2RGBA), center, 1)
    is_inside = (np.abs(get_pixel_grid(HEIGHT, WIDTH) - center) < np.array(screen.shape[1::-1]) / 2 - 10).all(
        2, keepdims=True
    )
    layer.deformation = is_inside * generate_smooth_noise(rng, 8, HEIGHT, WIDTH, 2) * np.float32(speed)
    return layer
