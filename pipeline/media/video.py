"""Sampling frames from spans of a video."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer

from pipeline.media.container import (
    CORRUPT,
    MIN_SEEK_SECONDS,
    TOO_LARGE,
    MediaError,
    Span,
    is_seekable,
    open_media,
    read_frames,
    select_stream,
)
from pipeline.media.timeline import get_duration, get_start_time

NO_STREAM = "file has no video"
MAX_PIXELS = 8_192 * 4_320
LAST_FRAME_SECONDS = 0.5  # how long the last frame counts as displayed
MAX_KEY_FRAME_INTERVAL_SECONDS = 30
# swscale refuses some H.273 matrix coefficients. Each maps to the nearest that it accepts:
# BT.2020 (9) for the wide-gamut ones, and unspecified (2) for the rest.
COLORSPACE_SUBSTITUTES = dict.fromkeys((10, 12, 13, 14, 15), 9) | dict.fromkeys((3, 8, 11, 16, 17), 2)


class Frame(NamedTuple):
    """A decoded frame with its playback `time` in seconds and its pixel aspect ratio."""

    time: float
    decoded: av.VideoFrame
    pixel_aspect: float

    def to_rgb(self) -> np.ndarray:
        """Return uint8 `[height, width, 3]` with square pixels and the display matrix applied."""
        frame = self.decoded
        frame.colorspace = COLORSPACE_SUBSTITUTES.get(frame.colorspace, frame.colorspace)
        display_width = round(frame.width * self.pixel_aspect)
        try:
            image = frame.to_ndarray(format="rgb24", width=display_width, height=frame.height, threads=1)
        except av.FFmpegError:
            raise MediaError(CORRUPT) from None
        if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
            image = apply_display_matrix(image, np.frombuffer(bytes(matrix), np.int32).reshape(3, 3))
        return np.ascontiguousarray(image)


def apply_display_matrix(image: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Rotate and mirror `[height, width, 3]` by the nearest right angle to `(x, y) @ matrix[:2, :2]`."""
    (x_from_x, y_from_x), (x_from_y, y_from_y) = matrix[:2, :2].tolist()
    x_scale, y_scale = x_from_x, y_from_y
    if abs(y_from_x) > abs(x_from_x):
        image, x_scale, y_scale = image.swapaxes(0, 1), x_from_y, y_from_x
    return image[:: -1 if y_scale < 0 else 1, :: -1 if x_scale < 0 else 1]


class FrameSample(NamedTuple):
    """The frame nearest to one sample time of the span with index `span_index`."""

    span_index: int
    is_last: bool  # the last sample of its span
    frame: Frame
    adjacent: Frame  # the decoded frame just before or after, or the same where the video has no other


def read_frame_samples(
    path: Path, spans: Sequence[Span], fps: float, max_frames: int
) -> Iterator[FrameSample]:
    """Yield the frame samples of all `spans` in time order, decoding `path` once.

    Each span is sampled at `fps`, with at most `max_frames` samples. Iteration stops at the end of the video.
    """
    with open_media(path) as container:
        stream = prepare_video_stream(container)
        duration = get_duration(container)
        target_times = sorted(
            (time, span_index)
            for span_index, span in enumerate(spans)
            for time in compute_sample_times(Span(span.start, min(span.end, duration)), fps, max_frames)
        )
        frame_pairs = read_nearest_frames(container, stream, [time for time, _ in target_times])
        last_times = {span_index: time for time, span_index in target_times}
        for (time, span_index), nearest_frames in zip(target_times, frame_pairs, strict=False):
            yield FrameSample(
                span_index, time == last_times[span_index], nearest_frames[0], nearest_frames[-1]
            )


def prepare_video_stream(container: InputContainer) -> av.VideoStream:
    """Select the video stream of `container`, check its frame size and configure its decoder."""
    # An audio file's cover art is a video stream too, and may show a face.
    streams = [
        stream
        for stream in container.streams.video
        if not stream.disposition & av.stream.Disposition.attached_pic
    ]
    stream = select_stream(streams, NO_STREAM)
    context = stream.codec_context
    assert context is not None
    if context.width * max(1, float(stream.sample_aspect_ratio or 1)) * context.height > MAX_PIXELS:
        raise MediaError(TOO_LARGE)
    # No frame depends on non-reference frames, and a reference frame lies within tens of milliseconds.
    context.skip_frame = "NONREF"
    context.thread_count = 1
    return stream


def compute_sample_times(span: Span, fps: float, max_frames: int) -> list[float]:
    """Return evenly spaced times in `span`: `fps` per second, at least one and at most `max_frames`."""
    duration = span.end - span.start if math.isfinite(span.end) else max_frames / fps
    sample_count = min(max(1, round(duration * fps)), max_frames) if duration >= 0 else 0
    return [span.start + (index + 0.5) * duration / sample_count for index in range(sample_count)]


def read_nearest_frames(
    container: InputContainer, stream: av.VideoStream, times: list[float]
) -> Iterator[list[Frame]]:
    """Yield the decoded frames on either side of each sorted time, the nearer first, until the video ends."""
    pixel_aspect = float(stream.sample_aspect_ratio or 1)

    def read_timed_frames(start: float | None = None) -> Iterator[Frame]:
        for frame in read_frames(container, stream, start):
            # AVI stores no presentation timestamps, but the decoder returns `dts` in display order.
            timestamp = frame.dts if container.format.name == "avi" or frame.pts is None else frame.pts
            if timestamp is not None and stream.time_base is not None:
                yield Frame(
                    float(timestamp * stream.time_base) - get_start_time(container), frame, pixel_aspect
                )

    frames, neighbors = read_timed_frames(), list[Frame]()
    for time in times:
        if time - (neighbors[-1].time if neighbors else 0) > MIN_SEEK_SECONDS:
            if is_seekable(container, stream):
                # A file with no index, such as a camcorder's, resumes at the key frame after the target.
                for start in (time, time - MAX_KEY_FRAME_INTERVAL_SECONDS):
                    frames = read_timed_frames(start)
                    if (neighbors := list(islice(frames, 1))) and neighbors[0].time <= time:
                        break
            elif not neighbors:
                frames = read_timed_frames(time)
        while (not neighbors or neighbors[-1].time < time) and (next_frame := next(frames, None)):
            neighbors = [*neighbors[-1:], next_frame]
        if not neighbors or neighbors[-1].time + LAST_FRAME_SECONDS < time:
            return
        yield sorted(neighbors, key=lambda frame: abs(frame.time - time))
