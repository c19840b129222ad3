import base64
import json
import re
import subprocess
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest
from fakes import FakeSegmenter, draw_scene, draw_scene_mask
from media.files import compute_iou, draw_scenes, read_pixels, write_video
from PIL import Image
from web.live_server import decode_image, encode_png, wait_for_job, wait_until

from figureground.api import Model
from figureground.web import previews

IMAGE_UPLOAD = ("cat.png", encode_png(draw_scene()))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"render": "mask"},
        {"render": "labels"},
        {"background": "blur", "crop": True},
        {"background": "#123456", "crop": True, "size": "90x60", "margin": "8%", "shadow": True},
    ],
)
def test_image_response_matches_python_api(server, list_stored_files, options):
    Path("cat.png").write_bytes(IMAGE_UPLOAD[1])
    Model(FakeSegmenter()).render("cat.png", "expected.png", **options)
    response = server.post("/api/image", files={"file": IMAGE_UPLOAD}, data=options)
    assert response.content == Path("expected.png").read_bytes()
    assert response.headers["content-type"] == "image/png"
    assert not list_stored_files()


def test_image_request_applies_depth_background_model_and_settings(server):
    files = {
        "file": IMAGE_UPLOAD,
        "depth": ("cat.png", encode_png(np.full((128, 160), 900, np.uint16))),
        "backdrop": ("cat.png", encode_png(np.full((4, 4, 3), (1, 2, 3), np.uint8))),
    }
    response = server.post("/api/image", files=files, data={"model": "fast", "threshold": 0.3, "depth_near": "dark"})
    assert tuple(decode_image(response.content)[0, 0]) == (1, 2, 3)
    fast = server.segmenters["fast"]
    assert (fast.last_frame.depth.values[0, 0], fast.last_frame.depth.near, fast.settings.threshold) == (
        900,
        "dark",
        0.3,
    )
    assert server.segmenters["base"].frame_count == 0


def test_video_job_matches_python_api_and_can_be_deleted(server, list_stored_files, video_upload):
    response = server.post(
        "/api/jobs", files={"file": video_upload}, data={"render": "mask", "format": "mp4", "start": 0.08}
    )
    job, job_url = wait_for_job(server, response), response.headers["location"]
    assert (job["state"], job["kind"], job["done"], job["download"]) == ("done", "video", 10, "walk-mask.mp4")
    Model(FakeSegmenter()).render("walk.mp4", "expected.mp4", render="mask", start=0.08)
    assert server.get(f"{job_url}/result").content == Path("expected.mp4").read_bytes()
    assert server.get(f"{job_url}/timeline").json()[0] == {
        "index": 2,
        "time": 0.08,
        "score": 0.75,
        "predictor": "motion",
        "confidence": 1,
        "instances": [{"instance_id": 1, "box": [28, 16, 68, 80], "confidence": 1}],
    }
    assert [path.name for path in list_stored_files()] == ["result.mp4"]
    assert server.delete(job_url).status_code == 204
    assert (server.get(job_url).status_code, list_stored_files()) == (404, [])


def test_previews_are_bounded_and_evenly_spaced(server, list_stored_files, video_upload, monkeypatch):
    monkeypatch.setattr(previews, "MAX_PREVIEW_COUNT", 4)
    response = server.post("/api/jobs", files={"file": video_upload}, data={"previews": True})
    assert wait_for_job(server, response)["previews"] == [0, 4, 8]
    assert len(list_stored_files()) == 4
    preview = server.get(f"{response.headers['location']}/previews/8").json()
    assert all(preview.values())
    assert preview["middle"] == pytest.approx(72 / 160, abs=0.01)
    assert compute_iou(decode_image(base64.b64decode(preview["after"].split(",")[1]))[..., 3], draw_scene_mask(8)) > 0.9
    assert server.get(f"{response.headers['location']}/previews/2").status_code == 404


def test_upload_without_extension_is_identified_by_content(server, video_upload):
    for content, download in ((IMAGE_UPLOAD[1], "blob-cutout.webp"), (video_upload[1], "blob-cutout.gif")):
        response = server.post(
            "/api/jobs", files={"file": ("blob", content)}, data={"format": "gif", "photo_format": "webp"}
        )
        job = wait_for_job(server, response)
        assert (job["state"], job["download"]) == ("done", download)


def test_delete_cancels_job_and_deletes_its_files(server, list_stored_files, video_upload):
    base = server.segmenters["base"]
    base.unblocked.clear()
    running_url, queued_url = (
        server.post("/api/jobs", files={"file": video_upload}).headers["location"] for _ in range(2)
    )
    assert base.called.wait(60)
    assert [server.get(job_url).json()["state"] for job_url in (running_url, queued_url)] == ["running", "queued"]
    assert server.get(f"{running_url}/result").status_code == 409
    # An image request bypasses the job queue.
    assert server.post("/api/image", files={"file": IMAGE_UPLOAD}, data={"model": "fast"}).status_code == 200
    assert [server.delete(job_url).status_code for job_url in (queued_url, running_url)] == [204, 204]
    base.unblocked.set()
    wait_until(lambda: not list_stored_files())
    assert base.frame_count == 1


@pytest.mark.parametrize(
    ("files", "fields", "expected_message"),
    [
        ({"file": ("my cat.jpg", b"not an image")}, {}, "my cat.jpg is corrupt"),
        ({"file": ("cat.jpg", b"")}, {}, "cat.jpg is empty"),
        ({"file": IMAGE_UPLOAD, "depth": ("d.png", encode_png(np.ones((9, 90), np.uint8)))}, {}, "d.png is 90x9"),
        ({"file": IMAGE_UPLOAD}, {"threshold": "2"}, "threshold must be between"),
        ({"file": IMAGE_UPLOAD}, {"prompts": "local.png"}, "prompts is not valid JSON"),
        ({"file": IMAGE_UPLOAD}, {"prompts": '[{"mask": "local.png"}]'}, "and not a path"),
        ({"file": IMAGE_UPLOAD}, {"prompts": '[{"points": [[999, 1]]}]'}, "point 999,1 is outside"),
        ({"file": IMAGE_UPLOAD}, {"size": "big"}, "size must be"),
        ({"file": IMAGE_UPLOAD}, {"shadow": "true", "render": "mask"}, "shadow requires render="),
        ({"file": IMAGE_UPLOAD}, {"render": "all"}, "render: "),
        ({"file": IMAGE_UPLOAD}, {"treshold": "0.2"}, "treshold: "),
        ({"file": IMAGE_UPLOAD}, {"format": "mov"}, "an image cannot be written as .mov"),
        ({"file": IMAGE_UPLOAD}, {"format": "png/../x"}, "format: "),
        ({"file": IMAGE_UPLOAD}, {"background": "local.png"}, "must be a color or blur"),
        ({"file": IMAGE_UPLOAD}, {"model": "local.png"}, "model must be one of base, fast"),
        ({"file": IMAGE_UPLOAD}, {"depth": "local.png"}, "depth: "),
        ({"depth": IMAGE_UPLOAD}, {"file": "local.png"}, "file: "),
    ],
)
def test_invalid_input_returns_422_without_server_paths(
    server, list_stored_files, tmp_path, files, fields, expected_message
):
    Path("local.png").write_bytes(IMAGE_UPLOAD[1])
    response = server.post("/api/image", files=files, data=fields)
    assert response.status_code == 422
    assert expected_message in response.json()["detail"]
    assert str(tmp_path) not in response.text
    assert not list_stored_files()


def test_failed_job_reports_error_and_next_job_runs(server, video_upload, monkeypatch):
    rejected = server.post("/api/jobs", files={"file": ("a.mp4", b"junk" * 99)})
    assert (rejected.status_code, rejected.json()["detail"][:16]) == (422, "a.mp4 is corrupt")
    failed = wait_for_job(
        server, server.post("/api/jobs", files={"file": video_upload}, data={"box": "900,900,950,950"})
    )
    assert (failed["state"], failed["error"][:7]) == ("failed", "box 900")
    with monkeypatch.context() as patch:
        patch.setattr(FakeSegmenter, "segment_image", lambda *_: 1 / 0)
        assert (
            "see the server log"
            in wait_for_job(server, server.post("/api/jobs", files={"file": video_upload}))["error"]
        )
    assert wait_for_job(server, server.post("/api/jobs", files={"file": video_upload}))["state"] == "done"


@pytest.mark.parametrize(
    ("name", "stem"),
    [("../../up.png", "up"), ("a b;c=<i>.PNG", "a b;c=<i>"), ("猫" * 150 + ".png", "猫" * 150), ("..", "..")],
)
def test_upload_file_name_is_sanitized_and_quoted(server, name, stem):
    response = server.post("/api/image", files={"file": (name, IMAGE_UPLOAD[1])})
    quoted = re.fullmatch(
        r"attachment; filename=\"([\w%.-]+)\"; filename\*=utf-8''\1", response.headers["content-disposition"]
    )
    assert unquote(quoted[1]) == f"{stem}-cutout.png"
    assert not list(Path().rglob("up*"))


def test_documented_examples_run_and_route_table_is_complete(server):
    manual = (Path(__file__).parents[2] / "docs/serving.md").read_text()
    manual = manual.replace("http://127.0.0.1:8000", str(server.base_url))
    Image.fromarray(draw_scene()).save("cat.jpg", quality=95)
    Image.fromarray(np.full((128, 160), 900, np.uint16)).save("depth.png")
    Path("prompts.json").write_text('[{"instance_id": 3, "points": [[30, 30]]}]', "utf-8-sig")
    write_video(Path("clip.mp4"), draw_scenes(3))
    for line in re.findall(r"^curl .*", manual, re.M):
        subprocess.run([*line.split(), "--silent", "--noproxy", "*"], check=True)
    exec(re.search(r"```python\n(.*?)```", manual, re.S)[1], {})
    assert compute_iou(read_pixels("cat.png")[..., 3], read_pixels("mask.png")) == 1
    assert read_pixels("portrait.jpg").shape == (128, 160, 3)
    assert Path("cutout.mov").read_bytes()[4:10] == b"ftypqt"
    assert read_pixels("product.png").shape == (1600, 1600, 4)
    assert [entry["instance_id"] for entry in json.loads(Path("coco.json").read_text())["annotations"]] == [3]
    assert server.segmenters["base"].frame_count == 5 + 3

    paths = server.get("/openapi.json").json()["paths"]
    operations = {f"{method.upper()} {path}" for path in paths for method in paths[path]}
    assert operations == set(re.findall(r"^\| `([A-Z]+ /\S+)`", manual, re.M))
