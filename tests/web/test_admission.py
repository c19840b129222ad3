import http.client
import signal
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
import numpy as np
import psutil
import pytest
from fakes import draw_scene, draw_scene_mask
from web.live_server import TOKEN, decode_image, encode_png, run_test_server, wait_until

from figureground import FiguregroundError
from figureground.web import admission
from figureground.web.server import choose_token

IMAGE_FILES = {"file": ("cat.png", encode_png(draw_scene()))}
MULTIPART_HEADERS = {"Content-Type": "multipart/form-data; boundary=b"}
PART_PREAMBLE = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.png"\r\n\r\n'
FAKE_MODEL_SCRIPT = """
import fakes, figureground, figureground.cli
from figureground.api import Model
figureground.load = lambda *_: Model(fakes.FakeSegmenter())
figureground.cli.main()
"""


@contextmanager
def run_serve_command(*arguments):
    """Run `figureground serve` in a subprocess, and yield the process and the URL that it printed."""
    command = [sys.executable, "-c", FAKE_MODEL_SCRIPT, "serve", *arguments]
    with subprocess.Popen(command, cwd=Path(__file__).parents[1], stdout=-1, stderr=-1, text=True) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.terminate()


def test_foreign_host_or_origin_returns_403(server):
    def get_status(**headers):
        return server.post("/api/image", files=IMAGE_FILES, headers=headers).status_code

    port = server.base_url.port
    assert {get_status(Host=f"{host}:{port}") for host in ("localhost", "127.0.0.1", "[::1]")} == {200}
    assert {get_status(Host=host) for host in ("site.example", "localhost.site.example", "[", "")} == {403}
    assert get_status(Origin=f"http://127.0.0.1:{port}") == 200
    assert {get_status(Origin=origin) for origin in ("http://site.example", "null", "http://127.0.0.1:1")} == {403}


def test_every_api_route_requires_token():
    with run_test_server(TOKEN) as server:
        for path, operations in server.get("/openapi.json").json()["paths"].items():
            for method in operations if path.startswith("/api") else ():
                for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": b"Bearer \xe9"}):
                    assert server.request(method, path, headers=headers).status_code == 401
        valid_headers = {"Authorization": f"Bearer {TOKEN}", "Host": "studio.example"}
        assert server.post("/api/image", files=IMAGE_FILES, headers=valid_headers).status_code == 200
        assert server.get("/api/info", headers=valid_headers | {"Origin": "http://site.example"}).status_code == 403


def test_choose_token_generates_token_except_for_loopback():
    assert {choose_token(host, None) for host in ("127.0.0.1", "localhost", "::1")} == {None}
    assert len({choose_token(host, None) for host in ("0.0.0.0", "::", "", "192.0.2.1", "studio")} - {None}) == 5
    assert choose_token("127.0.0.1", TOKEN) == TOKEN
    with pytest.raises(FiguregroundError, match="16 or more"):
        choose_token("0.0.0.0", "")


def test_oversized_upload_returns_413_with_or_without_content_length(list_stored_files):
    with run_test_server(max_upload=0.1, max_queue=1) as server:
        declared = server.post("/api/jobs", files={"file": ("a.mp4", bytes(200_000))})
        streamed = server.post(
            "/api/image", content=iter([PART_PREAMBLE, *[bytes(50_000)] * 4]), headers=MULTIPART_HEADERS
        )
        for response in (declared, streamed):
            assert (response.status_code, "limit of 0.1 MB" in response.text) == (413, True)
        # This client closes its connection each time, and reads nothing until it has sent everything.
        request = urllib.request.Request(f"{server.base_url}/api/jobs", bytes(8_000_000), MULTIPART_HEADERS)
        with pytest.raises(urllib.error.HTTPError, match="413"):
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
        assert not list_stored_files()
        assert server.post("/api/image", files=IMAGE_FILES).status_code == 200


def test_post_returns_429_while_queue_is_full():
    with run_test_server(max_queue=1) as server, ThreadPoolExecutor(1) as pool:
        base = server.segmenters["base"]
        base.unblocked.clear()
        image_future = pool.submit(server.post, "/api/image", files=IMAGE_FILES)
        assert base.called.wait(60)
        job_url = server.post("/api/jobs", files=IMAGE_FILES).headers["location"]
        rejected = [server.post(path, files=IMAGE_FILES) for path in ("/api/image", "/api/jobs")]
        base.unblocked.set()
        assert [(response.status_code, response.headers["retry-after"]) for response in rejected] == [(429, "1")] * 2
        assert image_future.result().status_code == 200
        wait_until(lambda: server.get(job_url).json()["state"] == "done")
        assert [server.post(path, files=IMAGE_FILES).status_code for path in ("/api/image", "/api/jobs")] == [200, 202]


def test_stalled_upload_returns_408_and_releases_queue_slot(monkeypatch):
    with (
        run_test_server(max_queue=1) as server,
        closing(http.client.HTTPConnection("127.0.0.1", server.base_url.port)) as stalled_connection,
    ):
        with monkeypatch.context() as patch:
            patch.setattr(admission, "UPLOAD_TIMEOUT_SECONDS", 0.05)
            stalled_connection.request(
                "POST", "/api/image", PART_PREAMBLE, MULTIPART_HEADERS | {"Content-Length": "9999"}
            )
            assert stalled_connection.getresponse().status == 408
        assert server.post("/api/image", files=IMAGE_FILES).status_code == 200


def test_serve_listens_on_loopback_and_exits_without_traceback():
    with run_serve_command("--port", "0", "--max-queue", "3") as (process, url):
        assert httpx.get(f"{url}api/info", trust_env=False, timeout=60).json()["limits"]["max_queue"] == 3
        assert {connection.laddr.ip for connection in psutil.Process(process.pid).net_connections()} == {"127.0.0.1"}
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=60)[1]


def test_serve_reports_port_in_use_in_one_line():
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        run_serve_command("--port", str(listener.getsockname()[1])) as (process, _),
    ):
        (line,) = process.communicate(timeout=60)[1].splitlines()
    assert (process.returncode, "try another --port" in line) == (1, True)


@pytest.mark.soak
def test_concurrent_clients_get_correct_results_with_bounded_memory():
    def run_client(index):
        files, statuses = {"file": ("a.png", encode_png(draw_scene(index, 640, 480)))}, []
        with httpx.Client(base_url=url, timeout=60, trust_env=False) as server:
            while time.monotonic() < start_time + 60:
                response = server.post("/api/image", files=files, data={"render": "mask"})
                statuses.append(response.status_code)
                if response.status_code == 200:
                    assert np.array_equal(decode_image(response.content) > 0, draw_scene_mask(index, 640, 480))
                else:
                    time.sleep(0.2)
        return statuses

    with run_serve_command("--port", "0") as (process, url), ThreadPoolExecutor(16) as pool:
        start_time, rss_megabytes = time.monotonic(), []
        futures = [pool.submit(run_client, index) for index in range(16)]
        for _ in range(58):
            time.sleep(1)
            rss_megabytes.append(psutil.Process(process.pid).memory_info().rss / 1e6)
        statuses = [future.result() for future in futures]
    early_rss, late_rss = np.median(rss_megabytes[10:20]), np.median(rss_megabytes[-10:])
    print(f"{np.unique(np.concatenate(statuses), return_counts=True)}; {early_rss:.0f} MB, then {late_rss:.0f} MB")
    assert set(np.concatenate(statuses)) <= {200, 429}
    assert all(200 in client_statuses for client_statuses in statuses)
    assert late_rss < early_rss + 20
