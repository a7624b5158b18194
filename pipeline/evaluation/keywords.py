"""The words that are most specific to each class."""

import numpy as np
import pandas as pd

KEYWORD_COUNT = 10  # per class


def find_class_keywords(turns: pd.DataFrame, classes: list[str]) -> dict[str, list[str]]:
    """Return each class's words with the highest tf-idf, treating all text of a class as one document.

    `turns` needs the columns `text` and `labels`. A word that occurs in every class is omitted.
    """
    words = turns["text"].str.lower().str.replace("’", "'").str.findall(r"[^\W\d_]+(?:'[^\W\d_]+)?")
    pairs = pd.DataFrame({"label": turns["labels"], "word": words}).explode("label").explode("word")
    counts = pairs.value_counts().sort_index()
    tf_idf = counts * np.log(len(classes) / counts.groupby("word").transform("size"))
    ranked = tf_idf[tf_idf > 0].sort_values(ascending=False, kind="stable")
    keywords = ranked.groupby("label").head(KEYWORD_COUNT).index
    return {name: [word for label, word in keywords if label == name] for name in classes}
