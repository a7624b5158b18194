"""Audio and face extraction, through the worker pool and the work cache."""

import librosa
import numpy as np
import opensmile
import pytest

from demo.generate import draw_face
from pipeline.errors import UserError
from pipeline.extractors.audio import librosa as librosa_plugin
from pipeline.extractors.audio import opensmile as opensmile_plugin
from pipeline.media.audio import SAMPLE_RATE
from pipeline.runtime.provenance import format_coverage
from tests.support.clips import create_utterances, extract_audio, extract_faces
from tests.support.corpus_files import generate_tone, prepare_corpus, write_clip, write_file, write_wav


@pytest.fixture(scope="module")
def invalid_corpus(tmp_path_factory):
    root = tmp_path_factory.mktemp("invalid")
    write_clip(root / "good.mp4")
    write_clip(root / "black.mp4", picture=np.zeros((240, 320, 3), np.uint8), hertz=0)
    write_file(root / "corrupt.mp4", (root / "good.mp4").read_bytes()[:2000])
    write_file(root / "empty.mp4", b"")
    write_wav(root / "short.wav", generate_tone(0.05))
    write_wav(root / "brief.wav", generate_tone(0.08))
    write_clip(root / "ended.mp4")
    names = ["good.mp4", "black.mp4", "corrupt.mp4", "empty.mp4", "gone.mp4", "", "short.wav", "brief.wav"]
    return root, create_utterances(root, *names, ("ended.mp4", 30, 31))


SHARED_REASONS = {
    **dict.fromkeys(("u2", "u3"), "file cannot be decoded"),
    "u4": "file not found",
    "u5": "no file named",
    "u8": "span lies past the end of the file",
}


@pytest.mark.parametrize("module", [opensmile_plugin, librosa_plugin])
def test_invalid_audio_is_masked_with_its_reason(invalid_corpus, cache, module):
    features = extract_audio(*invalid_corpus, cache, module, max_unreadable=1)
    assert features.reasons == {**SHARED_REASONS, "u1": "silent", "u6": "too short"}
    assert list(np.flatnonzero(features.present)) == [0, 7]
    assert np.isfinite(features.values).all() and list(features.values.any(1)) == list(features.present)
    assert "masked, file cannot be decoded: 2 (u2, u3)" in format_coverage("audio", 9, features.reasons)


def test_invalid_video_is_masked_with_its_reason(invalid_corpus, cache):
    results = extract_faces(*invalid_corpus, cache, max_unreadable=1)
    assert results.pop("u0").shape == (4, 224, 224, 3)
    assert results == {**SHARED_REASONS, "u1": "no face", **dict.fromkeys(("u6", "u7"), "file has no video")}


@pytest.mark.parametrize("extract", [extract_audio, extract_faces])
def test_exceeding_max_unreadable_raises_with_the_reason_and_remedy(invalid_corpus, cache, extract):
    with pytest.raises(
        UserError, match=r"(?s)More than 30% of the 8 .*cannot be decoded.*corrupt\.mp4.*truncated"
    ):
        extract(*invalid_corpus, cache, max_unreadable=0.3)


def test_masking_every_utterance_raises_user_error():
    with pytest.raises(UserError, match="masked, silent: 2"):
        format_coverage("audio.entry", 2, {"a": "silent", "b": "silent"})


@pytest.fixture
def noise_corpus(tmp_path):
    write_wav(
        tmp_path / "a.wav", np.random.default_rng(0).uniform(-0.2, 0.2, 2 * SAMPLE_RATE) + generate_tone(2)
    )
    return create_utterances(tmp_path, "a.wav"), librosa.load(tmp_path / "a.wav", sr=None)[0]


@pytest.mark.parametrize(
    ("name", "feature_dim"), {"IS10": 1582, "IS13": 6373, "ComParE_2016": 6373, "eGeMAPSv02": 88}.items()
)
def test_opensmile_equals_the_library(tmp_path, noise_corpus, cache, name, feature_dim):
    values = extract_audio(tmp_path, noise_corpus[0], cache, feature_set=name).values
    expected = opensmile.Smile(opensmile.FeatureSet[name]).process_file(str(tmp_path / "a.wav")).to_numpy()
    assert values.shape == (1, feature_dim) and np.array_equal(values, expected)


@pytest.mark.parametrize("seconds", [120, 0.5])
def test_librosa_equals_the_library_up_to_max_seconds(tmp_path, noise_corpus, cache, seconds):
    power = librosa.feature.melspectrogram(
        y=noise_corpus[1][: int(seconds * SAMPLE_RATE)], sr=SAMPLE_RATE, n_fft=512, hop_length=160, n_mels=80
    )
    values = extract_audio(tmp_path, noise_corpus[0], cache, librosa_plugin, max_seconds=seconds).values
    assert values[0] == pytest.approx(librosa.power_to_db(power).mean(1), abs=1e-3)


def test_full_scale_sample_does_not_overflow_int16():
    extractor, signal = (
        opensmile_plugin.Extractor(opensmile_plugin.Settings(extractor="opensmile")),
        generate_tone(1, level=1.5),
    )
    assert np.array_equal(extractor(signal), extractor(signal.clip(-1, 32767 / 32768)))


def test_detection_is_limited_to_the_frame_region(tmp_path, cache):
    write_clip(tmp_path / "v.avi", 2, np.hstack([draw_face(0), np.zeros_like(draw_face(0))]))
    results = extract_faces(
        tmp_path, create_utterances(tmp_path, ("v.avi", 0, 1, "right"), ("v.avi", 0.5, 2, "left")), cache
    )
    assert results["u0"] == "no face" and len(results["u1"]) == 6
    red, _, blue = results["u1"][:, 100:124, 100:124].mean((0, 1, 2))
    assert red > blue + 40  # skin, in RGB order


def test_cache_entry_is_reused_unless_corrupt(tmp_path, noise_corpus, cache):
    def extract_values(**settings):
        return extract_audio(tmp_path, noise_corpus[0], cache, max_unreadable=1, **settings).values

    expected, original_content = extract_values(), (tmp_path / "a.wav").read_bytes()
    write_file(tmp_path / "a.wav", "modified")
    assert np.array_equal(extract_values(), expected)
    [entry] = cache.directory.glob("*/*")
    entry.write_bytes(entry.read_bytes()[:-10])
    with pytest.raises(UserError, match=r"a\.wav was modified"):
        extract_values()
    write_file(tmp_path / "a.wav", original_content)
    assert np.array_equal(extract_values(), expected)
    assert not np.array_equal(extract_values(max_seconds=1), expected)


def test_meld_audio_is_masked_only_for_corrupt_and_missing_files(real_data, cache):
    root = real_data / "meld-clips"
    features = extract_audio(root, prepare_corpus("meld", root)[0], cache)
    assert features.values.shape == (152, 1582)
    assert features.reasons == {
        "train/dia125_utt3": "file cannot be decoded",
        "train/dia125_utt4": "file not found",
    }
