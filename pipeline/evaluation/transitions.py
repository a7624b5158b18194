"""Emotion shifts and label transitions between consecutive turns.

`turns` is a table with `dialogue` and `speaker` in dialogue order, and `targets` is bool `[turns, classes]`.
"""

import numpy as np
import pandas as pd

from pipeline.parsing.speaker_names import normalize_speaker

# level -> the columns that a turn has in common with its predecessor
LEVEL_COLUMNS = {"utterance": ["dialogue"], "speaker": ["dialogue", "speaker"]}


def find_previous_turns(turns: pd.DataFrame, level: str) -> np.ndarray:
    """Return the row index of each turn's predecessor at `level`, or -1 if it has none."""
    keys = turns.assign(speaker=turns["speaker"].map(normalize_speaker), row_index=np.arange(len(turns)))
    return keys.groupby(LEVEL_COLUMNS[level])["row_index"].shift(fill_value=-1).to_numpy()


def compute_shift_accuracy(
    turns: pd.DataFrame, targets: np.ndarray, seed_predictions: np.ndarray
) -> list[tuple[int, float]]:
    """Return (turn count, accuracy in percent) with and then without an emotion shift, for each level.

    Accuracy is averaged over the seeds of `seed_predictions`, bool `[seeds, turns, classes]`.
    """
    turn_accuracy, results = 100 * (seed_predictions == targets).all(2).mean(0), []
    for level in LEVEL_COLUMNS:
        previous_indices = find_previous_turns(turns, level)
        has_previous, is_shift = previous_indices >= 0, (targets != targets[previous_indices]).any(1)
        for mask in (has_previous & is_shift, has_previous & ~is_shift):
            results.append((int(mask.sum()), turn_accuracy[mask].sum() / max(1, mask.sum())))
    return results


def compute_transition_matrix(turns: pd.DataFrame, targets: np.ndarray, level: str) -> np.ndarray:
    """Return P(next class | previous class) at `level` in percent, shape `[previous, next]`."""
    previous_indices = find_previous_turns(turns, level)
    has_previous = previous_indices >= 0
    previous_targets = targets[previous_indices[has_previous]].astype(float)
    counts = previous_targets.T @ targets[has_previous]
    return 100 * counts / np.maximum(previous_targets.sum(0), 1)[:, None]
