"""Retention, the quota, download links and ZIP files."""

import json
from pathlib import Path, PurePosixPath

import numpy as np
import pytest
from fakes import draw_scene, draw_scene_mask
from web.live_server import (
    TOKEN,
    decode_image,
    encode_png,
    read_zip,
    run_test_server,
    submit_editable_job,
    update_job,
    wait_for_job,
    wait_until,
)

from figureground.web.file_names import make_paths_unique, sanitize_file_name

IMAGE_UPLOAD = ("cat.png", encode_png(draw_scene()))


def create_download(server, *job_urls, revision=None):
    jobs = [{"id": job_url.rpartition("/")[2], "revision": revision} for job_url in job_urls]
    return server.post("/api/downloads", json={"jobs": jobs})


def test_only_completely_downloaded_job_expires(list_stored_files):
    with run_test_server(keep=0.002) as server:
        responses = [server.post("/api/jobs", files={"file": IMAGE_UPLOAD}) for _ in range(3)]
        kept_id, partial_id, downloaded_id = (wait_for_job(server, response)["id"] for response in responses)
        assert server.get(f"/api/jobs/{partial_id}/result", headers={"Range": "bytes=0-9"}).status_code == 206
        server.get(f"/api/jobs/{downloaded_id}/result").raise_for_status()
        wait_until(
            lambda: server.get(f"/api/jobs/{downloaded_id}").status_code == 404 and len(list_stored_files()) == 2
        )
        assert [job["id"] for job in server.get("/api/jobs").json()] == [kept_id, partial_id]


def test_interrupted_download_does_not_start_retention_time(server, list_stored_files):
    job_url = submit_editable_job(server, IMAGE_UPLOAD)
    (result_path,) = (path for path in list_stored_files() if path.name == "result.png")
    with result_path.open("ab") as file:
        file.truncate(200_000_000)  # Sparse, and larger than the sockets' buffers.
    with server.stream("GET", f"{job_url}/result") as response:
        next(response.iter_bytes())
    assert not server.get(job_url).json()["downloaded"]


def test_shutdown_keeps_only_results_that_were_not_downloaded(list_stored_files):
    with run_test_server() as server:
        saved_url, changed_url = (submit_editable_job(server, (name, IMAGE_UPLOAD[1])) for name in ("a.png", "b.png"))
        for job_url in (saved_url, changed_url):
            server.get(f"{job_url}/result").raise_for_status()
        assert not update_job(server, changed_url, render="mask")["downloaded"]
    (path,) = list_stored_files()
    assert (path.name, list(Path("server").absolute().iterdir())) == ("b-mask.png", [path.parent])
    assert np.array_equal(decode_image(path.read_bytes()) > 0, draw_scene_mask())


def test_full_quota_refuses_new_work_and_deletes_nothing():
    with run_test_server(max_storage=1.5 * len(IMAGE_UPLOAD[1]) / 1e6) as server:
        job_url = submit_editable_job(server, IMAGE_UPLOAD)
        response = server.post("/api/jobs", files={"file": IMAGE_UPLOAD})
        assert (response.status_code, "quota" in response.text) == (507, True)
        assert server.post("/api/image", files={"file": IMAGE_UPLOAD}).status_code == 200
        assert update_job(server, job_url, format="jpg")["state"] == "done"
        server.delete(job_url)
        wait_until(lambda: server.post("/api/jobs", files={"file": IMAGE_UPLOAD}).status_code == 202)


def test_download_link_needs_no_token_and_is_bound_to_revision():
    with run_test_server(TOKEN) as server:
        server.headers["Authorization"] = f"Bearer {TOKEN}"
        job_url = submit_editable_job(server, IMAGE_UPLOAD)
        link_url = create_download(server, job_url, revision=1).json()["url"]
        assert server.get(link_url, headers={"Authorization": ""}).content == server.get(f"{job_url}/result").content
        assert server.get(link_url[:-1]).status_code == 404
        update_job(server, job_url, background="white")
        assert (server.get(link_url).status_code, create_download(server, job_url, revision=1).status_code) == (
            409,
            409,
        )


def test_zip_has_safe_unique_names_and_each_job_result(server):
    cases = [
        ("cat.png", "", "cat-cutout.png"),
        ("CAT.png", "", "CAT-cutout (2).png"),
        ("a:b<c>.png", "../..\\C:/nul/ü", "C_/_nul/ü/a_b_c_-cutout.png"),
    ]
    job_urls = [
        submit_editable_job(server, (name, encode_png(draw_scene(index))), directory=directory)
        for index, (name, directory, _) in enumerate(cases)
    ]
    entries = read_zip(server.get(create_download(server, *job_urls).json()["url"]).content)
    assert list(entries) == [expected_name for _, _, expected_name in cases]
    wait_until(lambda: all(job["downloaded"] for job in server.get("/api/jobs").json()))
    assert list(entries.values()) == [server.get(f"{job_url}/result").content for job_url in job_urls]


def test_zip_merges_coco_results(server):
    job_urls = [submit_editable_job(server, IMAGE_UPLOAD, format="json", directory=name) for name in "ab"]
    (content,) = read_zip(server.get(create_download(server, *job_urls).json()["url"]).content).values()
    coco = json.loads(content)
    assert [(image["id"], image["file_name"]) for image in coco["images"]] == [(1, "a/cat.png"), (2, "b/cat.png")]
    assert [(entry["id"], entry["image_id"]) for entry in coco["annotations"]] == [(1, 1), (2, 2)]


@pytest.mark.parametrize(
    ("name", "expected"),
    [("my cat (1).JPG", "my cat (1).JPG"), ("..", "__"), ("", "_"), ("CON.png", "_CON.png"), ("a\n/b ", "a__b_")],
)
def test_sanitize_file_name_returns_portable_component(name, expected):
    assert sanitize_file_name(name) == expected


def test_long_name_keeps_its_extension_within_file_system_limit():
    name = sanitize_file_name("😀" * 200 + ".png")
    assert (len(name.encode()) <= 200, name[-4:]) == (True, ".png")


def test_unique_paths_avoid_directories_and_numbered_names():
    paths = make_paths_unique(map(PurePosixPath, ["a.png", "a (2).png", "A.png", "a.png/b.png"]))
    assert list(map(str, paths)) == ["a (2).png", "a (2) (2).png", "A (3).png", "a.png/b.png"]
