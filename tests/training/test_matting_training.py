"""The matting task: its scenes, and a short run."""

import numpy as np
import pytest
from PIL import Image

import figureground
from figureground.training import loop
from figureground.training.labeled_images import LabeledImage
from figureground.training.matting import scenes
from figureground.training.recipe_loader import read_recipe
from figureground.training.synthesis.scenes import SceneSources


@pytest.mark.parametrize("create_scene", [scenes.create_hair_scene, scenes.create_fur_scene])
def test_strands_add_fractional_alpha_outside_the_silhouette(write_sample, portrait_mask, create_scene):
    sample = write_sample(portrait_mask)
    scene = create_scene(LabeledImage.from_sample(sample), SceneSources([sample]), np.random.default_rng(0))
    silhouette = np.asarray(Image.fromarray(portrait_mask).resize(scene.mask.shape[::-1]))
    assert np.count_nonzero((scene.mask > 10) & (scene.mask < 245) & ~silhouette) > 3000
    assert scene.mask[silhouette].mean() > 240


def test_degenerate_masks_give_scenes(degenerate_samples):
    sources, rng = SceneSources(degenerate_samples), np.random.default_rng(0)
    for sample in degenerate_samples:
        scene = scenes.create_hair_scene(LabeledImage.from_sample(sample), sources, rng)
        assert scene.rgb.shape == (*scene.mask.shape, 3)


def test_trained_checkpoint_loads_as_a_model(tmp_path, write_sample, portrait_mask, draw_horses, monkeypatch):
    monkeypatch.setenv("FIGUREGROUND_CACHE", str(tmp_path / "cache"))
    sample, directory = write_sample(portrait_mask), tmp_path / "data"
    layers = {"image": Image.open(sample.image), "matte": Image.open(sample.mask), "mask": Image.open(sample.mask)}
    layers["trimap"] = Image.fromarray(2 - portrait_mask.astype(np.uint8))
    for name, layer in layers.items():
        root = tmp_path / "stills" if name == "mask" else directory
        for subdirectory, image in ((name, layer), ("image", layers["image"])):
            (root / subdirectory).mkdir(parents=True, exist_ok=True)
            for index in range(4):
                image.save(root / subdirectory / f"{index}.png")
    settings = [f"{key}={directory}" for key in ("portraits", "pets", "mattes")]
    settings += [f"stills={tmp_path / 'stills'}", f"backgrounds={directory / 'image'}", 'coarse_models=["fast"]']
    recipe = read_recipe("matting", [*settings, "scenes=6", "held_out_scenes=2", "steps=2", "batch=2"])
    rgb, mask = draw_horses(150)
    result = figureground.load(loop.train(*recipe, tmp_path / "run", "cpu"), "cpu").image(rgb)
    assert (result.mask & mask).sum() > 0.8 * (result.mask | mask).sum()
