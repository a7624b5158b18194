"""Reading media in a worker process, so that a decoder crash cannot terminate the calling process."""

import math
from collections.abc import Callable
from pathlib import Path

from pipeline.media.container import CRASHED, MediaError, open_media
from pipeline.media.timeline import get_duration
from pipeline.runtime.worker_pool import WorkerCrashError, get_worker_pool


def read_in_worker[Value](read: Callable[..., Value], *arguments: object) -> Value:
    """Return `read(*arguments)`, or raise `MediaError(CRASHED)` if the call kills the worker."""
    try:
        return get_worker_pool().run(lambda _: read(*arguments))
    except WorkerCrashError:
        raise MediaError(CRASHED) from None


def probe_duration(path: Path) -> float:
    """Return the duration of `path` in seconds, opening it in the current process."""
    with open_media(path) as container:
        return get_duration(container)


def read_duration(path: Path) -> float | None:
    """Return the duration of `path` in seconds, or None if it cannot be decoded.

    A worker opens the file, since that decodes its first frames. The duration is infinite if the file states
    none, or crashes the decoder: extraction then masks it.
    """
    try:
        return read_in_worker(probe_duration, path)
    except MediaError as error:
        return math.inf if str(error) == CRASHED else None
