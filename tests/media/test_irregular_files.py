"""Decoding damaged files, and the irregular formats that cameras and recorders write."""

import errno
import math
import random
from pathlib import Path

import av
import numpy as np
import pytest

from pipeline.media import audio, video
from pipeline.media.audio import SAMPLE_RATE, read_signal, read_spans
from pipeline.media.container import CORRUPT, PAST_END, MediaError, Span, open_media
from pipeline.media.timeline import get_duration
from pipeline.media.video import Frame, read_frame_samples
from tests.conftest import ROOT
from tests.media.test_decoding import create_clock_frames, decode_displayed_time, encode_audio, write_video
from tests.support.corpus_files import generate_tone, write_file, write_wav

MEDIA = ROOT / "tests/fixtures/media"


def read_images(path, start=0, end=math.inf, fps=2):
    return [sample.frame.to_rgb() for sample in read_frame_samples(path, [Span(start, end)], fps, 8)]


def read_samples(path, start=0, end=5):
    [samples] = read_spans(path, [Span(start, end)])
    return samples


def decode_all_frames(path):
    with av.open(path) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def get_peak_frequency(samples):
    return np.abs(np.fft.rfft(samples)).argmax() * SAMPLE_RATE / len(samples)


def test_constant_luminance_bt2020_decodes():
    [image] = read_images(MEDIA / "bt2020c.mp4", 0, 0.01)
    assert image.shape == (120, 160, 3) and image.mean((0, 1)) == pytest.approx([123, 128, 128], abs=3)


@pytest.mark.parametrize("colorspace", range(18))
def test_every_colorspace_converts_to_rgb(colorspace):
    frame = av.VideoFrame.from_ndarray(np.full((16, 16, 3), 90, np.uint8), "rgb24").reformat(format="yuv420p")
    frame.colorspace = colorspace
    assert Frame(0, frame, 1).to_rgb() == pytest.approx(90, abs=3)


@pytest.mark.parametrize("name", ["cut-in-header.webm", "empty.flac"])
@pytest.mark.parametrize("read", [read_images, read_samples])
def test_truncated_header_is_corrupt(name, read):
    with pytest.raises(MediaError, match=CORRUPT):
        read(MEDIA / name)


def test_disk_error_is_not_masked_and_names_the_file(monkeypatch):
    def raise_io_error(*arguments):
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(Path, "open", raise_io_error)
    with pytest.raises(OSError, match=r"cut-in-header\.webm"):
        read_samples(MEDIA / "cut-in-header.webm")


@pytest.mark.parametrize("path", sorted(MEDIA.glob("[bjmops]*")), ids=lambda path: path.name)
def test_damaged_file_gives_data_or_a_mask_reason(tmp_path, path):
    rng, original, reasons = random.Random(0), path.read_bytes(), set()
    for trial in range(20):
        content = bytearray(original[: int(len(original) ** (trial / 9))] if trial < 10 else original)
        for _ in range(8 * (trial >= 10)):
            content[rng.randrange(min(len(content), 1_000))] = rng.randrange(256)
        damaged_path = write_file(tmp_path / f"{trial}{path.suffix}", bytes(content))
        for read in (read_images, read_samples):
            try:
                read(damaged_path, 0, 1)
            except MediaError as error:
                reasons.add(str(error))
    assert CORRUPT in reasons
    assert reasons <= {CORRUPT, PAST_END, audio.NO_STREAM, video.NO_STREAM, video.TOO_LARGE}


@pytest.mark.parametrize(
    ("name", "rms"),
    [("eight-microphones.wav", 0.21), ("opposite-phase.flac", 0.088), ("second-track-is-default.mkv", 0.21)],
)
def test_tone_survives_track_selection_and_downmix(name, rms):
    samples = read_samples(MEDIA / name)
    assert get_peak_frequency(samples) == pytest.approx(440, abs=1)
    assert samples.std() == pytest.approx(rms, rel=0.03)
    assert np.array_equal(read_signal(MEDIA / name, 5), samples)


@pytest.mark.parametrize("channel_count", [2, 3, 4, 6, 7, 8, 16])
def test_any_single_active_channel_is_audible(tmp_path, channel_count):
    """Each channel in turn carries the tone for 0.25 s."""
    gains = np.eye(channel_count).repeat(SAMPLE_RATE // 4, 0)
    write_wav(tmp_path / "a.wav", generate_tone(channel_count / 4)[:, None] * gains)
    spans = [Span(index / 4, (index + 1) / 4) for index in range(channel_count)]
    assert min(samples.max() for samples in read_spans(tmp_path / "a.wav", spans)) > 0.07


def test_read_signal_spans_windows_and_stops_at_max_seconds(tmp_path):
    write_wav(tmp_path / "a.wav", generate_tone(70)[:, None] * [1, -1])
    assert np.allclose(read_signal(tmp_path / "a.wav", 65), generate_tone(65), atol=1e-4)


def test_concatenated_transport_stream_has_both_parts():
    path = MEDIA / "joined-parts.ts"
    with open_media(path) as container:
        assert get_duration(container) == pytest.approx(10, abs=0.1)
    frames = np.array(decode_all_frames(path), float)
    indices = [np.abs(frames - image).mean((1, 2, 3)).argmin() for image in read_images(path, 6, 7)]
    assert indices == pytest.approx([62, 67], abs=2)


@pytest.mark.parametrize(("suffix", "codec"), [("ts", "libx264"), ("mpg", "mpeg2video")])
@pytest.mark.parametrize("clock_starts", [(0, 0, 0), (100, 5, 900)])
def test_frames_follow_playback_time_across_discontinuities(tmp_path, suffix, codec, clock_starts):
    times, part_path, content = np.arange(200) / 25, tmp_path / f"part.{suffix}", b""
    for index, clock_start in enumerate(clock_starts):
        write_video(part_path, create_clock_frames(times + 8 * index), codec, times=times + clock_start)
        content += part_path.read_bytes()
    path = write_file(tmp_path / f"joined.{suffix}", content)
    for start in (3, 9, 13, 22):
        actual = [decode_displayed_time(image) for image in read_images(path, start, start + 1)]
        assert actual == pytest.approx([start + 0.25, start + 0.75], abs=0.21)
    samples = read_frame_samples(path, [Span(1, 2), Span(21, 22), Span(40, 41)], 1, 1)
    assert [decode_displayed_time(sample.frame.to_rgb()) for sample in samples] == pytest.approx(
        [1.5, 21.5], abs=0.21
    )


@pytest.mark.parametrize(("suffix", "codec"), [("ogg", "libopus"), ("ts", "aac")])
def test_audio_follows_playback_time_across_discontinuities(tmp_path, suffix, codec):
    path, frequencies = tmp_path / f"a.{suffix}", [200, 300, 400, 500]
    write_file(
        path,
        b"".join([encode_audio(path, generate_tone(4, hertz, rate=48_000), codec) for hertz in frequencies]),
    )
    actual = [get_peak_frequency(read_samples(path, start, start + 3)) for start in (0.5, 4.5, 8.5, 12.5)]
    assert actual == pytest.approx(frequencies, abs=1)
    assert len(read_signal(path, 60)) / SAMPLE_RATE == pytest.approx(16, abs=0.2)
    with pytest.raises(MediaError, match=PAST_END):
        read_samples(path, 20, 21)


def test_mirrored_video_is_flipped_horizontally():
    [image] = read_images(MEDIA / "mirrored.mp4", 0, 0.01)
    assert np.array_equal(image, decode_all_frames(MEDIA / "mirrored.mp4")[0][:, ::-1])


def test_palette_survives_a_late_start():
    images = read_images(MEDIA / "palette.avi", 12, 13)
    assert np.array_equal(images, decode_all_frames(MEDIA / "palette.avi")[24:26])
    assert np.mean(images) == pytest.approx(124, abs=3)
