import pandas as pd

from pipeline.evaluation.keywords import find_class_keywords


def test_keywords_omit_words_that_occur_in_every_class():
    turns = pd.DataFrame(
        {"text": ["The rain, RAIN won’t", "the sun 42", ""], "labels": [["sad"], ["glad"], ["sad"]]}
    )
    assert find_class_keywords(turns, ["sad", "glad"]) == {"sad": ["rain", "won't"], "glad": ["sun"]}
    assert find_class_keywords(turns.assign(text=""), ["sad", "glad"]) == {"sad": [], "glad": []}
