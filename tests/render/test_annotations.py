"""Instances in results, and the outputs for data sets."""

import json
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from fakes import FakeSegmenter, draw_scene, draw_scene_mask
from media.files import list_names, write_frames, write_video
from PIL import Image

from figureground import FiguregroundError
from figureground.ops.polygon import trace_polygon
from figureground.ops.rle import decode_rle

SPLIT_ROW = 50


class SplitSegmenter(FakeSegmenter):
    """Gives the red pixels above `SPLIT_ROW` id 1 and the others id 4. Instance 7 is always absent."""

    def segment_image(self, frame, settings):
        prediction = super().segment_image(frame, settings)
        (instance,), (alpha,) = prediction.instances, prediction.alphas
        is_upper = np.arange(len(alpha))[:, None] < SPLIT_ROW
        instances = [
            replace(instance, instance_id=id_, confidence=value) for id_, value in ((1, 0.9), (4, 0.6), (7, 0))
        ]
        return replace(prediction, instances=tuple(instances), alphas=(alpha * is_upper, alpha * ~is_upper, alpha * 0))


@pytest.fixture(autouse=True)
def use_split_segmenter(model):
    model.segmenter = SplitSegmenter()


def draw_labels(index=0):
    mask = draw_scene_mask(index)
    return mask * np.where(np.arange(len(mask))[:, None] < SPLIT_ROW, 1, 4)


def write_scenes(directory):
    return write_frames(directory, ["a.png", "b.png"], [draw_scene(0), draw_scene(1)])


def read_coco_labels(path):
    """Map each image's `file_name` to its instance ids."""
    document = json.loads(Path(path).read_text())
    images = {image["id"]: image for image in document["images"]}
    labels = {image["file_name"]: np.zeros((image["height"], image["width"]), int) for image in images.values()}
    assert len(labels) == len(document["images"])
    assert [annotation["id"] for annotation in document["annotations"]] == [*range(1, len(document["annotations"]) + 1)]
    for annotation in document["annotations"]:
        mask = decode_rle(annotation["segmentation"]["counts"], *annotation["segmentation"]["size"])
        assert annotation["bbox"] == list(cv2.boundingRect(mask.astype(np.uint8)))
        assert (annotation["area"], annotation["score"]) == (mask.sum(), {1: 0.9, 4: 0.6}[annotation["instance_id"]])
        labels[images[annotation["image_id"]]["file_name"]][mask] = annotation["instance_id"]
    return labels


def test_result_has_labels_instances_and_confidence(model):
    result = model.image(draw_scene())
    assert np.array_equal(result.labels, draw_labels())
    assert np.array_equal(result.mask, draw_scene_mask())
    assert [(instance.id, instance.box, instance.confidence) for instance in result.instances] == [
        (1, (20, 16, 40, 50), 0.9),
        (4, (20, 50, 60, 80), 0.6),
        (7, None, 0),
    ]
    assert all(np.array_equal(instance.mask, draw_labels() == instance.id) for instance in result.instances)
    assert result.confidence == 0.6


def test_jsonl_holds_all_images_with_their_instances(run_render):
    write_scenes("photos")
    run_render("image", "photos", "all.jsonl")
    records = [json.loads(line) for line in Path("all.jsonl").read_text().splitlines()]
    assert [(record["name"], record["confidence"], record["area"]) for record in records] == [
        (name, 0.6, draw_scene_mask().sum()) for name in "ab"
    ]
    assert [(entry["id"], entry["bbox"]) for entry in records[0]["instances"]] == [
        (1, [20, 16, 20, 34]),
        (4, [20, 50, 40, 30]),
        (7, None),
    ]


@pytest.mark.parametrize("kind", ["image", "video"])
def test_labels_are_indexed_pngs_with_the_davis_palette(run_render, kind):
    write_scenes("frames")
    run_render(kind, "frames", "labels", render="labels")
    with Image.open("labels/b.png") as image:
        assert image.mode == "P"
        assert image.getpalette()[:15] == [0, 0, 0, 128, 0, 0, 0, 128, 0, 128, 128, 0, 0, 0, 128]
        assert np.array_equal(image, draw_labels(1))


@pytest.mark.parametrize("kind", ["image", "video"])
def test_coco_file_holds_a_whole_run(run_render, kind):
    for directory in ("left", "right"):
        write_scenes(directory)
    run_render(kind, ["left", "right"], "all.json")
    labels = read_coco_labels("all.json")
    assert list(labels) == ["left/a.png", "left/b.png", "right/a.png", "right/b.png"]
    assert np.array_equal(labels["right/b.png"], draw_labels(1))


def test_coco_names_the_frames_of_video_files(model, video_path):
    assert model.render([video_path, write_video(Path("other.mp4"))], "all.json", end=0.05) == [Path("all.json")]
    assert list(read_coco_labels("all.json")) == [f"{stem}/0000{i}.png" for stem in ("input", "other") for i in (0, 1)]
    model.render(video_path, "one.json", end=0.05)
    assert list(read_coco_labels("one.json")) == ["00000.png", "00001.png"]


def test_coco_omits_a_video_that_fails_midway(model):
    write_frames("bad", [f"{index}.png" for index in range(8)])
    Path("bad/7.png").write_bytes(Path("bad/7.png").read_bytes()[:200])
    write_scenes("good")
    with pytest.raises(FiguregroundError, match="1 of 2 sources failed"):
        model.render(["bad", "good"], "all.json", kind="video")
    assert list(read_coco_labels("all.json")) == ["good/a.png", "good/b.png"]


def test_coco_file_is_kept_if_every_source_fails(run_render):
    for name in ("a.png", "b.png", "all.json"):
        Path(name).write_text("original")
    with pytest.raises(FiguregroundError, match="every source failed"):
        run_render("image", ["a.png", "b.png"], "all.json", overwrite=True)
    assert Path("all.json").read_text() == "original"


@pytest.mark.parametrize("kind", ["image", "video"])
def test_yolo_polygons_fill_to_the_instance_masks(run_render, kind):
    write_frames("frames", ["a.png", "empty.png"], [draw_scene(), np.zeros((128, 160, 3), np.uint8)])
    run_render(kind, "frames", "labels", format="txt")
    assert Path("labels/empty.txt").read_text() == ""
    for instance_id, line in zip((1, 4), Path("labels/a.txt").read_text().splitlines(), strict=True):
        class_id, *values = line.split()
        polygon = (np.array(values, float).reshape(-1, 2) * (160, 128)).astype(np.int32)
        assert class_id == "0"
        assert np.array_equal(cv2.fillPoly(np.zeros((128, 160), np.uint8), [polygon], 1), draw_labels() == instance_id)


def test_polygon_keeps_holes_and_separate_components():
    mask = np.zeros((60, 90), bool)
    mask[5:55, 5:55], mask[20:40, 20:40], mask[5:20, 60:80], mask[58, 2] = True, False, True, True
    filled = cv2.fillPoly(np.zeros(mask.shape, np.uint8), [trace_polygon(mask)], 1).view(bool)
    assert np.argwhere(mask & ~filled).tolist() == [[58, 2]]
    assert np.count_nonzero(filled & ~mask) == 5  # The bridge between the components.
    assert len(trace_polygon(np.ones((1, 1), bool))) == 3


@pytest.mark.parametrize(
    ("output", "options", "message"),
    [
        ("out.mp4", {"render": "labels"}, "palette PNG"),
        ("out.png", {"render": "labels"}, "give a directory"),
        ("out", {"render": "labels", "crop": True}, "does not take .*crop"),
        ("out.json", {"size": "64x64"}, "contains no image"),
        ("out.txt", {}, "give a directory"),
    ],
)
def test_invalid_annotation_output_raises(run_render, video_path, output, options, message):
    with pytest.raises(FiguregroundError, match=message):
        run_render("video", video_path, output, **options)
    assert list_names() == ["input.mp4"]


@pytest.mark.parametrize("extension", ["json", "jsonl", "txt", "png"])
def test_save_writes_the_same_annotation_as_render(model, extension):
    Image.fromarray(draw_scene()).save("photo.png")
    model.image("photo.png").save(f"saved.{extension}", render="labels")
    model.render("photo.png", f"rendered.{extension}", render="labels")
    assert Path(f"saved.{extension}").read_bytes() == Path(f"rendered.{extension}").read_bytes()
