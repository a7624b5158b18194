"""Randomly initialized RoBERTa models, to time text workloads on a machine that cannot reach the hub."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch

ROBERTA_VOCABULARY_SIZE = 50_265


def save_random_roberta(texts: Iterable[str], output_directory: Path, **config_overrides: Any) -> Path:
    """Save a model, by default of roberta-base's size, with a byte-level BPE tokenizer trained on `texts`."""
    import transformers

    config = {
        "vocab_size": ROBERTA_VOCABULARY_SIZE,
        "max_position_embeddings": 514,
        "type_vocab_size": 1,
        "layer_norm_eps": 1e-5,
    } | config_overrides
    special_tokens = {token: index for index, token in enumerate(["<s>", "<pad>", "</s>", "<unk>", "<mask>"])}
    tokenizer = transformers.RobertaTokenizer(vocab=special_tokens, model_max_length=512)
    tokenizer = tokenizer.train_new_from_iterator([list(texts)], config["vocab_size"], show_progress=False)
    tokenizer.save_pretrained(output_directory)
    torch.manual_seed(0)
    transformers.RobertaModel(transformers.RobertaConfig(**config)).save_pretrained(output_directory)
    return output_directory


def save_random_sbert(texts: Iterable[str], output_directory: Path, **config_overrides: Any) -> Path:
    """Save a sentence-transformers model with mean pooling, by default of distilroberta-base's size."""
    from sentence_transformers import SentenceTransformer

    with tempfile.TemporaryDirectory() as directory:
        save_random_roberta(texts, Path(directory), **{"num_hidden_layers": 6} | config_overrides)
        model = SentenceTransformer(directory, device="cpu")
        model.max_seq_length = 128
        model.save(str(output_directory), create_model_card=False)
    return output_directory
