"""A fine-tuning step gives the same result in every layout, and consists of tensor operations alone."""

import pytest
import torch
from safetensors.torch import load_file
from torch.testing import assert_close

from pipeline.extractors.text import bert, roberta
from pipeline.networks.batch import map_leaves
from pipeline.training.cuda_graphs import get_leaf_signature, list_leaves
from tests.support.encoders import save_encoder
from tests.support.text_corpus import compute_gradients, create_classifier, finetune_encoder


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    config_path = save_encoder("text.roberta", tmp_path_factory.mktemp("encoder")) / "config.json"
    config_path.write_text(
        config_path.read_text().replace('"hidden_dropout_prob": 0.1', '"hidden_dropout_prob": 0.0')
    )
    return config_path.parent


@pytest.fixture
def create_packed_classifier(model, dataset, monkeypatch):
    """Return a factory of CPU classifiers with the packed layout that CUDA uses."""

    def create(**overrides):
        with monkeypatch.context() as patch:
            patch.setattr(roberta, "select_layout", lambda *_: "packed")
            return create_classifier(model, dataset, **overrides)

    return create


@pytest.mark.parametrize(
    "overrides",
    [
        {"context": "none"},
        {"context": "past", "pooling": "first"},
        {"context": "both", "batch_tokens": 1_500},
    ],
)
def test_padding_changes_no_loss_or_gradient(model, dataset, create_packed_classifier, overrides):
    unpadded, packed = create_classifier(model, dataset, **overrides), create_packed_classifier(**overrides)
    for windows in sorted(
        unpadded.sample_batches(0), key=lambda batch: sum(len(window.tokens) for window in batch)
    )[:2]:
        batch = packed.prepare_batch(windows)
        assert (batch.tokens.blocks[0].window_ids < 0).any()
        assert_close(
            compute_gradients(packed, batch), compute_gradients(unpadded, unpadded.prepare_batch(windows))
        )


@pytest.mark.parametrize("batch_tokens", [10, 200, 1_500])
def test_all_packed_steps_have_the_same_shapes(create_packed_classifier, batch_tokens):
    classifier = create_packed_classifier(batch_tokens=batch_tokens)
    batches = [
        classifier.prepare_batch(windows)
        for epoch in range(2)
        for windows in classifier.sample_batches(epoch)
    ]
    assert len({tuple(map(get_leaf_signature, list_leaves(batch))) for batch in batches}) == 1


def test_loss_compiles_to_one_graph_without_recompiling(create_packed_classifier):
    classifier = create_packed_classifier(context="past")
    compiled = torch.compile(classifier.compute_loss, fullgraph=True, backend="eager", dynamic=False)
    first_batch, *other_batches = map(classifier.prepare_batch, classifier.sample_batches(0)[:4])
    compiled(first_batch)
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_close(
            [compiled(batch) for batch in other_batches],
            [classifier.compute_loss(batch) for batch in other_batches],
        )


def test_forward_backward_and_clipping_read_no_tensor_value(create_packed_classifier):
    """A meta tensor has no data, so any read by the host, which would synchronize a GPU, raises an error."""
    classifier = create_packed_classifier(context="past")
    batch = map_leaves(
        lambda tensor: tensor.to("meta"), classifier.prepare_batch(classifier.sample_batches(0)[0])
    )
    modules = torch.nn.ModuleList([classifier.encoder.model, classifier.head]).to("meta").train()
    classifier.objective.weights = classifier.objective.weights.to("meta")
    loss = classifier.compute_loss(batch)
    classifier.backpropagate(loss, batch)
    assert torch.nn.utils.clip_grad_norm_(modules.parameters(), 1.0).is_meta
    assert all(weight.grad is not None for weight in modules.parameters() if weight.requires_grad)


@pytest.mark.parametrize("context", ["past", "both"])
def test_finetuned_weights_match_transformers_backend(model, dataset, tmp_path, cache, monkeypatch, context):
    def finetune(name):
        metrics = finetune_encoder(model, dataset, tmp_path / name, cache, context=context, epochs=1, lr=3e-4)
        weights = load_file(tmp_path / name / "model.safetensors")
        # A key's bias has a zero gradient, whose rounding error Adam normalizes to a full step.
        return metrics["epochs"]["1"], {
            key: weight for key, weight in weights.items() if "key.bias" not in key
        }

    actual = finetune("built-in")
    monkeypatch.setitem(bert.SUPPORTED_CONFIG, "model_type", "none")
    assert_close(actual, finetune("transformers"), atol=1e-4, rtol=0)
    name = "encoder.layer.0.attention.self.value.weight"
    assert (actual[1][name] - load_file(model / "model.safetensors")[name]).abs().max() > 1e-3


@pytest.mark.parametrize("context", ["both", "past"])
def test_bfloat16_training_attention_matches_the_fused_kernel(model, dataset, context):
    classifier = create_classifier(model, dataset, context=context, precision="bfloat16")
    batch = classifier.prepare_batch(classifier.sample_batches(0)[0])
    _, expected_gradients = compute_gradients(classifier, batch)
    classifier.encoder.model.train()
    gradients = torch.autograd.grad(classifier.compute_loss(batch), list(classifier.module))
    for gradient, expected in zip(gradients, expected_gradients, strict=True):
        assert (gradient - expected).norm() <= 0.05 * expected.norm() + 1e-6
