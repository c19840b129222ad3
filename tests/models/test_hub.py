"""Downloads from a mock hub on the loopback interface."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from huggingface_hub import constants

from figureground import FiguregroundError
from figureground.models.hub import HubFile

CONTENT = b"weights!" * 250_000
HUB_FILE = HubFile("a/b", "0" * 40, hashlib.sha256(CONTENT).hexdigest())


class MockHubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.request_headers.append(self.headers)
        self.send_response(self.server.status)
        for header in (("X-Repo-Commit", HUB_FILE.revision), ("ETag", '"abc"'), ("Content-Length", len(CONTENT))):
            self.send_header(*header)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.server.body)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), MockHubHandler) as server:
        server.status, server.body, server.request_headers = 200, CONTENT, []
        endpoint = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        for name, value in {
            "ENDPOINT": endpoint,
            "HUGGINGFACE_CO_URL_TEMPLATE": template,
            "HF_HUB_CACHE": str(tmp_path / "cache"),
            "HF_HUB_OFFLINE": False,
            "DOWNLOAD_CHUNK_SIZE": len(CONTENT) // 20,
        }.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setenv("NO_PROXY", "*")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_download_sends_no_token_and_logs_progress(hub, monkeypatch, caplog):
    monkeypatch.setenv("HF_TOKEN", "hf_example")
    with caplog.at_level("INFO", "figureground"):
        assert HUB_FILE.fetch_file().read_bytes() == CONTENT
    assert {headers["Authorization"] for headers in hub.request_headers} == {None}
    assert caplog.text.count("of 2 MB of a/b") == 5


def test_corrupt_download_raises_and_next_fetch_recovers(hub, monkeypatch):
    hub.body = b"<html>".ljust(len(CONTENT))
    with pytest.raises(FiguregroundError, match="download of a/b is corrupt"):
        HUB_FILE.fetch_file()
    hub.body = CONTENT
    assert HUB_FILE.fetch_file().read_bytes() == CONTENT
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert HUB_FILE.fetch_file().read_bytes() == CONTENT


@pytest.mark.parametrize("status", [401, 403, 404])
def test_error_names_http_status(status, hub):
    hub.status = status
    with pytest.raises(FiguregroundError, match=f"127.0.0.1 answered with HTTP status {status}"):
        HUB_FILE.fetch_file()


def test_error_names_offline_mode_and_remedies(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(FiguregroundError, match=r"HF_HUB_OFFLINE is set.*use the model fast") as error_info:
        HUB_FILE.fetch_file()
    assert f"model.safetensors in {tmp_path}" in str(error_info.value)


def test_error_names_unwritable_cache(hub, tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(FiguregroundError, match=r"cannot write in .*cache, which HF_HUB_CACHE sets"):
        HUB_FILE.fetch_file()


def test_error_names_connection_failure(hub, monkeypatch):
    monkeypatch.setattr(MockHubHandler, "do_HEAD", lambda _: None)
    monkeypatch.setattr("time.sleep", lambda _: None)
    with pytest.raises(FiguregroundError, match=r"127\.0\.0\.1: .*disconnected"):
        HUB_FILE.fetch_file()
