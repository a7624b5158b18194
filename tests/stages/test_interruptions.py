"""Signals, a full disk and concurrent processes neither lose completed work nor change a result."""

import os
import shutil
import signal
import subprocess

from tests.support.projects import Project, kill_process_group, wait_until

FACE_CACHE_MODULE, CROPS_PATTERN = "extractors.face_crops", "features/faces/*"


def test_killed_extraction_resumes_from_the_cache(demo, demo_copy):
    shutil.rmtree(demo_copy / ".work")
    process = demo_copy.start_process(
        "dvc", "repro", "--force", "--single-item", "faces@speaker", ERC_WORKERS="1"
    )
    wait_until(lambda: len(demo_copy.list_cache_entries(FACE_CACHE_MODULE)) >= 3, process)
    kill_process_group(process)
    completed_entries = demo_copy.list_cache_entries(FACE_CACHE_MODULE)
    demo_copy.run_repro("--force", "--single-item", "faces@speaker")
    assert completed_entries.items() < demo_copy.list_cache_entries(FACE_CACHE_MODULE).items()
    assert demo_copy.hash_files(CROPS_PATTERN) == demo.hash_files(CROPS_PATTERN)


def test_sigint_exits_without_traceback_or_cache_corruption(demo, demo_copy):
    shutil.rmtree(demo_copy / ".work")
    process = subprocess.Popen(
        ["python", "-m", "stages", "audio", "opensmile"],
        cwd=demo_copy.directory,
        env=demo_copy.get_environment() | {"ERC_WORKERS": "1", "TQDM_DISABLE": "1"},
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job ignores it.
    )
    wait_until(lambda: len(demo_copy.list_cache_entries("extractors.audio")) >= 3, process)
    os.killpg(process.pid, signal.SIGINT)
    assert process.communicate()[1] == "interrupted\n"
    demo_copy.run_stage("audio", "opensmile")
    assert demo_copy.hash_files() == demo.hash_files()


def test_killed_training_resumes_to_identical_checkpoints(demo_copy):
    demo_copy.set_params({"runs.mmdag.epochs": 40, "runs.mmdag.patience": None})
    demo_copy.run_stage("train", "mmdag")
    expected_hashes = demo_copy.hash_files("models/mmdag/*")
    shutil.rmtree(demo_copy / "models/mmdag")
    process = demo_copy.start_process("python", "-m", "stages", "train", "mmdag")
    wait_until(lambda: len(demo_copy.list_cache_entries("training")) == 2, process)
    kill_process_group(process)
    assert (
        "seed 0: 100%" in (output := demo_copy.run_stage("train", "mmdag", TQDM_DISABLE=""))
        and " 0/40" not in output
    )
    assert demo_copy.hash_files("models/mmdag/*") == expected_hashes and not demo_copy.list_cache_entries(
        "training"
    )


def test_full_disk_fails_without_traceback_or_corrupt_files(demo, demo_copy):
    """A limit on the size of files makes writes fail midway, as a full disk does."""
    shutil.rmtree(demo_copy / ".work")
    for stage in ("audio librosa", "train mmdag"):
        assert "error: " in demo_copy.run("sh", "-c", f"ulimit -f 20 && python -m stages {stage}", fails=True)
        demo_copy.run_stage(*stage.split())
    assert demo_copy.hash_files() == demo.hash_files() and not list((demo_copy / ".work").rglob("*.partial"))


def test_concurrent_projects_share_one_cache(demo, demo_copy, tmp_path):
    second_project = Project(shutil.copytree(demo_copy.directory, tmp_path / "other"))
    for project in (demo_copy, second_project):
        (project / "features/audio/opensmile.safetensors").unlink()
    variables = {"ERC_CACHE": str(tmp_path / "shared"), "ERC_WORKERS": "1"}
    processes = [
        project.start_process("python", "-m", "stages", "audio", "opensmile", **variables)
        for project in (demo_copy, second_project)
    ]
    assert [process.wait() for process in processes] == [0, 0]
    assert demo_copy.hash_files() == second_project.hash_files() == demo.hash_files()
