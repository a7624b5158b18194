"""Batched matmuls of each wave's few rows with matrices that are the same in all waves."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

BLOCKED_DEVICE_TYPES = {"cpu"}


class WaveRows(NamedTuple):
    """A selection of n rows per wave from `nodes`, [G, P, D]."""

    nodes: Tensor
    segment_sizes: Sequence[int]  # of consecutive segments of dimension P
    selected_segments: slice  # one segment per wave

    def split_nodes(self) -> tuple[Tensor, ...]:
        """Return a view of each wave's rows, [G, n, D]."""
        return self.nodes.split(list(self.segment_sizes), 1)[self.selected_segments]

    def split_blocks(self, block_count: int) -> tuple[Tensor, ...]:
        """Return a view of each wave's rows, [G, block_count, n, D / block_count]."""
        blocks = self.nodes.unflatten(2, (block_count, -1)).transpose(1, 2)
        return blocks.split(list(self.segment_sizes), 2)[self.selected_segments]


def bind_product(
    outputs: WaveRows, inputs: WaveRows, matrices: Tensor, block_count: int
) -> Callable[[int], object]:
    """Return a function of a wave index that adds that wave's `inputs @ matrices` to its `outputs`.

    `matrices` is [G, K, N]. For float32 on the CPU, the larger of K and N is divided into `block_count`
    blocks: with few rows, one block per thread is about 25% faster than one multithreaded matmul.
    """
    if matrices.device.type not in BLOCKED_DEVICE_TYPES:
        targets, sources = outputs.split_nodes(), inputs.split_nodes()
        return lambda wave: targets[wave].baddbmm_(sources[wave], matrices)
    if matrices.dtype == torch.bfloat16:
        block_count = 1
    if matrices.shape[2] > matrices.shape[1]:
        blocks = matrices.unflatten(2, (block_count, -1)).transpose(1, 2).contiguous()
        targets, sources = outputs.split_blocks(block_count), inputs.split_blocks(1)
        return lambda wave: targets[wave].add_(sources[wave] @ blocks)
    blocks = matrices.unflatten(1, (block_count, -1)).contiguous()
    targets, sources = outputs.split_nodes(), inputs.split_blocks(block_count)
    return lambda wave: targets[wave].add_((sources[wave] @ blocks).sum(1))


def multiply_edges(left: Tensor, right: Tensor, output: Tensor) -> None:
    """Write `left @ right`, a small batched matmul whose shape varies with the wave's edges, to `output`."""
    if output.is_cpu and output.dtype == torch.bfloat16:
        output.copy_(left.float() @ right.float())  # In bfloat16, oneDNN would compile a kernel per shape.
    else:
        torch.bmm(left, right, out=output)
