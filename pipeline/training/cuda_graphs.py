"""Replaying a function as a CUDA graph, which launches all its kernels with one call."""

import gc
import warnings
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pipeline.networks.batch import copy_to_device, map_leaves
from pipeline.runtime.devices import are_cuda_graphs_enabled, set_determinism

MAX_GRAPHS = 64  # per function; calls with further signatures run eagerly


class Capture(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Any]  # the leaves of the arguments that the graph reads
    output: Any


def list_leaves(tree: Any) -> list[Any]:
    leaves: list[Any] = []
    map_leaves(leaves.append, tree)
    return leaves


def get_leaf_signature(leaf: Any) -> Hashable:
    return (tuple(leaf.shape), leaf.dtype) if isinstance(leaf, Tensor | np.ndarray) else leaf


def clone_leaf(leaf: Any) -> Any:
    return leaf.clone() if isinstance(leaf, Tensor) else leaf


class GraphedFunction:
    """Calls `function` with its arguments on `device`. If `is_enabled`, repeated signatures are replayed.

    Arguments are dicts, lists and tuples of tensors or arrays. Any other leaf is a constant of the signature.
    The first call with a signature runs eagerly, which initializes optimizer state and library handles, and
    the second is captured. `function` must not synchronize, must read nothing else that varies on the host,
    and must set its gradients to None before it returns.
    """

    def __init__(self, function: Callable[..., Any], device: torch.device) -> None:
        self.function, self.device = function, device
        self.captures: dict[Hashable, Capture | None] = {}
        self.is_enabled = are_cuda_graphs_enabled(device)
        if self.is_enabled:
            # A graph keeps its capture stream's cuBLAS workspace, so concurrent graphs need separate streams.
            current_stream = torch.cuda.current_stream(device)
            is_default = current_stream == torch.cuda.default_stream(device)
            self.stream = torch.cuda.Stream(device) if is_default else current_stream
            self.pool = torch.cuda.graph_pool_handle()

    def __call__(self, *arguments: Any) -> Any:
        if not self.is_enabled:
            return self.call_eagerly(*arguments)
        leaves = list_leaves(arguments)
        signature = tuple(map(get_leaf_signature, leaves))
        if signature not in self.captures:
            if len(self.captures) < MAX_GRAPHS:
                self.captures[signature] = None
            return self.call_eagerly(*arguments)
        capture = self.captures[signature] = self.captures[signature] or self.capture_graph(arguments)
        for target, leaf in zip(capture.inputs, leaves, strict=True):
            if isinstance(target, Tensor):
                source = torch.as_tensor(leaf)
                target.copy_(source.pin_memory() if source.is_cpu else source, non_blocking=True)
        capture.graph.replay()
        # The graphs share a memory pool, so the next replay may overwrite this output.
        return map_leaves(clone_leaf, capture.output)

    def call_eagerly(self, *arguments: Any) -> Any:
        inputs = copy_to_device(arguments, self.device)
        if not self.is_enabled:
            return self.function(*inputs)
        with self.enter_stream(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "This instance was constructed with capturable=True")
            return self.function(*inputs)

    @contextmanager
    def enter_stream(self) -> Iterator[None]:
        """Run on `self.stream`, ordered with the current stream. A capture too writes the RNG's state."""
        self.stream.wait_stream(current_stream := torch.cuda.current_stream(self.device))
        with torch.cuda.stream(self.stream), set_determinism("error"):
            yield
        current_stream.wait_stream(self.stream)

    def capture_graph(self, arguments: Any) -> Capture:
        inputs = map_leaves(clone_leaf, copy_to_device(arguments, self.device))
        graph, was_gc_enabled = torch.cuda.CUDAGraph(), gc.isenabled()
        gc.disable()  # Destroying another graph would invalidate the capture.
        # Not `torch.cuda.graph`, which synchronizes the device and empties the allocator's cache.
        with self.enter_stream():
            graph.capture_begin(self.pool)
            try:
                output = self.function(*inputs)
            finally:
                if was_gc_enabled:
                    gc.enable()
                graph.capture_end()
        return Capture(graph, list_leaves(inputs), output)
