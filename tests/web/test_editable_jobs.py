import base64
import io
import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
from fakes import FakeSegmenter, draw_scene, draw_scene_mask
from media.files import compute_iou
from web.live_server import (
    WHITE_BOX,
    WHITE_POINT,
    YELLOW_BOX,
    YELLOW_POINT,
    decode_image,
    draw_scene_with_squares,
    encode_png,
    read_zip,
    submit_editable_job,
    update_job,
    wait_for_job,
    wait_for_status,
    wait_until,
)

from figureground.api import Model
from figureground.segment.refiners.crop import CropRefiner
from figureground.structures import Box, Frame, Prompt
from figureground.web import previews

IMAGE_UPLOAD = ("cat.png", encode_png(draw_scene_with_squares()))
TWO_PROMPTS = [{"instance_id": 1, "points": [YELLOW_POINT]}, {"instance_id": 2, "points": [WHITE_POINT]}]


def decode_data_url(url):
    return decode_image(base64.b64decode(url.split(",")[1]))


def create_tar(files, mode="w"):
    with tarfile.open(fileobj=(content := io.BytesIO()), mode=mode) as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return content.getvalue()


def test_output_change_and_shorter_trim_reuse_masks(server, list_stored_files, video_upload):
    job_url, base = submit_editable_job(server, video_upload), server.segmenters["base"]
    options = {"background": "white", "crop": True, "size": "64x64", "start": 0.08, "end": 0.3}
    status = update_job(server, job_url, format="mp4", **options)
    assert (status["revision"], status["download"], status["done"], base.frame_count) == (2, "walk-cutout.mp4", 6, 12)
    Model(FakeSegmenter()).render("walk.mp4", "expected.mp4", **options)
    assert server.get(f"{job_url}/result").content == Path("expected.mp4").read_bytes()
    assert len(list_stored_files()) == 3  # The source, the masks and one result.

    settings = update_job(server, job_url, background="", start="", threshold=0.3)["settings"]
    assert (settings["background"], settings["start"], settings["size"], base.frame_count) == (None, 0, "64x64", 20)
    update_job(server, job_url, end="")
    assert (base.frame_count, len(list_stored_files())) == (32, 3)


def test_output_change_does_not_restart_running_segmentation(server, video_upload):
    base = server.segmenters["base"]
    base.unblocked.clear()
    job_url = server.post("/api/jobs", files={"file": video_upload}, data={"editable": True}).headers["location"]
    assert base.called.wait(60)
    assert server.patch(job_url, data={"format": "gif"}).json()["state"] == "running"
    submit_editable_job(server, IMAGE_UPLOAD, model="fast")  # An image does not wait for the video.
    base.unblocked.set()
    wait_for_status(server, job_url)
    assert (server.get(f"{job_url}/result").content[:3], base.frame_count) == (b"GIF", 12)


def test_stopped_job_keeps_earlier_masks(server, video_upload):
    job_url, base = submit_editable_job(server, video_upload), server.segmenters["base"]
    base.unblocked.clear()
    base.called.clear()
    server.patch(job_url, data={"threshold": 0.2})
    assert base.called.wait(60)
    assert server.post(f"{job_url}/stop").json()["state"] == "stopped"
    assert server.get(f"{job_url}/result").status_code == 409
    assert update_job(server, job_url, threshold="")["state"] == "done"
    assert base.frame_count == 12


def test_invalid_change_keeps_job_and_stores_nothing(server, list_stored_files):
    job_url = submit_editable_job(server, IMAGE_UPLOAD)
    status, stored_files = server.get(job_url).json(), list_stored_files()
    response = server.patch(job_url, files={"backdrop": ("sky.png", b"junk")})
    assert (response.status_code, response.json()["detail"][:7]) == (422, "sky.png")
    assert (server.get(job_url).json(), list_stored_files()) == (status, stored_files)
    plain_url = server.post("/api/jobs", files={"file": IMAGE_UPLOAD}).headers["location"]
    assert server.patch(plain_url, data={"crop": True}).status_code == 409


def test_depth_and_backdrop_can_be_added_shared_and_removed(server, list_stored_files):
    first_url, second_url = (submit_editable_job(server, IMAGE_UPLOAD) for _ in range(2))
    files = {
        "depth": ("d.png", encode_png(np.full((128, 160), 900, np.uint16))),
        "backdrop": ("sky.png", encode_png(np.full((4, 4, 3), (1, 2, 3), np.uint8))),
    }
    status = update_job(server, first_url, files)
    assert (status["depth"]["name"], server.segmenters["base"].last_frame.depth.values[0, 0]) == ("d.png", 900)
    update_job(server, second_url, backdrop_id=status["backdrop"]["id"])
    status = update_job(server, first_url, depth="", backdrop="")
    assert (status["depth"], status["backdrop"], server.segmenters["base"].last_frame.depth) == (None, None, None)
    assert tuple(decode_image(server.get(f"{second_url}/result").content)[0, 0]) == (1, 2, 3)
    assert len(list_stored_files()) == 7


def test_frames_are_served_in_any_order_with_their_masks(server, video_upload):
    job_url = submit_editable_job(server, video_upload, start=0.08)
    assert server.get(job_url).json()["frame_count"] == 12
    for requested_index, index in ((9, 9), (10, 10), (3, 3), (500, 11)):
        frame = server.get(f"{job_url}/frames/{requested_index}", params={"maps": True}).json()
        assert (frame["index"], frame["time"], frame["width"]) == (index, pytest.approx(index / 25), 160)
        assert compute_iou(decode_data_url(frame["after"])[..., 3], draw_scene_mask(index)) > 0.9
        assert compute_iou(decode_data_url(frame["maps"]["static"]) > 127, draw_scene_mask(index)) > 0.6
    assert server.get(f"{job_url}/frames/0").json()["after"] is None
    update_job(server, job_url, crop=True, size="50x40")
    frame = server.get(f"{job_url}/frames/5").json()
    assert (frame["framed"], decode_data_url(frame["after"]).shape) == (True, (40, 50, 4))


@pytest.mark.parametrize("scale", [1, 2])
def test_click_preview_encodes_frame_once_and_corrects_stored_mask(server, monkeypatch, scale):
    monkeypatch.setattr(previews, "IMAGE_PREVIEW_SIZE", 160 // scale)
    job_url = submit_editable_job(server, IMAGE_UPLOAD)

    def preview_boxes(prompts):
        instances = server.post(f"{job_url}/frames/0/masks", json={"prompts": prompts}).raise_for_status().json()
        masks = [decode_data_url(instance["overlay"])[..., 3] == 110 for instance in instances]
        # The outline covers one pixel on each side of the boundary.
        return [((np.array(Box.from_mask(mask)) + np.array([-1, -1, 1, 1])) * scale).tolist() for mask in masks]

    assert preview_boxes([]) == []
    assert preview_boxes(TWO_PROMPTS) == [YELLOW_BOX, WHITE_BOX]
    (stored,) = server.get(f"{job_url}/frames/0", params={"view": "masks"}).json()["instances"]
    assert preview_boxes([{"mask": stored["mask"], "box": WHITE_BOX}]) == [[20, 16, 136, 120]]
    assert server.segmenters["base"].encoding_count == 1
    response = server.post(f"{job_url}/frames/0/masks", json={"prompts": [{"points": [[161, 0]]}]})
    assert (response.status_code, "outside the 160x128 image" in response.text) == (422, True)


def test_draft_editor_selects_same_subject_as_full_pipeline(base_model, draw_horses, monkeypatch):
    rgb, _ = draw_horses(30, 260)
    prompts = [Prompt(box=(255, 85, 415, 218))]
    with monkeypatch.context() as patch:
        patch.setattr(CropRefiner, "refine_instances", lambda *_: pytest.fail("a draft ran the crop pass"))
        draft = base_model.segmenter.open_prompt_editor(Frame(rgb), draft=True).segment_prompts(prompts)
    assert compute_iou(draft.labels > 0, base_model.image(rgb, prompts=prompts).mask) > 0.8


def test_data_set_outputs_keep_instances_and_file_names(server):
    job_url = submit_editable_job(server, ("my cat.png", IMAGE_UPLOAD[1]), prompts=json.dumps(TWO_PROMPTS))
    assert [entry["box"] for entry in server.get(f"{job_url}/timeline").json()[0]["instances"]] == [
        YELLOW_BOX,
        WHITE_BOX,
    ]
    update_job(server, job_url, render="labels")
    labels = decode_image(server.get(f"{job_url}/result").content)
    assert (labels[108, 28], labels[108, 124], labels[0, 0]) == (1, 2, 0)
    assert update_job(server, job_url, render="", format="txt")["download"] == "my cat.txt"
    assert len(server.get(f"{job_url}/result").text.splitlines()) == 2
    update_job(server, job_url, format="json")
    assert server.get(f"{job_url}/result").json()["images"][0]["file_name"] == "my cat.png"
    assert server.segmenters["base"].frame_count == 1


def test_tar_of_frames_is_a_video_with_depth(server):
    frames = {f"../shot/{index}.png": encode_png(draw_scene(index)) for index in range(3)} | {"notes.txt": b"text"}
    depth_maps = {f"{index}.png": encode_png(np.full((128, 160), 900 + index, np.uint16)) for index in range(3)}
    files = {"file": ("shot.tar", create_tar(frames)), "depth": ("depth.tar", create_tar(depth_maps))}
    response = server.post("/api/jobs", files=files, data={"render": "labels", "fps": 10, "editable": True})
    status = wait_for_job(server, response)
    assert (status["download"], status["frame_count"], status["frame_rate"]) == ("shot-labels.zip", 3, 10)
    assert server.segmenters["base"].last_frame.depth.values[0, 0] == 902
    labels = read_zip(server.get(f"{response.headers['location']}/result").content)
    assert list(labels) == [f"shot-labels/{index}.png" for index in range(3)]
    assert np.array_equal(decode_image(labels["shot-labels/2.png"]), draw_scene_mask(2))
    assert server.post(f"{response.headers['location']}/frames/1/masks", json={"prompts": []}).status_code == 200


@pytest.mark.parametrize(
    ("upload", "expected_message"),
    [
        (("a.tar", create_tar({"0.png": IMAGE_UPLOAD[1]}, "w:gz")), "cannot read a.tar"),
        (("a.tar", create_tar({"a/0.png": b"1", "b/0.png": b"2"})), "repeated name"),
        (("a.tar", create_tar({"notes.txt": b"1"})), "a.tar contains no images"),
        (("scan.pdf", b"%PDF-1.4\n" + bytes(999)), "MP4"),
        (("layers.psd", b"8BPS\0\1" + bytes(999)), "MP4"),
    ],
    ids=["compressed", "repeated-name", "no-frames", "pdf", "psd"],
)
def test_unsupported_source_is_refused(server, list_stored_files, upload, expected_message):
    response = server.post("/api/jobs", files={"file": upload}, data={"editable": True})
    assert response.status_code == 422
    assert upload[0] in response.json()["detail"]
    assert expected_message in response.json()["detail"]
    assert not list_stored_files()


@pytest.mark.parametrize("is_editable", [False, True])
def test_warnings_reach_job_status_and_image_header(server, is_editable):
    files = {"file": ("vide é.png", encode_png(np.zeros((32, 32, 3), np.uint8)))}
    expected = [
        {"code": "no_subject", "message": "no subject was found in vide é.png, so its mask is empty", "count": None}
    ]
    assert (
        wait_for_job(server, server.post("/api/jobs", files=files, data={"editable": is_editable}))["warnings"]
        == expected
    )
    assert json.loads(server.post("/api/image", files=files).headers["figureground-warnings"]) == expected
    headers = server.post("/api/image", files={"file": IMAGE_UPLOAD}).headers
    assert (headers["figureground-warnings"], float(headers["figureground-confidence"])) == ("[]", 1)


def test_delete_during_segmentation_removes_all_files(server, list_stored_files, video_upload):
    base = server.segmenters["base"]
    base.unblocked.clear()
    job_url = server.post("/api/jobs", files={"file": video_upload}, data={"editable": True}).headers["location"]
    assert base.called.wait(60)
    assert server.delete(job_url).status_code == 204
    base.unblocked.set()
    wait_until(lambda: not list_stored_files())
    assert server.get("/api/jobs").json() == []
