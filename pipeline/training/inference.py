"""Inference with a dialogue network."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from pipeline.data.labeled_batch import LabeledBatch
from pipeline.networks.buckets import keep_size
from pipeline.runtime.devices import Precision, autocast
from pipeline.training.cuda_graphs import GraphedFunction
from pipeline.training.step import (
    PreparedBatch,
    dispatch_step,
    gather_batch,
    prepare_inputs,
    select_precision,
)

EVALUATION_BATCH_SIZE = 64  # dialogues; a prediction does not depend on its batch


@torch.no_grad()
def compute_logits(
    network: nn.Module, split: LabeledBatch, precision: Precision, batch: PreparedBatch
) -> Tensor:
    """Return the float32 logits of `batch`, [N, class_count]."""
    with autocast(precision, split.device):
        return network(gather_batch(split, *batch)).float()


class Predictor:
    """Computes the logits of `network` on `split`. The batches are prepared once, for repeated calls."""

    def __init__(
        self,
        network: nn.Module,
        split: LabeledBatch,
        precision: Precision,
        batch_size: int = EVALUATION_BATCH_SIZE,
    ) -> None:
        self.network, precision = network, select_precision(precision, network, split.device)
        self.step = GraphedFunction(partial(compute_logits, network, split, precision), split.device)
        self.batches = [
            prepare_inputs(network, split, dialogue_indices, keep_size)
            for dialogue_indices in split.split_into_batches(np.arange(len(split.lengths)), batch_size)
        ]

    def __call__(self) -> Tensor:
        """Return the logits of every utterance, [N, class_count]."""
        self.network.eval()
        return torch.cat([dispatch_step(self.step, self.network, *batch) for batch in self.batches])


def predict(
    network: nn.Module, split: LabeledBatch, precision: Precision, batch_size: int = EVALUATION_BATCH_SIZE
) -> Tensor:
    """Return the logits of every utterance in `split`, [N, class_count]."""
    return Predictor(network, split, precision, batch_size)()
