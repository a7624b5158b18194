import numpy as np
import pandas as pd
import pytest
import torch

from benchmarks.fusion import score_conditions
from pipeline.data.dataset import Dataset
from pipeline.formats.features import Features
from pipeline.tasks.problems import SingleLabel
from tests.support.tensors import create_small_run


@pytest.mark.parametrize("model", ["cogmen", "mmdag"])
def test_second_modality_improves_f1_and_may_be_missing_or_noise(model, cache):
    rng, rows = np.random.default_rng(0), np.arange(6_000)
    labels, ids = rng.integers(0, 3, len(rows)), list(map(str, rows))
    values = np.float32(np.eye(3)[labels] + rng.normal(size=(len(rows), 3)))
    table = pd.DataFrame(
        {"id": ids, "row": rows, "dialogue": rows // 4, "labels": [["abc"[label]] for label in labels]}
    )
    table = table.assign(speaker="A", scored=True, subset="", split=np.where(rows < 4_000, "train", "dev"))
    text = Features(ids, values, np.ones(len(rows), bool), {}, {})
    dataset = Dataset("table", list("abc"), SingleLabel(), {"text": text}, dict(list(table.groupby("split"))))
    run = create_small_run(model, ["text"], {"hidden": 16}, lr=0.005, epochs=5, seeds=(0,), average=1)
    scores = score_conditions(run, dataset, cache, torch.device("cpu"))
    assert scores["informative"] > scores["text alone"] + 10
    assert min(scores["missing"], scores["noise"]) > scores["text alone"] - 4
