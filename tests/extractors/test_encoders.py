import re

import numpy as np
import pandas as pd
import pytest
import torch

from pipeline.errors import UserError
from tests.support.encoders import (
    CROPS,
    ENCODERS,
    PASSAGES,
    extract_text,
    get_sample_input,
    load_extractor,
    save_encoder,
)

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.mark.parametrize("plugin", ["text.sbert", "text.roberta"])
def test_hub_text_model_equals_unbatched_sentence_transformers(plugin, cache):
    from sentence_transformers import SentenceTransformer

    texts = ["Oh no.", "", "What a lovely morning it is, don't you think?", "Oh no.", "NA", "Grüße 😀"]
    utterances = pd.DataFrame({"id": list("abcdef"), "text": texts})
    features = extract_text(plugin, MINILM, utterances, cache)
    assert features.reasons == {"b": "no text"}
    assert re.fullmatch("[0-9a-f]{40}", features.extractor["revision"])
    expected = SentenceTransformer(MINILM).encode([text for text in texts if text], batch_size=1)
    actual = features.values[features.present]
    assert actual / np.linalg.norm(actual, axis=1, keepdims=True) == pytest.approx(expected, abs=1e-5)


def test_hub_revision_can_be_pinned():
    revision = load_extractor("text.roberta", MINILM).revision
    assert load_extractor("text.roberta", MINILM, revision=revision).provenance["revision"] == revision
    with pytest.raises(UserError, match="cannot be loaded"):
        load_extractor("text.roberta", MINILM, revision="0" * 40)


@pytest.mark.parametrize("pooling", ["mean", "first"])
def test_padding_and_overlong_text_change_no_other_vector(tmp_path, pooling):
    extractor = load_extractor("text.roberta", save_encoder("text.roberta", tmp_path), pooling=pooling)
    assert extractor(PASSAGES) == pytest.approx(
        np.concatenate([extractor([text]) for text in PASSAGES]), abs=1e-5
    )


def test_model_with_missing_weights_is_refused(tmp_path):
    config = save_encoder("text.roberta", tmp_path) / "config.json"
    config.write_text(config.read_text().replace('"num_hidden_layers": 2', '"num_hidden_layers": 3'))
    with pytest.raises(UserError, match=r"lacks 16 weights, such as encoder\.layer\.2"):
        load_extractor("text.roberta", tmp_path)


@pytest.mark.parametrize("family", ["CLIP", "ViTMAE"])
def test_multimodal_and_masked_image_models_are_deterministic(tmp_path, family):
    import transformers

    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    options = {"text_config": sizes, "vision_config": sizes} if family == "CLIP" else sizes
    config = getattr(transformers, f"{family}Config")(**options)
    getattr(transformers, f"{family}Model")(config).save_pretrained(tmp_path)
    transformers.ViTImageProcessor().save_pretrained(tmp_path)
    extractor = load_extractor("video.transformers", tmp_path)
    assert extractor([CROPS]) == pytest.approx(extractor([CROPS]), abs=1e-5)


def test_timm_equals_its_own_preprocessing():
    import timm
    from PIL import Image

    extractor = load_extractor("video.timm", "timm/resnet18.a1_in1k")
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    transform = timm.data.create_transform(**{**timm.data.resolve_model_data_config(model), "crop_pct": 1})
    crops = np.random.default_rng(0).integers(0, 256, (2, 14, 14, 3), np.uint8).repeat(16, 1).repeat(16, 2)
    with torch.no_grad():
        expected = model(torch.stack([transform(Image.fromarray(crop)) for crop in crops])).mean(0)
    assert extractor([crops])[0] == pytest.approx(expected.numpy(), abs=1e-4)


@pytest.mark.parametrize(
    ("plugin", "feature_dim"), [("video.timm", 512), ("video.transformers", 16), ("video.facenet", 512)]
)
def test_local_image_model_averages_crop_embeddings(tmp_path, plugin, feature_dim):
    extractor = load_extractor(plugin, save_encoder(plugin, tmp_path))
    crop_vectors = np.concatenate([extractor([crop[None]]) for crop in CROPS])
    assert crop_vectors.shape == (3, feature_dim) and crop_vectors.any()
    assert extractor([CROPS, CROPS[:2]]) == pytest.approx(
        np.stack([crop_vectors.mean(0), crop_vectors[:2].mean(0)]), abs=1e-4
    )


@pytest.mark.parametrize("plugin", [plugin for plugin in ENCODERS if plugin != "video.facenet"])
def test_bfloat16_is_close_to_float32(tmp_path, plugin):
    model = save_encoder(plugin, tmp_path)
    bfloat16_vectors, float32_vectors = (
        load_extractor(plugin, model, precision=precision)(get_sample_input(plugin))
        for precision in ("bfloat16", "float32")
    )
    assert bfloat16_vectors.dtype == np.float32 and not np.array_equal(bfloat16_vectors, float32_vectors)
    assert (
        torch.cosine_similarity(torch.tensor(bfloat16_vectors), torch.tensor(float32_vectors), -1).min()
        > 0.999
    )


@pytest.mark.parametrize("plugin", ENCODERS)
def test_missing_model_raises_user_error(tmp_path, plugin):
    with pytest.raises(UserError, match=r"(?s)cannot be loaded.*path of a local copy"):
        load_extractor(plugin, tmp_path / "no such model")
