"""Drives the page in Chromium."""

import base64
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect

_DROP_FILES_SCRIPT = """(target, files) => {
    const dataTransfer = new DataTransfer();
    const bytes = (text) => Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
    for (const [name, text] of files) dataTransfer.items.add(new File([bytes(text)], name));
    target.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


@contextmanager
def open_page(browser, server, path="/", width=1000):
    """Yield a page, and assert afterwards that it raised no script error and sent no request to another host."""
    errors, requested_urls = [], []
    with browser.new_context(viewport={"width": width, "height": 700}) as context:
        context.on("weberror", lambda error: errors.append(error.error))
        context.on("console", lambda message: "Content Security" in message.text and errors.append(message.text))
        context.on("request", lambda request: requested_urls.append(request.url))
        page = context.new_page()
        page.goto(f"{server.base_url}{path}")
        if path != "/docs":
            page.wait_for_selector("#limits:not(:empty), #token-message:not(:empty)", state="attached")
        yield page
    assert not errors
    assert all(url.startswith((str(server.base_url), "data:")) for url in requested_urls)


def drop_files(page, *files, target="body"):
    encoded_files = [(name, base64.b64encode(content).decode()) for name, content in files]
    page.locator(target).evaluate(_DROP_FILES_SCRIPT, encoded_files)


def focus_with_tab(page, selector):
    for _ in range(50):
        page.keyboard.press("Tab")
        if page.evaluate("selector => document.activeElement.matches(selector)", selector):
            return
    pytest.fail(f"the keyboard cannot reach {selector}")


def move_to_pixel(page, point):
    """Move the mouse to `point` of the 160x128 frame."""
    expect(page.locator("#selection")).to_be_visible()
    box = page.locator("#selection").bounding_box()
    page.mouse.move(box["x"] + box["width"] * point[0] / 159, box["y"] + box["height"] * point[1] / 127)


def drag_on_frame(page, start, end=None):
    """Drag between two pixels of the frame, or click `start` if `end` is None."""
    move_to_pixel(page, start)
    page.mouse.down()
    move_to_pixel(page, end or start)
    page.mouse.up()


def wait_for_result(page):
    expect(page.locator("#download:visible")).to_be_enabled()


def save_download(page, start_download):
    with page.expect_download() as download_info:
        start_download()
    download_info.value.save_as(download_info.value.suggested_filename)
    return Path(download_info.value.suggested_filename)


def download_result(page):
    wait_for_result(page)
    return save_download(page, lambda: page.locator("#download").press("Enter"))
