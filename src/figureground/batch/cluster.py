"""Starts or connects to Ray. A local cluster binds to loopback only, and queries no cloud metadata service."""

import logging
import os
import signal
import socket
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import ray
from ray._private import node, ray_constants

from figureground.errors import FiguregroundError

_LOCAL_CLUSTER_OPTIONS: dict[str, Any] = {
    "address": "local",  # Otherwise Ray connects to the cluster in RAY_ADDRESS or in a stale address file.
    "include_dashboard": False,
    "resources": {"TPU": 0},  # If it detects a TPU, Ray queries Google's metadata service.
    "object_store_memory": 100 << 20,  # Only paths and messages pass through Ray.
}


@contextmanager
def restrict_to_loopback() -> Iterator[None]:
    """Bind the Ray processes that start inside the block to loopback, and disable their outbound connections.

    Ray has no public option for either patch. If a release renames a patched attribute, this raises before Ray starts.
    """
    with (
        # Ray's single-node mode. Otherwise Ray replaces even 127.0.0.1 with the address that has a route to 8.8.8.8.
        patch.dict(os.environ, {ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0", "RAY_USAGE_STATS_ENABLED": "0"}),
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        # Even with the dashboard and usage statistics disabled, this server queries three cloud metadata services.
        patch.object(node.Node, "start_api_server"),
    ):
        yield


@contextmanager
def connect_to_cluster(address: str | None, environment: Mapping[str, str]) -> Iterator[None]:
    """Connect to the cluster at `address` (HOST:PORT) for the block, or start a local one if `address` is None.

    The processes of a local cluster get the variables in `environment`.
    """
    with ExitStack() as stack:
        if address is None or _probe_address(address) in ("127.0.0.1", "::1"):
            stack.enter_context(restrict_to_loopback())
        # Under `uv run`, Ray would upload the working directory, which may contain the sources.
        stack.enter_context(patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False))
        stack.callback(ray.shutdown)
        init_options = _LOCAL_CLUSTER_OPTIONS if address is None else {"address": address}
        try:
            # SPT_NOENV keeps a worker's process title from erasing its variables.
            with patch.dict(os.environ, environment, SPT_NOENV="1"), _preserve_sigterm_handler():
                ray.init(**init_options, log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, RuntimeError) as error:
            action = f"connect to {address}" if address else "start Ray"
            raise FiguregroundError(f"cannot {action}: {error}") from error
        yield


@contextmanager
def _preserve_sigterm_handler() -> Iterator[None]:
    """Undo Ray's replacement of the handler, which prints a native stack trace and exits with its own status."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        with suppress(ValueError, TypeError):  # Only the main thread may set a handler, and only one from Python.
            signal.signal(signal.SIGTERM, handler)


def _probe_address(address: str) -> str:
    """Return the peer IP address of a TCP connection to `address`. Ray would retry an unreachable one for minutes."""
    try:
        parts = urlsplit(f"//{address}")
        if not (parts.hostname and parts.port):
            raise ValueError(address)
        with socket.create_connection((parts.hostname, parts.port), timeout=10) as connection:
            return connection.getpeername()[0]
    except ValueError:
        raise FiguregroundError(f"address must be the HOST:PORT of a Ray head node, got {address!r}") from None
    except OSError as error:
        raise FiguregroundError(f"no Ray cluster is reachable at {address} ({error.strerror or error})") from error
