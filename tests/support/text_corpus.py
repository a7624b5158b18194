"""A small labeled text corpus, and encoder fine-tuning on it."""

import numpy as np
import pandas as pd
import torch

from pipeline.data.dataset import load_dataset
from pipeline.finetuning import text
from pipeline.formats.tables import write_table


def create_dataset(directory):
    """Each utterance repeats one word, which is its label. The task drops utterances with the word `c`."""
    rng = np.random.default_rng(0)
    words = rng.choice(list("abc"), 200, p=[0.45, 0.45, 0.1])
    rows = pd.DataFrame(
        {"id": [f"u{index}" for index in range(200)], "dialogue": [f"d{index // 10}" for index in range(200)]}
    )
    utterances_path, labels_path = directory / "utterances", directory / "labels"
    write_table(
        utterances_path, rows.assign(speaker="A", text=[f"{word} " * rng.integers(1, 30) for word in words])
    )
    label_rows = rows[["id"]].assign(
        split=["train"] * 140 + ["dev"] * 30 + ["test"] * 30,
        labels=[[word] for word in words],
        scored=True,
        subset="",
    )
    write_table(labels_path, label_rows[words != "c"], task="table", classes=["a", "b"], multi_label=False)
    return load_dataset(utterances_path, labels_path, {}, ("train", "dev"), include_dropped_turns=True)


def create_settings(model, **overrides):
    defaults = {"lr": 0.003, "epochs": 2, "window": 24, "batch_tokens": 200, "precision": "float32"}
    return text.TuneTextSettings(model=str(model), **defaults | overrides)


def create_classifier(model, dataset, device="cpu", **overrides):
    return text.TextClassifier(create_settings(model, **overrides), dataset, torch.device(device))


def finetune_encoder(model, dataset, output_directory, cache, device="cpu", **overrides):
    settings = create_settings(model, **overrides)
    return text.finetune_text_encoder(settings, dataset, output_directory, cache, torch.device(device))


def compute_gradients(classifier, batch):
    """Return the loss and the gradients on the CPU, without dropout."""
    classifier.encoder.model.eval()
    loss = classifier.compute_loss(batch)
    return loss.detach().cpu(), [
        gradient.cpu() for gradient in torch.autograd.grad(loss, list(classifier.module))
    ]
