"""The ASGI application: the API routes, the static page and the admission middleware."""

import mimetypes
from collections.abc import Callable, Mapping
from functools import partial
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles

from figureground.api import Model
from figureground.errors import FiguregroundError
from figureground.web import editor_routes, routes
from figureground.web.admission import AdmissionMiddleware
from figureground.web.jobs import INTERNAL_ERROR_MESSAGE
from figureground.web.limits import Limits, StorageFullError
from figureground.web.service import Service

_STATIC_DIRECTORY = Path(__file__).parent / "static"
# `mimetypes` depends on the system's table, which may lack these; Windows may map .js to text/plain.
_MEDIA_TYPES = {".js": "text/javascript", ".webp": "image/webp", ".avif": "image/avif", ".jsonl": "application/jsonl"}


def create_app(loaders: Mapping[str, Callable[[], Model]], limits: Limits, token: str | None = None) -> FastAPI:
    """Build the application.

    Args:
        loaders: Each model's loader, by the name that clients use. The first is the default.
        limits: The upload, queue and retention limits.
        token: The bearer token that clients must send. If None, only loopback Host headers are accepted.
    """
    for suffix, media_type in _MEDIA_TYPES.items():
        mimetypes.add_type(media_type, suffix)
    service = Service(loaders, limits)
    app = FastAPI(
        title="figureground",
        summary="Separate the subject from the background: synchronously for images, as a job for videos.",
        version=version("figureground"),
        lifespan=lambda _: service.run_lifespan(),
        docs_url=None,  # FastAPI's own pages load their scripts from a CDN.
        redoc_url=None,
        telemetry={"auto_configure": False},
        form_limits={"max_files": 4, "max_fields": 32, "max_part_size": 4 * 2**20},
        exception_handlers={
            FiguregroundError: _handle_invalid_input,
            RequestValidationError: _handle_invalid_input,
            500: _handle_internal_error,
        },
    )
    app.state.service = service
    for router in (routes.router, editor_routes.router, routes.link_router):
        app.include_router(router)
    app.add_api_route("/", lambda: FileResponse(_STATIC_DIRECTORY / "index.html"), include_in_schema=False)
    app.add_api_route("/docs", lambda: FileResponse(_STATIC_DIRECTORY / "docs.html"), include_in_schema=False)
    app.mount("/static", StaticFiles(directory=_STATIC_DIRECTORY))
    backlog_counters = {"/api/image": lambda: 0, "/api/jobs": service.jobs.count_queued}
    app.add_middleware(
        AdmissionMiddleware,
        token=token,
        limits=limits,
        backlog_counters=backlog_counters,
        storage_checks={"/api/jobs": partial(service.jobs.check_storage, None)},
    )
    return app


async def _handle_invalid_input(_: Request, error: Exception) -> JSONResponse:
    message = str(error)
    if isinstance(error, RequestValidationError):
        message = "; ".join(f"{detail['loc'][-1]}: {detail['msg']}" for detail in error.errors())
    return JSONResponse({"detail": message}, 507 if isinstance(error, StorageFullError) else 422)


async def _handle_internal_error(_: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"detail": INTERNAL_ERROR_MESSAGE}, 500)
