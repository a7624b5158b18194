"""Reading a model's files from a local directory or the hub, without importing transformers."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub import errors


class UnsupportedModelError(Exception):
    """The built-in encoder does not implement this model, so transformers must load it."""


def require_support(condition: object, feature: str) -> None:
    """Raise `UnsupportedModelError` for `feature` unless `condition` is true."""
    if not condition:
        raise UnsupportedModelError(feature)


@dataclass(frozen=True)
class ModelFiles:
    model: str  # a hub name or a local directory
    revision: str  # a hub commit, so that a cached file needs no request

    def get_path(self, filename: str) -> Path:
        """Return the local path of `filename`, or raise `UnsupportedModelError` if the model has none."""
        if Path(self.model).exists():
            require_support((path := Path(self.model, filename)).is_file(), filename)
            return path
        try:
            return Path(huggingface_hub.hf_hub_download(self.model, filename, revision=self.revision))
        except errors.EntryNotFoundError:
            raise UnsupportedModelError(filename) from None

    def read_json(self, filename: str) -> Any:
        return json.loads(self.get_path(filename).read_bytes())
