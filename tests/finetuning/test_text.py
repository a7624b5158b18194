import json
from functools import partial

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

from pipeline.errors import UserError
from tests.support.text_corpus import finetune_encoder
from tests.support.training import check_finetuning_resumes


def test_dataset_includes_dropped_turns_in_order_and_excludes_test_split(dataset):
    rows = pd.concat(dataset.rows.values())
    assert list(rows["id"]) == [f"u{index}" for index in range(170)]
    assert (rows["scored"] != rows["text"].str.startswith("c")).all()


@pytest.mark.parametrize("context", ["none", "past", "both"])
def test_finetuning_learns_and_changes_only_unfrozen_layers(model, dataset, tmp_path, cache, context):
    metrics = finetune_encoder(model, dataset, tmp_path / "out", cache, context=context, frozen_layers=1)
    assert metrics["epochs"][str(metrics["epoch"])]["dev_weighted_f1"] > 90
    assert json.loads((tmp_path / "out/reading.json").read_text())["context"] == context
    before, after = (load_file(directory / "model.safetensors") for directory in (model, tmp_path / "out"))
    changed_layers = {name.rsplit(".")[2] for name in before if not torch.equal(before[name], after[name])}
    assert changed_layers == {"1"}


@pytest.mark.parametrize("average", [None, 1])
def test_resuming_within_an_epoch_gives_identical_encoder(
    model, dataset, tmp_path, cache, monkeypatch, average
):
    finetune = partial(finetune_encoder, model, dataset, cache=cache, average=average)
    check_finetuning_resumes(finetune, tmp_path, monkeypatch, remaining_step_counts=[4])


@pytest.mark.parametrize(
    ("settings", "message"), [({"frozen_layers": 2}, "allows at most 1"), ({"lr": 1e30}, "not finite")]
)
def test_invalid_setting_raises_user_error(model, dataset, tmp_path, cache, settings, message):
    with pytest.raises(UserError, match=message):
        finetune_encoder(model, dataset, tmp_path / "out", cache, **settings)
    assert not (tmp_path / "out").exists()
