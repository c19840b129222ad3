"""The cache of compiled graphs."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from figureground.concurrency import get_cpu_count, get_thread_count
from figureground.models.graph_specs import get_graph_specs
from figureground.models.specs import open_checkpoint
from figureground.run_warnings import collect_warnings
from figureground.runtime import graph_cache
from figureground.runtime.graph_cache import load_compiled_graph

MODEL = b"a compiled model"


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("FIGUREGROUND_CACHE", str(directory := tmp_path / "缓存 [é]"))
    return directory


@pytest.fixture
def compilations(cache_directory, monkeypatch):
    calls = []
    monkeypatch.setattr(graph_cache, "fill_template", lambda *arguments: calls.append(arguments) or MODEL)
    return calls


def load_selector(model="base"):
    return load_compiled_graph(open_checkpoint(model), "select", 320)


def test_cache_compiles_once_under_contention_and_again_when_corrupt(cache_directory, compilations):
    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(load_selector, ["base"] * 3)) == {MODEL}
    assert len(compilations) == 1
    (path,) = cache_directory.rglob("*.bin")
    for corrupt_content in (b"", bytes(4), path.read_bytes()[:-1], path.read_bytes().replace(b"model", b"motel")):
        path.write_bytes(corrupt_content)
        assert load_selector() == MODEL
    assert len(compilations) == 5


def test_new_hub_revision_replaces_entry(cache_directory, compilations, monkeypatch):
    load_selector()
    spec = get_graph_specs()["select"]
    hub_files = (replace(spec.hub_files[0], revision="0" * 40),)
    monkeypatch.setitem(get_graph_specs(), "select", replace(spec, hub_files=hub_files))
    load_selector()
    assert len(compilations) == 2
    assert len(list(cache_directory.rglob("*.bin"))) == 1


def test_new_weights_replace_only_the_entry_of_their_path(cache_directory, compilations, tmp_path):
    load_selector("base")
    (path := tmp_path / "model.safetensors").write_bytes(open_checkpoint("base").path.read_bytes())
    load_selector(path)
    assert len(compilations) == 1
    shutil.copy(open_checkpoint("fast").path, path)
    load_selector(path)
    load_selector("base")
    assert len(compilations) == 2
    assert len(list(cache_directory.rglob("*.bin"))) == 2


def test_graph_without_checkpoint_is_shared_by_models(compilations):
    for model in ("base", "fast"):
        load_compiled_graph(open_checkpoint(model), "sam", 672)
    assert len(compilations) == 1


def test_compilation_removes_unused_and_legacy_entries_but_no_other_file(cache_directory, compilations):
    load_selector("base")
    load_compiled_graph(open_checkpoint("base"), "still", 320)
    other_paths = [cache_directory / "notes.bin", cache_directory / "graphs" / "notes.bin"]
    for path in (*other_paths, cache_directory / f"{'0' * 20}-still-320.bin"):
        path.touch()
    for path in cache_directory.rglob("*.bin"):
        os.utime(path, (0, 0))
    load_compiled_graph(open_checkpoint("base"), "still", 320)
    load_compiled_graph(open_checkpoint("base"), "moving", 320)
    names = sorted(path.name.split(".")[0] for path in cache_directory.rglob("*.bin"))
    assert names == ["moving", "notes", "notes", "still"]


def test_unwritable_cache_gives_one_warning(cache_directory):
    cache_directory.touch()
    with collect_warnings() as warnings:
        assert load_selector("base") != load_selector("fast")
    assert [warning.code for warning in warnings] == ["cache_unwritable"]
    assert "FIGUREGROUND_CACHE" in warnings[0].message


@pytest.mark.parametrize(
    "value, expected", [("3", 3), (" 3,2", 3), *((text, None) for text in ("", "0", "-1", "1.5", "auto", "²"))]
)
def test_thread_count_ignores_invalid_omp_num_threads(value, expected, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert get_thread_count() == (expected or get_cpu_count())
