"""Videos of two faces in which the speaker is known by construction."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import av
import cv2
import numpy as np

from pipeline.faces.image_pyramid import ImagePyramid
from pipeline.media.audio import SAMPLE_RATE, read_spans
from pipeline.media.container import Span

FPS, PANEL_SIZE = 24, 448
MAX_SECONDS = 6
FACE_SIZES = (70, 220)  # pixels
NOISE_STD = 2.0  # added to a still image, so that its frames differ
DISTRACTOR_TYPES = ("still", "moving", "speaking")


@dataclass(frozen=True)
class SingleFaceClip:
    """A real clip that shows one face throughout."""

    path: Path
    box: np.ndarray  # the face's median bounding box

    def iterate_frames(self, face_size: float) -> Iterator[np.ndarray]:
        """Yield square frames around the face."""
        top_left, bottom_right = np.split(self.box, 2)
        center, radius = (
            (top_left + bottom_right) / 2,
            math.sqrt(np.prod(bottom_right - top_left)) * PANEL_SIZE / face_size / 2,
        )
        with av.open(str(self.path)) as container:
            for frame in islice(container.decode(video=0), MAX_SECONDS * FPS):
                yield ImagePyramid(frame.to_ndarray(format="rgb24")).crop_box(
                    np.r_[center - radius, center + radius], PANEL_SIZE
                )


def animate_image(image: np.ndarray, amplitude: float, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Yield `image` endlessly, with its corners oscillating by the fraction `amplitude` of its size."""
    corners = np.array([[0, 0], [PANEL_SIZE, 0], [PANEL_SIZE, PANEL_SIZE], [0, PANEL_SIZE]], np.float32)
    frequencies, phases = rng.uniform(0.2, 1.0, (4, 2)), rng.uniform(0, 2 * np.pi, (4, 2))
    noise_frames = rng.normal(0, NOISE_STD, (5, PANEL_SIZE, PANEL_SIZE, 3)).astype(np.float32)
    for frame_index, noise in enumerate(cycle(noise_frames)):
        warped_corners = corners + amplitude * PANEL_SIZE * np.sin(
            2 * np.pi * frequencies * frame_index / FPS + phases
        )
        matrix = cv2.getPerspectiveTransform(corners, warped_corners.astype(np.float32))
        frame = cv2.warpPerspective(image, matrix, (PANEL_SIZE, PANEL_SIZE), borderMode=cv2.BORDER_REPLICATE)
        yield cv2.add(frame, noise, dtype=cv2.CV_8U)


def write_two_face_video(
    path: Path,
    speaker: SingleFaceClip,
    distractor: SingleFaceClip,
    distractor_type: str,
    rng: np.random.Generator,
) -> bool:
    """Write `speaker`, with its audio, beside `distractor`. Return whether the speaker is on the left."""
    speaker_size, distractor_size = rng.uniform(*FACE_SIZES, 2)
    is_speaker_left, distractor_frames = (
        bool(rng.integers(2)),
        list(distractor.iterate_frames(distractor_size)),
    )
    if distractor_type == "speaking":
        distractor_stream: Iterator[np.ndarray] = cycle(distractor_frames + distractor_frames[::-1])
    else:
        distractor_stream = animate_image(
            distractor_frames[len(distractor_frames) // 2], 0.08 * (distractor_type == "moving"), rng
        )
    [samples] = read_spans(speaker.path, [Span(0, MAX_SECONDS)])
    with av.open(str(path), "w") as container:
        video = container.add_stream("libx264", FPS, {"preset": "veryfast", "crf": "20", "threads": "1"})
        audio = container.add_stream("aac", SAMPLE_RATE, layout="mono")
        video.cctx.width, video.cctx.height = 2 * PANEL_SIZE, PANEL_SIZE
        for pair in zip(speaker.iterate_frames(speaker_size), distractor_stream, strict=False):
            container.mux(
                video.encode(av.VideoFrame.from_ndarray(np.hstack(pair[:: 1 if is_speaker_left else -1])))
            )
        audio_frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
        audio_frame.sample_rate, audio_frame.pts = SAMPLE_RATE, 0
        container.mux([*video.encode(), *audio.encode(audio_frame), *audio.encode()])
    return is_speaker_left
