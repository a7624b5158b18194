"""Unusual text architectures, text that the vocabulary lacks, and constant features."""

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from tokenizers import Tokenizer
from torch.testing import assert_close

from pipeline.errors import UserError
from pipeline.formats.features import Features
from pipeline.formats.tables import write_table
from stages.common import extraction, paths
from tests.support.encoders import extract_text, load_extractor, save_encoder
from tests.support.text_corpus import create_dataset, finetune_encoder

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
CONFIGS = {
    "xlnet": {"d_model": 16, "n_layer": 1, "n_head": 2, "d_inner": 16},
    "t5": {"d_model": 16, "num_layers": 1, "num_heads": 2, "d_kv": 8, "d_ff": 16},
    "longformer": SIZES | {"attention_window": 8, "max_position_embeddings": 34},
    "marian": {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "pad_token_id": 0},
    "clip": {"text_config": SIZES, "vision_config": SIZES},
}


@pytest.fixture(scope="module")
def bert_directory(tmp_path_factory):
    return save_encoder("text.roberta", tmp_path_factory.mktemp("bert"))


@pytest.fixture
def save_model(bert_directory, tmp_path):
    def save_random_model(model_type):
        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(model_type, vocab_size=8, **CONFIGS[model_type])
        transformers.AutoModel.from_config(config).save_pretrained(directory := tmp_path / model_type)
        transformers.AutoTokenizer.from_pretrained(bert_directory).save_pretrained(directory)
        return directory

    return save_random_model


def create_utterances(texts):
    return pd.DataFrame({"id": [f"u{index}" for index in range(len(texts))], "text": texts})


@pytest.mark.parametrize("model_type", ["xlnet", "t5", "longformer"])
def test_features_are_the_mean_of_the_encoders_states(save_model, model_type):
    model = transformers.AutoModel.from_pretrained(directory := save_model(model_type))
    encoder = model.encoder if model_type == "t5" else model
    expected = encoder(input_ids=torch.tensor([[2, 5, 6, 3]])).last_hidden_state[0].mean(0).detach().numpy()
    passages = [("a b",), ("c a b " * 30,)]
    for extractor in ("text.roberta", "text.sbert"):
        actual = load_extractor(extractor, directory)(passages[: 1 if "sbert" in extractor else 2])
        assert_close(actual[0], expected, atol=1e-5, rtol=0)
        assert actual.any(axis=1).all()


def test_t5_with_past_context_is_causal(save_model):
    extractor = load_extractor("text.roberta", save_model("t5"), context="past")
    first, second, first_again, other_second = extractor([("a", "b"), ("a", "c c")])
    assert np.allclose(first, first_again, atol=1e-5) and not np.allclose(second, other_second, atol=1e-3)


@pytest.mark.parametrize("model_type", ["xlnet", "t5"])
def test_fine_tuned_encoder_of_another_architecture_loads_again(save_model, tmp_path, cache, model_type):
    directory = save_model(model_type)
    finetune_encoder(
        directory, create_dataset(tmp_path), tmp_path / "tuned", cache, epochs=1, batch_tokens=2_000
    )
    before, after = (
        load_extractor("text.roberta", path)([("a b",)]) for path in (directory, tmp_path / "tuned")
    )
    assert 0 < np.abs(after - before).max() < 1


@pytest.mark.parametrize(
    ("model_type", "context", "message"),
    [
        ("xlnet", "past", "requires a 4-D attention mask"),
        ("longformer", "past", "requires a 4-D attention mask"),
        ("marian", "none", "cannot be used as a text encoder"),
        ("clip", "none", "is not a text encoder"),
    ],
)
def test_unusable_model_is_refused_by_name(save_model, model_type, context, message):
    with pytest.raises(UserError, match=message) as error:
        load_extractor("text.roberta", save_model(model_type), context=context)
    assert f"model_type={model_type!r}" in str(error.value)


def test_static_embedding_model_equals_the_library(bert_directory, tmp_path, cache):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding

    tokenizer = Tokenizer.from_file(str(bert_directory / "tokenizer.json"))
    model = SentenceTransformer(modules=[StaticEmbedding(tokenizer, embedding_dim=8)], device="cpu")
    model.save(str(tmp_path / "static"), create_model_card=False)
    texts = ["a b", "", "c " * 2_000]
    features = extract_text("text.sbert", tmp_path / "static", create_utterances(texts), cache)
    assert_close(features.values, model.encode(texts))


@pytest.mark.parametrize("extractor", ["text.sbert", "text.roberta"])
def test_unknown_script_is_refused_with_its_fraction(extractor, cache):
    utterances = create_utterances(["谢谢您", "滚远些", "真棒啊", "烦透啦"])
    with pytest.raises(UserError, match=r"92% .*\(11 of 12\).*all-MiniLM.*paraphrase-multilingual-MiniLM"):
        extract_text(extractor, MINILM, utterances, cache)


def test_emoji_and_foreign_names_pass_but_a_partly_unknown_corpus_does_not():
    extractor = load_extractor("text.sbert", MINILM)
    for texts in (["😀😀"], ["❤️ 👍🏽"], ["I met 谢谢 today"], ["Grüße", "привет"], [""], []):
        extractor.check_vocabulary(create_utterances(texts))
    for emoticon in ("ಠ_ಠ", "(ㆆ_ㆆ)", "(ᗒ_ᗕ)"):
        extractor.check_vocabulary(create_utterances([emoticon]))
    with pytest.raises(UserError, match=r"\(1 of 1\)"):  # A sentence without spaces is one WordPiece word.
        extractor.check_vocabulary(create_utterances(["ខ្ញុំសប្បាយចិត្ត"]))
    with pytest.raises(UserError, match="unknown to model"):
        extractor.check_vocabulary(create_utterances(["谢谢您滚远些棒啊烦透啦", "one two three four " * 5]))


def test_unknown_script_is_refused_before_fine_tuning(bert_directory, tmp_path, cache):
    dataset = create_dataset(tmp_path)
    dataset.rows["train"]["text"] = "谢谢您"
    with pytest.raises(UserError, match=r"100% .*xlm-roberta-base"):
        finetune_encoder(bert_directory, dataset, tmp_path / "tuned", cache)


@pytest.mark.parametrize(
    ("modality", "extractor"), [("text", "sbert"), ("audio", "transformers"), ("video", "timm")]
)
def test_stage_stores_no_constant_features(tmp_path, monkeypatch, modality, extractor):
    def write_features(vectors):
        ids = list(utterances["id"])
        features = Features.from_results(ids, zip(ids, vectors, strict=True), {"model": "some/model"})
        monkeypatch.setattr(extraction, "extract_features", lambda *_: features)
        extraction.write_features(modality, "entry")

    monkeypatch.chdir(tmp_path)
    entry = {"extractor": extractor} | ({"faces": "speaker"} if modality == "video" else {})
    (tmp_path / "params.yaml").write_text(f"{modality}: {{entry: {entry}}}\nfaces: {{speaker: {{}}}}")
    write_table(paths.UTTERANCES, utterances := create_utterances(["a", "b", "c"]))
    vector = np.array([0, 1, -300], np.float32)
    for constant in ([0 * vector] * 3, [vector, "no text", vector * (1 + 1e-6)]):
        with pytest.raises(
            UserError, match=rf"{modality}\.entry \(model='some/model'\) gives the same vector"
        ):
            write_features(constant)
        assert not paths.get_feature_path(modality, "entry").exists()
    write_features([vector, "no text", "no text"])
    write_features([vector, vector, vector + np.array([1e-4, 0, 0], np.float32)])
    assert paths.get_feature_path(modality, "entry").exists()
