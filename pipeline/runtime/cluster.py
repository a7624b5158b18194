"""The connection to a Dask cluster. Its workers must see the project's files at the same paths."""

import atexit
import logging
import os
import pickle
import sys
import threading
import warnings
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pipeline.errors import UserError, summarize_error
from pipeline.runtime.fingerprints import PROJECT_ROOT, Fingerprint, get_import_graph

logger = logging.getLogger(__name__)

CONNECT_TIMEOUT_SECONDS = 10
JOB_LOCK = threading.Lock()  # The working directory, and torch's thread count and RNG state, are per process.


@cache
def compute_job_fingerprint(module_names: frozenset[str]) -> Fingerprint:
    return get_import_graph().compute_fingerprint(module_names)


@cache
def compute_worker_fingerprint() -> Fingerprint:
    """Hash all modules at the first job, so that later edits are not mistaken for the loaded code."""
    paths = (file.relative_to(PROJECT_ROOT) for file in (PROJECT_ROOT / "pipeline").rglob("*.py"))
    return get_import_graph().compute_fingerprint(".".join(path.with_suffix("").parts) for path in paths)


def check_worker_fingerprint(client: Fingerprint, worker: Fingerprint) -> None:
    """Raise `UserError` if the worker's results would be cached under the fingerprint of other code."""
    if modules := [name for name, digest in client.sources.items() if worker.sources.get(name) != digest]:
        raise UserError(
            f"A Dask worker has another version of the module {modules[0]}. After an edit, start the workers "
            "again in the project directory, with `python -m dask worker`."
        )
    for name, expected in client.libraries.items():
        if (actual := worker.libraries.get(name, expected)) != expected:  # A job may not need a missing one.
            raise UserError(
                f"A Dask worker has {name} {actual}, and this process has {expected}. "
                "Install the same version, and start the workers again."
            )


def run_on_worker(
    fingerprint: Fingerprint, working_directory: str, thread_count: int, payload: bytes
) -> tuple[str, Any]:
    """Run a pickled `(function, job)`. Return a description of the worker's backend, and the result."""
    import loky
    import torch

    from pipeline.runtime.devices import get_default_device, resolve_precision

    check_worker_fingerprint(fingerprint, compute_worker_fingerprint())
    with JOB_LOCK:
        os.chdir(working_directory)
        torch.set_num_threads(min(thread_count, loky.cpu_count()))
        function, job = pickle.loads(payload)  # Unpickling loads models, which the scheduler must not do.
        device = get_default_device()
        backend = f"torch {version('torch')} on {device.type} in {resolve_precision('auto', device)}"
        return backend, function(job)


class Cluster:
    """A client of the scheduler at `address`, which checks that all workers have the same backend."""

    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise UserError(
                "ERC_SCHEDULER is set, and Dask is not installed. Install the extra `cluster`."
            ) from None
        try:
            self.client = Client(address, timeout=CONNECT_TIMEOUT_SECONDS)
        except (OSError, ValueError) as error:
            raise UserError(
                f"ERC_SCHEDULER is {address!r}, and no scheduler answers there: {summarize_error(error)}"
            ) from None
        atexit.register(self.client.close)
        if not self.client.nthreads():
            logger.info("Waiting for a worker to join %s", address)
        self.backends: set[str] = set()

    def submit_job(self, function: Callable, thread_count: int, job: object) -> Any:
        """Return a future of `function(job)`, run with at most `thread_count` torch threads."""
        import cloudpickle

        loaded_modules = frozenset(name for name in list(sys.modules) if name.startswith("pipeline."))
        fingerprint = compute_job_fingerprint(loaded_modules)
        with warnings.catch_warnings(action="ignore"):  # Dask warns about the size of a training job.
            payload = cloudpickle.dumps((function, job))
            return self.client.submit(
                run_on_worker, fingerprint, str(Path.cwd()), thread_count, payload, pure=False
            )

    def get_result(self, future: Any) -> Any:
        """Return the job's result, or None if every worker that ran the job died."""
        from distributed import KilledWorker

        try:
            backend, value = future.result()
        except KilledWorker:
            return None
        self.backends.add(backend)
        if len(self.backends) > 1:
            raise UserError(
                f"The Dask workers have different backends: {'; '.join(sorted(self.backends))}. "
                "Their results would differ. Start them with the same torch version and device type."
            )
        return value


get_cluster = cache(Cluster)
