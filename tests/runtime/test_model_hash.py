import json
import shutil

import pytest
import xxhash

from pipeline.runtime.model_hash import CHUNK_BYTES, hash_model
from tests.conftest import ROOT

EXPORT = ROOT / "tests/fixtures/format_1/export"
STORED_HASH = json.loads((EXPORT / "seed-0.json").read_text())["extractors"]["text"]["revision"]


def add_file(tmp_path, name):
    """Return a copy of the stored encoder with one more file. Its own name is that of a stray directory."""
    directory = shutil.copytree(EXPORT / "encoders/text", tmp_path / "encoder~")
    (directory / name).parent.mkdir(exist_ok=True)
    (directory / name).write_bytes(b"content")
    return directory


@pytest.mark.parametrize(
    "name",
    [
        *(".DS_Store", "1_Pooling/.DS_Store", "._model.safetensors", "__MACOSX/config.json"),
        *("Thumbs.db", "Desktop.ini", "config.json:Zone.Identifier", "config.json~", ".config.json.swp"),
        ".ipynb_checkpoints/config-checkpoint.json",
    ],
)
def test_stray_file_keeps_the_stored_hash(tmp_path, name):
    assert hash_model(add_file(tmp_path, name)) == STORED_HASH


@pytest.mark.parametrize("name", ["config.json", "1_Pooling/config.json", ".gitattributes"])
def test_any_other_file_changes_the_hash(tmp_path, name):
    assert hash_model(add_file(tmp_path, name)) != STORED_HASH


def test_single_file_is_hashed_across_chunks(tmp_path):
    (path := tmp_path / "weights.pt").write_bytes(content := b"abc" * CHUNK_BYTES + b"d")
    assert hash_model(path) == xxhash.xxh3_128_hexdigest(content)
