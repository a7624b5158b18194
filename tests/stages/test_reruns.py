"""The rerun table of docs/workflow.md. test_code.py has more source files and libraries."""

import csv

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from benchmarks.text_models import save_random_roberta
from stages.common.params import read_yaml
from tests.support.corpus_files import write_clip, write_csv, write_file
from tests.support.projects import Project
from tests.support.stubs import fake_library_versions

HELPER = "pipeline/extractors/audio/constants.py"
EXTRACTOR = """
import numpy as np

from pipeline.extractors.audio.base import AudioExtractor
from pipeline.extractors.audio.base import AudioSettings as Settings
from pipeline.extractors.audio.constants import GAIN


class Extractor(AudioExtractor):
    def __call__(self, signal):
        return np.array([GAIN * signal.std()])
"""


def list_run_stages(*runs):
    """Return the stages that a change to the inputs of `runs` reruns."""
    return {"report", *(f"{stage}@{run}" for stage in ("train", "evaluate") for run in runs)}


@pytest.fixture
def small_project(tmp_path):
    """A project with real stages, on the demo's first recording. With one file, no worker process starts."""
    project = Project(tmp_path / "project")
    header, *rows = csv.reader((project / "demo/utterances.csv").read_text().splitlines())
    write_csv(project / "demo/utterances.csv", [header, *(row for row in rows if row[0] == rows[0][0])])
    return project


def test_environment_docs_tests_and_comments_rerun_nothing(stub_project):
    for name in ("README.md", "features/README.md", "docs/notes.md", "tests/test_mine.py"):
        write_file(stub_project / name, "changed")
    write_file(
        stub_project / "pipeline/errors.py", (stub_project / "pipeline/errors.py").read_text() + "# Edited\n"
    )
    before = stub_project.hash_files("dvc.lock")
    assert (
        stub_project.run_repro(ERC_DEVICE="cpu", ERC_WORKERS="7", ERC_SCHEDULER="tcp://127.0.0.1:1") == set()
    )
    assert stub_project.hash_files("dvc.lock") == before


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("runs.mmdag.lr", 0.01, list_run_stages("mmdag")),
        ("audio.librosa.bands", 40, {"audio@librosa", *list_run_stages("cogmen")}),
        ("video.resnet.model", "owner/model", {"video@resnet", *list_run_stages("cogmen", "mmdag")}),
        (
            "task.split_seed",
            1,
            {"label", "tune_text@talk", "text@roberta", *list_run_stages("cogmen", "mmdag")},
        ),
    ],
)
def test_setting_reruns_its_stage_and_those_downstream(stub_project, key, value, expected):
    stub_project.set_params({key: value})
    assert stub_project.run_repro() == expected


def test_exponent_without_decimal_point_is_a_number(tmp_path):
    """`dvc exp run -S` writes this form, which YAML 1.1 reads as a string."""
    write_file(tmp_path / "params.yaml", "lr: 1e-05")
    assert read_yaml(tmp_path / "params.yaml") == {"lr": 1e-05}


def test_source_file_reruns_stages_that_import_it_and_those_downstream(stub_project):
    path = stub_project / "pipeline/extractors/audio/librosa.py"
    write_file(path, path.read_text() + "EDITED = True\n")
    assert stub_project.run_repro("--single-item", "code", "audio@librosa") == {"audio@librosa"}
    assert stub_project.run_repro() == list_run_stages("cogmen")


def test_helper_constant_and_new_pyav_invalidate_dvc_and_work_cache(small_project, tmp_path):
    project, output = small_project, small_project / "features/audio/loud.safetensors"
    write_file(project / "pipeline/extractors/audio/loudness.py", EXTRACTOR)
    write_file(project / HELPER, "GAIN = 1")
    project.set_params({"audio.loud": {"extractor": "loudness"}})
    assert project.run_repro("audio@loud") == {"prepare", "audio@loud"}
    values = load_file(output)["values"]
    assert values.all()

    write_file(project / HELPER, "GAIN = 100")
    assert project.run_repro("audio@loud") == {"audio@loud"}
    assert load_file(output)["values"] == pytest.approx(100 * values)

    entries = project.list_cache_entries("extractors.audio")
    variables = fake_library_versions(tmp_path / "libraries", "av")
    assert project.run_repro("audio@loud", **variables) == {"audio@loud"}
    assert len(project.list_cache_entries("extractors.audio")) == len(entries) + 1

    # This skips `code`, and must not record its output under the fingerprint of `GAIN = 100`.
    write_file(project / HELPER, "GAIN = -1")
    project.run_repro("--force", "--single-item", "audio@loud", **variables)
    assert load_file(output)["values"] == pytest.approx(-values)
    write_file(project / HELPER, "GAIN = 100")
    project.run_repro("audio@loud", **variables)
    assert load_file(output)["values"] == pytest.approx(100 * values)


def test_edit_inside_local_model_invalidates_dvc_and_work_cache(small_project):
    project, output = small_project, small_project / "features/text/roberta.safetensors"
    sizes = {"hidden_size": 12, "num_hidden_layers": 1, "intermediate_size": 12, "vocab_size": 300}
    weights_path = save_random_roberta(["a"], project / "data/encoder", **sizes) / "model.safetensors"
    project.set_params({"text.roberta.model": "data/encoder"})
    project.run_repro("text@roberta")
    values = load_file(output)["values"]
    save_file(
        {name: 2 * tensor for name, tensor in load_file(weights_path).items()}, weights_path, {"format": "pt"}
    )
    assert project.run_repro("text@roberta") == {"text@roberta"}
    assert not np.allclose(load_file(output)["values"], values)


def test_ten_more_dialogues_rerun_every_stage_but_decode_only_their_own_media(demo, demo_copy):
    rows = list(csv.reader((demo_copy / "demo/utterances.csv").read_text().splitlines()))
    for index in range(10):
        write_clip(demo_copy / f"demo/media/new{index}.mp4", 0.5, hertz=200 + index)
        rows.insert(1, [f"new{index}", "A", f"Line {index}", "sad", "train", f"media/new{index}.mp4", "", ""])
    write_csv(demo_copy / "demo/utterances.csv", rows)
    before = {
        module: demo_copy.list_cache_entries(module)
        for module in ("extractors.audio.opensmile", "extractors.face_crops")
    }
    assert demo_copy.run_repro() == set(demo.read_json("stages.json"))
    for module, entries in before.items():
        current_entries = demo_copy.list_cache_entries(module)
        assert entries.items() <= current_entries.items() and len(current_entries) == len(entries) + 10
    for name in (
        demo.hash_files("features/*/*.safetensors").keys() - demo.hash_files("features/*/none.*").keys()
    ):
        assert load_file(demo_copy / name)["values"][10:] == pytest.approx(
            load_file(demo / name)["values"], abs=0.05
        )
