"""`python -m stages`: process setup, logging and error reporting."""

import shutil
import signal
import subprocess
import sys

import pytest

from tests.conftest import ROOT
from tests.support.corpus_files import write_file


@pytest.fixture
def run_stage_source(tmp_path):
    """Return a function that runs `source` as a stage's module and returns the completed process."""
    shutil.copytree(ROOT / "stages", tmp_path / "stages")

    def run_source(source):
        write_file(tmp_path / "stages/example.py", source)
        command = [sys.executable, "-m", "stages", "example"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return run_source


def test_interrupt_during_stage_imports_prints_no_traceback(run_stage_source):
    process = run_stage_source("raise KeyboardInterrupt")
    assert (process.returncode, process.stderr) == (-signal.SIGINT, "interrupted\n")


def test_log_records_are_plain_lines_and_stale_artifact_error_gets_dvc_advice(run_stage_source):
    process = run_stage_source(
        "import logging, pipeline.errors\n"
        "def main():\n"
        "    for level in ('debug', 'info', 'warning'):\n"
        "        getattr(logging.getLogger('pipeline.example'), level)(level)\n"
        "    raise pipeline.errors.StaleArtifactError('It is stale.')\n"
    )
    assert (process.returncode, process.stdout) == (1, "info\n")
    assert process.stderr.startswith("warning\nerror: It is stale. Run `dvc repro`")


def test_importing_a_stage_does_not_configure_the_process():
    state = "(gc.get_threshold(), sys.excepthook, dict(os.environ))"
    script = (
        f"import gc, os, sys; before = {state}; import stages.code, stages.__main__; assert {state} == before"
    )
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)
