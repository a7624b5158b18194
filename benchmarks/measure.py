"""Measuring the time and peak memory of a task in a separate process."""

import contextlib
import multiprocessing
import os
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, wait
from dataclasses import dataclass

import psutil
import torch

from benchmarks.memory import sum_resident_bytes
from pipeline.runtime.devices import Precision

MATMUL_SIZES = {"cpu": 2_048, "cuda": 8_192}  # of the square matrices whose product gives the peak FLOP/s


@dataclass(frozen=True)
class Task:
    """Work that is ready to run: libraries imported, models built and data in memory."""

    run: Callable[[], object]
    flop_count: float | None = None  # the useful floating-point operations of one run
    precision: Precision = "float32"
    is_cold: bool = False  # It runs once, so that first-use costs count.


TaskFactory = Callable[[], Task]


@dataclass(frozen=True)
class Workload:
    name: str
    product: TaskFactory
    peer: TaskFactory
    peer_name: str
    peer_multiplier: int = 1  # scales the peer's time if it ran on a smaller input


@dataclass(frozen=True)
class Measurement:
    seconds: float
    lower_bound_seconds: float | None  # `Task.flop_count` at the peak FLOP/s
    peak_bytes: int
    precision: Precision


def measure_min_seconds(run: Callable[[], object], device: torch.device, repeats: int) -> float:
    """Return the shortest of several runs. The first one also warms up."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        run()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        times.append(time.perf_counter() - start)
    return min(times)


def measure_matmul_flops(device: torch.device, precision: Precision) -> float:
    """Return the FLOP/s of a large matrix product."""
    size = MATMUL_SIZES[device.type]
    matrix = torch.randn(size, size, device=device, dtype=getattr(torch, precision))
    return 2 * size**3 / measure_min_seconds(lambda: matrix @ matrix, device, 5)


def measure_in_process(create_task: TaskFactory, device: torch.device, repeats: int) -> Measurement:
    with open(os.devnull, "w") as null_device, contextlib.redirect_stdout(null_device):  # noqa: PTH123
        task = create_task()
        seconds = measure_min_seconds(task.run, device, 1 if task.is_cold else repeats)
    if device.type == "cuda":
        peak_bytes = torch.cuda.max_memory_allocated(device)
    else:
        peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
            1 if sys.platform == "darwin" else 1024
        )
    lower_bound = task.flop_count and task.flop_count / measure_matmul_flops(device, task.precision)
    return Measurement(seconds, lower_bound, peak_bytes, task.precision)


def measure_task(create_task: TaskFactory, device: torch.device, repeats: int) -> Measurement:
    os.environ["TQDM_DISABLE"], worker_bytes = "1", 0
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        future = pool.submit(measure_in_process, create_task, device, repeats)
        while wait([future], timeout=0.5).not_done:
            if device.type == "cpu":
                worker_bytes = max(
                    worker_bytes,
                    sum(
                        sum_resident_bytes(child, include_self=False) for child in psutil.Process().children()
                    ),
                )
    result = future.result()
    return Measurement(
        result.seconds, result.lower_bound_seconds, result.peak_bytes + worker_bytes, result.precision
    )
