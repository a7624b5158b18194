"""COGMEN's graph: each utterance has an incoming edge from every utterance in a window around it."""

from typing import Any, Literal, NamedTuple

import numpy as np

from pipeline.errors import UserError
from pipeline.networks.batch import Batch

RelationScheme = Literal["same_other", "pairs", "single"]


def count_relations(scheme: RelationScheme, max_speakers: int) -> int:
    """Return the number of edge types. Except in `single`, past and future edges have different types."""
    return {"same_other": 4, "pairs": 2 * max_speakers**2, "single": 1}[scheme]


class WindowEdges(NamedTuple):
    """Each row's W = past + 1 + future incoming edges."""

    message_indices: Any  # [N, W]: source row * relation count + relation
    weights: Any  # [N, W]: 1 / |N_r(i)|, or 0 outside the dialogue and in padding rows


def build_window_edges(
    batch: Batch, row_count: int, past: int, future: int, scheme: RelationScheme, max_speakers: int
) -> WindowEdges:
    """Return the edges into each row from `past` earlier rows, itself and `future` later rows.

    `row_count` includes any padding rows after those of `batch`.
    """
    offsets, relation_count = np.arange(-past, future + 1), count_relations(scheme, max_speakers)
    padding = (past, row_count - len(batch.speakers) + future)
    # Dialogues and speakers are numbered from 1 here, so that 0 marks padding.
    source_dialogues, source_speakers = (
        np.lib.stride_tricks.sliding_window_view(np.pad(indices + 1, padding), len(offsets))
        for indices in (batch.dialogues, batch.speakers)
    )
    target_dialogues, target_speakers = source_dialogues[:, past, None], source_speakers[:, past, None]
    is_edge = (source_dialogues == target_dialogues) & (target_dialogues > 0)
    is_future = offsets > 0  # A self-loop counts as past, as in the paper's Table 12.
    if scheme == "pairs":
        if target_speakers.max() > max_speakers:
            raise UserError(
                f"A dialogue has {target_speakers.max()} speakers, and network.speakers is {max_speakers}. "
                "Increase it, or set network.relations to same_other, which has no limit."
            )
        relations = (2 * ((target_speakers - 1) * max_speakers + source_speakers - 1) + is_future) * is_edge
    elif scheme == "same_other":
        relations = 2 * (target_speakers != source_speakers) + is_future
    else:
        relations = np.zeros(is_edge.shape, int)
    neighborhoods = np.arange(row_count)[:, None] * relation_count + relations
    degrees = np.bincount(neighborhoods.ravel(), is_edge.ravel()).clip(min=1).astype(np.float32)
    return WindowEdges(neighborhoods + is_edge * (offsets * relation_count), is_edge / degrees[neighborhoods])
