"""Mapping packet timestamps to playback time, also in files that were concatenated from parts."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer

MAX_BACKWARD_JUMP_SECONDS = 0.5
MAX_FORWARD_JUMP_SECONDS = 10.0  # FFmpeg's `dts_delta_threshold`
MAX_STREAM_SKEW_SECONDS = 2.0


def get_start_time(container: InputContainer) -> float:
    """Return the timestamp, in seconds, that a player shows as zero."""
    return (container.start_time or 0) / av.time_base


def get_duration(container: InputContainer) -> float:
    """Return the playback duration in seconds, or infinity if the file does not state it."""
    if (duration := get_concatenated_duration(container)) is not None:
        return duration
    return container.duration / av.time_base if container.duration else math.inf


def get_concatenated_duration(container: InputContainer) -> float | None:
    """Return the total duration of a file with timestamp discontinuities, and None for any other file."""
    if not allows_discontinuities(container):
        return None
    status = Path(container.name).stat()
    return scan_concatenated_duration(container.name, (status.st_size, status.st_ctime_ns))


@lru_cache(maxsize=64)
def scan_concatenated_duration(path: str, file_version: tuple[int, int]) -> float | None:
    """Return `get_concatenated_duration` for `path`, by demuxing the whole file without decoding.

    `file_version` only invalidates the cache.
    """
    end_time, is_concatenated = 0.0, False
    # A damaged tail is reported by the read that reaches it.
    with suppress(av.FFmpegError), av.open(path) as container:
        start_time = get_start_time(container)
        for packet, offset in correct_timestamps(container):
            is_concatenated |= offset != 0
            if packet.pts is not None:
                packet_end = (packet.pts + (packet.duration or 0)) * float(packet.time_base)
                end_time = max(end_time, packet_end - start_time)
    return end_time if is_concatenated else None


def allows_discontinuities(container: InputContainer) -> bool:
    """Return whether the format stays valid when files are concatenated, as MPEG-TS, MPEG-PS and Ogg do."""
    return bool(container.format.flags & av.format.Flags.ts_discont.value)


def demux_stream(container: InputContainer, stream: Any) -> Iterator[Any]:
    """Yield the packets of `stream` from the current position, with continuous timestamps."""
    if not allows_discontinuities(container):
        return container.demux(stream)
    return (packet for packet, _ in correct_timestamps(container) if packet.stream is stream)


def correct_timestamps(container: InputContainer) -> Iterator[tuple[Any, float]]:
    """Yield each audio and video packet with the offset, in seconds, that was added to its timestamps."""
    # An Ogg chain restarts at zero, so a forward jump there is a pause.
    max_forward_jump = math.inf if container.format.name == "ogg" else MAX_FORWARD_JUMP_SECONDS
    offsets: dict[int, float] = {}  # by stream index
    expected_times: dict[int, float] = {}
    latest_offset = 0.0
    packet: Any
    for packet in container.demux(*container.streams.audio, *container.streams.video):
        stream_index = packet.stream.index
        offset = offsets.setdefault(stream_index, latest_offset)
        time_base = float(packet.stream.time_base)
        if packet.dts is not None:
            time = packet.dts * time_base
            if packet.pts is not None and not 0 <= packet.pts * time_base - time <= MAX_FORWARD_JUMP_SECONDS:
                packet.pts = packet.dts  # The demuxer inferred `pts` from a packet of the next part.
            if (expected_time := expected_times.get(stream_index)) is not None:
                min_time = expected_time - MAX_BACKWARD_JUMP_SECONDS
                max_time = max(expected_times.values()) + max_forward_jump
                if not min_time <= time + offset <= max_time:
                    # The streams of one part share an offset, which keeps them synchronized.
                    if (
                        latest_offset == offset
                        or abs(time + latest_offset - expected_time) > MAX_STREAM_SKEW_SECONDS
                    ):
                        latest_offset = expected_time - time
                    offset = offsets[stream_index] = latest_offset
            expected_times[stream_index] = time + offset + (packet.duration or 0) * time_base
        if offset:
            shift = round(offset / time_base)
            packet.pts, packet.dts = (
                None if timestamp is None else timestamp + shift for timestamp in (packet.pts, packet.dts)
            )
        yield packet, offset
