"""The protocols davis17 and matting."""

import json

import numpy as np
import pytest
from fakes import FakeSegmenter, draw_scene, draw_scene_mask
from scipy import ndimage

import figureground
from figureground import FiguregroundError
from figureground.api import Model
from figureground.cli.evaluate import evaluate
from figureground.evaluation import matting
from figureground.evaluation.matting import compute_matting_metrics
from figureground.media.labels import encode_label_image, read_label_image


def write_labels(path, *widths):
    """Write one bar per instance id. A bar's J against one of width 10 is its width / 10."""
    labels = np.zeros((30, 20), np.uint8)
    for index, width in enumerate(widths):
        labels[10 * index : 10 * index + 5, :width] = index + 1
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode_label_image(labels))


def run_evaluation(root, protocol, **options):
    evaluate(root / "dataset", protocol=protocol, json=root / "report.json", overwrite=True, **options)
    return json.loads((root / "report.json").read_text())


@pytest.fixture
def segmenter(monkeypatch):
    fake = FakeSegmenter()
    monkeypatch.setattr(figureground, "load", lambda name, device: Model(fake))
    return fake


def test_davis17_weights_objects_equally_and_uses_split_of_2017(tmp_path):
    for name, rows in {"a": [(0, 0), (10, 4), (8, 0), (0, 0)], "b": [(0,), (3,), (0,)]}.items():
        for index, widths in enumerate(rows):
            write_labels(tmp_path / f"dataset/Annotations/480p/{name}/{index:05}.png", *[10] * len(widths))
            write_labels(tmp_path / f"predicted/{name}/{index:05}.png", *widths)
    for year, names in (("2016", "b"), ("2017", "a\nb")):
        (tmp_path / "dataset/ImageSets" / year).mkdir(parents=True)
        (tmp_path / "dataset/ImageSets" / year / "val.txt").write_text(names)
    result = run_evaluation(tmp_path, "davis17", predictions=(tmp_path / "predicted",), worst=tmp_path / "worst.png")
    by_object = {name: row["J_mean"] for name, row in result["methods"]["predicted"]["sequences"].items()}
    assert by_object == pytest.approx({"a_1": 0.9, "a_2": 0.2, "b_1": 0.3})
    assert (result["J_mean"], result["scored"]) == (pytest.approx(1.4 / 3), 3)


def test_davis17_prompts_with_first_mask_and_saves_label_images(tmp_path, write_image, segmenter):
    for index in range(4):
        write_image(f"dataset/frames/walk/{index}.png", draw_scene(index))
        write_image(f"dataset/masks/walk/{index}.png", draw_scene_mask(index))
    assert run_evaluation(tmp_path, "davis17", model=("base",), save_predictions=tmp_path / "saved")["JF_mean"] == 1
    (prompt,) = segmenter.settings.prompts
    assert np.array_equal(prompt.mask, draw_scene_mask(0))
    assert np.array_equal(read_label_image(tmp_path / "saved/walk/2.png"), draw_scene_mask(2))


def test_davis17_rejects_empty_first_mask(tmp_path):
    for index in range(3):
        write_labels(tmp_path / f"dataset/masks/a/{index}.png", index)
    with pytest.raises(FiguregroundError, match="first mask of a"):
        run_evaluation(tmp_path, "davis17", predictions=(tmp_path / "dataset/masks",))


def test_matting_metrics_of_known_error():
    target = np.zeros((40, 100), np.uint8)
    target[:, :30], target[:, 30] = 255, 102
    alpha = target.copy()
    alpha[:, 35], alpha[10:20, 80:90] = 51, 255
    metrics = compute_matting_metrics(alpha, target)
    assert metrics["SAD"] == pytest.approx(0.108)
    assert metrics["MAD"] == pytest.approx(108 / 4000)
    assert metrics["MSE"] == pytest.approx(101.6 / 4000)
    assert metrics["MAD_edge"] == pytest.approx(0.2 / 21)
    assert metrics["connectivity"] == pytest.approx(0.108)
    assert set(compute_matting_metrics(target, target).values()) == {0}


def test_gradient_error_matches_two_dimensional_convolution():
    alpha, target = np.random.default_rng(0).integers(0, 256, (2, 20, 30), np.uint8)
    y, x = np.mgrid[-4:5, -4:5]
    kernel = x * np.exp(-(x**2 + y**2) / (2 * 1.4**2))
    kernel /= np.linalg.norm(kernel)
    first, second = (
        np.hypot(*(ndimage.convolve(matte / 255, weights, mode="nearest") for weights in (kernel, kernel.T)))
        for matte in (alpha, target)
    )
    expected = np.square(first - second).sum() / 1000
    assert compute_matting_metrics(alpha, target)["gradient"] == pytest.approx(expected, rel=1e-4)


def test_matting_scales_large_images_and_omits_undefined_edge_error(tmp_path, write_image, segmenter, monkeypatch):
    monkeypatch.setattr(matting, "MAX_IMAGE_SIZE", 80)
    write_image("dataset/image/a.png", draw_scene())
    write_image("dataset/matte/a.png", draw_scene_mask())
    options = {"save_predictions": tmp_path / "saved", "worst": tmp_path / "worst.png"}
    result = run_evaluation(tmp_path, "matting", model=("base",), **options)
    assert result["MAD"] == 0
    assert "MAD_edge" not in result
    assert read_label_image(tmp_path / "saved/a.png").shape == (64, 80)
