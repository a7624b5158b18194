"""Active speaker selection among the face tracks of an utterance."""

from pathlib import Path

import cv2
import numpy as np

from pipeline.faces.mouth_motion import compute_mouth_motion
from pipeline.faces.tracking import Detection, Track
from pipeline.media.audio import read_spans
from pipeline.media.container import MediaError, Span

LOUDNESS_RADIUS_SECONDS = 0.12  # A frame's loudness is measured over this interval on each side.
BASELINE_MOTION = 0.01  # added to all motion, so that size and duration rank tracks without motion
MAX_APPEARANCE_DISTANCE = 14  # of 255; about 2% of the pairs of different people in one frame are closer


def compute_loudness_weights(path: Path, times: list[float]) -> np.ndarray:
    """Return a weight in (0, 1] for each of `times`, by its loudness in `path`. Without audio, all are 1."""
    spans = [
        Span(max(0, time - LOUDNESS_RADIUS_SECONDS), max(0, time + LOUDNESS_RADIUS_SECONDS)) for time in times
    ]
    try:
        levels = np.array([np.std(samples) if len(samples) else 0 for samples in read_spans(path, spans)])
    except MediaError:
        levels = np.zeros(len(times))
    return np.minimum((levels + 1e-6) / (np.quantile(levels, 0.9) + 1e-6), 1)


def score_track(track: Track, weights: np.ndarray) -> float:
    """Return the track's mouth motion, summed with the frames' `weights`, times sqrt(median face size)."""
    motions = np.array(
        [compute_mouth_motion(*detection.patches) if detection.patches else 0 for detection in track.values()]
    )
    median_size = np.median([detection.face.size for detection in track.values()])
    return float((BASELINE_MOTION + motions) @ weights[list(track)] * median_size**0.5)


def compute_appearance(track: Track) -> np.ndarray:
    """Return the mean of the track's crops, downscaled to [8, 8, 3]."""
    return np.mean(
        [cv2.resize(detection.crop, (8, 8), interpolation=cv2.INTER_AREA) for detection in track.values()], 0
    )


def select_active_speaker(tracks: list[Track], weights: np.ndarray) -> list[Detection]:
    """Return the highest-scoring track, merged with the disjoint tracks of similar appearance, by frame."""
    best_track, *other_tracks = sorted(tracks, key=lambda track: -score_track(track, weights))
    detections, appearance = dict(best_track), compute_appearance(best_track)
    for track in other_tracks:
        if (
            detections.keys().isdisjoint(track)
            and np.abs(compute_appearance(track) - appearance).mean() < MAX_APPEARANCE_DISTANCE
        ):
            detections |= track
    return [detections[index] for index in sorted(detections)]


def select_largest_faces(tracks: list[Track]) -> list[Detection]:
    """Return the largest detection of each frame, in frame order."""
    frame_indices = sorted({index for track in tracks for index in track})
    return [
        max((track[index] for track in tracks if index in track), key=lambda detection: detection.face.size)
        for index in frame_indices
    ]
