"""Tiny encoders with random weights, saved as local models, so that a GPU machine needs no hub."""

from importlib import import_module

import numpy as np
import pytest
import torch

from pipeline.extractors.extract import ExtractionContext, ExtractionInputs, extract_features

PASSAGES = [(text,) for text in ("a b", "c", "b a c c a b", "a " * 600, "c c")]
CROPS = np.random.default_rng(0).integers(0, 256, (3, 96, 96, 3), np.uint8)
SIGNAL = np.random.default_rng(0).uniform(-0.3, 0.3, 8_000).astype(np.float32)
ENCODERS = [
    "text.roberta",
    "text.sbert",
    "video.timm",
    "video.transformers",
    "video.facenet",
    "audio.transformers",
]


def save_text_encoder(directory):
    import transformers

    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "b", "c"]
    transformers.BertTokenizer(vocab={token: index for index, token in enumerate(tokens)}).save_pretrained(
        directory
    )
    config = transformers.BertConfig(
        vocab_size=len(tokens),
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=64,
    )
    transformers.BertModel(config).save_pretrained(directory)


def save_encoder(plugin, directory):
    """Save a model for `plugin` in `directory`, and return the value of the `model` setting."""
    torch.manual_seed(0)
    if plugin.startswith("text."):
        save_text_encoder(directory)
    elif plugin == "audio.transformers":
        pytest.importorskip("av")
        import transformers

        sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
        transformers.Wav2Vec2Model(transformers.Wav2Vec2Config(conv_dim=[16] * 7, **sizes)).save_pretrained(
            directory
        )
        transformers.Wav2Vec2FeatureExtractor().save_pretrained(directory)
    elif plugin == "video.timm":
        import timm

        timm.models._hub.save_for_hf(timm.create_model("resnet10t"), directory, safe_serialization=True)
    elif plugin == "video.transformers":
        import transformers

        config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1])
        transformers.ResNetModel(config).save_pretrained(directory)
        transformers.ConvNextImageProcessor(size={"shortest_edge": 64}).save_pretrained(directory)
    else:
        facenet = pytest.importorskip("facenet_pytorch")
        torch.save(
            facenet.InceptionResnetV1(classify=True, num_classes=5).state_dict(), directory / "weights.pt"
        )
        return directory / "weights.pt"
    return directory


def create_settings(plugin, model, precision="float32", **settings):
    """Return the settings of `plugin`, which is `<modality>.<extractor>` as in `ENCODERS`."""
    modality, extractor = plugin.split(".")
    settings |= {"faces": "speaker"} if modality == "video" else {}
    module = import_module(f"pipeline.extractors.{plugin}")
    return module.Settings(extractor=extractor, model=str(model), precision=precision, **settings)


def load_extractor(plugin, model, device="cpu", precision="float32", **settings):
    module = import_module(f"pipeline.extractors.{plugin}")
    return module.Extractor(create_settings(plugin, model, precision, **settings), torch.device(device))


def extract_text(plugin, model, utterances, cache, **settings):
    """Return the `Features` of the text extractor `plugin`, computed on the CPU."""
    context = ExtractionContext(cache, device=torch.device("cpu"))
    return extract_features(
        "text", create_settings(plugin, model, **settings), ExtractionInputs(utterances), context
    )


def get_sample_input(plugin):
    return {"text": PASSAGES, "audio": SIGNAL, "video": [CROPS]}[plugin.partition(".")[0]]
