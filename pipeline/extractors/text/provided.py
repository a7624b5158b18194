"""The precomputed text features that a corpus includes."""

from dataclasses import dataclass
from typing import Literal

from pipeline.extractors import provided


@dataclass(frozen=True, kw_only=True)
class Settings(provided.Settings):
    tuned: Literal["none"] = "none"


class Extractor(provided.Extractor):
    modality = "text"
