"""Dialogues for the network benchmarks. Features and labels are random, which does not affect timings."""

from dataclasses import dataclass
from importlib import import_module
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pipeline.data.labeled_batch import LabeledBatch

CLASS_COUNT = 6
# Used without the real tables: dialogue counts by split, mean dialogue length and speaker count.
SYNTHETIC_SIZES = {
    "iemocap": ({"train": 108, "test": 31}, 48, 2),
    "meld": ({"train": 1038, "test": 280}, 10, 3),
}


def read_turns(corpus: str, directory: Path, split: str) -> list[Any]:
    reader = import_module(f"pipeline.corpora.{corpus}")
    turns = reader.read(reader.Settings(format=corpus, root=str(directory), media=False)).turns
    return [turn for turn in turns if turn.split == split]


@dataclass(frozen=True)
class DialogueSource:
    corpus: str
    data_directory: Path | None  # contains iemocap-text and meld-text
    fraction: float = 1.0  # of the dialogues; above 1 they repeat
    turns: int | None = None  # if set, two dialogues of this length, made by joining the corpus's own

    def list_speaker_sequences(self, split: str) -> list[np.ndarray]:
        """Return each dialogue's speaker index per turn."""
        if self.data_directory:
            turns = read_turns(self.corpus, self.data_directory / f"{self.corpus}-text", split)
            names = (
                [turn.speaker for turn in group] for _, group in groupby(turns, lambda turn: turn.dialogue)
            )
            sequences = [np.unique(dialogue, return_inverse=True)[1] for dialogue in names]
        else:
            dialogue_counts, mean_length, speaker_count = SYNTHETIC_SIZES[self.corpus]
            rng = np.random.default_rng(0)
            lengths = rng.gamma(5, mean_length / 5, dialogue_counts[split]).round().clip(1).astype(int)
            probabilities = [
                0.3,
                *[0.7 / (speaker_count - 1)] * (speaker_count - 1),
            ]  # of each speaker offset
            sequences = [
                rng.choice(speaker_count, [length], p=probabilities).cumsum() % speaker_count
                for length in lengths
            ]
        if self.turns:
            return np.split(np.concatenate(sequences)[: 2 * self.turns], 2)
        return [
            sequences[index % len(sequences)]
            for index in range(max(1, round(self.fraction * len(sequences))))
        ]

    def create_split(self, split: str, feature_dims: dict[str, int]) -> LabeledBatch:
        speakers = self.list_speaker_sequences(split)
        row_count = sum(map(len, speakers))
        torch.manual_seed(0)
        return LabeledBatch(
            features={name: torch.randn(row_count, dim) for name, dim in feature_dims.items()},
            present={name: torch.ones(row_count, dtype=torch.bool) for name in feature_dims},
            lengths=np.array([len(dialogue) for dialogue in speakers]),
            speakers=np.concatenate(speakers),
            targets=torch.eye(CLASS_COUNT)[torch.randint(CLASS_COUNT, (row_count,))],
            scored=torch.ones(row_count, dtype=torch.bool),
        )
