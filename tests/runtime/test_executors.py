"""The local executors and the worker pool. tests/stages/test_cluster.py covers Dask."""

import os
import subprocess
import sys
import threading

import numpy as np
import pytest

from pipeline.errors import UserError
from pipeline.runtime.executors import Executor, ThreadExecutor
from pipeline.runtime.worker_pool import WorkerCrashError, get_worker_pool
from tests.conftest import ROOT


def test_import_creates_no_pool_or_hook():
    code = """
import atexit, concurrent.futures as futures, logging, os, numpy
futures.ThreadPoolExecutor.__init__ = atexit.register = os.register_at_fork = None
import pipeline.runtime.executors, pipeline.runtime.threads
"""
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)


@pytest.mark.parametrize("multithreaded", [False, True])
def test_multithreaded_jobs_run_in_the_calling_thread(multithreaded):
    [thread] = ThreadExecutor().map(lambda _: threading.current_thread(), [0], multithreaded=multithreaded)
    assert (thread is threading.current_thread()) == multithreaded


@pytest.mark.parametrize("executor_class", [Executor, ThreadExecutor])
def test_crash_raises_user_error_by_default(executor_class):
    with pytest.raises(UserError, match="crashed every worker"):
        list(executor_class().map(lambda _: None, [0]))


@pytest.mark.parametrize("worker_count", ["1", "2"])
def test_crashed_job_is_retried_once_with_no_other_job_running(monkeypatch, worker_count):
    monkeypatch.setenv("ERC_WORKERS", worker_count)
    finished_jobs = []

    def run_job(job):
        is_retry = job in finished_jobs
        assert not is_retry or set(finished_jobs) == set(range(5))
        finished_jobs.append(job)
        return None if job == 3 or (job == 1 and not is_retry) else job

    assert list(ThreadExecutor().map(run_job, range(5), allow_crash=True)) == [0, 1, 2, None, 4]
    assert finished_jobs[5:] == [1, 3]


def test_worker_is_reused_after_an_exception_and_replaced_after_a_crash():
    def get_worker_pid():
        return get_worker_pool().run(lambda _: os.getpid())

    def raise_unpicklable_error(_):
        raise ValueError("holds a lock", threading.Lock())

    pid = get_worker_pid()
    with pytest.raises(ZeroDivisionError):
        get_worker_pool().run(lambda _: 1 / 0)
    with pytest.raises(RuntimeError, match="holds a lock"):
        get_worker_pool().run(raise_unpicklable_error)
    assert get_worker_pid() == pid != os.getpid()
    with pytest.raises(WorkerCrashError):
        get_worker_pool().run(lambda _: os._exit(1))
    assert get_worker_pid() != pid


def test_arrays_larger_than_the_socket_buffer_reach_the_callback_and_return():
    array = np.random.default_rng(0).integers(0, 256, (2_160, 3_840, 3), np.uint8)
    assert np.array_equal(
        get_worker_pool().run(lambda callback: callback(array[::-1]), np.invert), ~array[::-1]
    )
