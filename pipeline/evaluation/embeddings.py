"""UMAP projections of utterance embeddings, before and after the graph layers."""

import warnings
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch

from pipeline.data.labeled_batch import LabeledBatch
from pipeline.errors import UserError
from pipeline.training.inference import EVALUATION_BATCH_SIZE

MIN_POINT_COUNT, MAX_POINT_COUNT = 5, 2_000


def compute_umap_embeddings(network: Any, batch: LabeledBatch) -> dict[int, np.ndarray]:
    """Project a random sample of up to `MAX_POINT_COUNT` scored utterances to two dimensions.

    Returns:
        By row index, `[x_before, y_before, x_after, y_after]`, each scaled to [0, 1]. It is empty if
        `network` has no `compute_graph_embeddings`, or if fewer than `MIN_POINT_COUNT` rows are scored.
    """
    if find_spec("umap") is None:
        raise UserError("report.analyses has umap, which is not installed. Run `pip install umap-learn`.")
    rows = np.flatnonzero(batch.scored.cpu())
    if not hasattr(network, "compute_graph_embeddings") or len(rows) < MIN_POINT_COUNT:
        return {}
    from umap import UMAP

    rows = np.sort(np.random.default_rng(0).permutation(rows)[:MAX_POINT_COUNT])
    with torch.no_grad():
        minibatches = batch.iterate_batches(np.arange(len(batch.lengths)), EVALUATION_BATCH_SIZE)
        before_and_after = [
            torch.cat(outputs).cpu().numpy()
            for outputs in zip(*map(network.compute_graph_embeddings, minibatches), strict=True)
        ]
    reducer = UMAP(n_neighbors=min(15, len(rows) - 1), random_state=0, n_jobs=1)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # about future default values
        projections = [reducer.fit_transform(embeddings[rows]) for embeddings in before_and_after]
    points = np.hstack(projections).astype(float)
    return dict(zip(rows, (points - points.min(0)) / np.ptp(points, axis=0).clip(min=1e-9), strict=True))
