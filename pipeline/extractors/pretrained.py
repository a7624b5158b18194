"""The settings and the model loading that text and video extractors share."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import torch

from pipeline.runtime.devices import get_default_device
from pipeline.runtime.pretrained import ModelSettings, PretrainedModel


@dataclass(frozen=True, kw_only=True)
class EncoderSettings(ModelSettings):
    tuned: str = "none"  # an entry of `tune_text` or `tune_face`, whose fine-tuned encoder replaces `model`

    def resolve_encoder(self, directory: Path) -> Self:
        """Return the settings that load the fine-tuned encoder in `directory`."""
        return replace(self, model=directory.as_posix(), revision=None)


class PretrainedExtractor(PretrainedModel):
    @classmethod
    def get_instance(cls, settings: Any, device: torch.device | None, instances: dict[str, Any]) -> Self:
        """Return the extractor for `settings` from `instances`, after loading it on `device` if it is new."""
        if (key := f"{cls.__module__} {settings}") not in instances:  # Settings need not be hashable.
            instances[key] = cls(settings, device or get_default_device())
        return instances[key]
