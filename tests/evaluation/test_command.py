import csv
import json
from dataclasses import replace

import numpy as np
import pytest
from commands import run_cli
from fakes import FakeSegmenter, draw_scene, draw_scene_mask
from PIL import Image

import figureground
from figureground import FiguregroundError
from figureground.api import Model
from figureground.cli.evaluate import evaluate
from figureground.datasets.videos import DAVIS16_VAL


def draw_bar_mask(width):
    """Return a mask whose J against draw_bar_mask(10) is `width` / 10."""
    mask = np.zeros((12, 20), bool)
    mask[2:8, :width] = True
    return mask


@pytest.fixture
def run_evaluation(tmp_path, monkeypatch):
    """Evaluate on `dataset/`, by default the predictions in `predicted/`, and return the parsed JSON report."""
    monkeypatch.chdir(tmp_path)

    def run_protocol(protocol, *methods, **options):
        if "model" not in options:
            options["predictions"] = tuple(tmp_path / method for method in methods or ["predicted"])
        (tmp_path / "report.json").unlink(missing_ok=True)
        evaluate(tmp_path / "dataset", protocol=protocol, json=tmp_path / "report.json", **options)
        return json.loads((tmp_path / "report.json").read_text())

    return run_protocol


@pytest.fixture
def video_dataset(write_image):
    for name, widths in {"a": (0, 10, 8, 5, 0), "b": (0, 2, 0)}.items():
        for index, width in enumerate(widths):
            write_image(f"dataset/masks/{name}/{index:05}.png", draw_bar_mask(10))
            write_image(f"predicted/{name}/{index:05}.png", draw_bar_mask(width))


@pytest.fixture
def image_dataset(write_image):
    for name, width in (("a", 10), ("b", 5)):
        write_image(f"dataset/GT/{name}.png", draw_bar_mask(10))
        write_image(f"predicted/{name}.png", draw_bar_mask(width))


class RecordingSegmenter(FakeSegmenter):
    """Records input frames. With `drops_masks`, static masks are empty on odd frames and motion masks on even ones."""

    def __init__(self, drops_masks=False):
        super().__init__()
        self.drops_masks, self.input_frames = drops_masks, []

    def segment_image(self, frame, settings):
        self.input_frames.append(frame)
        return super().segment_image(frame, settings)

    def segment_video(self, frames, settings, reader=None):
        predictor = "static" if settings.predictor == "static" else "motion"
        for result in super().segment_video(frames, settings):
            is_empty = self.drops_masks and result.frame.index % 2 == (predictor == "static")
            diagnostics = replace(result.diagnostics, predictor=predictor)
            yield replace(result, alphas=(result.alpha_uint8 * (not is_empty),), diagnostics=diagnostics)


@pytest.fixture
def segmenter(monkeypatch):
    fake = RecordingSegmenter()
    monkeypatch.setattr(figureground, "load", lambda name, device: Model(fake))
    return fake


@pytest.fixture
def video_dataset_with_frames(write_image):
    for index in range(5):
        write_image(f"dataset/frames/walk/f{index + 8}.png", draw_scene(index))
        write_image(f"dataset/masks/walk/f{index + 8}.png", draw_scene_mask(index))


def test_davis16_skips_end_frames_and_weights_sequences_equally(run_evaluation, video_dataset, tmp_path):
    (tmp_path / "predicted/a/00004.png").unlink()
    result = run_evaluation("davis16")
    assert result["scored"] == 4
    assert result["J_mean"] == pytest.approx((2.3 / 3 + 0.2) / 2)
    assert result["J_recall"] == pytest.approx(1 / 3)
    assert result["J_decay"] == pytest.approx((0.9 - 0.5) / 2)
    assert result["JF_mean"] == pytest.approx((result["J_mean"] + result["F_mean"]) / 2)
    assert result["methods"]["predicted"]["sequences"]["b"]["J_mean"] == pytest.approx(0.2)
    assert result["published"] == {}


def test_fbms_scores_every_mask(run_evaluation, video_dataset):
    assert run_evaluation("fbms")["J_mean"] == pytest.approx((2.3 / 5 + 0.2 / 3) / 2)


def test_davsod_skips_end_frames_and_averages_sequences(run_evaluation, video_dataset):
    result = run_evaluation("davsod")
    assert result["MAE"] == pytest.approx((7 / 3 + 8) / 2 * 6 / 240)
    assert len(result["methods"]["predicted"]["curves"]["precision"]) == 256


def test_youtube_objects_reports_class_and_video_means(run_evaluation, write_image):
    for video, width in (("cat/0001", 10), ("cat/0002", 8), ("cow/0019", 3)):
        write_image(
            f"dataset/youtube_masks/{video.replace('/', '/data/')}/shots/001/labels/00011.jpg", draw_bar_mask(10)
        )
        write_image(
            f"predicted/{video.replace('/', '_')}/frame0011.png", draw_bar_mask(width).repeat(2, 0).repeat(2, 1)
        )
    result = run_evaluation("youtube-objects")
    assert [result[key] for key in ("J_mean", "J_mean_by_class", "J_mean_by_video")] == pytest.approx([0.6, 0.6, 0.7])
    assert result["methods"]["predicted"]["classes"]["cat"]["J_mean"] == pytest.approx(0.9)


def test_max_f_uses_one_threshold_for_the_dataset(run_evaluation, write_image):
    for name, levels in (("a", (0, 100, 150, 255)), ("b", (0, 180, 220, 255))):
        write_image(f"dataset/GT/{name}.png", np.array([[False, False, True, True]]))
        write_image(f"predicted/{name}.png", np.array([levels], np.uint8))
    result = run_evaluation("saliency")
    assert [image["F_max"] for image in result["methods"]["predicted"]["images"].values()] == pytest.approx([1, 1])
    assert result["F_max"] == pytest.approx((1 + 1.3 * 0.5 / 0.8) / 2)


@pytest.mark.parametrize("protocol", ["fbms", "davsod"])
def test_evaluate_scores_0_1_and_0_255_files_identically(run_evaluation, video_dataset, tmp_path, protocol):
    expected = run_evaluation(protocol)
    for file in tmp_path.rglob("*.png"):
        Image.fromarray(np.asarray(Image.open(file)) // 255).save(file)
    assert run_evaluation(protocol) == expected


def test_evaluate_reports_missing_predictions(run_evaluation, video_dataset, image_dataset, tmp_path):
    (tmp_path / "predicted/a/00002.png").unlink()
    (tmp_path / "predicted/b.png").unlink()
    with pytest.raises(FiguregroundError, match=r"1 of the 4 .* a/00002\.png"):
        run_evaluation("davis16", only=("a,b",))
    (tmp_path / "dataset/masks").rename(tmp_path / "unused")
    with pytest.raises(FiguregroundError, match=r"1 of the 2 .* b\.png"):
        run_evaluation("saliency")
    assert not (tmp_path / "report.json").exists()


def test_evaluate_rejects_predictions_numbered_off_by_one(run_evaluation, video_dataset, tmp_path):
    (tmp_path / "predicted/a/00000.png").rename(tmp_path / "predicted/a/00005.png")
    with pytest.raises(FiguregroundError, match="numbered from 1"):
        run_evaluation("davis16")


def test_evaluate_rejects_transposed_prediction(run_evaluation, image_dataset, write_image):
    write_image("predicted/a.png", draw_bar_mask(10).T)
    with pytest.raises(FiguregroundError, match="20x12 but its prediction is 12x20"):
        run_evaluation("saliency")


def test_threshold_binarizes_saved_probability_maps(run_evaluation, write_image):
    write_image("dataset/masks/a/0.png", draw_bar_mask(10))
    write_image(
        "predicted/a/0.png", (draw_bar_mask(10) * 127 + draw_bar_mask(5) * 1 + draw_bar_mask(1) * 100).astype(np.uint8)
    )
    assert [run_evaluation("fbms", threshold=threshold)["J_mean"] for threshold in (0.4, 0.5, 0.6)] == pytest.approx(
        [1, 0.5, 0.1]
    )


def test_only_selects_sequences_outside_default_split(run_evaluation, video_dataset, tmp_path):
    (tmp_path / "dataset/val.txt").write_text("a")
    assert list(run_evaluation("fbms")["methods"]["predicted"]["sequences"]) == ["a"]
    assert list(run_evaluation("fbms", only=("b*",))["methods"]["predicted"]["sequences"]) == ["b"]
    with pytest.raises(FiguregroundError, match='"b"'):
        run_evaluation("fbms", split="val", only=("b",))


def test_published_metrics_require_complete_test_set(run_evaluation, write_image, capsys):
    for name in DAVIS16_VAL:
        for index in range(3):
            write_image(f"dataset/Annotations/480p/{name}/{index:05}.png")
    assert run_evaluation("davis16", "dataset/Annotations/480p")["published"]["MS-APS"]["J_mean"] == 0.833
    assert "MS-APS (paper)" in capsys.readouterr().out
    assert run_evaluation("davis16", "dataset/Annotations/480p", only=("dog",))["published"] == {}


def test_depth_quality_partitions_mae(run_evaluation, image_dataset, write_image, tmp_path):
    for directory, widths in (("depth", (9, 4)), ("rgb", (7, 4))):
        for name, width in zip("ab", widths, strict=True):
            write_image(f"{directory}/{name}.png", draw_bar_mask(width))
    result = run_evaluation("saliency", depth_quality=(tmp_path / "depth", tmp_path / "rgb"))
    assert [result[key] for key in ("MAE_good_depth", "MAE_poor_depth", "good_depth_share")] == [0, 30 / 240, 0.5]


def test_report_formats_include_all_methods_and_escape_names(run_evaluation, video_dataset, tmp_path, capsys):
    name = "=[red]$x^{$_1&%"
    (tmp_path / name).symlink_to(tmp_path / "dataset/masks")
    files = {"csv": "a.csv", "latex": "a.tex", "curves": "new/a.svg", "worst": "a.png"}
    result = run_evaluation("davsod", "predicted", name, **{option: tmp_path / file for option, file in files.items()})
    assert result["MAE"] == result["methods"]["predicted"]["MAE"] > result["methods"][name]["MAE"] == 0
    assert "[red]" in capsys.readouterr().out
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))
    assert [(row["method"], row["name"]) for row in rows] == [
        (method, item) for method in ("predicted", f"'{name}") for item in ("", "a", "b")
    ]
    assert float(rows[0]["MAE"]) == pytest.approx(result["MAE"], abs=1e-6)
    assert r"={[}red]\$x\textasciicircum{}\{\$\_1\&\% & 1.000 & 0.000" in (tmp_path / "a.tex").read_text()
    assert "Precision" in (tmp_path / "new/a.svg").read_text()
    assert (np.asarray(Image.open(tmp_path / "a.png"))[..., :3] == (142, 84, 116)).all(axis=2).sum() > 1000


def test_outputs_require_overwrite_and_never_replace_inputs(run_evaluation, image_dataset, tmp_path):
    (tmp_path / "a.csv").write_text("existing")
    with pytest.raises(FiguregroundError, match="overwrite"):
        run_evaluation("saliency", csv=tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text() == "existing"
    run_evaluation("saliency", csv=tmp_path / "a.csv", overwrite=True)
    assert (tmp_path / "a.csv").read_text().startswith("method,")
    (tmp_path / "dataset/GT/b.png").rename(tmp_path / "linked.png")
    (tmp_path / "dataset/GT/b.png").symlink_to(tmp_path / "linked.png")
    for file in ("dataset/GT/a.png", "dataset/GT/b.png", "predicted/a.png"):
        with pytest.raises(FiguregroundError, match="input"):
            run_evaluation("saliency", worst=tmp_path / file, overwrite=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": ()}, "either"),
        ({"model": ("base",)}, "only masks"),
        ({"threshold": float("nan")}, "between"),
        ({"predictor": "static"}, "require --model"),
        ({"compare_predictors": True}, "exactly one"),
        ({"curves": "a.png"}, "saliency or davsod"),
        ({"worst": "a.gif"}, "extension must be"),
        ({"csv": "report.json"}, "same path"),
        ({"csv": "predicted"}, "not a file"),
        ({"csv": "predicted/a/00000.png/x"}, "cannot write"),
        ({"published": "nlpr"}, "different metrics"),
        ({"split": "test"}, 'split "test"'),
    ],
)
def test_evaluate_rejects_invalid_options(run_evaluation, video_dataset, tmp_path, options, message):
    options = {key: tmp_path / value if key in ("curves", "worst", "csv") else value for key, value in options.items()}
    with pytest.raises(FiguregroundError, match=message):
        run_evaluation("davis16", **options)


def test_model_receives_unlabeled_frames(run_evaluation, video_dataset_with_frames, segmenter, tmp_path):
    for number in (8, 10, 11):
        (tmp_path / f"dataset/masks/walk/f{number}.png").unlink()
    result = run_evaluation("fbms", model=("base",), threshold=0.3)
    assert (result["J_mean"], result["F_mean"], result["scored"], result["motion_share"]) == (1, 1, 2, 1)
    assert [(frame.rgb == draw_scene(index)).all() for index, frame in enumerate(segmenter.input_frames)] == [True] * 5
    assert segmenter.settings.threshold == 0.3


def test_saved_predictions_reproduce_model_scores(run_evaluation, video_dataset_with_frames, segmenter, tmp_path):
    segmenter.drops_masks = True
    model_report = run_evaluation("davis16", model=("base",), save_predictions=tmp_path / "predicted")
    assert run_evaluation("davis16")["J_mean"] == model_report["J_mean"] == pytest.approx(2 / 3)
    with pytest.raises(FiguregroundError, match="overwrite"):
        run_evaluation("davis16", model=("base",), save_predictions=tmp_path / "predicted")
    with pytest.raises(FiguregroundError, match="set's own"):
        run_evaluation("davis16", model=("base",), save_predictions=tmp_path / "dataset/masks", overwrite=True)


def test_compare_predictors_reports_oracle(run_evaluation, video_dataset_with_frames, segmenter):
    segmenter.drops_masks = True
    result = run_evaluation("fbms", model=("base",), compare_predictors=True)
    assert result["predictors"] == pytest.approx({"selected": 0.4, "static": 0.6, "motion": 0.4, "oracle": 1})
    assert result["J_mean"] == pytest.approx(0.4)
    assert result["methods"]["oracle"]["motion_share"] == pytest.approx(0.4)


def test_model_receives_depth_maps_with_mask_override(run_evaluation, write_image, segmenter, tmp_path, capsys):
    for index in range(3):
        write_image(f"dataset/RGB/{index}.png", draw_scene(index))
        write_image(f"dataset/depth/{index}.png", draw_scene(index)[..., 1])
    for index in (1, 2):
        write_image(f"small/{index}.png", draw_scene_mask(index)[::2, ::2])
    options = {"model": ("base",), "masks": tmp_path / "small"}
    assert run_evaluation("saliency", depth_near="dark", **options)["MAE"] < 0.01
    assert "no mask: 1." in capsys.readouterr().out
    (tmp_path / "dataset/depth/2.png").unlink()
    with pytest.raises(FiguregroundError, match="no depth maps for 2"):
        run_evaluation("saliency", **options)
    run_evaluation("saliency", no_depth=True, **options)
    assert [frame.depth and frame.depth.near for frame in segmenter.input_frames] == ["dark", "dark", None, None]


def test_failed_evaluation_saves_no_predictions(
    run_evaluation, video_dataset_with_frames, segmenter, write_image, tmp_path
):
    write_image("dataset/masks/zoo/0.png")
    write_image("dataset/frames/zoo/0.png").write_text("not an image")
    with pytest.raises(FiguregroundError, match="zoo"):
        run_evaluation("fbms", model=("base",), save_predictions=tmp_path / "predicted")
    assert not list(tmp_path.glob("predicted/**/*.png"))


def test_cli_evaluates_several_prediction_directories(video_dataset, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    command = "evaluate dataset --protocol davis16 --predictions predicted dataset/masks --sequences b"
    assert run_cli(*command.split(), "--json", "a.json") == 0
    methods = json.loads((tmp_path / "a.json").read_text())["methods"]
    assert {name: method["J_mean"] for name, method in methods.items()} == pytest.approx({"predicted": 0.2, "masks": 1})
    assert "0.200" in capsys.readouterr().out
