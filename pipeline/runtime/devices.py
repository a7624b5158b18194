"""Device selection, precision, determinism and allocator settings for torch."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

import torch

from pipeline.errors import UserError

Precision = Literal["auto", "float32", "bfloat16"]
M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD = -1, -2, -3  # glibc's malloc.h


def get_default_device() -> torch.device:
    """Return the device `ERC_DEVICE`, by default CUDA if it is available and otherwise the CPU."""
    name = os.environ.get("ERC_DEVICE") or ("cuda" if torch.cuda.is_available() else "cpu")
    gpu_names = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    device_names = ["cpu", "cuda", *gpu_names] if gpu_names else ["cpu"]
    if name not in device_names:
        raise UserError(f"ERC_DEVICE is {name!r}, but this machine has only: {', '.join(device_names)}.")
    configure_device(device := torch.device(name))
    return device


def are_cuda_graphs_enabled(device: torch.device) -> bool:
    """Whether training uses CUDA graphs, concurrent streams and deterministic kernels: `ERC_CUDA_GRAPHS`."""
    if (value := os.environ.get("ERC_CUDA_GRAPHS") or "1") not in ("0", "1"):
        raise UserError(f"ERC_CUDA_GRAPHS is {value!r}. It must be 0 or 1.")
    return device.type == "cuda" and value == "1"


def configure_device(device: torch.device) -> None:
    """On CUDA, disable TF32 and make cuDNN deterministic."""
    if device.type == "cuda":
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
        torch.backends.cudnn.deterministic = True
        torch.backends.cuda.enable_cudnn_sdp(False)  # It would build a plan for each new shape.


@contextmanager
def set_determinism(mode: Literal["default", "warn", "error"]) -> Iterator[None]:
    """Use deterministic kernels unless `mode` is `default`. An operation without one warns or raises."""
    options: Any = torch.utils.deterministic
    previous_state = torch.get_deterministic_debug_mode(), options.fill_uninitialized_memory
    torch.set_deterministic_debug_mode(mode)
    options.fill_uninitialized_memory = False
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode(previous_state[0])
        options.fill_uninitialized_memory = previous_state[1]


def resolve_precision(precision: Precision, device: torch.device) -> Precision:
    """Resolve `auto` to bfloat16 if `device` supports it natively. Emulation is slower than float32."""
    if precision != "auto":
        return precision
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = torch.cpu.get_capabilities().get("avx512_bf16", False)
    return "bfloat16" if is_native else "float32"


def configure_allocator() -> None:
    """Make glibc retain freed memory, which avoids page faults on each allocation of a large tensor."""
    if platform.libc_ver()[0] == "glibc":
        options = {M_TRIM_THRESHOLD: 1 << 30, M_TOP_PAD: 1 << 26, M_MMAP_THRESHOLD: 1 << 25}
        for option, size in options.items():
            ctypes.CDLL(None).mallopt(option, size)


def autocast(precision: Precision, device: torch.device) -> torch.autocast:
    """Return a context that runs matrix products in `precision`. Weights remain float32."""
    configure_device(device)
    enabled = resolve_precision(precision, device) == "bfloat16"
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled)
