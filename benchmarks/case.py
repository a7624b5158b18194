"""The input that a network workload gives to both the product and its peer."""

from dataclasses import dataclass

import torch

from benchmarks.dialogues import DialogueSource
from pipeline.data.labeled_batch import LabeledBatch
from pipeline.training.run import RunSettings


@dataclass(frozen=True)
class Case:
    run: RunSettings
    source: DialogueSource
    feature_dims: dict[str, int]
    device: torch.device
    is_training: bool = True  # an epoch on the training split, or else a pass over the test split

    def create_split(self) -> LabeledBatch:
        return self.source.create_split("train" if self.is_training else "test", self.feature_dims)
