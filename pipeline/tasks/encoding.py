"""Conversions between class names, multi-hot arrays and table columns."""

from collections.abc import Iterable

import numpy as np


def encode_multi_hot(label_lists: Iterable[Iterable[str]], classes: list[str]) -> np.ndarray:
    """Convert each utterance's class names to a row of a bool array `[utterances, classes]`."""
    rows = [[name in labels for name in classes] for labels in map(set, label_lists)]
    return np.array(rows, bool).reshape(-1, len(classes))


def decode_multi_hot(multi_hot: np.ndarray, classes: list[str]) -> list[list[str]]:
    """Return the class names of each row of the bool array `multi_hot`, `[utterances, classes]`."""
    return [[classes[index] for index in np.flatnonzero(row)] for row in multi_hot]


def list_probability_columns(classes: list[str]) -> list[str]:
    """Return the column name `p_CLASS` of each class."""
    return [f"p_{name}" for name in classes]


def create_probability_columns(probabilities: np.ndarray, classes: list[str]) -> dict[str, np.ndarray]:
    """Split `probabilities`, `[utterances, classes]`, into table columns named `p_CLASS`."""
    return dict(zip(list_probability_columns(classes), probabilities.T, strict=True))
