"""The content hash that identifies a media file in the utterance table."""

import hashlib
from pathlib import Path

import xxhash


def hash_file(path: Path) -> str:
    """Return the hexadecimal XXH3-128 digest of the content of `path`."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()
