"""The content hash of a local model. Importing this module does not import torch."""

from fnmatch import fnmatchcase
from pathlib import Path

import xxhash

CHUNK_BYTES = 1 << 20
# Lowercase names of files and directories that file managers, archivers and editors create. Other hidden
# files, such as .gitattributes, are hashed: checkpoints store hashes that include them.
STRAY_NAME_PATTERNS = (
    *(".ds_store", "._*", "__macosx", ".appledouble", ".localized", "icon\r"),
    *(".spotlight-v100", ".fseventsd", ".trashes", ".temporaryitems"),
    *("thumbs.db", "ehthumbs*.db", "desktop.ini", "$recycle.bin", "*:zone.identifier"),
    *(".directory", ".trash-*", ".nfs*", ".fuse_hidden*", "@eadir"),
    *("*~", ".*.sw?", "#*#", ".ipynb_checkpoints", "__pycache__"),
)


def is_stray_file(relative_path: Path) -> bool:
    """Return whether any component of a path inside a model directory matches `STRAY_NAME_PATTERNS`."""
    return any(
        fnmatchcase(component.lower(), pattern)
        for component in relative_path.parts
        for pattern in STRAY_NAME_PATTERNS
    )


def list_model_files(path: Path) -> list[Path]:
    """Return the sorted files of a model directory without stray files, or `[path]` for a single file."""
    return sorted(
        file
        for file in (path, *path.rglob("*"))
        if file.is_file() and not is_stray_file(file.relative_to(path))
    )


def hash_model(path: Path) -> str:
    """Return the XXH3-128 of the concatenated `list_model_files(path)`. Checkpoints store this value."""
    hasher = xxhash.xxh3_128()
    for file in list_model_files(path):
        with file.open("rb") as stream:
            while chunk := stream.read(CHUNK_BYTES):
                hasher.update(chunk)
    return hasher.hexdigest()
