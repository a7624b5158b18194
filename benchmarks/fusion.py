"""A check that a run's network uses a second modality, and tolerates an uninformative or missing one.

Run it in a project with text features. The second modality is synthetic, so no score here is a result.
"""

import argparse
from dataclasses import replace

import numpy as np
import torch

from pipeline.data.dataset import Dataset, load_dataset
from pipeline.evaluation.evaluate import evaluate_checkpoints
from pipeline.formats.features import Features
from pipeline.runtime.cache import WorkCache
from pipeline.runtime.devices import get_default_device
from pipeline.runtime.executors import create_executor
from pipeline.training.run import RunSettings
from pipeline.training.train import TRAINING_SPLITS, train_seeds
from stages.common import paths
from stages.common.params import get_param
from stages.common.runner import run_main

AUDIO_DIM = 100  # that of the audio features in COGMEN's paper
CLASS_SEPARATION = 1.5  # the norm of each class's mean, in standard deviations of the noise


def add_synthetic_audio(dataset: Dataset, separation: float) -> tuple[Dataset, float]:
    """Return `dataset` with class-conditional Gaussian audio, and the nearest-mean dev accuracy of that."""
    rng, ids = np.random.default_rng(0), dataset.features["text"].ids
    directions = np.linalg.qr(rng.normal(size=(AUDIO_DIM, len(dataset.classes))))[0].T
    values = rng.normal(size=(len(ids), AUDIO_DIM))
    for split, rows in dataset.rows.items():
        values[rows["row"]] += separation * dataset.get_targets(split) @ directions
    dev = dataset.rows["dev"]
    predictions = (values[dev["row"]] @ directions.T).argmax(1)
    is_correct = dataset.get_targets("dev")[np.arange(len(dev)), predictions][dev["scored"]]
    audio = Features(ids, values.astype(np.float32), np.ones(len(ids), bool), {}, {"extractor": "synthetic"})
    return replace(dataset, features=dataset.features | {"audio": audio}), 100 * is_correct.mean()


def mask_audio(dataset: Dataset) -> Dataset:
    audio = dataset.features["audio"]
    return replace(dataset, features=dataset.features | {"audio": replace(audio, present=~audio.present)})


def score_conditions(
    run: RunSettings, text_dataset: Dataset, cache: WorkCache, device: torch.device
) -> dict[str, float]:
    """Return the dev weighted F1 in each condition."""
    run, scores = replace(run, video="none"), {}
    informative, noise = (
        add_synthetic_audio(text_dataset, separation)[0] for separation in (CLASS_SEPARATION, 0)
    )
    for training_dataset, evaluation_datasets in (
        (text_dataset, {"text alone": text_dataset}),
        (informative, {"informative": informative, "missing": mask_audio(informative)}),
        (noise, {"noise": noise}),
    ):
        variant = replace(run, audio="synthetic" if "audio" in training_dataset.features else "none")
        checkpoints = list(train_seeds(variant, training_dataset, device, cache, create_executor()))
        for name, dataset in evaluation_datasets.items():
            scores[name] = evaluate_checkpoints(checkpoints, dataset, ("dev",), device).metrics["dev"][
                "weighted_f1"
            ]["mean"]
    return scores


def main(names: list[str]) -> None:
    for name in names:
        run = RunSettings.parse(get_param("runs", name), f"runs.{name}")
        text_dataset = load_dataset(
            paths.UTTERANCES, paths.LABELS, paths.get_feature_paths({"text": run.text}), TRAINING_SPLITS
        )
        scores = score_conditions(
            run, text_dataset, WorkCache(paths.get_cache_directory()), get_default_device()
        )
        print(f"{name}: " + ", ".join(f"{condition} {score:.1f}" for condition, score in scores.items()))
    _, accuracy = add_synthetic_audio(text_dataset, CLASS_SEPARATION)
    print(f"By itself, the informative modality is {accuracy:.1f}% accurate.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fusion", description=__doc__)
    parser.add_argument("runs", nargs="+", metavar="RUN", help="entries of `runs`")
    run_main(main, parser.parse_args().runs)
