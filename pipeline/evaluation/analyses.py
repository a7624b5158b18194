"""The optional analyses of `report.analyses`, which run one checkpoint's network again."""

from typing import Any

import numpy as np
import torch

from pipeline.data.dataset import Dataset
from pipeline.evaluation.embeddings import compute_umap_embeddings
from pipeline.evaluation.occlusion import compute_occlusion_importance
from pipeline.training.checkpoint import Checkpoint


def run_analyses(
    names: tuple[str, ...], checkpoint: Checkpoint, dataset: Dataset, split: str, device: torch.device
) -> dict[str, dict[str, Any]]:
    """Run the analyses `names` (`umap`, `masking`) on `split`. Return `{name: {utterance id: value}}`."""
    if not names:
        return {}
    network = checkpoint.network(device)
    batch = checkpoint.prepare_inputs(dataset.create_batch(split), device)
    utterance_ids, results = dataset.rows[split]["id"], {}
    for name in names:
        values_by_row = (
            compute_umap_embeddings(network, batch)
            if name == "umap"
            else compute_occlusion_importance(network, batch, checkpoint)
        )
        results[name] = {
            utterance_ids[row]: np.round(value, 4).tolist() for row, value in values_by_row.items()
        }
    return results
