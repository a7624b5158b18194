from functools import partial

import cv2
import numpy as np
import pytest
import timm
import torch

from pipeline.errors import UserError
from pipeline.finetuning import face
from pipeline.finetuning.images import read_expression_dataset
from pipeline.formats.jpeg import decode_crops
from tests.support.corpus_files import write_expression_images, write_file
from tests.support.encoders import load_extractor, save_encoder
from tests.support.training import check_finetuning_resumes

CPU = torch.device("cpu")


def create_settings(model, **overrides):
    return face.TuneFaceSettings(
        images="", model=str(model), size=32, batch_size=8, precision="float32", **overrides
    )


@pytest.mark.parametrize("is_grayscale", [True, False])
def test_video_extractor_reproduces_finetuning_accuracy(tmp_path, cache, is_grayscale):
    dataset = read_expression_dataset(
        write_expression_images(tmp_path / "images", is_grayscale), 32, cache, CPU
    )
    assert (dataset.classes, dataset.is_grayscale, dataset.aligned_count) == (
        ["happy", "sad"],
        is_grayscale,
        40,
    )
    settings = create_settings(save_encoder("video.timm", tmp_path / "base"), epochs=8, lr=0.003)
    metrics = face.finetune_face_encoder(settings, dataset, tmp_path / "tuned", cache, CPU)
    assert metrics["test"]["accuracy"] > 80 and metrics["test"]["linear_probe"] > 50

    test_images, extractor = dataset.splits["test"], load_extractor("video.timm", tmp_path / "tuned")
    head = timm.create_model(f"local-dir:{tmp_path / 'tuned'}", pretrained=True).get_classifier()
    crops = [decode_crops(jpeg) for jpeg in test_images.jpegs]
    predictions = head(torch.tensor(extractor(crops))).argmax(1).numpy()
    assert 100 * np.mean(predictions == test_images.labels) == pytest.approx(
        metrics["test"]["accuracy"], abs=0.01
    )
    tinted = np.zeros_like(crops[0]) + np.uint8([200, 100, 48])
    grayscale = cv2.cvtColor(tinted[0], cv2.COLOR_RGB2GRAY)[None, ..., None].repeat(3, 3)
    assert np.allclose(*extractor([tinted, grayscale]), atol=0.02) == is_grayscale


def test_fixed_input_size_model_is_finetuned_at_configured_size(tmp_path, cache):
    timm.models.save_for_hf(timm.create_model("test_vit"), tmp_path / "base", safe_serialization=True)
    dataset = read_expression_dataset(write_expression_images(tmp_path / "images"), 32, cache, CPU)
    face.finetune_face_encoder(
        create_settings(tmp_path / "base", epochs=1), dataset, tmp_path / "tuned", cache, CPU
    )
    extractor = load_extractor("video.timm", tmp_path / "tuned")
    assert extractor([np.zeros((2, 224, 224, 3), np.uint8)]).shape == (1, 64)


def test_resuming_after_and_within_an_epoch_gives_identical_encoder(tmp_path, cache, monkeypatch):
    dataset = read_expression_dataset(write_expression_images(tmp_path / "images"), 32, cache, CPU)
    settings = create_settings(save_encoder("video.timm", tmp_path / "base"), epochs=2)
    steps_per_epoch = len(dataset.splits["train"].labels) // settings.batch_size
    assert steps_per_epoch > 1
    finetune = partial(face.finetune_face_encoder, settings, dataset, cache=cache, device=CPU)
    check_finetuning_resumes(finetune, tmp_path, monkeypatch, remaining_step_counts=[steps_per_epoch, 1])


def test_missing_dev_split_is_taken_from_train(tmp_path, cache):
    dataset = read_expression_dataset(write_expression_images(tmp_path, counts={"Train": 10}), 32, cache, CPU)
    assert {split: len(images.labels) for split, images in dataset.splits.items()} == {"train": 18, "dev": 2}


@pytest.mark.parametrize(
    ("relative_path", "message"),
    [
        ("train/sad/broken.jpg", r"broken\.jpg cannot be decoded"),
        ("extra/sad/1.png", "is not in a split directory"),
        ("test/bored/1.png", "a class that is not in the training split"),
    ],
)
def test_invalid_image_file_is_named_in_error(tmp_path, cache, relative_path, message):
    write_file(tmp_path / "images" / relative_path, "text")
    with pytest.raises(UserError, match=message):
        read_expression_dataset(
            write_expression_images(tmp_path / "images", counts={"train": 2}), 32, cache, CPU
        )
