"""The entry point of feature extraction, for the stages and for prediction.

The plugin that the settings name is imported at run time, and imports its modality's base class. No modality
is imported here, so a stage loads, and is fingerprinted by, only the code of its own extractor.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.formats.features import Features
from pipeline.plugins import load_plugin
from pipeline.runtime.cache import WorkCache
from pipeline.runtime.executors import Executor, create_executor

if TYPE_CHECKING:
    import pandas as pd
    import torch


@dataclass(frozen=True)
class ExtractionInputs:
    """The data to extract features from. Each extractor reads only the paths that it needs."""

    utterances: "pd.DataFrame"  # the utterance table
    media_root: Path = Path()  # audio and faces: the base of the table's relative media paths
    crops_path: Path = Path()  # written by `extract_face_crops`, and read by video extractors
    provided_path: Path = Path()  # `provided`: the table of the corpus's precomputed features
    # The parent directory of the fine-tuned encoders that `settings.tuned` refers to. None if the settings
    # are already resolved, as are those that a checkpoint stores.
    encoder_root: Path | None = None


@dataclass(frozen=True)
class ExtractionContext:
    """The resources that extraction runs with."""

    cache: WorkCache
    executor: Executor = field(default_factory=create_executor)
    device: "torch.device | None" = None  # None selects the default device, and imports torch only if needed.
    # Loaded extractors by their settings. Contexts that are given the same dictionary load each model once.
    extractors: dict[str, Any] = field(default_factory=dict)


def get_extractor_class(modality: str, settings: Any) -> Any:
    return load_plugin(f"pipeline.extractors.{modality}", settings.extractor, "extractor").Extractor


def load_extractor(
    modality: str, settings: Any, device: "torch.device | None", extractors: dict[str, Any]
) -> Any:
    """Return the extractor that `extract_features` uses in a context with this `device` and `extractors`."""
    return get_extractor_class(modality, settings).get_instance(settings, device, extractors)


def extract_features(
    modality: str, settings: Any, inputs: ExtractionInputs, context: ExtractionContext
) -> Features:
    """Return one vector per row of `inputs.utterances`, or the reason why the row has none.

    `modality` is `text`, `audio` or `video`, and `settings` is an instance of the `Settings` of the module
    `pipeline.extractors.<modality>.<settings.extractor>`.
    """
    if inputs.encoder_root and getattr(settings, "tuned", "none") != "none":
        settings = settings.resolve_encoder(inputs.encoder_root / settings.tuned)
    return get_extractor_class(modality, settings).extract_utterances(settings, inputs, context)
