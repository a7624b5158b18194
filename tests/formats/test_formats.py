"""Feature files, version checks and third-party state dicts."""

import numpy as np
import pytest
import torch

from pipeline.errors import StaleArtifactError, UserError
from pipeline.formats import header
from pipeline.formats.features import Features
from pipeline.formats.torch_weights import read_state_dict
from pipeline.training.checkpoint import Checkpoint


@pytest.fixture
def features():
    results = [("c", np.array([1, 2])), ("a", "silent"), ("b", np.array([1, np.nan]))]
    return Features.from_results(list("abc"), results, {"extractor": "x"})


def test_features_round_trip_in_id_order_with_absent_rows_masked(tmp_path, features):
    features.write(tmp_path / "features.safetensors")
    loaded = Features.read(tmp_path / "features.safetensors", list("abc"))
    assert loaded.values.tolist() == [[0, 0], [0, 0], [1, 2]]
    assert loaded.present.tolist() == [False, False, True]
    assert (loaded.reasons, loaded.extractor) == ({"a": "silent", "b": "not finite"}, {"extractor": "x"})


def test_features_of_other_utterances_are_rejected(tmp_path, features):
    features.write(tmp_path / "features.safetensors")
    with pytest.raises(StaleArtifactError, match="made for other utterances"):
        Features.read(tmp_path / "features.safetensors", list("acb"))


def test_newer_checkpoint_version_is_rejected(tmp_path):
    (tmp_path / "seed-0.json").write_text('{"format_version": 3}')
    with pytest.raises(UserError, match=r"format version 3.*Upgrade"):
        Checkpoint.read(tmp_path, 0)


def test_newer_feature_version_is_rejected(tmp_path, features, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(header, "FORMAT_VERSION", 2)
        features.write(tmp_path / "features.safetensors")
    with pytest.raises(UserError, match=r"format version 2.*Upgrade"):
        Features.read(tmp_path / "features.safetensors", list("abc"))


@pytest.mark.parametrize("zip_format", [False, True])
def test_state_dict_is_read_and_other_pickled_objects_are_rejected(tmp_path, zip_format):
    path, expected = tmp_path / "weights.pt", torch.nn.BatchNorm1d(2).state_dict()
    torch.save(expected, path, _use_new_zipfile_serialization=zip_format)
    torch.testing.assert_close(read_state_dict(path), expected)
    torch.save({"weight": tmp_path}, path, _use_new_zipfile_serialization=zip_format)
    with pytest.raises(ValueError, match="is not a state dict"):
        read_state_dict(path)
