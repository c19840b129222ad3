"""Sends results, as one file or as a streamed ZIP, and records which ones were sent completely."""

import json
import mimetypes
import secrets
import time
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote

from starlette.responses import FileResponse, Response, StreamingResponse
from starlette.types import Message, Receive, Scope, Send

from figureground.web.file_names import make_paths_unique, sanitize_file_name
from figureground.web.jobs import Job
from figureground.web.submission import Submission

LINK_LIFETIME_SECONDS = 600
ARCHIVE_NAME = "figureground.zip"
_MERGED_COCO_NAME = "annotations.json"
_CHUNK_BYTES = 2**20


@dataclass(frozen=True)
class Download:
    """The results of finished jobs, each at one revision. Without `is_archive`, there is exactly one."""

    results: Sequence[tuple[Job, Submission]]
    is_archive: bool = False

    @property
    def name(self) -> str:
        return ARCHIVE_NAME if self.is_archive else self.results[0][1].download_name

    def create_response(self) -> Response:
        """Return the response, which starts the jobs' retention time when its last byte is sent."""
        headers, path = create_attachment_headers(self.name), self.results[0][1].output_path
        if self.is_archive or path.is_dir():
            return _TrackedResponse(StreamingResponse(_stream_zip(self._list_entries()), headers=headers), self)
        return _TrackedResponse(FileResponse(path, headers=headers), self)

    def _list_entries(self) -> Iterator[tuple[PurePosixPath, Path | bytes]]:
        results = list(self.results)
        coco_results = [(job, submission) for job, submission in results if submission.output_path.suffix == ".json"]
        sources: list[tuple[PurePosixPath, Path | bytes]] = []
        if len(coco_results) > 1:
            sources.append((PurePosixPath(_MERGED_COCO_NAME), _merge_coco_files(coco_results)))
            results = [result for result in results if result[1].output_path.suffix != ".json"]
        for job, submission in results:
            sources.append((get_result_path(job, submission, self.is_archive), submission.output_path))
        for name, (_, source) in zip(make_paths_unique(name for name, _ in sources), sources, strict=True):
            if isinstance(source, Path) and source.is_dir():
                yield from ((name / path.name, path) for path in sorted(source.iterdir()))
            else:
                yield name, source


class DownloadLinks:
    """Unguessable, short-lived ids of downloads. A browser's own download cannot send the token."""

    def __init__(self) -> None:
        self._downloads: dict[str, tuple[float, Download]] = {}

    def add_download(self, download: Download) -> str:
        """Register `download`, and return its id."""
        self._downloads[link_id := secrets.token_urlsafe(24)] = time.monotonic() + LINK_LIFETIME_SECONDS, download
        return link_id

    def get_download(self, link_id: str) -> Download | None:
        """Return the download; None if `link_id` is unknown or has expired."""
        deadline, download = self._downloads.get(link_id, (0, None))
        return download if time.monotonic() < deadline else None

    def remove_expired(self) -> None:
        """Unregister the downloads whose links have expired."""
        for link_id in list(self._downloads):
            if not self.get_download(link_id):
                del self._downloads[link_id]


def get_result_path(job: Job, submission: Submission, include_directory: bool = True) -> PurePosixPath:
    """Return a safe relative path for the result of `submission`, which is a file or a directory of frames."""
    name = submission.download_name if submission.output_path.suffix else submission.download_name.removesuffix(".zip")
    return PurePosixPath(job.status.directory if include_directory else "", sanitize_file_name(name))


def create_attachment_headers(name: str) -> dict[str, str]:
    """Return the Content-Type and Content-Disposition of a download with the file `name`."""
    return {
        "Content-Type": mimetypes.guess_type(f"result.{name.rpartition('.')[2]}")[0] or "application/octet-stream",
        "Content-Disposition": f"attachment; filename=\"{quote(name, '')}\"; filename*=utf-8''{quote(name, '')}",
    }


class _TrackedResponse(Response):
    """Sends `response`, and marks the jobs of `download` unless it was partial or the client disconnected."""

    def __init__(self, response: Response, download: Download) -> None:
        super().__init__()
        self._response, self._download = response, download

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_whole = False

        async def receive_and_track() -> Message:
            nonlocal is_whole
            message = await receive()
            is_whole &= message["type"] != "http.disconnect"
            return message

        async def send_and_track(message: Message) -> None:
            nonlocal is_whole
            if message["type"] == "http.response.start":
                is_whole = message["status"] == 200
            is_complete = is_whole and message["type"] == "http.response.body" and not message.get("more_body")
            await send(message)
            if is_complete:
                for job, submission in self._download.results:
                    job.mark_delivered(submission)

        await self._response(scope, receive_and_track, send_and_track)


class _ChunkBuffer(list[bytes]):
    """A write-only, unseekable file, to which `zipfile` writes an archive in order."""

    def write(self, data: bytes) -> int:
        self.append(bytes(data))
        return len(data)

    def flush(self) -> None:
        pass

    def take_bytes(self) -> bytes:
        data = b"".join(self)
        self.clear()
        return data


def _stream_zip(entries: Iterator[tuple[PurePosixPath, Path | bytes]]) -> Iterator[bytes]:
    """Yield an uncompressed ZIP in chunks, with no copy on disk. Media files are already compressed."""
    buffer: Any = _ChunkBuffer()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, source in entries:
            if isinstance(source, bytes):
                archive.writestr(str(name), source)
                continue
            with source.open("rb") as file, archive.open(zipfile.ZipInfo.from_file(source, name), "w") as entry:
                while chunk := file.read(_CHUNK_BYTES):
                    entry.write(chunk)
                    yield buffer.take_bytes()
    yield buffer.take_bytes()


def _merge_coco_files(results: Sequence[tuple[Job, Submission]]) -> bytes:
    """Concatenate the jobs' COCO data sets, with new ids, and with each job's directory in its file names."""
    documents = [json.loads(submission.output_path.read_bytes()) for _, submission in results]
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for (job, _), document in zip(results, documents, strict=True):
        image_ids = {}
        for image in document["images"]:
            image_ids[image["id"]] = len(images) + 1
            file_name = str(PurePosixPath(job.status.directory, image["file_name"]))
            images.append(image | {"id": len(images) + 1, "file_name": file_name})
        for annotation in document["annotations"]:
            annotations.append(annotation | {"id": len(annotations) + 1, "image_id": image_ids[annotation["image_id"]]})
    return json.dumps(documents[0] | {"images": images, "annotations": annotations}).encode()
