"""Text workloads: sentence embeddings, and one epoch of encoder tuning."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from benchmarks import scripts
from benchmarks.extraction import create_extraction_run
from benchmarks.measure import Task, Workload
from benchmarks.samples import Sample
from pipeline.extractors.extract import ExtractionInputs, load_extractor
from pipeline.runtime.devices import autocast, resolve_precision
from pipeline.tasks.problems import SingleLabel

if TYPE_CHECKING:
    import pandas as pd

SBERT_MODEL = "sentence-transformers/paraphrase-distilroberta-base-v1"
TUNING_MODEL = "FacebookAI/roberta-base"
TUNING_SETTINGS: dict[str, Any] = {"lr": 5e-5, "frozen_layers": 3, "average": 0.5}  # recipes/iemocap.yaml
TUNING_UTTERANCE_COUNTS = {"cpu": 320, "cuda": 5_163}  # from the start of IEMOCAP's training split
# The peer's cost is linear in the utterances, so it trains on every n-th one and its time is multiplied by n.
PEER_STRIDES = {"cpu": 20, "cuda": 4}
PEER_BATCH_SIZES = {"cpu": 4, "cuda": 16}
CONTEXT_LENGTH = 512


def count_layer_weights(encoder: torch.nn.Module) -> int:
    """Return the number of weights in the matrices of `encoder`, without its embeddings."""
    return sum(
        weight.numel()
        for name, weight in encoder.named_parameters()
        if weight.ndim == 2 and "embeddings" not in name
    )


def create_sbert_task(sample: Sample, model: str, device: torch.device) -> Task:
    from pipeline.extractors.text import sbert

    extractors: dict[str, Any] = {}
    extractor = load_extractor("text", sbert.Settings(extractor="sbert", model=model), device, extractors)
    utterances, tokenizer = sample.read_utterances(), extractor.text_tokenizer
    special_count = len(tokenizer.prefix_ids + tokenizer.suffix_ids)
    token_count = sum(
        len(token_ids) + special_count for token_ids in tokenizer.encode(list(set(utterances["text"])))
    )
    flop_count = 2 * token_count * count_layer_weights(extractor.model)
    run = create_extraction_run(
        "text", extractor.settings, ExtractionInputs(utterances), device=device, extractors=extractors
    )
    return Task(run, flop_count, extractor.precision)


def read_tuning_rows(data_directory: Path, fraction: float, device: torch.device) -> "pd.DataFrame":
    import pandas as pd

    table = pd.read_csv(data_directory / "iemocap-text/utterances.csv", dtype=str, keep_default_na=False)
    row_count = max(1, round(fraction * TUNING_UTTERANCE_COUNTS[device.type]))
    return table[table["split"] == "train"].head(row_count).reset_index(drop=True)


def create_tuning_task(data_directory: Path, fraction: float, model: str, device: torch.device) -> Task:
    from pipeline.data.dataset import Dataset
    from pipeline.finetuning.text import TextClassifier, TuneTextSettings
    from pipeline.training.trainer import Trainer

    rows = read_tuning_rows(data_directory, fraction, device)
    rows = rows.assign(labels=[[label] for label in rows["label"]], scored=True, row=rows.index)
    dataset = Dataset("iemocap", sorted(set(rows["label"])), SingleLabel(), {}, {"train": rows, "dev": rows})
    classifier = TextClassifier(TuneTextSettings(model=model, epochs=1, **TUNING_SETTINGS), dataset, device)
    trainer, encoder = Trainer(classifier), classifier.encoder

    def train_epoch() -> None:
        trainer.epoch_count = trainer.step_count = 0  # Every repetition runs the same epoch.
        trainer.train_epoch()

    token_count = sum(len(window.tokens) for windows in classifier.sample_batches(0) for window in windows)
    tuned_weight_count = sum(weight.numel() for weight in classifier.module.parameters() if weight.ndim == 2)
    flop_count = token_count * (2 * count_layer_weights(encoder.model) + 4 * tuned_weight_count)
    return Task(train_epoch, flop_count, encoder.precision)


def build_contexts(rows: "pd.DataFrame", tokenizer: Any) -> list[list[int]]:
    """Return for each utterance the CONTEXT_LENGTH tokens of its dialogue that are centered on it."""
    contexts, size = [], CONTEXT_LENGTH - 1
    for _, dialogue in rows.groupby("dialogue", sort=False):
        lines = list(dialogue["speaker"] + ": " + dialogue["text"])
        turns = [token_ids[1:] for token_ids in tokenizer(lines)["input_ids"]]
        token_ids, ends = [token_id for turn in turns for token_id in turn], np.cumsum(list(map(len, turns)))
        for turn, end in zip(turns, ends, strict=True):
            start = max(0, min(end - (len(turn) + size) // 2, len(token_ids) - size))
            contexts.append([tokenizer.cls_token_id, *token_ids[start : start + size]])
    return contexts


def create_peer_tuning_task(data_directory: Path, fraction: float, model: str, device: torch.device) -> Task:
    """Plain transformers with one context for each utterance. Precision and frozen layers are as in ours."""
    import transformers

    rows, stride = read_tuning_rows(data_directory, fraction, device), PEER_STRIDES[device.type]
    labels, classes = rows["label"].factorize()
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    classifier = transformers.AutoModelForSequenceClassification.from_pretrained(
        model, num_labels=max(2, len(classes))
    )
    encoder = classifier.to(device).train().base_model
    for module in (encoder.embeddings, encoder.encoder.layer[: TUNING_SETTINGS["frozen_layers"]]):
        module.requires_grad_(False)
    weights = [weight for weight in classifier.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, TUNING_SETTINGS["lr"], fused=True)
    examples = [
        {"input_ids": context, "labels": int(label)}
        for context, label in zip(build_contexts(rows, tokenizer), labels, strict=True)
    ]
    collate = transformers.DataCollatorWithPadding(tokenizer)
    loader: Any = torch.utils.data.DataLoader(
        examples[::stride],  # type: ignore[arg-type]
        PEER_BATCH_SIZES[device.type],
        collate_fn=collate,
    )

    def train_epoch() -> None:
        for batch in loader:
            with autocast("auto", device):
                loss = classifier(**batch.to(device)).loss
            loss.backward()
            torch.nn.utils.clip_grad_norm_(weights, 1.0)
            optimizer.step()
            optimizer.zero_grad()

    return Task(train_epoch, precision=resolve_precision("auto", device))


def create_workloads(
    data_directory: Path,
    fraction: float,
    device: torch.device,
    sbert_model: str = SBERT_MODEL,
    tuning_model: str = TUNING_MODEL,
) -> Iterator[Workload]:
    """Each model is a hub name or a local directory, such as one from `benchmarks.text_models`."""
    sample = Sample(data_directory / "meld-text", ("dev",), False, fraction)
    yield Workload(
        "text-sbert",
        partial(create_sbert_task, sample, sbert_model, device),
        partial(scripts.create_sbert_task, sample, sbert_model, device),
        "encode per dialogue",
    )
    yield Workload(
        "tune-text",
        partial(create_tuning_task, data_directory, fraction, tuning_model, device),
        partial(create_peer_tuning_task, data_directory, fraction, tuning_model, device),
        "a context per utterance",
        PEER_STRIDES[device.type],
    )
