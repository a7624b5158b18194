"""The part of face extraction that runs in a worker process: decoding, tracking and cropping.

It does not import torch. The detector is an argument, which maps RGB frames of one size to their faces.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, islice
from typing import TYPE_CHECKING, Literal

import numpy as np

from pipeline.faces import active_speaker, mouth_motion
from pipeline.faces.face import Face
from pipeline.faces.image_pyramid import ImagePyramid
from pipeline.faces.tracking import Detection, Tracker, create_thumbnail, is_shot_boundary
from pipeline.formats import jpeg
from pipeline.media.container import PAST_END
from pipeline.media.jobs import ClipSettings, Job, ModelFunction
from pipeline.media.video import Frame, FrameSample, read_frame_samples
from pipeline.settings import bounded

if TYPE_CHECKING:
    from pipeline.formats.features import ExtractionResult

DetectedFrame = tuple[FrameSample, ImagePyramid, list[Face]]


@dataclass(frozen=True, kw_only=True)
class FaceSettings(ClipSettings):
    choose: Literal["speaker", "largest"] = "speaker"
    fps: float = bounded(4.0, gt=0, le=30)
    max_frames: int = bounded(32, ge=1, le=128)
    min_face: int = bounded(48, ge=20)
    confidence: float = bounded(0.9, gt=0, lt=1)
    size: int = bounded(224, ge=32, le=496, multiple_of=16)


def crop_region(frame: Frame, region: str) -> ImagePyramid:
    """Return the `left` or `right` half of `frame`, or the whole frame if `region` is empty."""
    image = frame.to_rgb()
    half_width = image.shape[1] // 2
    regions = {"left": image[:, :half_width], "right": image[:, -half_width:], "": image}
    return ImagePyramid(np.ascontiguousarray(regions[region]))


def detect_in_frames(
    settings: FaceSettings, batch_pixel_count: int, detector: ModelFunction, job: Job
) -> Iterator[DetectedFrame]:
    """Yield each sampled frame of `job` with its faces.

    A batch has at most `batch_pixel_count` pixels of one job, so it is independent of workers and the cache.
    """
    samples = read_frame_samples(job.path, job.spans, settings.fps, settings.max_frames)
    regions = ((sample, crop_region(sample.frame, job.regions[sample.span_index])) for sample in samples)
    for (width, height), same_sized in groupby(regions, lambda pair: (pair[1].width, pair[1].height)):
        while batch := list(islice(same_sized, max(1, batch_pixel_count // (width * height)))):
            batch_faces = detector([pyramid.image for _, pyramid in batch])
            yield from ((*pair, faces) for pair, faces in zip(batch, batch_faces, strict=True))


def track_faces(
    settings: FaceSettings, job: Job, frames: Iterable[DetectedFrame]
) -> Iterator[tuple[int, Tracker]]:
    """Yield `(span index, tracker)` right after each span's last frame, to hold few crops in memory."""
    trackers: dict[int, Tracker] = defaultdict(Tracker)
    for sample, pyramid, faces in frames:
        adjacent = None
        if (
            faces
            and uses_mouth_motion(settings, job, sample.span_index)
            and sample.adjacent is not sample.frame
        ):
            adjacent = crop_region(sample.adjacent, "")
            if is_shot_boundary(create_thumbnail(pyramid), create_thumbnail(adjacent)):
                adjacent = None
        detections = [
            Detection(
                face,
                pyramid.crop_aligned_face(face.landmarks, settings.size),
                (mouth_motion.crop_patch(pyramid, face), mouth_motion.crop_patch(adjacent, face))
                if adjacent
                else None,
            )
            for face in faces
        ]
        trackers[sample.span_index].add_frame(sample.frame.time, pyramid, detections)
        if sample.is_last:
            yield sample.span_index, trackers.pop(sample.span_index)
    yield from trackers.items()  # the spans that extend past the end of the video


def uses_mouth_motion(settings: FaceSettings, job: Job, span_index: int) -> bool:
    """Return whether mouth motion selects the speaker. A frame region makes that unnecessary."""
    return settings.choose == "speaker" and not job.regions[span_index]


def select_speaker(settings: FaceSettings, job: Job, span_index: int, tracker: Tracker) -> list[Detection]:
    """Return at most one detection per frame of the span, by the rule `settings.choose`."""
    if len(tracker.tracks) > 1 and uses_mouth_motion(settings, job, span_index):
        weights = active_speaker.compute_loudness_weights(job.path, tracker.times)
        return active_speaker.select_active_speaker(tracker.tracks, weights)
    return active_speaker.select_largest_faces(tracker.tracks)


def crop_faces(
    settings: FaceSettings, batch_pixel_count: int, detector: ModelFunction, job: Job
) -> Iterator["ExtractionResult"]:
    """Yield the JPEG strip of the speaker's crops for each span of `job`, or the reason why it has none."""
    pending_results: dict[int, ExtractionResult] = {}  # Spans overlap, so they may end out of order.
    next_index = 0
    frames = detect_in_frames(settings, batch_pixel_count, detector, job)
    for span_index, tracker in track_faces(settings, job, frames):
        crops = [detection.crop for detection in select_speaker(settings, job, span_index, tracker)]
        pending_results[span_index] = jpeg.encode_crops(crops) if crops else "no face"
        while next_index in pending_results:
            yield pending_results.pop(next_index)
            next_index += 1
    yield from (pending_results.get(span_index, PAST_END) for span_index in range(next_index, len(job.spans)))
