"""Text encoding and fine-tuning on CUDA. These tests need no hub."""

from functools import partial

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from benchmarks.text_models import save_random_sbert
from pipeline.extractors.text import bert
from pipeline.networks.batch import copy_to_device
from pipeline.training.trainer import Trainer
from tests.support.encoders import PASSAGES, load_extractor
from tests.support.text_corpus import compute_gradients, create_classifier, finetune_encoder
from tests.support.training import check_finetuning_resumes

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")]
CUDA = torch.device("cuda")
CONTEXTS = ["none", "past", "both"]


@pytest.mark.parametrize("context", CONTEXTS)
def test_features_match_cpu_and_are_deterministic(model, context):
    passages = PASSAGES if context == "none" else [tuple(text for [text] in PASSAGES), ("a", "b c")]
    expected, actual, repeated = (
        load_extractor("text.roberta", model, device, context=context)(passages)
        for device in ("cpu", "cuda", "cuda")
    )
    assert_close(actual, expected, atol=1e-4, rtol=0)
    assert np.array_equal(actual, repeated)


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("bfloat16", 0.05)])
def test_sentence_embeddings_match_cpu(tmp_path, precision, tolerance):
    sizes = {"hidden_size": 64, "num_attention_heads": 2, "intermediate_size": 64, "vocab_size": 300}
    model = save_random_sbert(["a b c"], tmp_path, **sizes)
    extractor = load_extractor("text.sbert", model, "cuda", precision)
    assert isinstance(extractor.model, bert.BertEncoder)
    assert_close(extractor(PASSAGES), load_extractor("text.sbert", model)(PASSAGES), atol=tolerance, rtol=0)


@pytest.mark.parametrize("context", CONTEXTS)
def test_loss_and_gradients_match_cpu(model, dataset, context):
    on_cpu, on_gpu = (
        create_classifier(model, dataset, device, context=context) for device in ("cpu", "cuda")
    )
    windows = on_cpu.sample_batches(0)[0]
    actual = compute_gradients(on_gpu, copy_to_device(on_gpu.prepare_batch(windows), CUDA))
    assert_close(actual, compute_gradients(on_cpu, on_cpu.prepare_batch(windows)), atol=1e-4, rtol=1e-3)


def test_replayed_steps_match_cpu_without_synchronizing(model, dataset):
    losses = {"cpu": [], "cuda": []}
    for device, device_losses in losses.items():
        trainer = Trainer(create_classifier(model, dataset, device, lr=3e-4, average=1))
        for module in trainer.model.encoder.model.modules():
            if isinstance(module, torch.nn.Dropout):
                module.p = 0.0
        try:
            for loss in trainer.iterate_steps():
                device_losses.append(loss)
                # The first step runs eagerly, and the second is captured.
                torch.cuda.set_sync_debug_mode("error" if len(device_losses) > 1 else "default")
        finally:
            torch.cuda.set_sync_debug_mode("default")
    [capture] = trainer.step.captures.values()
    assert capture is not None
    assert_close(torch.stack(losses["cuda"]).cpu(), torch.stack(losses["cpu"]), atol=1e-3, rtol=0)


@pytest.mark.parametrize("backend", ["built-in", "transformers"])
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_finetuning_is_deterministic(model, dataset, tmp_path, cache, monkeypatch, precision, backend):
    if backend == "transformers":
        monkeypatch.setitem(bert.SUPPORTED_CONFIG, "model_type", "none")
    first, second = (
        finetune_encoder(model, dataset, tmp_path / name, cache, "cuda", precision=precision) for name in "ab"
    )
    assert first == second and first["epochs"][str(first["epoch"])]["dev_weighted_f1"] > 90
    assert (tmp_path / "a/model.safetensors").read_bytes() == (tmp_path / "b/model.safetensors").read_bytes()


@pytest.mark.parametrize(("precision", "average"), [("float32", None), ("bfloat16", 1)])
def test_resuming_within_an_epoch_gives_identical_encoder(
    model, dataset, tmp_path, cache, monkeypatch, precision, average
):
    finetune = partial(
        finetune_encoder, model, dataset, cache=cache, device="cuda", precision=precision, average=average
    )
    check_finetuning_resumes(finetune, tmp_path, monkeypatch, remaining_step_counts=[4])
