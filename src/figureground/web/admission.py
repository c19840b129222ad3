"""Authorization and admission control. Both use the request headers, before any of the body is stored."""

import asyncio
import ipaddress
import secrets
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from figureground.web.limits import Limits, StorageFullError

UPLOAD_TIMEOUT_SECONDS = 60
_MAX_JSON_MEGABYTES = 16  # A JSON body is parsed in memory; a multipart file is spooled to disk.

_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def is_loopback(host: str) -> bool:
    """Return whether `host` is "localhost" or a loopback IP address, without a DNS lookup."""
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"


@dataclass
class AdmissionMiddleware:
    """ASGI middleware that checks the Host, Origin and token of a request, its body size and the server's capacity.

    Attributes:
        token: The bearer token for paths under /api. If None, only loopback Host headers are accepted.
        backlog_counters: For each upload path, counts the work that still occupies a queue slot after its response.
        storage_checks: For each path whose upload is kept, takes its size and raises `StorageFullError` or returns.
    """

    app: ASGIApp
    token: str | None
    limits: Limits
    backlog_counters: Mapping[str, Callable[[], int]]
    storage_checks: Mapping[str, Callable[[int], None]]
    _in_flight_counts: Counter[str] = field(default_factory=Counter)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        headers, path, holds_slot = Headers(scope=scope), scope["path"], False

        def release_slot() -> None:
            nonlocal holds_slot
            if holds_slot:
                self._in_flight_counts[path] -= 1
                holds_slot = False

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                release_slot()  # Before the response is sent, so that the client's next request finds the slot free.
                MutableHeaders(scope=message).update(_SECURITY_HEADERS)
            await send(message)

        try:
            self._authorize_request(headers, path)
            self._check_body_size(declared_size := int(headers.get("content-length", 0)), headers)
            if scope["method"] == "POST" and path in self.backlog_counters:
                await self._check_storage(path, declared_size)
                self._check_queue_capacity(path)
                self._in_flight_counts[path] += 1
                holds_slot = True
        except HTTPException as error:
            if "expect" not in headers:
                await _drain_body(receive)
            response = JSONResponse({"detail": error.detail}, error.status_code, error.headers)
            return await response(scope, receive, send_with_headers)
        try:
            return await self.app(scope, self._limit_request_body(receive, headers), send_with_headers)
        finally:
            release_slot()

    def _authorize_request(self, headers: Headers, path: str) -> None:
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        # Prevents DNS rebinding. With a token this is unnecessary, because another site cannot know it.
        if self.token is None and not is_loopback(_parse_hostname(host)):
            raise HTTPException(403, "without a token, the Host header must be localhost or a loopback address")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            raise HTTPException(403, "cross-origin requests are not allowed: Origin must match Host")
        if self.token is not None and path.startswith("/api"):
            scheme, _, credentials = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not secrets.compare_digest(credentials.encode(), self.token.encode()):
                raise HTTPException(
                    401, "missing or invalid token: send Authorization: Bearer TOKEN", {"WWW-Authenticate": "Bearer"}
                )

    def _check_queue_capacity(self, path: str) -> None:
        if self._in_flight_counts[path] + self.backlog_counters[path]() >= self.limits.max_queue:
            message = f"the queue is full (max_queue is {self.limits.max_queue}): retry later"
            raise HTTPException(429, message, {"Retry-After": "1"})

    async def _check_storage(self, path: str, byte_count: int) -> None:
        try:
            if path in self.storage_checks:
                await asyncio.to_thread(self.storage_checks[path], byte_count)
        except StorageFullError as error:
            raise HTTPException(507, str(error)) from None

    def _check_body_size(self, byte_count: int, headers: Headers) -> None:
        is_multipart = headers.get("content-type", "").lower().startswith("multipart/")
        max_megabytes = self.limits.max_upload if is_multipart else min(self.limits.max_upload, _MAX_JSON_MEGABYTES)
        if byte_count > max_megabytes * 1e6:
            raise HTTPException(413, f"the upload exceeds this server's limit of {max_megabytes:g} MB")

    def _limit_request_body(self, receive: Receive, headers: Headers) -> Receive:
        """Wrap `receive` to enforce the size limit without Content-Length, and to time out a stalled upload."""
        byte_count, has_more_body = 0, True

        async def receive_with_limits() -> Message:
            nonlocal byte_count, has_more_body
            try:
                async with asyncio.timeout(UPLOAD_TIMEOUT_SECONDS if has_more_body else None):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(408, f"upload timeout: no data for {UPLOAD_TIMEOUT_SECONDS} seconds") from None
            byte_count, has_more_body = byte_count + len(message.get("body", b"")), message.get("more_body", False)
            self._check_body_size(byte_count, headers)
            return message

        return receive_with_limits


def _parse_hostname(host: str) -> str:
    with suppress(ValueError):
        return urlsplit(f"//{host}").hostname or ""
    return ""


async def _drain_body(receive: Receive) -> None:
    """Discard the body for up to 1 second. A client that is still sending would get a reset instead of the response."""
    with suppress(TimeoutError):
        async with asyncio.timeout(1):
            while (await receive()).get("more_body"):
                pass
