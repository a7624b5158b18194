"""Decoding spans of audio and video."""

import math
import random
import tracemalloc
from fractions import Fraction

import av
import numpy as np
import pytest

from pipeline.media import video
from pipeline.media.audio import SAMPLE_RATE, read_spans
from pipeline.media.container import PAST_END, MediaError, Span
from pipeline.media.video import read_frame_samples
from tests.support.corpus_files import generate_tone, write_wav


def write_video(path, frames, codec="libx264", rate=25, times=None, rotation=0, aspect=None, hflip=False):
    """Write RGB frames with B-frames, at a fixed rate or at the given times."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate, {"bf": "2", "g": "50"})
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        if rotation or hflip:
            stream.set_display_rotation(rotation, hflip)
        if aspect:
            stream.codec_context.sample_aspect_ratio = aspect
        for index, image in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(image, "rgb24")
            frame.pts = index if times is None else round(times[index] * rate)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def read_span_images(*arguments):
    return ((sample.span_index, sample.frame.to_rgb()) for sample in read_frame_samples(*arguments))


def create_clock_frames(times):
    """Return a frame for each of `times` that encodes it, in tenths of a second, as ten binary bars."""
    bits = (np.round(np.array(times) * 10).astype(int)[:, None] >> np.arange(10)) & 1
    return [np.tile(np.uint8(255 * row).repeat(16)[None, :, None], (32, 1, 3)) for row in bits]


def decode_displayed_time(frame):
    return ((frame[16, 8::16, 0] > 127) << np.arange(10)).sum() / 10


@pytest.mark.parametrize("seed", range(5))
def test_spans_are_sample_accurate(tmp_path, seed):
    rng = random.Random(seed)
    samples = np.random.default_rng(seed).uniform(-1, 1, 60 * SAMPLE_RATE)
    write_wav(tmp_path / "a.wav", samples)
    spans = sorted(Span(start := rng.uniform(seed * 10, 59), start + rng.uniform(0, 9)) for _ in range(8))
    for span, actual in zip(spans, read_spans(tmp_path / "a.wav", spans), strict=True):
        assert actual == pytest.approx(
            samples[round(span.start * SAMPLE_RATE) : round(span.end * SAMPLE_RATE)], abs=1e-4
        )


@pytest.mark.parametrize(("suffix", "codec"), [("m4a", "aac"), ("mp3", "libmp3lame"), ("webm", "libopus")])
def test_seek_in_compressed_audio_is_time_aligned(tmp_path, suffix, codec):
    samples = np.concatenate(
        [
            np.zeros(20 * 48_000, np.float32),
            generate_tone(1, rate=48_000),
            generate_tone(2, level=0, rate=48_000),
        ]
    )
    with av.open(str(path := tmp_path / f"a.{suffix}"), "w") as container:
        stream = container.add_stream(codec, 48_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
        frame.sample_rate, frame.pts = 48_000, 0
        container.mux([*stream.encode(frame), *stream.encode()])
    [actual] = read_spans(path, [Span(19.5, 21.5)])
    assert np.flatnonzero(abs(actual) > 0.1)[[0, -1]] / SAMPLE_RATE == pytest.approx([0.5, 1.5], abs=0.03)


@pytest.mark.parametrize("gains", [[1], [1, 1], [0, 0, 1, 0, 0, 0], [0, 0, 1, 0, 0, 0, 0, 0]], ids=len)
@pytest.mark.parametrize("rate", [8_000, 44_100])
def test_speech_keeps_its_level_in_any_channel_layout(tmp_path, gains, rate):
    write_wav(tmp_path / "a.wav", generate_tone(1, rate=rate)[:, None] * gains, rate)
    [actual] = read_spans(tmp_path / "a.wav", [Span(0, 5)])
    assert len(actual) == SAMPLE_RATE and actual[100:-100] == pytest.approx(
        generate_tone(1)[100:-100], abs=0.003
    )


def test_two_hours_of_audio_decode_in_bounded_memory(tmp_path):
    write_wav(tmp_path / "a.wav", np.tile(generate_tone(1, 20, rate=200), 7_200), 200)
    tracemalloc.start()
    lengths = [
        len(actual)
        for actual in read_spans(
            tmp_path / "a.wav", [Span(start, start + 5) for start in range(0, 7_200, 60)]
        )
    ]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert lengths == [5 * SAMPLE_RATE] * 120 and peak < 60 * SAMPLE_RATE * 4


def encode_audio(path, samples, codec, layout="mono", start=0):
    """Write `samples` at 48 kHz to every channel of `path`, from `start` seconds, and return its bytes."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 48_000, layout=layout)
        frame = av.AudioFrame.from_ndarray(
            np.tile(samples, (stream.codec_context.layout.nb_channels, 1)), "fltp", layout
        )
        frame.sample_rate, frame.pts = 48_000, start * 48_000
        container.mux([*stream.encode(frame), *stream.encode()])
    return path.read_bytes()


@pytest.mark.parametrize(("suffix", "codec", "layout"), [("mp3", "libmp3lame", "mono"), ("ts", "ac3", "5.1")])
def test_decoding_continues_after_a_bad_packet_or_layout_change(tmp_path, suffix, codec, layout):
    path, silence = tmp_path / f"a.{suffix}", generate_tone(2, level=0, rate=48_000)
    path.write_bytes(
        encode_audio(path, silence, codec)
        + encode_audio(path, generate_tone(2, rate=48_000), codec, layout, 2)
    )
    before, after = read_spans(path, [Span(0.5, 1.5), Span(2.5, 3.5)])
    assert len(after) == SAMPLE_RATE and abs(before).max() < 0.01 and after.std() > 0.15


def test_span_past_the_end_raises_media_error(tmp_path):
    write_wav(tmp_path / "a.wav", generate_tone(1))
    for start in (2, 500):
        with pytest.raises(MediaError, match=PAST_END):
            list(read_spans(tmp_path / "a.wav", [Span(start, start + 1)]))


@pytest.mark.parametrize(
    ("suffix", "codec"), [("mp4", "libx264"), ("avi", "mpeg4"), ("mkv", "libx264"), ("ts", "libx264")]
)
def test_frames_are_sampled_within_their_spans(tmp_path, suffix, codec):
    write_video(path := tmp_path / f"v.{suffix}", create_clock_frames(np.arange(1_250) / 25), codec)
    spans = [Span(1, 2), Span(1.5, 2.5), Span(31, 32), Span(49, math.inf), Span(70, 71)]
    actual = [(index, decode_displayed_time(frame)) for index, frame in read_span_images(path, spans, 2, 8)]
    assert [index for index, _ in actual] == [0, 0, 1, 1, 2, 2, 3, 3]
    assert [time for _, time in actual] == pytest.approx(
        [1.25, 1.75, 1.75, 2.25, 31.25, 31.75, 49.25, 49.75], abs=0.16
    )


def test_frame_sample_has_an_adjacent_frame_and_is_last_flag(tmp_path):
    write_video(tmp_path / "v.mp4", create_clock_frames(np.arange(100) / 25))
    samples = list(read_frame_samples(tmp_path / "v.mp4", [Span(0, 3), Span(1, 2)], 1, 8))
    assert [(sample.span_index, sample.is_last) for sample in samples] == [
        (0, False),
        (0, False),
        (1, True),
        (0, True),
    ]
    assert all(0.03 < abs(sample.frame.time - sample.adjacent.time) < 0.13 for sample in samples)


def test_variable_frame_rate_is_sampled_by_timestamp(tmp_path):
    times = [*np.arange(0, 2, 0.04), *np.arange(2, 10, 0.2)]
    write_video(tmp_path / "v.mp4", create_clock_frames(times), times=times)
    [(_, frame)] = read_span_images(tmp_path / "v.mp4", [Span(7, 8)], 1, 8)
    assert decode_displayed_time(frame) == pytest.approx(7.5, abs=0.31)


def test_sample_count_is_between_one_and_max_frames(tmp_path):
    write_video(tmp_path / "long.mp4", create_clock_frames(np.arange(500) / 25))
    actual = [
        decode_displayed_time(frame)
        for _, frame in read_span_images(tmp_path / "long.mp4", [Span(0, math.inf)], 4, 4)
    ]
    assert actual == pytest.approx([2.5, 7.5, 12.5, 17.5], abs=0.16)
    write_video(tmp_path / "short.mp4", create_clock_frames([0, 0.04]))
    assert len(list(read_span_images(tmp_path / "short.mp4", [Span(0, math.inf)], 4, 4))) == 1


@pytest.mark.parametrize("hflip", [False, True])
@pytest.mark.parametrize("quarter_turns", [0, 1, 2, 3])
def test_rotated_and_mirrored_video_is_read_upright(tmp_path, quarter_turns, hflip):
    expected_image = np.zeros((96, 64, 3), np.uint8)
    expected_image[:32, :32] = 255
    stored_image = np.ascontiguousarray(
        np.rot90(expected_image[:, ::-1] if hflip else expected_image, -quarter_turns)
    )
    write_video(tmp_path / "v.mp4", [stored_image] * 5, rotation=90 * quarter_turns, hflip=hflip)
    [(_, frame)] = read_span_images(tmp_path / "v.mp4", [Span(0, math.inf)], 1, 1)
    assert np.array_equal(frame > 127, expected_image > 127)


def test_pixel_aspect_ratio_is_applied(tmp_path):
    write_video(tmp_path / "v.mp4", create_clock_frames([0] * 5), aspect=Fraction(3, 2))
    [(_, frame)] = read_span_images(tmp_path / "v.mp4", [Span(0, math.inf)], 1, 1)
    assert frame.shape == (32, 240, 3)


def test_frames_above_max_pixels_are_refused(tmp_path):
    write_video(tmp_path / "v.avi", [np.zeros((4_400, 8_160, 3), np.uint8)], "mpeg4")
    with pytest.raises(MediaError, match=video.TOO_LARGE):
        list(read_span_images(tmp_path / "v.avi", [Span(0, 1)], 1, 1))
