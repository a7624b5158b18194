"""Files written by the first release give the outputs that it stored. The fixtures are never regenerated."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch.testing import assert_close

import erc
from pipeline.data.dataset import load_dataset
from pipeline.formats.crops import Crops
from pipeline.formats.features import Features
from pipeline.formats.jpeg import decode_crops
from pipeline.formats.tables import read_table
from pipeline.prediction.export import export_model
from pipeline.training.checkpoint import Checkpoint
from pipeline.training.inference import predict
from stages.common import paths
from tests.conftest import ROOT
from tests.support.projects import Project

FIXTURES = ROOT / "tests/fixtures/format_1"
EXPECTED = load_file(FIXTURES / "expected.safetensors")
FUSIONS = ("dag", "early", "late", "mfn", "mult")
RUNS = ["cogmen", "cogmen-pairs", "linear", *(f"mmdag-{fusion}" for fusion in FUSIONS)]
CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def enter_fixture_directory(monkeypatch):
    monkeypatch.chdir(FIXTURES)
    monkeypatch.setenv("ERC_DEVICE", "cpu")


@pytest.mark.parametrize("run_name", RUNS)
def test_checkpoint_gives_stored_logits_on_stored_features(run_name):
    checkpoint = Checkpoint.read(paths.MODELS / run_name, 0)
    feature_paths = paths.get_feature_paths(checkpoint.run.feature_sets)
    dataset = load_dataset(paths.UTTERANCES, paths.LABELS, feature_paths, ("test",))
    logits = predict(
        checkpoint.network(CPU), checkpoint.prepare_inputs(dataset.create_batch("test"), CPU), "float32"
    )
    assert_close(logits, EXPECTED[f"logits/{run_name}"], atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("export_first", [False, True], ids=["as stored", "exported"])
@pytest.mark.parametrize("directory", ["export", "models/mmdag-dag"], ids=["export", "fine-tuned encoder"])
def test_model_gives_stored_probabilities(tmp_path, directory, export_first):
    if export_first:
        export_model(Path(directory), tmp_path / "model")
    model = erc.load(tmp_path / "model" if export_first else directory)
    model.checkpoints = [
        replace(checkpoint, run=replace(checkpoint.run, precision="float32"))
        for checkpoint in model.checkpoints
    ]
    probabilities = model.predict("input.csv").probabilities
    assert_close(torch.tensor(probabilities), EXPECTED[f"probabilities/{directory}"], atol=1e-4, rtol=0)


@pytest.mark.parametrize(("run_name", "modality"), [("linear", "audio"), ("linear", "video")])
def test_stored_extractor_settings_reproduce_stored_features(run_name, modality):
    utterances = read_table(paths.UTTERANCES)
    model = erc.load(paths.MODELS / run_name)
    path = paths.get_feature_path(modality, model.checkpoints[0].run.feature_sets[modality])
    stored = Features.read(path, list(utterances["id"])).values[:3]
    extracted = model.encoders[modality](utterances.head(3), ROOT / "demo", stored.shape[1]).values
    assert np.linalg.norm(extracted - stored) < 0.01 * np.linalg.norm(stored)


def test_crops_decode_to_stored_means():
    means = [
        decode_crops(jpeg).mean()
        for _, jpeg in Crops(paths.get_crops_path("speaker"))
        if not isinstance(jpeg, str)
    ]
    assert_close(torch.tensor(means), EXPECTED["crops/mean"], atol=0.5, rtol=0)


def test_released_params_are_valid(tmp_path):
    project = Project(tmp_path / "project")
    shutil.copyfile(FIXTURES / "params.yaml", project / "params.yaml")
    assert "is valid" in project.run("python", "-m", "erc", "check")
    assert "train@mmdag" in project.run("dvc", "stage", "list", "--name-only").split()
