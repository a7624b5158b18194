"""The resident memory of a process tree."""

import contextlib

import psutil


def sum_resident_bytes(process: psutil.Process, *, include_self: bool) -> int:
    """Return the summed RSS of the descendants of `process`. Shared libraries count once per process."""
    byte_count = 0
    with contextlib.suppress(psutil.NoSuchProcess):
        for member in [process] * include_self + process.children(recursive=True):
            byte_count += member.memory_info().rss
    return byte_count
