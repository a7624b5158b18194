"""Opening, seeking and decoding a media container, and the reasons for masking a span."""

import errno
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import av
from av.container import InputContainer
from av.stream import Disposition, Stream

from pipeline.media.timeline import demux_stream, get_concatenated_duration, get_start_time

NOT_FOUND = "file not found"
CORRUPT = "file cannot be decoded"
PAST_END = "span lies past the end of the file"
TOO_LARGE = "frames are larger than 8K"
CRASHED = "file crashed the worker"

MAX_DAMAGED_PACKETS = 50  # consecutive
MIN_SEEK_SECONDS = 10.0  # A shorter gap is faster to decode than to seek over.
SEEK_MARGIN_SECONDS = 0.5  # before the target; covers decoder pre-roll and reordered frames


class Span(NamedTuple):
    """A time interval of a media file, in seconds."""

    start: float
    end: float  # infinite for the end of the file


class MediaError(Exception):
    """The remaining spans of a file cannot be read. The message is stored as their mask reason."""


@contextmanager
def open_media(path: Path) -> Iterator[InputContainer]:
    """Open `path` as a container with at least one decodable stream.

    Raises `MediaError` for a missing or undecodable file, and `OSError` if the system cannot read it.
    """
    try:
        # An absolute path cannot be parsed as a protocol, as in `http:` or `concat:`.
        with av.open(str(path.absolute())) as container:
            if not any(map(is_decodable, container.streams)):
                raise MediaError(CORRUPT)
            yield container
    except av.FFmpegError as error:
        # FFmpeg also reports bad content as EIO, EPERM, EAGAIN, ENOMEM or ENOTSUP, so errno is ambiguous.
        check_readable(path, read_content=error.errno == errno.EIO)
        raise MediaError(CORRUPT) from None


def check_readable(path: Path, *, read_content: bool) -> None:
    """Raise `MediaError` if `path` is missing, and `OSError` if it cannot be opened.

    With `read_content`, also read the whole file, to detect I/O errors.
    """
    try:
        with path.open("rb") as file:
            while read_content and file.read(1 << 20):
                pass
    except FileNotFoundError:
        raise MediaError(NOT_FOUND) from None
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def is_decodable(stream: Stream) -> bool:
    """Return whether `stream` has valid codec parameters.

    FFmpeg guesses a format from the file name, so even an empty file may have a stream.
    """
    context = stream.codec_context
    if isinstance(context, av.AudioCodecContext):
        return context.sample_rate > 0
    return isinstance(context, av.VideoCodecContext) and context.width > 0


def select_stream[S: Stream](streams: Sequence[S], missing_reason: str) -> S:
    """Return the stream that a player selects: the default one, or else the first that is not commentary.

    Raises `MediaError(missing_reason)` if `streams` is empty.
    """
    if not streams:
        raise MediaError(missing_reason)
    if not (decodable_streams := list(filter(is_decodable, streams))):
        raise MediaError(CORRUPT)
    secondary_flags = Disposition.comment | Disposition.visual_impaired
    return min(
        decodable_streams,
        key=lambda stream: (
            not stream.disposition & Disposition.default,
            bool(stream.disposition & secondary_flags),
        ),
    )


def is_seekable(container: InputContainer, stream: Any) -> bool:
    """Return whether seeking in `stream` is safe.

    A seek would skip the packets that carry a palette, and is ambiguous where timestamps repeat.
    """
    has_palette = stream.type == "video" and stream.codec_context.pix_fmt == "pal8"
    return not has_palette and get_concatenated_duration(container) is None


def read_frames(container: InputContainer, stream: Any, start: float | None = None) -> Iterator[Any]:
    """Yield the frames of `stream` from a key frame before `start`, in seconds, skipping damaged packets.

    Without `start`, or if the stream is not seekable, `container` must be at its beginning.
    """
    packets = demux_stream(container, stream)
    if start is not None:
        timestamp = int((max(0, start - SEEK_MARGIN_SECONDS) + get_start_time(container)) / stream.time_base)
        if is_seekable(container, stream):
            container.seek(timestamp, stream=stream)
        else:
            packets = skip_packets(packets, timestamp)
    damaged_count, is_empty = 0, True
    for packet in packets:
        try:
            frames = packet.decode()
        except av.FFmpegError:
            if (damaged_count := damaged_count + 1) > MAX_DAMAGED_PACKETS:
                raise
            continue
        if frames:
            damaged_count, is_empty = 0, False
        yield from frames
    if is_empty and (damaged_count or start is None):
        raise MediaError(CORRUPT)


def skip_packets(packets: Iterator[Any], timestamp: int) -> Iterator[Any]:
    """Drop the packets before the last key frame at `timestamp`, except those that configure the decoder."""
    pending_packets: list[Any] = []
    for packet in packets:
        if packet.dts is not None and packet.dts > timestamp:
            pending_packets.append(packet)
            break
        if packet.is_keyframe:
            yield from (
                skipped
                for skipped in pending_packets
                if skipped.has_sidedata("palette") or skipped.has_sidedata("new_extradata")
            )
            pending_packets.clear()
        pending_packets.append(packet)
    yield from pending_packets
    yield from packets
