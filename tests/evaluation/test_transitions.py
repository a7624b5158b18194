import numpy as np
import pandas as pd

from pipeline.evaluation.transitions import compute_shift_accuracy, compute_transition_matrix

TURNS = pd.DataFrame({"dialogue": list("11112"), "speaker": ["Al", "Bo", "AL", "Bo", "Al"]})
TARGETS = np.eye(2, dtype=bool)[[0, 1, 0, 0, 1]]


def test_shifts_do_not_cross_dialogues():
    seed_predictions = np.eye(2, dtype=bool)[[[0, 1, 1, 0, 0], [0, 1, 0, 1, 0]]]
    assert compute_shift_accuracy(TURNS, TARGETS, seed_predictions) == [(2, 75), (1, 50), (1, 50), (1, 50)]


def test_transitions_do_not_cross_dialogues():
    assert compute_transition_matrix(TURNS, TARGETS, "utterance").tolist() == [[50, 50], [100, 0]]
    assert compute_transition_matrix(TURNS, TARGETS, "speaker").tolist() == [[100, 0], [100, 0]]
