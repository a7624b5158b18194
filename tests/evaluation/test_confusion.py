import pandas as pd
import pytest

from pipeline.evaluation.confusion import compute_confusion_matrix
from pipeline.tasks.problems import MultiLabel, SingleLabel


@pytest.mark.parametrize(
    ("problem", "labels", "predicted", "expected_cells"),
    [
        (SingleLabel(), ["a", "a", "b", ""], ["a", "b", "b", "a"], [(1, 50), (1, 50), (0, 0), (1, 100)]),
        (
            MultiLabel(),
            ["ab", "a", "", ""],
            ["b", "ab", "", "a"],
            [(1, 50), (1, 50), (0, 0), (1, 100), (1, 100), (0, 0), (1, 50), (1, 50)],
        ),
    ],
)
def test_confusion_matrix_counts_scored_rows(problem, labels, predicted, expected_cells):
    """Each character of `labels` and `predicted` is a class name."""
    predictions = pd.DataFrame(
        {"labels": map(list, labels), "predicted": map(list, predicted), "scored": [True, True, True, False]}
    )
    cells = compute_confusion_matrix(predictions, ["a", "b"], problem)
    assert [(cell["count"], cell["percent"]) for cell in cells] == expected_cells
    assert (cells[1]["actual"], cells[1]["predicted"]) == ("a", "not a" if problem == MultiLabel() else "b")
