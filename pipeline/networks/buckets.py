"""Padded sizes for the dimensions of a batch, so that most training steps have the same shapes."""

from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np

Bucket = Callable[[str, int], int]
"""Maps a dimension's name and its size in one batch to the size that it is padded to."""

ROW_ALIGNMENT = 32  # `align_rows` pads row counts to a multiple of this.
MIN_SIZE_QUANTILE = 0.8


def keep_size(dimension: str, size: int) -> int:
    """Return `size`. This is the `Bucket` without padding."""
    return size


def align_rows(dimension: str, size: int) -> int:
    """The `Bucket` for bfloat16 on the CPU, where oneDNN compiles a kernel for each new matmul shape."""
    return size + -size % ROW_ALIGNMENT if dimension in ("rows", "nodes") else size


def has_static_shapes(bucket: Bucket) -> bool:
    """Return whether `bucket` pads every dimension, so that no shape may depend on the dialogue lengths."""
    return bucket not in (keep_size, align_rows)


def round_up_to_bucket(size: int) -> int:
    """Round `size` up to a number of the form `(4, 5, 6 or 7) * 2**k`, which adds less than 25%."""
    step = 1 << max(0, int(size).bit_length() - 3)
    return -(-int(size) // step) * step


def fit_bucket[T](batches: Iterable[T], prepare: Callable[[T, Bucket], object]) -> Bucket:
    """Return a `Bucket` that pads each dimension to at least the `MIN_SIZE_QUANTILE` of its sizes.

    The sizes are those that `prepare(batch, bucket)` passes to `bucket`, for each of `batches`.
    """
    sizes: dict[str, list[int]] = defaultdict(list)

    def record_size(dimension: str, size: int) -> int:
        sizes[dimension].append(size)
        return size

    for batch in batches:
        prepare(batch, record_size)
    min_sizes = {
        dimension: int(np.quantile(samples, MIN_SIZE_QUANTILE, method="higher"))
        for dimension, samples in sizes.items()
    }
    return lambda dimension, size: round_up_to_bucket(max(size, min_sizes[dimension]))


def pad_indices(indices: np.ndarray, size: int, bound: int) -> np.ndarray:
    """Extend `indices` to `size` with values below `bound`. They vary, as duplicates slow a scatter down."""
    return np.concatenate([indices, np.arange(size - len(indices)) % bound])


def invert_indices(slots: np.ndarray, slot_count: int) -> np.ndarray:
    """Return the row in each of `slot_count` slots, given each row's slot. Unused slots get any row."""
    rows = np.arange(slot_count) % len(slots)
    rows[slots] = np.arange(len(slots))
    return rows
