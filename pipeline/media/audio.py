"""Decoding spans of a file to mono audio."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from itertools import batched, chain, groupby
from pathlib import Path
from typing import NamedTuple

import av
import av.filter
import numpy as np
from av.container import InputContainer

from pipeline.media.container import (
    MIN_SEEK_SECONDS,
    PAST_END,
    MediaError,
    Span,
    open_media,
    read_frames,
    select_stream,
)
from pipeline.media.timeline import get_start_time

SAMPLE_RATE = 16_000
NO_STREAM = "file has no audio"
BLOCK_SAMPLES = 4_096  # samples; fewer, larger frames keep the time spent in Python small
MIN_DOWNMIX_GAIN = 0.18  # -15 dB, relative to the loudest channel
DOWNMIX_WINDOW_SECONDS = 30  # for a whole recording


class Block(NamedTuple):
    """Consecutive resampled samples of one channel layout."""

    start: int  # the index of the first sample
    samples: np.ndarray  # [samples, channels], at `SAMPLE_RATE`
    weights: tuple[float, ...]  # of the channels, in the layout's downmix

    @property
    def end(self) -> int:
        return self.start + len(self.samples)


def read_spans(path: Path, spans: Sequence[Span]) -> Iterator[np.ndarray]:
    """Yield mono float32 `[samples]` at `SAMPLE_RATE` for each of `spans`, decoding `path` once.

    `spans` are finite and sorted, and may overlap. Raises `MediaError` at the first that cannot be read.
    """
    with open_media(path) as container:
        blocks = decode_blocks(container, spans[0].start)
        buffered_blocks: list[Block] = []  # the blocks that this span or a later one overlaps
        decoded_index = 0
        for span in spans:
            start_index, end_index = round(span.start * SAMPLE_RATE), round(span.end * SAMPLE_RATE)
            buffered_blocks = [block for block in buffered_blocks if block.end > start_index]
            while decoded_index <= end_index and (block := next(blocks, None)):
                decoded_index = block.end
                if decoded_index > start_index:
                    buffered_blocks.append(block)
            if not buffered_blocks:
                raise MediaError(PAST_END)
            yield downmix_blocks(buffered_blocks, start_index, end_index)


def read_signal(path: Path, max_seconds: float) -> np.ndarray:
    """Return the first `max_seconds` of `path` as mono float32 `[samples]` at `SAMPLE_RATE`.

    Channels are downmixed window by window, which bounds memory.
    """
    end_index, windows = round(max_seconds * SAMPLE_RATE), [np.zeros(0, np.float32)]
    with open_media(path) as container:
        for blocks in batched(
            decode_blocks(container, 0), DOWNMIX_WINDOW_SECONDS * SAMPLE_RATE // BLOCK_SAMPLES
        ):
            windows.append(downmix_blocks(blocks, 0, end_index))
            if blocks[-1].end >= end_index:
                break
    return np.concatenate(windows)


def decode_blocks(container: InputContainer, start: float) -> Iterator[Block]:
    """Yield consecutive blocks from before `start`, in seconds, to the end of the file."""
    stream = select_stream(container.streams.audio, NO_STREAM)
    decoded_frames = read_frames(container, stream, start if start > MIN_SEEK_SECONDS else None)
    sample_index = None
    # A broadcast may switch from stereo to surround, and a filter graph accepts one frame format.
    for _, frames in groupby(
        decoded_frames, lambda frame: (frame.format.name, frame.layout.name, frame.rate)
    ):
        graph = build_resampler(first_frame := next(frames))
        weights = get_downmix_weights([channel.name for channel in first_frame.layout.channels])
        expected_index = round(((first_frame.time or 0) - get_start_time(container)) * SAMPLE_RATE)
        if sample_index is None:
            sample_index = expected_index
        while sample_index < expected_index:
            yield (
                gap := Block(
                    sample_index,
                    np.zeros((min(BLOCK_SAMPLES, expected_index - sample_index), 1), np.float32),
                    (1,),
                )
            )
            sample_index = gap.end
        for frame in chain([first_frame], frames, [None]):
            graph.push(frame)
            for samples in pull_samples(graph):
                yield Block(sample_index, samples, weights)
                sample_index += len(samples)


def pull_samples(graph: av.filter.Graph) -> Iterator[np.ndarray]:
    """Yield each frame that `graph` has ready, as `[samples, channels]`."""
    with suppress(av.BlockingIOError, av.EOFError):
        while isinstance(block := graph.pull(), av.AudioFrame):
            yield block.to_ndarray().reshape(block.samples, -1)


def build_resampler(frame: av.AudioFrame) -> av.filter.Graph:
    """Return a filter graph from the format of `frame` to float32 blocks at `SAMPLE_RATE`."""
    graph = av.filter.Graph()
    graph.threads = 1
    graph.link_nodes(
        graph.add_abuffer(
            sample_rate=frame.sample_rate,
            format=frame.format.name,
            layout=frame.layout.name,
            time_base=frame.time_base or Fraction(1, frame.sample_rate),
        ),
        graph.add("aformat", "sample_fmts=fltp"),
        # `async` fills a gap in the timestamps with silence, so that later spans stay aligned.
        graph.add("aresample", f"{SAMPLE_RATE}:async=1"),
        graph.add("aformat", "sample_fmts=flt"),
        graph.add("asetnsamples", f"n={BLOCK_SAMPLES}:p=0"),
        graph.add("abuffersink"),
    ).configure()
    return graph


def get_downmix_weights(channels: list[str]) -> tuple[float, ...]:
    """Return a weight for each of the named `channels` that preserves the level of speech in any layout.

    FFmpeg's own downmix makes surround clips 10 dB quieter than stereo ones, which would bias loudness
    features. Six unnamed channels are 5.1, as in MELD. Any other number of them is a microphone array.
    """
    if len(channels) == 6 or channels[2:3] == ["FC"]:
        return (0.5, 0.5, 1, *[0] * (len(channels) - 3))
    return (1 / len(channels),) * len(channels)


def downmix_blocks(blocks: Sequence[Block], start_index: int, end_index: int) -> np.ndarray:
    """Return the mono samples of `blocks` with indices in `[start_index, end_index)`."""
    parts = [
        downmix_channels(
            np.concatenate(
                [
                    block.samples[max(0, start_index - block.start) : max(0, end_index - block.start)]
                    for block in layout_blocks
                ]
            ),
            weights,
        )
        for weights, layout_blocks in groupby(blocks, lambda block: block.weights)
    ]
    return np.concatenate(parts)


def downmix_channels(samples: np.ndarray, weights: tuple[float, ...]) -> np.ndarray:
    """Mix `[samples, channels]` with `weights`, or return the loudest channel if the mix loses the signal.

    That happens when channels have opposite polarity, or when only a channel with a low weight is active.
    """
    if len(weights) == 1 or not len(samples):
        return samples[:, 0]
    channels = np.ascontiguousarray(samples.T)
    mix = (np.array(weights, np.float32)[:, None] * channels).sum(0)
    levels = channels.std(1)
    return channels[levels.argmax()] if mix.std() < MIN_DOWNMIX_GAIN * levels.max() else mix
