"""A disk cache of training samples, so that a frozen network processes each sample only once."""

import hashlib
import logging
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save

from figureground.concurrency import get_thread_count, open_thread_pool
from figureground.filesystem import get_cache_directory, write_bytes_atomically
from figureground.training.task import Sample

log = logging.getLogger(__name__)

CACHE_VERSION = 2
"""Increment this whenever an existing key would produce different samples."""


class SampleCache:
    """An indexed collection of samples.

    Args:
        name: The prefix of the cache directory's name.
        count: The number of samples.
        create_sample: A deterministic function from an index to its sample.
        key: Every input of `create_sample`, hashed by `repr`. None disables caching.
    """

    def __init__(self, name: str, count: int, create_sample: Callable[[int], Sample], key: object = None) -> None:
        self.name, self.count, self._create_sample = name, count, create_sample
        self.key = None if key is None else hashlib.sha256(repr((CACHE_VERSION, key)).encode()).hexdigest()[:12]
        self.directory = get_cache_directory() / "training" / f"{name}-{self.key}"

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> Sample:
        if self.key is None:
            return self._create_sample(index)
        path = self._get_path(index)
        if not path.exists():
            self._write_sample(index)
        return load_file(path)

    def get_random_sample(self, rng: np.random.Generator) -> Sample:
        """Return the sample at a uniformly random index."""
        return self[int(rng.integers(self.count))]

    def iterate_chunks(self, chunk_size: int = 16) -> Iterator[list[Sample]]:
        """Yield all samples in order, in lists of at most `chunk_size`."""
        for start in range(0, self.count, chunk_size):
            yield [self[index] for index in range(start, min(start + chunk_size, self.count))]

    def populate_cache(self) -> "SampleCache":
        """Create the samples that are missing from the disk in parallel, and return `self`."""
        if self.key and (missing := [index for index in range(self.count) if not self._get_path(index).exists()]):
            log.info("caching %d samples in %s", len(missing), self.directory)
            with open_thread_pool(get_thread_count()) as pool:
                list(pool.map(self._write_sample, missing))
        return self

    def _write_sample(self, index: int) -> None:
        content = save({key: np.array(value, order="C") for key, value in self._create_sample(index).items()})
        write_bytes_atomically(self._get_path(index), content, exclusive=False)

    def _get_path(self, index: int) -> Path:
        return self.directory / f"{index}.safetensors"


def fingerprint_files(paths: Iterable[Path | None]) -> list[tuple[str, int, int]]:
    """Return each file's name, size and modification time, so that a cache key changes when the data does."""
    return [(path.name, (stat := path.stat()).st_size, stat.st_mtime_ns) for path in paths if path]
