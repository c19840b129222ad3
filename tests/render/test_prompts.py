"""The prompt options, and the JSON form of prompts."""

import json
from pathlib import Path

import numpy as np
import pytest
from fakes import draw_scene, draw_scene_mask
from media.files import list_names
from PIL import Image

import figureground
from figureground import FiguregroundError, Prompt
from figureground.media.labels import encode_label_image, read_label_image
from figureground.ops.rle import decode_rle, encode_rle
from figureground.render.prompts import load_prompts, parse_prompts
from figureground.segment.options import Options

MASK = draw_scene_mask()


def draw_labels():
    labels = np.zeros(MASK.shape, np.uint8)
    labels[:10, :10], labels[20:30, 20:40] = 1, 3
    return labels


def write_prompts(entries, name="prompts.json"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(json.dumps(entries))
    return name


def test_repeated_flags_become_prompts(run_command, model, video_path):
    flags = "--box 1,2,30,40 --box 50,2,90,40 --box 2,2,31,40@0.2 --point 2:60,20 --point 5,6@0.4s --negative-point 7,8"
    assert run_command("video", *flags.split(), video_path, "-o", "out.jsonl")[0] == 0
    assert model.segmenter.settings.prompts == (
        Prompt(1, box=(1, 2, 30, 40)),
        Prompt(2, box=(50, 2, 90, 40)),
        Prompt(1, box=(2, 2, 31, 40), time=0.2),
        Prompt(2, points=[(60, 20)]),
        Prompt(1, points=[(5, 6)], time=0.4),
        Prompt(1, negative_points=[(7, 8)]),
    )


def test_box_without_id_skips_explicit_ids_and_defaults_to_start_time():
    prompts = load_prompts(Options(box=["1,1,5,5", "1:2,2,6,6"], start=2))
    assert [(prompt.instance_id, prompt.time) for prompt in prompts] == [(2, 2), (1, 2)]


@pytest.mark.parametrize(
    "box", ["1,2,3,4", " 1, 2, 3, 4 ", (1, 2, 3, 4), ["1", "2", "3", "4"], np.arange(1, 5), [(1, 2, 3, 4)]]
)
def test_box_accepts_strings_and_sequences(box):
    assert load_prompts(Options(box=box)) == (Prompt(box=(1, 2, 3, 4)),)


def test_prompts_keyword_accepts_objects_dictionaries_and_generators(model, video_path):
    expected = (Prompt(2, points=[(30, 40)]),)
    for create_prompts in (
        lambda: expected[0],
        lambda: iter(expected),
        lambda: [{"instance_id": 2, "points": [[30, 40]]}],
    ):
        model.image(draw_scene(), prompts=create_prompts())
        assert model.segmenter.settings.prompts == expected
        model.segmenter.settings = None
        list(model.video(video_path, prompts=create_prompts()))
        assert model.segmenter.settings.prompts == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_prompts_file_is_read_in_any_json_encoding(run_render, model, video_path, encoding):
    Path("prompts.json").write_text('[{"frame_index": 3.0, "box": [1, 2, 30, 40], "time": null}]', encoding)
    run_render("video", video_path, "out.jsonl", prompts="prompts.json")
    assert model.segmenter.settings.prompts == (Prompt(frame_index=3, box=(1, 2, 30, 40)),)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is not valid JSON"),
        ('[{"box": [1, 2, 3, 4]},\n]', "is not valid JSON.*line"),
        ("[" * 100_000, "is not valid JSON"),
        ("[]", "contains no prompt"),
        ("[[1, 2]]", "entry 1: expected a prompt"),
        ('[{"box": [1, 2, 3, 4]}, {"point": [1, 2]}]', "entry 2: unknown key 'point': expected points"),
        ('{"box": [1, 2, 3, 4], "box": [5, 6, 7, 8]}', "'box' is repeated"),
        ('{"points": [[NaN, 2]]}', "points must be"),
        ('{"instance_id": 2}', "no box, point or mask"),
        ('{"negative_points": [[1, 2]]}', "only negative points"),
        ('{"points": [[500, 2]]}', "point 500,2 is outside the 160x128 image"),
        ('{"mask": {"size": [128, 160], "counts": [20480]}}', "mask is empty"),
        ('{"mask": {"size": [128, 160], "counts": [5, 5]}}', "add up to the 20480 pixels"),
        ('{"mask": {"size": [128, 160], "counts": "~"}}', "compressed encoding"),
        ('{"mask": {"size": [100000, 100000], "counts": [0, 10000000000]}}', "above the limit"),
        ('{"mask": {"size": [2, 2], "counts": [0, 4]}}', "2x2 prompt mask does not match"),
        ('{"mask": {"counts": "1"}}', "mask must be"),
        ('{"mask": "missing.png"}', "missing.png"),
    ],
    ids=lambda value: value[:30],
)
def test_invalid_prompts_file_raises_before_segmenting(run_render, model, video_path, text, message):
    Path("prompts.json").write_text(text)
    with pytest.raises(FiguregroundError, match=message):
        run_render("video", video_path, "out.jsonl", prompts="prompts.json")
    assert model.segmenter.settings is None
    assert list_names() == ["input.mp4", "prompts.json"]


def test_malformed_prompts_file_raises_before_loading_the_model(run_command, video_path, monkeypatch):
    monkeypatch.setattr(figureground, "load", lambda *_: pytest.fail("the model was loaded"))
    Path("prompts.json").write_text("{")
    assert run_command("video", video_path, "-o", "out.mp4", "--prompts", "prompts.json")[0] == 1


@pytest.mark.parametrize("options", [{"point": "30,40@1"}, {"prompts": [Prompt(frame_index=2, points=[(30, 40)])]}])
def test_image_rejects_prompt_on_a_later_frame(model, options):
    with pytest.raises(FiguregroundError, match="is read as an image"):
        model.image(draw_scene(), **options)


@pytest.mark.parametrize("time", [0, 0.1])
def test_prompt_before_start_raises(run_render, video_path, time):
    with pytest.raises(FiguregroundError, match=f"prompt at {time} s is outside the clip"):
        run_render("video", video_path, "out.jsonl", point=f"30,40@{time}", start=0.2)


def test_box_applies_to_images_beside_a_trimmed_video(model, video_path):
    Image.fromarray(draw_scene()).save("photo.png")
    assert len(model.render(["photo.png", video_path], "out", box="1,2,30,40", start=0.2)) == 2


def test_prompts_file_and_its_masks_are_never_overwritten(run_render):
    Image.fromarray(draw_scene()).save("photo.png")
    Image.fromarray(MASK).save("mask.png")
    write_prompts({"mask": "mask.png"})
    for output in ("prompts.json", "mask.png"):
        with pytest.raises(FiguregroundError, match="is an input"):
            run_render("image", "photo.png", output, prompts="prompts.json", overwrite=True)


def test_untrusted_prompts_take_rle_and_refuse_paths():
    Image.fromarray(MASK).save("mask.png")
    assert np.array_equal(parse_prompts(json.dumps([{"mask": encode_rle(MASK)}]))[0].mask, MASK)
    with pytest.raises(FiguregroundError, match="not a path"):
        parse_prompts('[{"mask": "mask.png"}]')


def test_label_image_gives_a_prompt_per_instance():
    labels = draw_labels()
    name = write_prompts([{"mask": "first.png"}, {"mask": "first.png", "instance_id": 3, "time": 1}], "data/p.json")
    Path("data/first.png").write_bytes(encode_label_image(np.where(np.indices(labels.shape)[0] > 99, 255, labels)))
    prompts = load_prompts(Options(prompts=name))
    assert [prompt.instance_id for prompt in prompts] == [1, 3, 3]
    assert all(np.array_equal(prompt.mask, labels == prompt.instance_id) for prompt in prompts)
    with pytest.raises(FiguregroundError, match=r"instances \[1, 3\], and not instance_id 2"):
        load_prompts(Options(prompts=[{"mask": "data/first.png", "instance_id": 2}]))


def create_inverted_palette_mask():
    image = Image.fromarray((~MASK).view(np.uint8))
    image.putpalette([255, 255, 255, 0, 0, 0])
    return image


@pytest.mark.parametrize(
    "image",
    [
        Image.fromarray(MASK),
        Image.fromarray(MASK.view(np.uint8)),
        Image.fromarray(MASK * np.uint8(255)),
        Image.fromarray(MASK * np.uint16(65535)),
        Image.fromarray(MASK * np.uint8(255)).convert("RGB"),
        Image.fromarray(MASK.view(np.uint8)).convert("RGB"),
        Image.fromarray(np.dstack([draw_scene() // 4, MASK * np.uint8(255)])),
        create_inverted_palette_mask(),
    ],
    ids=lambda image: image.mode,
)
def test_mask_encodings_give_the_same_labels(image):
    image.save("mask.png")
    assert np.array_equal(read_label_image(Path("mask.png")), MASK)


def test_decode_rle_inverts_encode_rle():
    generator = np.random.default_rng(0)
    for _ in range(50):
        height, width = generator.integers(1, 60, 2).tolist()
        mask = generator.random((height, width)) < generator.random() ** 3
        assert np.array_equal(decode_rle(encode_rle(mask)["counts"], height, width), mask)
