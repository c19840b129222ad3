"""Downloads of pinned pretrained weights from the Hugging Face Hub."""

import errno
import hashlib
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from figureground.errors import FiguregroundError, format_error

log = logging.getLogger(__name__)

_FILE_NAME = "model.safetensors"


@dataclass(frozen=True)
class HubFile:
    """A repository's `model.safetensors` at one revision."""

    repository: str
    revision: str
    sha256: str

    def __repr__(self) -> str:
        # The keys of the training sample cache hash this text, so changing it invalidates every cached sample.
        return f"Pinned(repository={self.repository!r}, revision={self.revision!r}, sha256={self.sha256!r})"

    def fetch_file(self) -> Path:
        """Return the verified file's path, downloading it unless the Hub's cache has a valid copy."""
        from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

        cached_path = try_to_load_from_cache(self.repository, _FILE_NAME, revision=self.revision)
        if isinstance(cached_path, str) and self._verify_checksum(cached_path):
            return Path(cached_path)
        snapshot_directory = Path(
            constants.HF_HUB_CACHE, f"models--{self.repository.replace('/', '--')}", "snapshots", self.revision
        )
        url = f"https://huggingface.co/{self.repository}/resolve/{self.revision}/{_FILE_NAME}"
        remedy = f"save {url} in {snapshot_directory}"
        log.info("downloading %s, once", self.repository)
        try:
            path = hf_hub_download(
                self.repository,
                _FILE_NAME,
                revision=self.revision,
                force_download=cached_path is not None,
                token=False,  # The files are public, and HF_ENDPOINT may name a mirror.
                tqdm_class=_create_progress_class(self.repository) if log.isEnabledFor(logging.INFO) else None,
            )
        except Exception as error:  # huggingface_hub propagates its HTTP client's exceptions.
            raise FiguregroundError(
                f"could not download {self.repository} ({_describe_failure(error)}): {remedy}, "
                "or use the model fast, which downloads nothing"
            ) from error
        if not self._verify_checksum(path):
            raise FiguregroundError(f"the download of {self.repository} is corrupt: try again, or {remedy}")
        return Path(path)

    def _verify_checksum(self, path: str) -> bool:
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() == self.sha256


def _describe_failure(error: Exception) -> str:
    """Name the cause of a failed download, which huggingface_hub wraps in general errors."""
    from huggingface_hub import constants

    if constants.HF_HUB_OFFLINE:
        return "HF_HUB_OFFLINE is set"
    host = urlsplit(constants.ENDPOINT).hostname
    while (response := getattr(error, "response", None)) is None and isinstance(error.__cause__, Exception):
        error = error.__cause__
    if response is not None:
        return f"{host} answered with HTTP status {response.status_code}"
    if isinstance(error, OSError) and (error.filename or error.errno in (errno.ENOSPC, errno.EDQUOT)):
        return f"cannot write in {constants.HF_HUB_CACHE}, which HF_HUB_CACHE sets: {format_error(error)}"
    return f"{host}: {format_error(error)}"


def _create_progress_class(repository: str) -> Any:
    """Return a tqdm class that logs each fifth of a download. Its usual bar would collide with the command's."""
    from tqdm import tqdm

    class LoggedProgress(tqdm):
        def __init__(self, *, total: int | None = None, initial: int = 0, **_: object) -> None:
            super().__init__(total=total, initial=initial, disable=True)

        def update(self, byte_count: float | None = 1) -> None:
            previous_count = self.n
            self.n += byte_count or 0
            if self.total and 5 * self.n // self.total > 5 * previous_count // self.total:
                log.info("downloaded %.0f of %.0f MB of %s", self.n / 1e6, self.total / 1e6, repository)

        def update_transfer(self, *_: object, **__: object) -> None:
            """Ignore the compressed bytes of a Xet download. Without this method they get a second bar."""

        set_transfer_postfix_str = update_transfer

    return LoggedProgress
