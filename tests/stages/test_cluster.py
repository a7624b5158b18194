"""A real Dask scheduler and two workers, all on loopback."""

import json
import shutil

import pytest

from pipeline.errors import UserError
from pipeline.runtime.cluster import check_worker_fingerprint
from pipeline.runtime.fingerprints import Fingerprint
from tests.support.corpus_files import write_file
from tests.support.projects import kill_process_group, wait_until

LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@pytest.fixture
def cluster(demo_copy, tmp_path):
    """Yield the environment variables that select the scheduler, and the worker processes."""
    scheduler_file = tmp_path / "scheduler.json"
    dask = ("python", "-m", "dask")
    processes = [
        demo_copy.start_process(
            *dask, "scheduler", "--port", "0", "--scheduler-file", scheduler_file, *LOOPBACK
        )
    ]
    try:
        wait_until(
            lambda: scheduler_file.exists() and scheduler_file.read_text().rstrip().endswith("}"),
            processes[0],
        )
        address = json.loads(scheduler_file.read_text())["address"]
        options = ("--nthreads", "1", "--no-nanny", "--local-directory", tmp_path, *LOOPBACK)
        processes += [demo_copy.start_process(*dask, "worker", address, *options) for _ in range(2)]
        yield {"ERC_SCHEDULER": address}, processes[1:]
    finally:
        for process in processes:
            kill_process_group(process)


def test_cluster_outputs_equal_local_outputs_after_worker_is_killed(demo, demo_copy, cluster):
    address, workers = cluster
    for name in (".work", "models/mmdag"):
        shutil.rmtree(demo_copy / name)
    for name in ("text/sbert", "audio/opensmile", "video/resnet"):
        (demo_copy / f"features/{name}.safetensors").unlink()
    demo_copy.run_stage("audio", "opensmile", **address)
    faces = demo_copy.start_process("python", "-m", "stages", "faces", "speaker", **address)
    wait_until(lambda: len(demo_copy.list_cache_entries("extractors.face_crops")) >= 4, faces)
    kill_process_group(workers[0])
    assert faces.wait() == 0
    for stage in ("text sbert", "video resnet", "train mmdag"):
        demo_copy.run_stage(*stage.split(), **address)
    assert demo_copy.hash_files() == demo.hash_files()

    write_file(
        demo_copy / "pipeline/extractors/audio/librosa.py",
        (demo_copy / "pipeline/extractors/audio/librosa.py").read_text() + "EDITED = True\n",
    )
    assert "start the workers again" in demo_copy.run_stage("audio", "librosa", fails=True, **address)


def test_worker_with_different_source_or_library_is_rejected():
    client = Fingerprint({"pipeline.errors": "a"}, {"av": "19.0", "librosa": "1.1"})
    check_worker_fingerprint(client, Fingerprint({"pipeline.errors": "a", "unused": "b"}, {"av": "19.0"}))
    with pytest.raises(UserError, match=r"another version of the module pipeline\.errors"):
        check_worker_fingerprint(client, Fingerprint({"pipeline.errors": "b"}, client.libraries))
    with pytest.raises(UserError, match=r"has av 18\.0, and this process has 19\.0"):
        check_worker_fingerprint(client, Fingerprint(client.sources, {"av": "18.0"}))


def test_invalid_scheduler_address_is_reported(demo_copy):
    assert "no scheduler answers" in demo_copy.run_stage(
        "audio", "librosa", fails=True, ERC_SCHEDULER="nonsense://127.0.0.1"
    )
