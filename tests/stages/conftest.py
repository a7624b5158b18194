import json
import os
import shutil

import pytest
from filelock import FileLock

from tests.support.corpus_files import write_file
from tests.support.projects import DEMO_OVERRIDES, Project
from tests.support.stubs import stub_commands


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The demo after `dvc repro`, built once for all test processes. To modify it, use `demo_copy`."""
    base_directory = tmp_path_factory.getbasetemp()
    directory = (
        base_directory.parent if "PYTEST_XDIST_WORKER" in os.environ else base_directory
    ) / "demo/project"
    directory.parent.mkdir(exist_ok=True)
    with FileLock(directory.with_suffix(".lock")):
        project = Project(directory)
        if not (project / "stages.json").exists():
            project.set_params(DEMO_OVERRIDES)
            (project / "stages.json").write_text(json.dumps([*project.run_repro(ERC_WORKERS="2")]))
    return project


@pytest.fixture
def demo_copy(demo, tmp_path):
    return Project(shutil.copytree(demo.directory, tmp_path / "project"))


@pytest.fixture(scope="session")
def stub_template(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("stub") / "project")
    stub_commands(project)
    write_file(project / "data/encoder/model.safetensors", "weights")
    tuned_entry = {"extractor": "roberta", "tuned": "talk"}
    project.set_params(
        {"tune_text.talk": {}, "text.roberta": tuned_entry, "video.resnet.model": "data/encoder"}
    )
    project.run_repro()
    return project


@pytest.fixture
def stub_project(stub_template, tmp_path):
    """The demo with stub commands after `dvc repro`. mmdag's text encoder is fine-tuned; video's is local."""
    return Project(shutil.copytree(stub_template.directory, tmp_path / "project"))
