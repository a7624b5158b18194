"""MMDAG's graph, scheduled as a wavefront.

A group is one layer of one of the S streams. A sender is a stream with cross-modal edges into text. A node
depends on the earlier utterances of its group, and on its own utterance in the previous layer and in any
senders. So utterance t of layer l is computed in wave t + l, or one wave later if its stream has senders, and
all G groups advance in one batched matmul.

Wave w has n_w lanes, one per dialogue, and E_w edge slots per group. A group's lanes over all waves are its
P nodes. Some nodes are padding: their states are finite, and affect no output.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pipeline.networks.batch import Batch, concatenate_ranges
from pipeline.networks.buckets import Bucket, has_static_shapes, invert_indices, pad_indices

SPEAKER_RELATION_COUNT = 2  # 0: same speaker, 1: other speaker. Relation 2 is cross-modal.


@dataclass(frozen=True)
class WaveSizes:
    lanes: tuple[int, ...]  # n_w
    edges: tuple[int, ...]  # E_w


class Wavefront(NamedTuple):
    """Index arrays. Edges are ordered by wave, group and slot, and slot 0 is a null edge into every lane.

    The message table has a row per group, node and relation, followed by G * max(E_w) null rows.
    """

    sizes: WaveSizes
    input_rows: Any  # [S * P]: for each node of the first layer, stream * N + row
    output_nodes: Any  # [G * N]: for each group and row, group * P + node
    edge_messages: Any  # each edge's row of the message table; a null row for an unused slot
    null_messages: Any  # each edge's null row, which no other edge of its wave has
    edge_sources: Any  # stream * N + row of each edge's source
    edge_targets: Any  # group * P + node of each edge's target
    unmasked_logits: Any  # indices of each lane's own edges in the flattened [G, n_w, E_w] attention logits


class StreamEdges(NamedTuple):
    """The edges into one stream, ordered by the position of the target in its dialogue."""

    targets: np.ndarray  # rows
    sources: np.ndarray  # rows
    source_streams: np.ndarray  # -1 for the stream itself
    relations: np.ndarray
    slots: np.ndarray  # from 1, among the edges whose targets have the same position
    counts_by_position: np.ndarray  # the number of edges per target position


def assign_lanes(batch: Batch) -> np.ndarray:
    """Return each row's lane, [N]. Lanes are sorted by decreasing length, so the active ones are a prefix."""
    return np.argsort(np.argsort(-batch.lengths, kind="stable"))[batch.dialogues]


def count_predecessors(batch: Batch, window: int) -> np.ndarray:
    """Return [N]: each row's distance to its speaker's `window`-th previous utterance, else its position."""
    speaker_keys = batch.dialogues * (batch.speakers.max() + 1) + batch.speakers
    order = np.argsort(speaker_keys, kind="stable")
    earlier, later = order[:-window], order[window:]
    is_same_speaker = speaker_keys[earlier] == speaker_keys[later]
    counts = batch.positions
    counts[later[is_same_speaker]] = (later - earlier)[is_same_speaker]
    return counts


def list_stream_edges(batch: Batch, window: int, sender_count: int) -> StreamEdges:
    """Return a stream's incoming edges: from its own rows, and from the first `sender_count` streams."""
    positions = batch.positions
    rows = np.argsort(positions, kind="stable")
    counts = count_predecessors(batch, window)[rows] + sender_count
    targets, ordinals = np.repeat(rows, counts), concatenate_ranges(np.zeros_like(counts), counts)
    is_cross_modal = ordinals < sender_count
    sources = targets - (ordinals - sender_count + 1).clip(min=0)
    counts_by_position = np.bincount(positions[targets], minlength=batch.lengths.max())
    return StreamEdges(
        targets,
        sources,
        np.where(is_cross_modal, ordinals, -1),
        np.where(is_cross_modal, SPEAKER_RELATION_COUNT, batch.speakers[sources] != batch.speakers[targets]),
        concatenate_ranges(np.ones_like(counts_by_position), counts_by_position),
        counts_by_position,
    )


def compute_wave_sizes(
    batch: Batch, delays: np.ndarray, edges: list[StreamEdges], bucket: Bucket
) -> tuple[np.ndarray, np.ndarray]:
    """Return n_w and E_w: equal in all waves if `bucket` has static shapes, and otherwise minimal.

    `delays`, [layer, stream], has each group's first wave, and `edges` has one item per stream.
    """
    turn_count = bucket("turns", int(batch.lengths.max()))
    waves = np.arange(turn_count + delays.max())
    lane_counts = (batch.lengths > waves[:, None] - delays.max()).sum(1)
    edge_counts = np.ones_like(waves)
    for (_, stream), delay in np.ndenumerate(delays):
        stream_counts = edge_counts[delay : delay + len(edges[stream].counts_by_position)]
        np.maximum(stream_counts, edges[stream].counts_by_position + 1, out=stream_counts)
    if has_static_shapes(bucket):
        lane_counts[:] = bucket("dialogues", len(batch.lengths))
        edge_counts[:] = bucket("edges", int(edge_counts.max()))
    else:  # Padding lanes are cheapest in the first wave, which has no edges.
        lane_counts[0] = bucket("nodes", int(lane_counts.sum())) - lane_counts[1:].sum()
    return lane_counts, edge_counts


def build_wavefront(
    batch: Batch, window: int, layer_count: int, sender_counts: list[int], bucket: Bucket
) -> Wavefront:
    """Schedule `layer_count` layers of each stream. Stream s has edges from `sender_counts[s]` senders."""
    edges_by_sender_count = {count: list_stream_edges(batch, window, count) for count in set(sender_counts)}
    edges = [edges_by_sender_count[count] for count in sender_counts]
    delays = np.arange(layer_count)[:, None] + (np.array(sender_counts) > 0)  # [layer, stream]
    lane_counts, edge_counts = compute_wave_sizes(batch, delays, edges, bucket)
    stream_count, group_count, node_count = len(edges), delays.size, int(lane_counts.sum())
    relation_count = SPEAKER_RELATION_COUNT + any(sender_counts)
    row_count, positions = bucket("rows", len(batch.speakers)), batch.positions
    lanes = assign_lanes(batch)
    groups = np.arange(group_count).reshape(delays.shape)
    wave_starts = lane_counts.cumsum() - lane_counts
    nodes = wave_starts[delays[..., None] + positions] + lanes  # [layer, stream, row]
    global_nodes = nodes + node_count * groups[..., None]

    # Sizes per wave over all groups, and each wave's offset in the flattened arrays.
    wave_edges, wave_lanes = group_count * edge_counts, group_count * lane_counts
    wave_logits = wave_lanes * edge_counts
    edge_starts, logit_starts = wave_edges.cumsum() - wave_edges, wave_logits.cumsum() - wave_logits
    null_messages = concatenate_ranges(
        np.full_like(wave_edges, group_count * node_count * relation_count), wave_edges
    )
    edge_messages = null_messages.copy()
    edge_sources, edge_targets, edge_logits = np.zeros((3, len(null_messages)), np.int64)
    for stream, stream_edges in enumerate(edges):
        waves, group = delays[:, stream, None] + positions[stream_edges.targets], groups[:, stream, None]
        slot_counts = edge_counts[waves]
        indices = edge_starts[waves] + group * slot_counts + stream_edges.slots  # [layer, edge]
        source_streams = np.where(stream_edges.source_streams < 0, stream, stream_edges.source_streams)
        source_nodes = global_nodes[:, source_streams, stream_edges.sources]
        edge_messages[indices] = source_nodes * relation_count + stream_edges.relations
        edge_sources[indices] = source_streams * row_count + stream_edges.sources
        edge_targets[indices] = global_nodes[:, stream, stream_edges.targets]
        logit_rows = group * lane_counts[waves] + lanes[stream_edges.targets]
        edge_logits[indices] = logit_starts[waves] + logit_rows * slot_counts + stream_edges.slots
    lane_slot_counts = np.repeat(edge_counts, wave_lanes)

    input_rows = [
        invert_indices(nodes[0, stream], node_count) + stream * row_count for stream in range(stream_count)
    ]
    output_nodes = [
        pad_indices(group_nodes, row_count, node_count)
        for group_nodes in global_nodes.reshape(group_count, -1)
    ]
    return Wavefront(
        WaveSizes(tuple(lane_counts.tolist()), tuple(edge_counts.tolist())),
        np.concatenate(input_rows),
        np.concatenate(output_nodes),
        # With 32-bit indices, `index_add_` takes a CPU path that is several times faster on few rows.
        edge_messages.astype(np.int32),
        null_messages.astype(np.int32),
        edge_sources,
        edge_targets,
        np.concatenate([edge_logits, lane_slot_counts.cumsum() - lane_slot_counts]),
    )
