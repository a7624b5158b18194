"""The work cache: listing and pruning, also while a stage uses it."""

import os

import numpy as np
import pytest

from erc.commands.cache import summarize_cache
from pipeline.formats.files import write_atomically
from pipeline.runtime.cache import compute_digest

RESULTS = [np.ones(3, np.float32), "silent"]


@pytest.fixture
def namespace(cache, monkeypatch):
    monkeypatch.setenv("ERC_CACHE", str(cache.directory))
    namespace = cache.get_namespace(compute_digest, {"model": "first"})
    namespace.put(compute_digest(0), RESULTS)
    return namespace


def test_prune_removes_only_idle_namespaces(cache, namespace):
    idle_namespace = cache.get_namespace(compute_digest, {"model": "second"})
    idle_namespace.put(compute_digest(0), RESULTS)
    for path in (idle_namespace.metadata_path, idle_namespace.directory):
        os.utime(path, (0, 0))
    assert "runtime.cache model=second" in summarize_cache(None)
    listing = summarize_cache(30)
    assert "model=first" in listing and "model=second" not in listing
    assert set(cache.directory.iterdir()) == {namespace.metadata_path, namespace.directory}


def test_entries_written_after_prune_are_listed_and_pruned(cache, namespace):
    summarize_cache(0)
    namespace.put(compute_digest(1), RESULTS)
    assert "model=first" in summarize_cache(None)
    summarize_cache(0)
    assert not list(cache.directory.iterdir())


def test_prune_skips_file_being_written_and_removes_it_later(cache, namespace):
    """Training saves its progress by path, which does not restore the metadata file."""
    with write_atomically(namespace.directory / compute_digest(1)) as temporary_path:
        summarize_cache(0)
        temporary_path.write_bytes(b"progress")
    assert (namespace.directory / compute_digest(1)).read_bytes() == b"progress"
    assert "unknown" in summarize_cache(None)
    summarize_cache(0)
    assert not list(cache.directory.iterdir())


def test_prune_removes_partial_file_of_killed_process(cache, namespace):
    (temporary_path := namespace.directory / f"{compute_digest(1)}.partial").touch()
    os.utime(temporary_path, (0, 0))
    summarize_cache(0)
    assert not list(cache.directory.iterdir())


def test_prune_keeps_other_programs_files(cache, namespace):
    files = [cache.directory / "notes.json", cache.directory / compute_digest("other") / "notes.txt"]
    for file in files:
        file.parent.mkdir(exist_ok=True)
        file.write_text("unrelated")
    summarize_cache(0)
    assert [file.read_text() for file in files] == [
        "unrelated",
        "unrelated",
    ] and not namespace.directory.exists()
