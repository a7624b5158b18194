"""openSMILE's functionals. Its license prohibits commercial use, including that of the features."""

import warnings
from dataclasses import dataclass
from typing import Literal

import numpy as np

from pipeline.extractors.audio.base import TOO_SHORT, AudioExtractor, AudioSettings
from pipeline.formats.features import ExtractionResult
from pipeline.media.audio import SAMPLE_RATE

INT16_PEAK = 32767 / 32768


@dataclass(frozen=True, kw_only=True)
class Settings(AudioSettings):
    feature_set: Literal["IS10", "IS13", "ComParE_2016", "eGeMAPSv02"] = "IS10"


class Extractor(AudioExtractor):
    libraries = ("opensmile",)

    def __init__(self, settings: Settings) -> None:
        import opensmile

        self.smile = opensmile.Smile(opensmile.FeatureSet[settings.feature_set])

    def __call__(self, signal: np.ndarray) -> ExtractionResult:
        # openSMILE casts to int16 without clipping, so a sample of 1.0 would wrap to -32768.
        signal = signal.clip(-1.0, INT16_PEAK)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Segment too short")
            vector = self.smile(signal, SAMPLE_RATE).ravel()
        return TOO_SHORT if np.isnan(vector).all() else vector
