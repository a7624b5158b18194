"""Face extraction on CUDA against the CPU. These need PyAV, OpenCV and facenet-pytorch, but no hub."""

from functools import partial

import numpy as np
import pytest
import torch

from demo.generate import draw_face
from pipeline.extractors import face_crops as faces
from pipeline.extractors.extract import ExtractionContext, ExtractionInputs, extract_features
from pipeline.faces.area_resize import integrate_with_opencv, integrate_with_torch
from pipeline.faces.detector import Detector
from pipeline.formats.crops import Crops
from pipeline.formats.jpeg import decode_crops
from pipeline.runtime.cache import WorkCache
from pipeline.runtime.devices import get_default_device
from tests.conftest import ROOT
from tests.support.corpus_files import prepare_corpus
from tests.support.encoders import create_settings, save_encoder

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")]
CPU = torch.device("cpu")


@pytest.fixture
def cuda(monkeypatch):
    monkeypatch.setenv("ERC_DEVICE", "cuda")
    return get_default_device()


def test_summed_area_tables_equal_cpu_results(cuda):
    frames = list(np.random.default_rng(0).integers(0, 256, (3, 721, 1283, 3), np.uint8))
    assert torch.equal(integrate_with_torch(frames, 4, cuda).cpu(), integrate_with_opencv(frames, 4, CPU))


def test_boxes_and_landmarks_equal_cpu_results(cuda):
    frames = [np.hstack([draw_face(person), draw_face((person + 1) % 3)]) for person in range(3)]
    frames.append(np.zeros_like(frames[0]))
    expected, actual = (Detector(device)(frames, 48, 0.9) for device in (CPU, cuda))
    assert [*map(len, actual)] == [*map(len, expected)] == [2, 2, 2, 0]
    for frame_faces in zip(expected, actual, strict=True):
        left_to_right = map(partial(sorted, key=lambda face: face.box[0]), frame_faces)
        for cpu_face, cuda_face in zip(*left_to_right, strict=True):
            assert cuda_face.box == pytest.approx(cpu_face.box, abs=0.05)
            assert cuda_face.landmarks == pytest.approx(cpu_face.landmarks, abs=0.05)
    assert Detector(cuda)(frames[-1:], 48, 0.9) == [[]]


def test_features_equal_cpu_results_and_depend_on_neither_workers_nor_the_cache(cuda, tmp_path, monkeypatch):
    utterances, model = (
        prepare_corpus("table", ROOT / "demo")[0].head(20),
        save_encoder("video.timm", tmp_path),
    )

    def run_stages(device, worker_count, cache_name):
        monkeypatch.setenv("ERC_WORKERS", str(worker_count))
        cache, crops = WorkCache(tmp_path / cache_name), Crops(tmp_path / "crops.parquet")
        inputs = ExtractionInputs(utterances, ROOT / "demo", crops.path)
        context = ExtractionContext(cache, device=device)
        faces.extract_face_crops(faces.FaceSettings(), inputs, context)
        features = extract_features("video", create_settings("video.timm", model), inputs, context)
        crop_counts = [0 if isinstance(jpeg, str) else len(decode_crops(jpeg)) for _, jpeg in crops]
        return crop_counts, features.values[features.present]

    expected_counts, expected = run_stages(CPU, 4, "cpu")
    crop_counts, actual = run_stages(cuda, 4, "first")
    assert crop_counts == expected_counts and len(actual) > 10
    assert torch.cosine_similarity(torch.tensor(actual), torch.tensor(expected)).min() > 0.9999
    assert np.array_equal(run_stages(cuda, 1, "second")[1], actual)
    for entry in sorted((tmp_path / "first").glob("*/*"))[::2]:
        entry.unlink()
    assert np.array_equal(run_stages(cuda, 3, "first")[1], actual)
