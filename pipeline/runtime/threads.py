"""Sharing models and the GPU between the threads of one process."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, wraps


def cache_across_threads[**Parameters, Value](
    load: Callable[Parameters, Value],
) -> Callable[Parameters, Value]:
    """Memoize `load` under a lock. With `functools.cache` alone, each concurrent caller would load a copy."""
    cached_load: Callable[..., Value] = cache(load)
    lock = threading.Lock()

    @wraps(load, updated=())
    def load_once(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Value:
        with lock:
            return cached_load(*arguments, **keywords)

    return load_once


@cache_across_threads
def get_gpu_thread() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, "gpu")


def call_on_device[Value](device_type: str, function: Callable[..., Value], *arguments: object) -> Value:
    """Return `function(*arguments)`, called directly on the CPU, and otherwise on the single GPU thread.

    That bounds GPU memory to one batch, and reuses cuDNN's execution plans, which torch caches per thread.
    """
    if device_type == "cpu":
        return function(*arguments)
    return get_gpu_thread().submit(function, *arguments).result()
