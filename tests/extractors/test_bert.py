"""The built-in encoder and tokenizer equal transformers and sentence-transformers."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file
from sentence_transformers import SentenceTransformer
from torch.testing import assert_close

from benchmarks.text_models import save_random_roberta, save_random_sbert
from pipeline.errors import UserError
from pipeline.extractors.text import bert, packing
from pipeline.extractors.text.model_files import ModelFiles
from pipeline.extractors.text.tokenization import load_tokenizer
from tests.conftest import ROOT
from tests.support.encoders import load_extractor, save_encoder

SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 24}
SIZES |= {"vocab_size": 300, "initializer_range": 0.3}
FRAGMENTS = [
    *(
        "a",
        "b",
        "C",
        "Hello",
        "don’t",
        "Grüße",
        "e\u0301",
        "ﬁ",
        "谢谢",
        "привет",
        "สวัสดี",
        "😀",
        "12.5",
        "...",
    ),
    *(" ", " ", " ", "  ", "\t", "\n", "\u00a0", "\u200b", "\x92", "▁", "##"),
    *("<s>", "</s>", "<pad>", "<mask>", "<unk>", "[SEP]", "[MASK]", "[PAD]"),
]
TEXTS = ["".join(np.random.default_rng(seed).choice(FRAGMENTS, seed % 12)) for seed in range(300)]


def update_json(path, changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    save_encoder("text.roberta", root / "bert")
    save_random_roberta(TEXTS, root / "roberta", **SIZES)
    save_random_sbert(TEXTS, root / "sbert", **SIZES)
    pieces = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", "▁", "▁a", "a", "b", "c"]
    transformers.XLMRobertaTokenizer(vocab=[(piece, -1.0) for piece in pieces]).save_pretrained(
        root / "xlm-roberta"
    )
    config = transformers.XLMRobertaConfig(max_position_embeddings=34, **SIZES)
    transformers.XLMRobertaForMaskedLM(config).save_pretrained(root / "xlm-roberta")
    for path in root.glob(
        "*/model.safetensors"
    ):  # A new model's biases are zero, which would hide a swapped bias.
        save_file(
            {key: tensor + 0.1 * torch.randn_like(tensor) for key, tensor in load_file(path).items()}, path
        )
    return root


@pytest.mark.parametrize("split_special_tokens", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        *("bert", "roberta", "xlm-roberta"),
        *("sentence-transformers/all-MiniLM-L6-v2", "sentence-transformers/paraphrase-distilroberta-base-v1"),
    ],
)
def test_tokens_equal_those_of_transformers(models, model, split_special_tokens):
    model = model if "/" in model else str(models / model)
    revision = "" if model.startswith(str(models)) else hf_hub_download(model, "config.json").split("/")[-2]
    tokenizer = load_tokenizer(ModelFiles(model, revision), split_special_tokens=split_special_tokens)
    expected = transformers.AutoTokenizer.from_pretrained(model)
    actual = [tokenizer.prefix_ids + ids + tokenizer.suffix_ids for ids in tokenizer.encode(TEXTS)]
    assert actual == expected(TEXTS, split_special_tokens=split_special_tokens)["input_ids"]
    assert tokenizer.unknown_id == (
        None if expected.unk_token_id == 3 and "Ġ" in expected.vocab else expected.unk_token_id
    )


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("bert", {"do_lower_case": False}),
        ("bert", {"tokenize_chinese_chars": False}),
        ("bert", {"do_lower_case": False, "tokenizer_class": "PreTrainedTokenizerFast"}),
        ("roberta", {"add_prefix_space": True}),
        ("xlm-roberta", {"add_prefix_space": False}),
    ],
)
def test_tokenizer_config_overrides_tokenizer_json_as_in_transformers(models, tmp_path, name, changes):
    model = shutil.copytree(models / name, tmp_path / name)
    update_json(model / "tokenizer_config.json", changes)
    expected = transformers.AutoTokenizer.from_pretrained(model)(TEXTS, add_special_tokens=False)["input_ids"]
    assert load_tokenizer(ModelFiles(str(model), ""), split_special_tokens=False).encode(TEXTS) == expected


@pytest.mark.parametrize(("context", "pooling"), [("none", "first"), ("past", "mean"), ("both", "mean")])
@pytest.mark.parametrize("name", ["bert", "roberta", "xlm-roberta"])
def test_features_equal_those_of_transformers_in_each_layout(models, monkeypatch, name, context, pooling):
    passages = [tuple(TEXTS[:25]), ("a b c " * 40,), ("b",), ("c",)]
    extractor = load_extractor("text.roberta", models / name, context=context, pooling=pooling, window=48)
    monkeypatch.setitem(bert.SUPPORTED_CONFIG, "model_type", "none")
    reference = load_extractor("text.roberta", models / name, context=context, pooling=pooling, window=48)
    assert isinstance(extractor.model, bert.BertEncoder) and not isinstance(reference.model, bert.BertEncoder)
    for extractor.pooler.layout in ("exact", "packed"):
        assert_close(extractor(passages), reference(passages), atol=2e-5, rtol=0)


@pytest.mark.parametrize(
    ("filename", "changes", "is_built_in"),
    [
        ("config.json", {}, True),
        ("1_Pooling/config.json", {"pooling_mode": "cls"}, True),
        ("sentence_bert_config.json", {"max_seq_length": 9}, True),
        ("1_Pooling/config.json", {"pooling_mode": "max"}, False),
        ("1_Pooling/config.json", {"pooling_mode": ["mean", "cls"]}, False),
        ("sentence_bert_config.json", {"do_lower_case": True}, False),
        ("config_sentence_transformers.json", {"prompts": {"q": "a "}, "default_prompt_name": "q"}, False),
        ("config.json", {"hidden_act": "relu"}, False),
    ],
)
def test_sentence_embeddings_equal_sentence_transformers(
    models, tmp_path, monkeypatch, filename, changes, is_built_in
):
    model, texts = shutil.copytree(models / "sbert", tmp_path / "model"), [*TEXTS[:40], "a b " * 200]
    update_json(model / filename, changes)
    monkeypatch.setitem(packing.TOKEN_BUDGETS, "cpu", 200)
    extractor = load_extractor("text.sbert", model)
    assert isinstance(extractor.model, bert.BertEncoder) == is_built_in
    expected = SentenceTransformer(str(model), device="cpu").encode(texts)
    assert_close(extractor([(text,) for text in texts]), expected, atol=2e-5, rtol=0)


def test_tensorflow_layer_norm_names_are_read(models, tmp_path):
    path = shutil.copytree(models / "bert", tmp_path / "model") / "model.safetensors"
    weights = {
        "bert." + key.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): tensor.clone()
        for key, tensor in load_file(path).items()
    }
    save_file(weights, path)
    actual, expected = (
        load_extractor("text.roberta", directory) for directory in (path.parent, models / "bert")
    )
    assert isinstance(actual.model, bert.BertEncoder)
    assert np.array_equal(actual([("a b",)]), expected([("a b",)]))


@pytest.mark.parametrize("filename", ["config.json", "tokenizer.json", "model.safetensors", "modules.json"])
def test_truncated_model_file_raises_user_error(models, tmp_path, filename):
    path = shutil.copytree(models / "sbert", tmp_path / "model") / filename
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(UserError, match="cannot be loaded"):
        load_extractor("text.sbert", path.parent)


def test_encoding_imports_no_slow_library(models):
    code = f"""
import sys
import pipeline.prediction.export, stages.text, stages.tune_text
from tests.support.encoders import load_extractor
for extractor in ("text.sbert", "text.roberta"):
    load_extractor(extractor, {str(models / "sbert")!r})([("a b",), ("c",)])
print(*{{"transformers", "sentence_transformers", "torch._dynamo", "sympy"}} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split() == []
