"""Face detection recall and active speaker accuracy on real clips."""

import argparse
import math
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import torch

from benchmarks import scripts
from benchmarks.samples import Sample
from benchmarks.two_face_videos import DISTRACTOR_TYPES, PANEL_SIZE, SingleFaceClip, write_two_face_video
from pipeline.extractors.face_crops import detect_faces
from pipeline.faces import cropping
from pipeline.faces.detector import BATCHING
from pipeline.faces.face import Face, compute_iou
from pipeline.media.container import MediaError, Span
from pipeline.media.jobs import Job
from pipeline.media.video import read_frame_samples
from pipeline.runtime.devices import get_default_device
from pipeline.runtime.executors import ThreadExecutor

SETTINGS = cropping.FaceSettings(fps=scripts.FPS, min_face=scripts.MIN_FACE, confidence=scripts.CONFIDENCE)
MIN_MATCH_IOU = 0.5
MIN_FRAME_COUNT, MIN_VISIBLE_FRACTION = 4, 0.8  # for a single-face clip


def create_clip_job(clip: Path) -> Job:
    return Job(clip, "", [clip.name], [Span(0, math.inf)], [""])


def detect_in_clip(clip: Path, device: torch.device) -> Iterator[cropping.DetectedFrame]:
    detector = partial(detect_faces, SETTINGS, device)
    return cropping.detect_in_frames(
        SETTINGS, BATCHING[device.type].pixel_count, detector, create_clip_job(clip)
    )


def count_detections(clips: list[Path], device: torch.device) -> Counter[str]:
    """Count facenet-pytorch's confident faces, our detections, and the matches between them."""
    from facenet_pytorch import MTCNN

    mtcnn = MTCNN(min_face_size=scripts.MIN_FACE, device=device)

    def count_in_clip(clip: Path) -> Counter[str]:
        counts: Counter[str] = Counter()
        for _, pyramid, faces in detect_in_clip(clip, device):
            reference_faces = [Face(box, box) for box in scripts.detect_confident_boxes(mtcnn, pyramid.image)]
            match_count = sum(
                any(compute_iou(face, detected) >= MIN_MATCH_IOU for detected in faces)
                for face in reference_faces
            )
            counts.update(reference=len(reference_faces), matched=match_count, detected=len(faces))
        return counts

    return sum(ThreadExecutor().map(count_in_clip, clips), Counter())


def find_single_face_clips(clips: list[Path], device: torch.device) -> Iterator[SingleFaceClip]:
    for clip in clips:
        for _, tracker in cropping.track_faces(SETTINGS, create_clip_job(clip), detect_in_clip(clip, device)):
            frame_count, tracks = len(tracker.times), tracker.tracks
            if (
                len(tracks) == 1
                and frame_count >= MIN_FRAME_COUNT
                and len(tracks[0]) >= MIN_VISIBLE_FRACTION * frame_count
            ):
                yield SingleFaceClip(
                    clip, np.median([detection.face.box for detection in tracks[0].values()], axis=0)
                )


def count_correct_selections(
    sources: list[SingleFaceClip], trial_count: int, device: torch.device
) -> Counter[tuple[str, str]]:
    """Count, by distractor type and `choose`, the videos in which most crops show the speaker."""

    def run_trial(case: tuple[int, int, int]) -> Counter[tuple[str, str]]:
        rng, distractor_type = np.random.default_rng(case), DISTRACTOR_TYPES[case[1]]
        distractor = sources[(case[0] + rng.integers(1, len(sources))) % len(sources)]
        with tempfile.TemporaryDirectory() as directory:
            job = create_clip_job(Path(directory, "two_faces.mp4"))
            is_speaker_left = write_two_face_video(
                job.path, sources[case[0]], distractor, distractor_type, rng
            )
            [(_, tracker)] = cropping.track_faces(SETTINGS, job, detect_in_clip(job.path, device))
            correct_counts: Counter[tuple[str, str]] = Counter()
            for settings in (SETTINGS, replace(SETTINGS, choose="largest")):
                sides = [
                    detection.face.box[::2].mean() < PANEL_SIZE
                    for detection in cropping.select_speaker(settings, job, 0, tracker)
                ]
                correct_counts[distractor_type, settings.choose] += 2 * sides.count(is_speaker_left) > len(
                    sides
                )
        return correct_counts

    return sum(
        ThreadExecutor().map(
            run_trial, product(range(len(sources)), range(len(DISTRACTOR_TYPES)), range(trial_count))
        ),
        Counter(),
    )


def is_readable(clip: Path) -> bool:
    try:
        return bool(next(read_frame_samples(clip, create_clip_job(clip).spans, 1, 1), None))
    except MediaError:
        return False


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.quality", description=__doc__)
    parser.add_argument("root", type=Path, help="clips and tables that are laid out like MELD")
    parser.add_argument("--splits", nargs="+", default=["dev", "test"], choices=["train", "dev", "test"])
    parser.add_argument("--trials", type=int, default=5, help="videos per clip and distractor type (5)")
    arguments, device = parser.parse_args(), get_default_device()
    clips = list(filter(is_readable, Sample(arguments.root, tuple(arguments.splits), True).list_clips()))
    counts = count_detections(clips, device)
    print(
        f"{len(clips)} clips: we find {counts['matched']} of MTCNN's {counts['reference']} confident faces "
        f"({counts['matched'] / max(1, counts['reference']):.1%}), and {counts['detected']} in all"
    )
    if len(sources := list(find_single_face_clips(clips, device))) < 2:
        parser.exit(1, "error: at least two clips must show a single face throughout\n")
    correct_counts, video_count = (
        count_correct_selections(sources, arguments.trials, device),
        len(sources) * arguments.trials,
    )
    print(f"{len(sources)} clips show one face, and give {video_count} videos per distractor type")
    for distractor_type in DISTRACTOR_TYPES:
        rates = ", ".join(
            f"{rule} {correct_counts[distractor_type, rule] / video_count:.0%}"
            for rule in ("speaker", "largest")
        )
        print(f"beside a {distractor_type} face, the speaker is chosen by: {rates}")


if __name__ == "__main__":
    main()
