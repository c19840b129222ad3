"""The interpolation task: a short run."""

import pytest
from PIL import Image

import figureground
from figureground.evaluation.jf import compute_jaccard
from figureground.training import loop
from figureground.training.recipe_loader import read_recipe

SETTINGS = ["held_out_clips=[]", "samples=4", "held_out_samples=2", "steps=2", "batch=2"]


def write_videos(directory, frames, masks):
    for kind, images in (("frames", frames), ("masks", masks)):
        for name in ("first", "second"):
            (directory / kind / name).mkdir(parents=True)
            for index, image in enumerate(images):
                Image.fromarray(image).save(directory / kind / name / f"{index}.png")


def test_trained_checkpoint_loads_as_a_model(tmp_path, draw_horses):
    frames, masks = zip(*(draw_horses(100 + 6 * index) for index in range(3)), strict=True)
    write_videos(tmp_path / "data", frames, masks)
    recipe = read_recipe("interpolation", [f"clips={tmp_path / 'data'}", *SETTINGS])
    model = figureground.load(loop.train(*recipe, tmp_path / "run", "cpu"), "cpu")
    assert compute_jaccard(list(model.video(frames))[1].mask, masks[1]) > 0.8


def test_videos_without_usable_keyframes_raise(tmp_path, draw_horses):
    rgb, mask = draw_horses(100)
    write_videos(tmp_path / "data", [rgb] * 2, [mask] * 2)
    with pytest.raises(figureground.FiguregroundError, match="consecutive frames with masks"):
        loop.train(*read_recipe("interpolation", [f"clips={tmp_path / 'data'}", *SETTINGS]), tmp_path / "run", "cpu")
