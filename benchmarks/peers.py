"""Running the authors' training loops, imported from checkouts that the user names."""

import sys
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import MagicMock

import numpy as np
import torch

from benchmarks.case import Case
from benchmarks.dialogues import CLASS_COUNT
from benchmarks.measure import Task


def import_peer_modules(checkout: Path, mocked_module: str, *modules: str) -> list[Any]:
    """Import a peer's modules without the text library that they load and the timed code never calls."""
    sys.path.insert(0, str(checkout))
    sys.modules[mocked_module] = MagicMock()
    return [import_module(name) for name in modules]


def iterate_dialogues(case: Case) -> Iterator[tuple[dict[str, np.ndarray], list[int], list[int]]]:
    """Yield each dialogue's features by modality, speaker indices and class indices."""
    dialogues = case.create_split()
    for dialogue in dialogues.iterate_batches(np.arange(len(dialogues.lengths)), 1):
        features = {name: values.numpy() for name, values in dialogue.features.items()}
        yield features, dialogue.speakers.tolist(), dialogue.targets.argmax(1).tolist()


def create_cogmen_task(case: Case, checkout: Path) -> Task:
    [peer] = import_peer_modules(checkout, "sentence_transformers", "cogmen")
    network, modalities = case.run.network, "".join(sorted(name[0] for name in case.feature_dims))
    switches = "concat_gin_gout log_in_comet tuning use_highway class_weight emotion".split()  # noqa: SIM905
    args = SimpleNamespace(
        **dict.fromkeys(switches),
        dataset="iemocap",
        modalities=modalities,
        dataset_embedding_dims={"iemocap": {modalities: sum(case.feature_dims.values())}},
        device=case.device,
        batch_size=case.run.batch_size,
        rnn="transformer",
        seqcontext_nlayer=network.encoder_layers,
        hidden_size=network.hidden,
        gnn_nheads=network.graph_heads,
        wp=network.past,
        wf=network.future,
        drop_rate=network.dropout,
    )
    samples = [
        SimpleNamespace(
            text=labels,  # only its length is read
            sentence=[""] * len(labels),
            speaker=["MF"[speaker] for speaker in speakers],
            label=labels,
            sbert_sentence_embeddings=features["text"],
            **{
                peer_name: features.get(name, np.zeros((len(labels), 0), np.float32))
                for name, peer_name in (("audio", "audio"), ("video", "visual"))
            },
        )
        for features, speakers, labels in iterate_dialogues(case)
    ]
    dataset, model = peer.Dataset(samples, args), peer.COGMEN(args).to(case.device)
    optimizer = peer.Optim(case.run.lr, -1, case.run.weight_decay)
    optimizer.set_parameters(model.parameters(), "adam")
    coach = peer.Coach(dataset, dataset, dataset, model, optimizer, None, args)
    return Task((lambda: coach.train_epoch(0)) if case.is_training else coach.evaluate)


def create_dag_erc_task(case: Case, checkout: Path) -> Task:
    models, datasets, trainer = import_peer_modules(checkout, "transformers", "model", "dataset", "trainer")
    network = case.run.network
    args = SimpleNamespace(
        **dict.fromkeys(("no_rel_attn", "nodal_att_type", "tensorboard")),
        dataset_name="IEMOCAP",
        attn_type="rgcn",
        emb_dim=case.feature_dims["text"],
        hidden_dim=network.hidden,
        gnn_layers=network.layers,
        mlp_layers=2,
        windowp=network.window,
        dropout=network.dropout,
        max_grad_norm=case.run.max_grad_norm,
    )
    # The peer's reader returns lists of floats. Arrays are faster and smaller, which favors the peer.
    rows = [
        {"features": features["text"], "speakers": speakers, "labels": labels, "utterances": []}
        for features, speakers, labels in iterate_dialogues(case)
    ]
    datasets.IEMOCAPDataset.read = lambda *_: rows
    dataset = datasets.IEMOCAPDataset(args=args)
    loader = torch.utils.data.DataLoader(
        dataset, case.run.batch_size, shuffle=case.is_training, collate_fn=dataset.collate_fn
    )
    model = models.DAGERC_fushion(args, CLASS_COUNT).to(case.device)
    optimizer = torch.optim.AdamW(model.parameters(), case.run.lr)
    loss, cuda = torch.nn.CrossEntropyLoss(ignore_index=-1), case.device.type == "cuda"
    return Task(
        lambda: trainer.train_or_eval_model(model, loss, loader, 0, cuda, args, optimizer, case.is_training)
    )


PEERS = {
    "cogmen": ("Exploration-Lab/COGMEN", create_cogmen_task),
    "mmdag": ("shenwzh3/DAG-ERC", create_dag_erc_task),
}
