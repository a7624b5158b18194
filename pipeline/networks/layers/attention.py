"""Attention within each dialogue of a batch, with memory linear in the dialogue length."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from pipeline.networks.batch import Batch, concatenate_ranges
from pipeline.networks.buckets import Bucket, invert_indices, pad_indices
from pipeline.networks.layers.dropout import apply_dropout

MAX_UNCHUNKED_LENGTH = 512  # Longer sequences are processed in chunks, which the backward pass recomputes.
CHUNK_LENGTH = 64  # queries per chunk
HEAD_ALIGNMENTS = {"cuda": 8}  # The fused kernels require a head dimension that is a multiple of this.


class AttentionLayout(NamedTuple):
    """Dialogues packed into R sequences of L slots. Several short dialogues may fill one sequence."""

    slots: Any  # [N]: each row's slot among the R * L
    rows: Any  # [R * L]: each slot's row
    dialogues: Any  # [R, L]: each slot's dialogue, or -1 for an unused slot


def build_attention_layout(batch: Batch, bucket: Bucket) -> AttentionLayout:
    """Pack the dialogues of `batch` by first-fit decreasing, with each dimension padded by `bucket`."""
    lengths = batch.lengths.tolist()
    length, starts, used_counts = bucket("turns", max(lengths)), np.zeros_like(batch.lengths), list[int]()
    for dialogue in np.argsort(-batch.lengths, kind="stable").tolist():
        max_start = length - lengths[dialogue]
        sequence = next((i for i, used in enumerate(used_counts) if used <= max_start), len(used_counts))
        if sequence == len(used_counts):
            used_counts.append(0)
        starts[dialogue] = sequence * length + used_counts[sequence]
        used_counts[sequence] += lengths[dialogue]
    slots = concatenate_ranges(starts, batch.lengths)
    slot_count = bucket("sequences", len(used_counts)) * length
    dialogues = np.full(slot_count, -1)
    dialogues[slots] = batch.dialogues
    return AttentionLayout(
        pad_indices(slots, bucket("rows", len(slots)), slot_count),
        invert_indices(slots, slot_count),
        dialogues.reshape(-1, length),
    )


@dataclass(frozen=True)
class MaskedAttention:
    """Scaled dot-product attention within a dialogue, to `past` earlier and `future` later slots."""

    dialogues: Tensor  # [R, L], as in `AttentionLayout`
    scale: float
    dropout: float
    past: int
    future: int

    def iterate_chunks(self, chunk_length: int) -> Iterator[tuple[slice, slice]]:
        """Yield the slots of each chunk's queries, and of the keys inside their windows."""
        for start in range(0, self.dialogues.shape[1], chunk_length):
            stop = start + chunk_length
            yield slice(start, stop), slice(max(0, start - self.past), stop + self.future)

    def __call__(
        self, query: Tensor, key: Tensor, value: Tensor, query_slots: slice, key_slots: slice
    ) -> Tensor:
        """Attend from `query_slots` to `key_slots`. The tensors and the result are [R, heads, slots, d]."""
        mask = self.dialogues[:, None, query_slots, None] == self.dialogues[:, None, None, key_slots]
        if min(self.past, self.future) < self.dialogues.shape[1]:
            offset = query_slots.start - key_slots.start
            mask = mask.triu(offset - self.past).tril(offset + self.future)
        # torch's fused CPU kernels have no dropout, and its fallback is slow.
        if self.dropout and query.is_cpu:
            logits = ((query * self.scale) @ key.mT).masked_fill_(~mask, -torch.inf)
            return apply_dropout(logits.softmax(3), self.dropout) @ value
        return F.scaled_dot_product_attention(query, key, value, mask, self.dropout, scale=self.scale)


@contextmanager
def seed_dropout(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the dropout masks and disable autocast, so that a recomputation equals the forward pass."""
    is_cuda = device.type == "cuda"
    with torch.random.fork_rng([device] if is_cuda else []), torch.autocast(device.type, enabled=False):
        generator = torch.cuda.default_generators[device.index] if is_cuda else torch.default_generator
        generator.manual_seed(seed)
        yield


class ChunkedAttention(torch.autograd.Function):
    """Applies a `MaskedAttention` to `CHUNK_LENGTH` queries at a time, and recomputes it for the gradient.

    With `torch.utils.checkpoint`, allocations kept per chunk fragment the heap, which grows quadratically.
    """

    @staticmethod
    def forward(ctx: Any, attend: MaskedAttention, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        ctx.save_for_backward(query, key, value)
        ctx.attend, ctx.seed = attend, int(torch.randint(1 << 62, ())) if attend.dropout else 0
        output = torch.empty_like(query)
        with seed_dropout(ctx.seed, query.device):
            for query_slots, key_slots in attend.iterate_chunks(CHUNK_LENGTH):
                chunks = (query[:, :, query_slots], key[:, :, key_slots], value[:, :, key_slots])
                output[:, :, query_slots] = attend(*chunks, query_slots, key_slots)
        return output

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        grad_inputs = [torch.zeros_like(tensor) for tensor in ctx.saved_tensors]
        with seed_dropout(ctx.seed, grad_output.device), torch.enable_grad():
            for query_slots, key_slots in ctx.attend.iterate_chunks(CHUNK_LENGTH):
                slots = (query_slots, key_slots, key_slots)
                chunks = [
                    tensor.detach()[:, :, chunk_slots].requires_grad_()
                    for tensor, chunk_slots in zip(ctx.saved_tensors, slots, strict=True)
                ]
                grad_chunks = torch.autograd.grad(
                    ctx.attend(*chunks, query_slots, key_slots), chunks, grad_output[:, :, query_slots]
                )
                for grad_input, chunk_slots, grad_chunk in zip(grad_inputs, slots, grad_chunks, strict=True):
                    grad_input[:, :, chunk_slots] += grad_chunk
        return None, *grad_inputs


def compute_attention(
    qkv: Tensor,
    layout: AttentionLayout,
    head_count: int,
    dropout: float = 0.0,
    past: int | None = None,
    future: int | None = None,
) -> Tensor:
    """Map queries, keys and values, [N, 3 * head_count * d], to the heads' outputs, [N, head_count * d].

    A row attends to at most `past` earlier and `future` later rows of its dialogue; None means no limit.
    `dropout` applies to the attention weights.
    """
    sequence_count, length = layout.dialogues.shape
    past, future = length if past is None else past, length if future is None else future
    packed = qkv.index_select(0, layout.rows).view(sequence_count, length, 3, head_count, -1)
    head_dim = packed.shape[-1]
    if padding := -head_dim % HEAD_ALIGNMENTS.get(qkv.device.type, 1):
        packed = F.pad(packed, (0, padding))
    query, key, value = (tensor.transpose(1, 2) for tensor in packed.unbind(2))
    attend = MaskedAttention(layout.dialogues, head_dim**-0.5, dropout, past, future)
    if length <= MAX_UNCHUNKED_LENGTH:
        output = attend(query, key, value, slice(0, length), slice(0, length))
    else:
        output = ChunkedAttention.apply(attend, query, key, value)
    return output[..., :head_dim].transpose(1, 2).flatten(2).flatten(0, 1).index_select(0, layout.slots)
