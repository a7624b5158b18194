"""Checking that a media file still has the content that its fingerprint in the utterance table describes."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from pipeline.errors import StaleArtifactError
from pipeline.formats.hashing import hash_file

MAX_ATTEMPTS = 3


def read_file_version(path: Path) -> tuple[int, ...] | None:
    """Return metadata that changes with any write or replacement, or None if `path` does not exist.

    Unlike the modification time, `st_ctime_ns` cannot be restored by `cp -p` or `rsync`.
    """
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@lru_cache(maxsize=1_024)
def hash_file_version(path: Path, version: tuple[int, ...]) -> str:
    """Hash `path` once per `version`, since a long recording is read by many jobs."""
    return hash_file(path)


def read_unchanged_file[Value](path: Path, fingerprint: str, read: Callable[[], Value]) -> Value:
    """Return `read()`, provided that `path` had the content `fingerprint` throughout the call.

    A mismatch is an error and not a masked clip: once the file is restored, the stored features would count
    as up to date and keep the mask. A file that was touched or restored during the call is read again.
    """
    for _ in range(MAX_ATTEMPTS):
        version = read_file_version(path)
        if version is None or hash_file_version(path, version) != fingerprint:
            break
        value = read()
        if read_file_version(path) == version:
            return value
    raise StaleArtifactError(
        f"{path} was {'modified' if version else 'removed'} after the utterance table was prepared. Restore "
        "it, or prepare the table again once nothing writes to it."
    )
