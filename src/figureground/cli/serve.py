"""The `serve` command."""

from typing import Annotated

from cyclopts import Parameter

from figureground.cli.rendering import Device, ModelName
from figureground.web.limits import Limits


def serve(
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    token: Annotated[str | None, Parameter(env_var="FIGUREGROUND_TOKEN")] = None,
    model: ModelName = "base",
    device: Device = "auto",
    limits: Annotated[Limits | None, Parameter(name="*")] = None,
) -> None:
    """Serve a web page and an HTTP API that segment uploaded videos and images.

    Args:
        host: The address to listen on. A non-loopback address requires a token, which is generated if omitted.
        port: The port to listen on; 0 selects a free port.
        token: The bearer token that clients must send.
    """
    from figureground.web.server import run_server

    run_server(host, port, token, model, device, limits or Limits())
