"""Linking the faces of an utterance's frames into tracks, each of one person within one shot."""

from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np

from pipeline.faces.face import Face, compute_iou
from pipeline.faces.image_pyramid import ImagePyramid

THUMBNAIL_SIZE = 16  # pixels per side
SHOT_BOUNDARY_THRESHOLD = 24  # mean absolute difference of two thumbnails, on a scale of 0 to 255
MIN_TRACK_IOU = 0.25  # between consecutive boxes of one track
MAX_GAP_FRAMES = 2  # consecutive frames without a detection that a track may span


class Detection(NamedTuple):
    face: Face
    crop: np.ndarray
    patches: tuple[np.ndarray, np.ndarray] | None  # from `crop_patch`, in this frame and the adjacent one


Track = dict[int, Detection]
"""One face's detections, keyed by frame index within the utterance."""


def create_thumbnail(pyramid: ImagePyramid) -> np.ndarray:
    image, _ = pyramid.get_level(pyramid.height / (2 * THUMBNAIL_SIZE))
    return cv2.resize(image, (THUMBNAIL_SIZE, THUMBNAIL_SIZE), interpolation=cv2.INTER_AREA)


def is_shot_boundary(first: np.ndarray, second: np.ndarray) -> bool:
    return bool(cv2.absdiff(first, second).mean() > SHOT_BOUNDARY_THRESHOLD)


@dataclass
class Tracker:
    times: list[float] = field(default_factory=list)
    tracks: list[Track] = field(default_factory=list)
    shot_start_index: int = 0
    previous_thumbnail: np.ndarray | None = None

    def add_frame(self, time: float, pyramid: ImagePyramid, detections: list[Detection]) -> None:
        """Match the `detections` of the frame at `time` to tracks, greedily by IoU. Others start tracks."""
        frame_index, thumbnail = len(self.times), create_thumbnail(pyramid)
        if self.previous_thumbnail is not None and is_shot_boundary(self.previous_thumbnail, thumbnail):
            self.shot_start_index = frame_index
        self.times.append(time)
        self.previous_thumbnail = thumbnail
        active_tracks = [
            track
            for track in self.tracks
            if max(track) >= max(self.shot_start_index, frame_index - 1 - MAX_GAP_FRAMES)
        ]
        ious = np.array(
            [
                [compute_iou(track[max(track)].face, detection.face) for track in active_tracks]
                for detection in detections
            ]
        )
        unmatched = dict(enumerate(detections))
        while ious.size and ious.max() >= MIN_TRACK_IOU:
            detection_index, track_index = divmod(int(ious.argmax()), len(active_tracks))
            active_tracks[track_index][frame_index] = unmatched.pop(detection_index)
            ious[detection_index], ious[:, track_index] = 0, 0
        self.tracks += [{frame_index: detection} for detection in unmatched.values()]
