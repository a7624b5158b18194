"""Mel band levels in decibels, averaged over the utterance."""

from dataclasses import dataclass

import numpy as np

from pipeline.extractors.audio.base import AudioExtractor, AudioSettings
from pipeline.media.audio import SAMPLE_RATE
from pipeline.settings import bounded

WINDOW_LENGTH, HOP_LENGTH = 512, 160  # samples: 32 ms every 10 ms


@dataclass(frozen=True, kw_only=True)
class Settings(AudioSettings):
    bands: int = bounded(80, ge=1, le=128)


class Extractor(AudioExtractor):
    libraries = ("librosa",)

    def __init__(self, settings: Settings) -> None:
        import librosa

        self.librosa = librosa
        self.filters = librosa.filters.mel(sr=SAMPLE_RATE, n_fft=WINDOW_LENGTH, n_mels=settings.bands)

    def __call__(self, signal: np.ndarray) -> np.ndarray:
        power = np.abs(self.librosa.stft(signal, n_fft=WINDOW_LENGTH, hop_length=HOP_LENGTH)) ** 2
        return self.librosa.power_to_db(self.filters @ power).mean(axis=1)
