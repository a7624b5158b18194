"""Running training jobs concurrently: on CUDA streams, in worker processes, or on a cluster.

Each job has its own random state and a fixed number of threads, so its result does not depend on the others.
"""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import torch
from tqdm import tqdm

from pipeline.runtime.devices import are_cuda_graphs_enabled
from pipeline.runtime.executors import Executor, ProcessExecutor
from pipeline.training.trainer import run_to_completion

MAX_STREAMS = 8  # CUDA's default number of hardware queues
MAX_MEMORY_FRACTION = 0.4  # No further job starts while the running ones hold this much of the GPU's memory.


@dataclass(frozen=True)
class TrainingJob[Value]:
    start: Callable[[], Generator[None, None, Value]]  # The generator yields where another job may run.
    thread_count: int


def run_job[Value](job: TrainingJob[Value]) -> Value:
    """Run `job` to completion in this thread, and return its value."""
    previous_count = torch.get_num_threads()
    torch.set_num_threads(job.thread_count)
    try:
        return run_to_completion(job.start())
    finally:
        torch.set_num_threads(previous_count)


class StreamContext:
    """One job's CUDA stream and random states."""

    def __init__(self, stream: torch.cuda.Stream) -> None:
        self.stream, self.generator = stream, torch.Generator(stream.device)
        self.cpu_state = torch.get_rng_state()

    @contextmanager
    def activate(self) -> Iterator[None]:
        default_generator = torch.cuda.default_generators[self.stream.device.index]
        previous_generator = default_generator.graphsafe_get_state()
        default_generator.graphsafe_set_state(self.generator)
        torch.set_rng_state(self.cpu_state)
        try:
            with torch.cuda.stream(self.stream):
                yield
        finally:
            self.cpu_state = torch.get_rng_state()
            default_generator.graphsafe_set_state(previous_generator)


def run_on_streams[Value](jobs: Sequence[TrainingJob[Value]], device: torch.device) -> list[Value]:
    """Interleave `jobs` in this thread, one CUDA stream each, and return their values in order."""
    memory_limit = MAX_MEMORY_FRACTION * torch.cuda.get_device_properties(device).total_memory
    free_streams = [torch.cuda.Stream(device) for _ in range(MAX_STREAMS)]
    pending, running, values = deque(enumerate(jobs)), deque[Any](), {}
    while pending or running:
        if pending and free_streams and (not running or torch.cuda.memory_reserved(device) < memory_limit):
            index, job = pending.popleft()
            # The new job runs first, so that `memory_reserved` includes it before another job starts.
            running.appendleft((index, job.start(), StreamContext(free_streams.pop())))
        for _ in range(len(running)):
            index, steps, context = running.popleft()
            try:
                with context.activate():
                    next(steps)
                running.append((index, steps, context))
            except StopIteration as stop:
                values[index] = stop.value
                free_streams.append(context.stream)
    return [values[index] for index in range(len(jobs))]


def initialize_worker() -> None:
    tqdm.set_lock(threading.RLock())  # The default lock's semaphore would leak when the worker is terminated.
    torch.optim.AdamW([torch.zeros(1)])  # The first optimizer imports torch's compiler, which takes seconds.


def run_in_processes[Value](jobs: Sequence[TrainingJob[Value]], process_count: int) -> list[Value]:
    """Run `jobs` in this process and in `process_count - 1` workers, and return their values in order."""
    return list(ProcessExecutor(process_count, initialize_worker).map(run_job, jobs))


def run_jobs[Value](
    jobs: Sequence[TrainingJob[Value]], device: torch.device, executor: Executor
) -> list[Value]:
    """Run `jobs` as concurrently as `executor` and `device` allow, and return their values in order."""
    if executor.is_remote:
        return list(executor.map(run_job, jobs, multithreaded=True))
    if device.type == "cuda":
        return run_on_streams(jobs, device) if are_cuda_graphs_enabled(device) else list(map(run_job, jobs))
    values: list[Value] = []
    for thread_count, group in groupby(jobs, lambda job: job.thread_count):
        group_jobs = list(group)
        process_count = min(
            len(group_jobs), torch.get_num_threads() // thread_count, executor.get_worker_count()
        )
        values += (
            run_in_processes(group_jobs, process_count) if process_count > 1 else map(run_job, group_jobs)
        )
    return values
