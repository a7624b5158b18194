"""The fusions and ablations that the papers evaluate."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from pipeline.errors import UserError
from pipeline.networks.batch import copy_to_device
from pipeline.networks.buckets import keep_size
from pipeline.training.step import gather_batch, prepare_inputs, sample_modality_masks
from tests.support.tensors import create_random_batch, create_small_network, create_small_run, create_trainer

FUSIONS = ["early", "late", "mfn", "mult"]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("fusion", FUSIONS)
def test_fusion_uses_every_modality_and_is_causal_within_dialogue(fusion, seed):
    network = create_small_network("mmdag", fusion=fusion, hidden=16)
    batch = create_random_batch(seed, lengths=[3, 6, 1, 4], absent_fraction=0)
    inputs = [values.requires_grad_() for values in batch.features.values()]
    logits = network(batch)
    for gradient in torch.autograd.grad(logits[5].sum(), inputs):
        assert np.flatnonzero(gradient.any(1)).tolist() == [3, 4, 5]
    assert_close(
        torch.cat([network(dialogue) for dialogue in batch.iterate_batches(np.arange(4), 1)]), logits
    )


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("fusion", FUSIONS)
def test_fusion_training_reduces_loss(fusion, precision):
    run = create_small_run("mmdag", ["text", "video"], {"fusion": fusion}, lr=0.01, precision=precision)
    trainer = create_trainer(run, create_random_batch(0, ["text", "video"]))
    losses = [trainer.train_epoch() for _ in range(15)]
    assert losses[-1] < 0.95 * losses[0]


def test_fusion_of_one_modality_is_rejected():
    with pytest.raises(UserError, match="only one modality"):
        create_small_network("mmdag", ["text"], fusion="mult")


@pytest.mark.parametrize("graph", [False, True])
def test_cogmen_depends_on_speakers_only_with_graph(graph):
    network, batch = create_small_network("cogmen", graph=graph).eval(), create_random_batch(0)
    assert torch.equal(network(batch), network(replace(batch, speakers=0 * batch.speakers))) != graph


@pytest.mark.parametrize("model", ["cogmen", "mmdag"])
def test_graph_embeddings_are_graph_input_and_classifier_input(model):
    network, batch = create_small_network(model).eval(), create_random_batch(0)
    graph_input, graph_output = network.compute_graph_embeddings(batch)
    assert_close(network.classifier(graph_output), network(batch))
    assert_close(
        network.compute_graph_embeddings(replace(batch, speakers=0 * batch.speakers))[0], graph_input
    )


def test_split_into_chunks_limits_dialogue_length():
    assert create_random_batch(0, lengths=[7, 1, 3]).split_into_chunks(3).lengths.tolist() == [3, 3, 1, 1, 3]


def test_modality_dropout_masks_whole_dialogues_and_keeps_one_modality():
    split = create_random_batch(0, lengths=[2] * 2000, absent_fraction=0)
    modality_masks = sample_modality_masks(3, 2000, 0.3, np.random.default_rng(0))
    inputs, layout = prepare_inputs(None, split, np.arange(2000), keep_size, modality_masks)
    batch = gather_batch(split, copy_to_device(inputs, split.device), layout)
    present = torch.stack(list(batch.present.values())).view(3, -1, 2)
    assert torch.equal(present[..., 0], present[..., 1]) and present.any(0).all()
    assert present.float().mean() == pytest.approx(0.71, abs=0.02)
    assert all(torch.equal(values.any(1), batch.present[name]) for name, values in batch.features.items())
