"""The versioned JSON header of every stored file."""

import json
from pathlib import Path
from typing import Any

from pipeline.errors import UserError

FORMAT_VERSION = 1  # of tables, features and crops; `migrations` has that of checkpoints
METADATA_KEY = "erc"


def dump_header(header: dict[str, Any]) -> dict[str, str]:
    """Return `header` as file metadata with one key, as safetensors writes several in random order."""
    return {METADATA_KEY: json.dumps({"format_version": FORMAT_VERSION, **header}, sort_keys=True)}


def load_header(text: str | bytes | None, path: Path, max_version: int = FORMAT_VERSION) -> dict[str, Any]:
    """Parse the header `text` of `path`. Raise `UserError` if it is None or newer than `max_version`."""
    if text is None:
        raise UserError(f"{path} was not written by erc-pipeline: it has no header.")
    header = json.loads(text)
    if (version := header["format_version"]) > max_version:
        raise UserError(
            f"{path} has format version {version}, and this release reads versions up to {max_version}. "
            "Upgrade erc-pipeline."
        )
    return header
