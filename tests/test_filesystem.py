"""Atomic writes by concurrent writers."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from figureground import FiguregroundError
from figureground.filesystem import atomic_write, write_bytes_atomically


def test_exclusive_write_rejects_second_writer(tmp_path):
    with atomic_write(path := tmp_path / "file", overwrite=True) as temporary_path:
        temporary_path.write_bytes(b"first")
        with pytest.raises(FiguregroundError, match="another run is writing"):
            write_bytes_atomically(path, b"second")
    assert path.read_bytes() == b"first"


def test_non_exclusive_write_allows_concurrent_writers(tmp_path):
    with atomic_write(path := tmp_path / "file", overwrite=True, exclusive=False) as temporary_path:
        temporary_path.write_bytes(b"last")
        with ThreadPoolExecutor(1) as pool:
            pool.submit(write_bytes_atomically, path, b"first", exclusive=False).result()
        assert path.read_bytes() == b"first"
    assert path.read_bytes() == b"last"
    assert list(tmp_path.iterdir()) == [path]
