"""A batch of dialogues, concatenated without padding, and its transfer to a device."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pipeline.networks.buckets import keep_size


@dataclass(frozen=True)
class Batch:
    """The N utterances of B dialogues, one per row. A dialogue's rows are consecutive and in speaking order.

    `lengths` and `speakers` stay on the host, so building a graph never synchronizes with a GPU.
    """

    features: dict[str, Tensor]  # float [N, feature_dim] by modality; zero where the modality is absent
    present: dict[str, Tensor]  # bool [N] by modality
    lengths: np.ndarray  # [B]: each dialogue's utterance count
    speakers: np.ndarray  # [N]: speaker indices, from 0 within each dialogue
    # The result of the network's `prepare_batch`, on the device. If it is set, `forward` must not read
    # `lengths` or `speakers`, and `features` may end in padding rows, in which `present` is false.
    indices: Any = field(default=None, kw_only=True)

    @property
    def device(self) -> torch.device:
        return next(iter(self.features.values())).device

    @property
    def dialogues(self) -> np.ndarray:
        """Each row's dialogue index, [N]."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @property
    def starts(self) -> np.ndarray:
        """Each dialogue's first row, [B]."""
        return self.lengths.cumsum() - self.lengths

    @property
    def positions(self) -> np.ndarray:
        """Each row's index within its dialogue, [N]."""
        return concatenate_ranges(np.zeros_like(self.lengths), self.lengths)


def iterate_dialogues(batch: Batch) -> Iterator[tuple[slice, list[int]]]:
    """Yield each dialogue's rows and their speaker indices."""
    for start, length in zip(batch.starts, batch.lengths, strict=True):
        rows = slice(start, start + length)
        yield rows, batch.speakers[rows].tolist()


def concatenate_ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Concatenate `range(start, start + length)` for each pair of `starts` and `lengths`."""
    return np.repeat(starts - (lengths.cumsum() - lengths), lengths) + np.arange(lengths.sum())


def copy_array_to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """Return `array` as a tensor on `device`. A copy to CUDA is asynchronous."""
    tensor = torch.from_numpy(np.asarray(array, order="C"))
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """Apply `function` to each leaf of nested dicts, lists, tuples and named tuples."""
    if isinstance(tree, dict):
        return {key: map_leaves(function, value) for key, value in tree.items()}
    if isinstance(tree, list | tuple):
        return getattr(tree, "_make", type(tree))([map_leaves(function, value) for value in tree])
    return function(tree)


def copy_to_device(tree: Any, device: torch.device) -> Any:
    """Return `tree` with each array and host tensor as a tensor on `device`, copied asynchronously."""

    def copy_leaf(leaf: Any) -> Any:
        if isinstance(leaf, Tensor) and leaf.is_cpu and device.type != "cpu":
            leaf = leaf.numpy()
        return copy_array_to_device(leaf, device) if isinstance(leaf, np.ndarray) else leaf

    return map_leaves(copy_leaf, tree)


def get_indices(network: Any, batch: Batch) -> Any:
    """Return `batch.indices`, or else what `network.prepare_batch` builds for the unpadded batch."""
    if batch.indices is not None:
        return batch.indices
    return copy_to_device(network.prepare_batch(batch, keep_size), batch.device)
