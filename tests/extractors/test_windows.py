import numpy as np
import pandas as pd
import pytest
import torch

from pipeline.errors import UserError
from pipeline.extractors.text.windows import ContextSettings, build_passages
from tests.support.encoders import extract_text, load_extractor, save_encoder


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_encoder("text.roberta", tmp_path_factory.mktemp("encoder"))


def create_random_passage(seed):
    rng = np.random.default_rng(seed)
    return tuple(" ".join(rng.choice(list("abc"), size)) for size in [*rng.integers(0, 7, 12), 40, 3])


@pytest.mark.parametrize("seed", range(10))
def test_windows_fit_and_lose_no_token(model, seed):
    builder = load_extractor("text.roberta", model, context="both", window=16).window_builder
    [segments] = builder.tokenize([passage := create_random_passage(seed)])
    random_windows = list(builder.iterate_random_windows(segments, np.random.default_rng(seed)))
    for windows in (random_windows, list(builder.iterate_overlapping_windows(segments))):
        assert max(len(window.tokens) for window in windows) <= 16
        assert {*np.concatenate([window.lines for window in windows])} == {-1, *range(len(passage))}
    tokens, _, lines = map(np.concatenate, zip(*random_windows, strict=True))
    decoded = [
        " ".join("abc"[token - 5] for token in tokens[lines == index] if token >= 5)
        for index in range(len(passage))
    ]
    assert tuple(decoded) == passage


def test_turn_vector_pools_only_its_own_tokens(model):
    from transformers import AutoModel

    extractor = load_extractor("text.roberta", model, context="both")
    [states] = (
        AutoModel.from_pretrained(model)(torch.tensor([[2, 5, 6, 3, 7, 3]]))
        .last_hidden_state.detach()
        .numpy()
    )
    expected = np.stack([states[1:4].mean(0), states[4:].mean(0)])
    assert extractor([("a b", "c")]) == pytest.approx(expected, abs=1e-5)
    first_token_extractor = load_extractor("text.roberta", model, context="both", pooling="first")
    assert first_token_extractor([("a b", "c")]) == pytest.approx(states[[1, 4]], abs=1e-5)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("context", ["past", "both"])
def test_only_bidirectional_context_depends_on_later_turns(model, context, seed):
    extractor, passage = (
        load_extractor("text.roberta", model, context=context, window=24),
        create_random_passage(seed),
    )
    full_vectors = extractor([passage, ("c",)])
    is_prefix_equal = [
        np.allclose(extractor([passage[:index]]), full_vectors[:index], atol=1e-5)
        for index in range(1, len(passage))
    ]
    assert all(is_prefix_equal) == (context == "past")
    assert extractor([passage]) == pytest.approx(full_vectors[:-1], abs=1e-5)
    assert not np.allclose(extractor([("a", "b")])[1], extractor([("c", "b")])[1], atol=1e-5)


def test_past_context_is_refused_for_model_that_ignores_the_mask(model, tmp_path):
    import transformers

    transformers.AutoTokenizer.from_pretrained(model).save_pretrained(tmp_path)
    config = transformers.ConvBertConfig(
        vocab_size=8, hidden_size=32, embedding_size=32, num_hidden_layers=1, num_attention_heads=2
    )
    transformers.ConvBertModel(config).save_pretrained(
        tmp_path
    )  # Its convolutions ignore the attention mask.
    with pytest.raises(UserError, match=r"4-D attention mask.*convbert"):
        load_extractor("text.roberta", tmp_path, context="past")


def test_utterance_longer_than_window_is_not_truncated(model):
    first_vector, second_vector = load_extractor("text.roberta", model, window=8)(
        [("a " * 30 + "b",), ("a " * 30 + "c",)]
    )
    assert not np.allclose(first_vector, second_vector)


def test_literal_special_token_is_encoded_as_text(model):
    builder = load_extractor("text.roberta", model, context="both").window_builder
    [[segment]] = builder.tokenize([("a [SEP] b",)])
    assert segment.tokens.count(*builder.suffix_ids) == 1


def test_speakers_are_prefixed_and_empty_turns_are_masked(model, cache):
    utterances = pd.DataFrame(
        {
            "id": list("wxyz"),
            "dialogue": list("1112"),
            "speaker": ["Bo", "Al", "BO", "Al"],
            "text": ["a", "", "c", "b"],
        }
    )
    assert build_passages(utterances, ContextSettings(context="both")) == [("A: a", "B: ", "A: c"), ("A: b",)]
    assert build_passages(utterances, ContextSettings(context="past", speakers="names"))[1] == ("Al: b",)
    extractor = load_extractor("text.roberta", model, context="both")
    features = extract_text("text.roberta", model, utterances, cache, context="both")
    assert features.reasons == {"x": "no text"}
    assert features.values[3] == pytest.approx(extractor([("A: b",)])[0], abs=1e-5)
