"""The unit of media extraction. Worker processes import this module, so it depends only on PyAV and NumPy."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.media.container import MediaError, Span
from pipeline.settings import Strict, bounded

if TYPE_CHECKING:
    from pipeline.formats.features import ExtractionResult


@dataclass(frozen=True, kw_only=True)
class ClipSettings(Strict):
    """The settings of every stage that decodes media. `max_unreadable` is a fraction of the utterances."""

    max_unreadable: float = bounded(0.1, ge=0, le=1)


@dataclass(frozen=True)
class Job:
    """Spans of one file, sorted by start, with an utterance id and a frame region for each.

    The grouping of spans into jobs depends neither on the worker count nor on the cache.
    """

    path: Path
    fingerprint: str
    ids: Sequence[str]
    spans: Sequence[Span]
    regions: Sequence[str]


ModelFunction = Callable[[Any], Any]
"""Maps decoded media to a result. It may be a proxy for a model in the parent process."""

JobFunction = Callable[[ModelFunction, Job], Iterator["ExtractionResult"]]
"""Decodes a job and yields a result for each span. A `MediaError` masks all remaining spans."""


def collect_results(
    job_function: JobFunction, job: Job, worker_model: ModelFunction | None, parent_model: ModelFunction
) -> list["ExtractionResult"]:
    """Run `job_function` on `job`, and return a result or a mask reason for each span.

    It runs in a worker process, with `worker_model` if there is one and otherwise with `parent_model`.
    """
    results: list[ExtractionResult] = []
    try:
        results.extend(job_function(worker_model or parent_model, job))
    except MediaError as error:
        results += [str(error)] * (len(job.spans) - len(results))
    return results
