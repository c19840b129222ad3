"""Binds the listening socket, and runs the application under uvicorn."""

import re
import secrets
import socket
from collections.abc import Callable
from functools import partial
from pathlib import Path

import uvicorn

import figureground
from figureground.api import Model
from figureground.errors import FiguregroundError, format_error
from figureground.models.specs import MODEL_SPECS
from figureground.web.admission import is_loopback
from figureground.web.app import create_app
from figureground.web.limits import Limits


def run_server(host: str, port: int, token: str | None, model: str, device: str, limits: Limits) -> None:
    """Print the page's address, and serve until interrupted. The `serve` command describes the arguments."""
    token = choose_token(host, token)
    app = create_app(_create_model_loaders(model, device), limits, token)
    with _create_listener(host, port) as listener:
        url_host = socket.gethostname() if host in ("", "0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        # Browsers do not send the URL fragment, so the token appears in no access log.
        print(f"http://{url_host}:{listener.getsockname()[1]}/{f'#token={token}' if token else ''}", flush=True)
        config = uvicorn.Config(app, log_level="warning", lifespan="on", ws="none", timeout_graceful_shutdown=5)
        uvicorn.Server(config).run([listener])


def choose_token(host: str, token: str | None) -> str | None:
    """Validate and return `token`. If it is None, generate one unless `host` is a loopback address."""
    if token is None:
        return None if is_loopback(host) else secrets.token_urlsafe(24)
    if not re.fullmatch(r"[A-Za-z0-9._~+/=-]{16,}", token):
        raise FiguregroundError("token must be 16 or more letters, digits or ._~+/=- characters")
    return token


def _create_model_loaders(model: str, device: str) -> dict[str, Callable[[], Model]]:
    """Return loaders for `model`, which loads now so that errors surface at startup, and the bundled MS-APS models."""
    default_model = figureground.load(model, device)
    default_name = model if model in MODEL_SPECS else Path(model).name
    lazy_loaders = {
        name: partial(figureground.load, name, device)
        for name, spec in MODEL_SPECS.items()
        if name != default_name and spec.method == "msaps"
    }
    return {default_name: lambda: default_model, **lazy_loaders}


def _create_listener(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise FiguregroundError(
            f"cannot listen on {host}:{port} ({format_error(error)}): try another --port"
        ) from error
    # Connections inherit this. Without it, Nagle's algorithm can delay the end of a response by 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
