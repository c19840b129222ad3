"""The editor in Chromium. All tests are in this module, so that they share one browser."""

import json
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from fakes import draw_scene, draw_scene_mask
from media.files import compute_iou, read_pixels, write_video
from playwright.sync_api import expect, sync_playwright
from web.browser import (
    download_result,
    drag_on_frame,
    drop_files,
    focus_with_tab,
    open_page,
    save_download,
    wait_for_result,
)
from web.live_server import (
    TOKEN,
    WHITE_POINT,
    YELLOW_POINT,
    decode_image,
    draw_scene_with_squares,
    encode_png,
    read_zip,
    run_test_server,
    wait_for_status,
)

from figureground.run_warnings import report_warning

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
IMAGE = encode_png(draw_scene_with_squares())
DEPTH_MAP = encode_png(np.full((128, 160), 900, np.uint16))
BACKDROP = encode_png(np.full((4, 4, 3), (1, 2, 3), np.uint8))


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)


def list_jobs(server, *fields):
    return [tuple(job[field] and job[field]["name"] for field in fields) for job in server.get("/api/jobs").json()]


def test_clicks_select_instances_with_undo_and_export_labels(browser, server):
    with open_page(browser, server) as page:
        drop_files(page, ("cat.png", IMAGE))
        wait_for_result(page)
        previews = page.locator("#masks .preview")
        page.get_by_label("Keep").check()
        expect(page.locator("#masks img")).to_have_count(1)
        page.get_by_role("button", name="+ Subject").click()  # The automatic subject becomes instance 1.
        drag_on_frame(page, YELLOW_POINT)
        drag_on_frame(page, WHITE_POINT)
        page.get_by_label("Remove", exact=True).check()
        drag_on_frame(page, WHITE_POINT)
        page.get_by_role("button", name="+ Subject").click()
        drag_on_frame(page, (110, 94), (138, 122))
        expect(previews).to_have_count(3)
        page.keyboard.press("Control+z")
        expect(previews).to_have_count(2)
        page.get_by_role("button", name="Redo").click()
        expect(previews).to_have_count(3)
        expect(page.locator("#download")).to_be_hidden()
        assert (server.segmenters["base"].encoding_count, server.segmenters["base"].frame_count) == (1, 1)

        page.get_by_role("button", name="Apply").click()
        page.get_by_label("Image as").select_option("labels")
        labels = decode_image(download_result(page).read_bytes())
        assert (labels[30, 30], labels[108, 28], labels[108, 124], labels[0, 0]) == (1, 2, 3, 0)
        page.reload()
        expect(page.get_by_label("Image as")).to_have_value("labels")
        page.get_by_label("Keep").check()
        expect(page.locator("#markers i")).to_have_count(4)


def test_video_is_trimmed_prompted_and_corrected_by_keyboard(browser, server):
    write_video(Path("walk.mp4"), [draw_scene_with_squares(index) for index in range(12)])
    with open_page(browser, server) as page:
        focus_with_tab(page, "[name=model]")
        page.keyboard.press("ArrowDown")
        page.set_input_files("#file", "walk.mp4")
        expect(page.locator("#count")).to_have_text("· 12 frames")
        expect(page.locator("#frame-info")).to_contain_text("Frame 0 · 0.00 s · confidence")
        expect(page.locator("#after")).to_be_visible()
        page.locator("#file").focus()
        focus_with_tab(page, "#split")
        page.keyboard.press("Home")
        expect(page.locator("#after")).to_have_css("clip-path", "inset(0px 0px 0px 0%)")
        focus_with_tab(page, "#frame")
        page.keyboard.type("..")
        expect(page.locator("#frame-info")).to_contain_text("Frame 2 · 0.08 s")
        page.keyboard.type("i...")
        expect(page.locator("#frame-info")).to_contain_text("Frame 5")
        page.keyboard.type("ok")
        expect(page.locator("#selection")).to_be_visible()
        page.locator("#selection").focus()
        for key in ["ArrowRight"] * 11 + ["ArrowDown"] * 14 + ["Enter"]:
            page.keyboard.press(key)
        expect(page.locator("#masks .preview")).to_have_count(1)
        focus_with_tab(page, "#run")
        page.keyboard.press("Enter")
        expect(page.locator("#count")).to_have_text("· 4 frames")
        expect(page.locator("#download")).to_be_focused()

        page.keyboard.type(",k")
        expect(page.locator("#frame-info")).to_contain_text("Frame 4")
        drag_on_frame(page, YELLOW_POINT)
        page.get_by_role("button", name="Run the video").click()
        wait_for_result(page)
        first, correction = server.segmenters["fast"].settings.prompts
        assert (first.frame_index, first.points, first.mask) == (5, ((123, 108),), None)
        assert (correction.frame_index, correction.points, correction.mask[108, 124]) == (4, ((28, 108),), True)

        page.locator("#frame").fill("9")
        page.keyboard.press("k")
        expect(page.locator("#frame-info")).to_contain_text("Frame 9")
        drag_on_frame(page, YELLOW_POINT)
        expect(page.locator("#error")).to_contain_text("outside the trim")
        page.keyboard.press("v")
        page.get_by_role("button", name="Play").press("Enter")
        expect(page.locator("#frame-info")).not_to_contain_text("Frame 9")
        page.get_by_role("button", name="Pause").press("Enter")
        page.get_by_text("What the networks saw").press("Enter")
        expect(page.locator("#sources img:visible")).to_have_count(4)
        page.get_by_label("Video as").select_option("png-frames")
        expect(page.locator("#download")).to_be_disabled()
        assert len(read_zip(download_result(page).read_bytes())) == 4
        assert server.segmenters["fast"].frame_count == 12 + 4 + 4


def test_directory_survives_closed_tab_and_downloads_as_one_zip(browser, server):
    Path("shop/shoes").mkdir(parents=True)
    for name in ("<img src=x onerror=fault()>.png", "shoes/a.png", "notes.txt", ".hidden.png"):
        Path("shop", name).write_bytes(IMAGE)
    with open_page(browser, server) as page:
        page.set_input_files("#directory", "shop")
        expect(page.locator("#error")).to_contain_text("Skipped 1 file")
        expect(page.locator("#download-all")).to_have_text("Download ZIP (2)")
    with open_page(browser, server) as page:
        expect(page.locator("#job-list b")).to_have_text(["<img src=x onerror=fault()>.png", "a.png"])
        page.get_by_label("Image as").select_option("jpg")
        page.get_by_label("Crop to the subject").check()
        page.get_by_label("Size").fill("90x")
        expect(page.locator("#state")).to_have_text("A setting is invalid")
        page.get_by_label("Size").fill("90x60")
        page.get_by_label("Margin").fill("10")
        page.locator("#download-all").click()
        entries = read_zip(save_download(page, page.get_by_role("button", name="Use these for all").click).read_bytes())
        assert list(entries) == ["shop/_img src=x onerror=fault()_-cutout.jpg", "shop/shoes/a-cutout.jpg"]
        assert [decode_image(content).shape for content in entries.values()] == [(60, 90, 3)] * 2
        assert server.segmenters["base"].frame_count == 2


def test_depth_and_background_reach_their_fields_in_either_order(browser, server):
    with open_page(browser, server) as page:
        drop_files(page, ("depth.png", DEPTH_MAP))
        drop_files(page, ("sky.png", BACKDROP), target="#background-fields")
        expect(page.locator("#backdrop-picker")).to_contain_text("sky.png")
        drop_files(page, ("cat.png", IMAGE))
        assert tuple(read_pixels(download_result(page))[0, 0]) == (1, 2, 3)

        drop_files(page, ("dog.png", IMAGE))
        expect(page.locator("#download-all")).to_have_text("Download ZIP (2)")
        drop_files(page, ("dog_depth.png", DEPTH_MAP))
        drop_files(page, ("background.png", BACKDROP))
        expect(page.locator("#backdrop-picker")).to_contain_text("background.png")
        wait_for_result(page)
        assert list_jobs(server, "depth", "backdrop") == [("depth.png", "sky.png"), ("dog_depth.png", "background.png")]

        Path("shot").mkdir()
        for index in range(5):
            Path(f"shot/{index}.color.png").write_bytes(encode_png(draw_scene(index)))
            Path(f"shot/{index}.depth.png").write_bytes(DEPTH_MAP)
        page.set_input_files("#directory", "shot")
        page.get_by_role("button", name="One video").click()
        expect(page.locator("#count")).to_contain_text("· 5 frames")
        last_frame = server.segmenters["base"].last_frame
        assert (last_frame.name, last_frame.depth.values[0, 0]) == ("4.color", 900)


def test_refused_drop_and_full_quota_keep_earlier_result(browser):
    with run_test_server(max_upload=0.2, max_storage=0.15) as server, open_page(browser, server) as page:
        drop_files(page, ("cat.png", IMAGE))
        wait_for_result(page)
        for upload, expected_message in (
            (("<b>.mp4", b"junk" * 99), "<b>.mp4 is corrupt"),
            (("scan.pdf", b"%PDF-1.4\n" + bytes(999)), "MP4"),
            (("big.mp4", bytes(200_001)), "limit of 0.2 MB"),
        ):
            drop_files(page, upload)
            expect(page.locator("#error")).to_contain_text(expected_message)
            expect(page.locator("#name")).to_have_text("cat.png")
        assert compute_iou(read_pixels(download_result(page))[..., 3], draw_scene_mask()) == 1

        drop_files(page, ("dog.png", IMAGE + bytes(145_000 - len(IMAGE))))
        expect(page.locator("#job-messages")).to_contain_text("storage is full")
        expect(page.locator("#job-list li").first).to_contain_text("Downloaded")
        page.get_by_label("Remove cat.png").click()  # It was downloaded, so the page does not ask.
        expect(page.locator("#job-list li")).to_have_count(1)
        page.get_by_role("button", name="Try again").click()
        wait_for_result(page)
        page.get_by_label("Remove dog.png").click()
        page.get_by_role("dialog").get_by_role("button", name="Cancel").click()
        assert len(list_jobs(server)) == 1


def test_page_reports_warnings_and_recovers_from_failed_requests(browser, server, video_upload, monkeypatch):
    base, segment_image = server.segmenters["base"], server.segmenters["base"].segment_image

    def segment_with_warnings(frame, settings):
        report_warning("depth_unused", "the depth map is constant, so it was not used")
        return segment_image(frame, settings)

    with open_page(browser, server) as page:
        messages = page.locator("#job-messages li")
        with monkeypatch.context() as patch:
            patch.setattr(base, "segment_image", segment_with_warnings)
            drop_files(page, ("empty.png", BACKDROP))
            expect(messages).to_contain_text(["No subject was found. Choose Keep", "The depth map was not used"])

        base.unblocked.clear()
        drop_files(page, video_upload)
        expect(page.locator("#state")).to_have_text("Finding the subject")
        page.route("**/api/**", lambda route: route.abort())
        page.locator("#cancel").click()
        expect(page.locator("#error")).to_contain_text("Cancel failed, and walk.mp4 may still be running")
        expect(page.locator("#connection")).to_contain_text("unreachable")
        page.unroute("**/api/**")
        page.locator("#cancel").click()
        expect(page.locator("#state")).to_have_text("Cancelled")
        expect(page.locator("#connection")).to_be_hidden()
        base.unblocked.set()
        page.get_by_role("button", name="Run the video").click()
        wait_for_result(page)

        page.route("**/api/jobs/*", lambda route: route.fulfill(status=500), times=1)
        page.get_by_label("Video as").select_option("gif")
        expect(messages).to_contain_text(["The change was not applied"])
        expect(page.locator("#download")).to_be_hidden()
        page.get_by_role("button", name="Try again").click()
        assert download_result(page).read_bytes()[:3] == b"GIF"

        server.delete(f"/api/jobs/{server.get('/api/jobs').json()[-1]['id']}")
        expect(messages).to_contain_text(["walk.mp4 is no longer on the server"])
        expect(page.locator("#download")).to_be_hidden()

        content = write_video(Path("cut.avi"), [draw_scene(index) for index in range(30)]).read_bytes()
        drop_files(page, ("cut.avi", content[: len(content) * 3 // 4]))
        expect(messages.filter(has_text="The video is damaged: the result lacks")).to_be_visible()


def test_token_link_works_in_open_tab_at_narrow_width(browser):
    with run_test_server(TOKEN) as server, open_page(browser, server, width=390) as page:
        expect(page.locator("#token-message")).to_contain_text("needs a token")
        page.get_by_label("Token").fill("wrong-tökén")
        page.get_by_label("Token").press("Enter")
        expect(page.locator("#token-message")).to_contain_text("That token is wrong")
        page.evaluate("token => location.hash = `token=${token}`", TOKEN)
        expect(page.locator("#token-form")).to_be_hidden()
        assert TOKEN not in page.url

        server.segmenters["base"].unblocked.clear()
        drop_files(page, ("long" * 40 + ".png", IMAGE))
        page.get_by_label("Color").first.check()
        page.get_by_text("Advanced").click()
        expect(page.locator("#progress")).to_be_in_viewport()
        server.segmenters["base"].unblocked.set()
        expect(page.locator("#after")).to_be_visible()
        page.evaluate("scrollTo(0, 0)")
        expect(page.locator("#download")).to_be_in_viewport(ratio=1)
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert compute_iou((read_pixels(download_result(page)) != (0, 177, 64)).any(axis=2), draw_scene_mask()) == 1


def test_docs_page_explains_token_and_its_examples_run(browser, server):
    with open_page(browser, server, "/docs") as page:
        expect(page.get_by_role("heading", name="The token")).to_be_visible()
        expect(page.get_by_role("heading", name="POST /api/image")).to_be_visible()
        routes, commands = (page.locator(tag).all_inner_texts()[1:] for tag in ("h2", "pre"))
    examples = dict(zip(routes, commands, strict=True))
    assert len(examples) == sum(map(len, server.get("/openapi.json").json()["paths"].values()))
    Path("cat.jpg").write_bytes(IMAGE)
    write_video(Path("clip.mp4"), [draw_scene(index) for index in range(2)])

    def run_example(route, job_id="", link=""):
        command = examples.pop(route).replace("ID", job_id).replace("/downloads/LINK", link)
        return subprocess.run([*shlex.split(command), "--noproxy", "*"], check=True, capture_output=True).stdout

    job_id = json.loads(run_example("POST /api/jobs"))["id"]
    preview_id = server.post("/api/jobs", files={"file": ("a.png", IMAGE)}, data={"previews": True}).json()["id"]
    for started_id in (job_id, preview_id):
        wait_for_status(server, f"/api/jobs/{started_id}")
    run_example("GET /api/jobs/{id}/previews/{frame}", preview_id)
    run_example("DELETE /api/jobs/{id}", preview_id)
    run_example("GET /downloads/{link}", link=json.loads(run_example("POST /api/downloads", job_id))["url"])
    for route in list(examples):
        run_example(route, job_id)
        wait_for_status(server, f"/api/jobs/{job_id}")
