import pandas as pd
import pytest

from pipeline.reporting.published_scores import find_published_scores


@pytest.mark.parametrize(
    ("task", "dialogue_id", "utterance_count", "is_match"),
    [
        ("iemocap-4", "Ses05F", 943, True),
        ("iemocap-4", "Ses01F", 942, False),
        ("meld-emotion", "d", 20, False),
        ("table", "d", 2610, False),
    ],
)
def test_published_scores_require_same_task_and_test_set(task, dialogue_id, utterance_count, is_match):
    assert bool(find_published_scores(task, pd.Series([dialogue_id] * utterance_count))) == is_match
