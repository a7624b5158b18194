"""Turn each utterance's face crops into one vector."""

from dataclasses import replace
from typing import Any

from pipeline.extractors.video.base import extract
from pipeline.formats.crops import Crops
from pipeline.runtime.devices import get_default_device
from stages.common import paths
from stages.common.extraction import write_features
from stages.common.validation import validate_params


def with_tuned_model(settings: Any) -> Any:
    if settings.tuned == "none":
        return settings
    return replace(settings, model=(paths.ENCODERS / settings.tuned).as_posix(), revision=None)


def main(name: str) -> None:
    validate_params()
    write_features(
        "video",
        name,
        lambda kind, settings, utterances, cache: extract(
            kind(with_tuned_model(settings), get_default_device()),
            utterances,
            Crops(paths.get_crops_path(settings.faces)),
            cache,
        ),
    )
