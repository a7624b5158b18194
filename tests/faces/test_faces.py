import math
import shutil
from functools import partial

import cv2
import facenet_pytorch
import numpy as np
import pytest
import torch
from torch.nn.functional import adaptive_avg_pool2d
from torch.testing import assert_close

from demo.generate import FPS, draw_face, write_media
from pipeline.extractors import face_crops
from pipeline.faces import cropping, detector
from pipeline.faces.area_resize import (
    FrameResizer,
    integrate_with_opencv,
    integrate_with_torch,
    resize_windows,
)
from pipeline.faces.image_pyramid import EYE_DISTANCE, EYE_Y, MOUTH_Y, ImagePyramid
from pipeline.faces.mtcnn import Network
from pipeline.media.container import Span
from pipeline.media.jobs import Job
from pipeline.media.video import read_frame_samples
from pipeline.runtime.cache import WorkCache
from tests.support.clips import create_utterances, extract_faces
from tests.support.corpus_files import MP4_CODECS, generate_tone

CPU = torch.device("cpu")
DARK, LIGHT = 1, 2  # `draw_face` identities, named by skin tone


@pytest.mark.parametrize("integrate", [integrate_with_opencv, integrate_with_torch])
@pytest.mark.parametrize("seed", range(5))
def test_area_resizing_equals_adaptive_average_pooling(seed, integrate):
    rng = np.random.default_rng(seed)
    frames = rng.integers(0, 256, (2, 50, 70, 3), np.uint8)
    (left, right), (top, bottom) = (np.sort(rng.choice(side + 1, 2, replace=False)) for side in (70, 50))
    tables, shape = integrate(list(frames), 3, CPU), rng.integers(12, 50, 2).tolist()

    def apply_average_pooling(images, output_shape):
        return adaptive_avg_pool2d(torch.tensor(images).float().movedim(3, 1), output_shape).movedim(1, 3)

    patches = resize_windows(tables, torch.tensor([1]), torch.tensor([[left, top, right, bottom]]), 24)
    assert_close(patches, apply_average_pooling(frames[1:, top:bottom, left:right], 24))
    assert_close(FrameResizer.create((50, 70), shape, CPU)(tables)[:2], apply_average_pooling(frames, shape))


@pytest.mark.parametrize("shape", [(240, 640), (237, 531), (48, 49), (30, 640)])
def test_padded_gpu_batching_equals_cpu_batching(shape):
    frames = [
        np.ascontiguousarray(draw_scene(frame_index, DARK)[: shape[0], : shape[1]])
        for frame_index in range(2)
    ]
    frames.insert(1, np.zeros_like(frames[0]))
    padded = detector.BATCHING["cuda"]._replace(patch_pixel_count=16 * 48**2)
    expected, actual = (detector.Detector(CPU, batching)(frames, 48, 0.9) for batching in (None, padded))
    assert [*map(len, actual)] == [*map(len, expected)] == ([2, 0, 2] if shape[0] > 200 else [0, 0, 0])
    assert_close(actual, expected, atol=0.01, rtol=0)


@pytest.mark.parametrize(
    ("name", "shape"), [("PNet", (31, 44)), ("PNet", (12, 13)), ("RNet", (24, 24)), ("ONet", (48, 48))]
)
def test_networks_equal_facenet_pytorch(name, shape):
    images = 255 * torch.rand(3, *shape, 3, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        *regressions, scores = getattr(facenet_pytorch, name)()((images.movedim(3, 1) - 127.5) / 128)
    expected = torch.cat([scores[:, 1:], *regressions], 1).movedim(1, -1)
    assert_close(Network(name.lower(), CPU)(images), expected)


def test_cascade_equals_facenet_pytorch_at_equal_thresholds(real_data, monkeypatch):
    monkeypatch.setattr(detector, "PNET_THRESHOLD", 0.6)
    clips = sorted((real_data / "meld-clips/dev_splits_complete").glob("*.mp4"))[::5]
    frames = [next(read_frame_samples(clip, [Span(0, 0.5)], 1, 1)).frame.to_rgb() for clip in clips]
    for frame, faces in zip(frames, detector.Detector(CPU)(frames, 48, 0.7), strict=True):
        expected, _ = facenet_pytorch.MTCNN(min_face_size=48, select_largest=False).detect(frame)
        assert np.array([face.box for face in faces]) == pytest.approx(expected.astype(float), abs=0.1)


@pytest.mark.parametrize("seed", range(5))
def test_alignment_inverts_rotation_and_scaling(seed):
    rng, left, right = np.random.default_rng(seed), 0.5 - EYE_DISTANCE / 2, 0.5 + EYE_DISTANCE / 2
    template = 96 * np.array([[left, EYE_Y], [right, EYE_Y], [0.5, 0.6], [0.35, MOUTH_Y], [0.65, MOUTH_Y]])
    face = cv2.resize(rng.integers(0, 256, (6, 6, 3), np.uint8), (96, 96))
    matrix = cv2.getRotationMatrix2D((48, 48), rng.uniform(-40, 40), rng.uniform(1, 5)) + np.array(
        [0, 0, 400]
    )
    landmarks = np.c_[template - 0.5, np.ones(5)] @ matrix.T + 0.5
    crop = ImagePyramid(cv2.warpAffine(face, matrix, (900, 900))).crop_aligned_face(landmarks, 96)
    assert cv2.absdiff(crop, face)[4:-4, 4:-4].mean() < 2


def draw_scene(frame_index, speaker, is_speaker_left=True):
    """Return a small face of `speaker` with mouth motion, beside a large face with only head motion."""
    small_face = cv2.resize(
        draw_face(speaker, openness=frame_index % 3 / 2), None, fx=0.75, fy=0.75, interpolation=cv2.INTER_AREA
    )
    small_face = cv2.copyMakeBorder(small_face, 30, 30, 40, 40, cv2.BORDER_REPLICATE)
    large_face = np.roll(draw_face(DARK + LIGHT - speaker), round(8 * math.sin(frame_index / 2)), 1)
    return np.hstack([small_face, large_face] if is_speaker_left else [large_face, small_face])


def identify_people(crops):
    return [DARK if crop[115:135, 55:75, 1].mean() < 155 else LIGHT for crop in crops]


@pytest.mark.parametrize("is_speaker_left", [True, False])
@pytest.mark.parametrize("speaker", [DARK, LIGHT])
def test_mouth_motion_outranks_face_size(tmp_path, cache, speaker, is_speaker_left):
    write_media(
        tmp_path / "v.mp4",
        generate_tone(2),
        [draw_scene(index, speaker, is_speaker_left) for index in range(2 * FPS)],
        MP4_CODECS,
    )
    for choose, person in {"speaker": speaker, "largest": DARK + LIGHT - speaker}.items():
        assert (
            identify_people(
                extract_faces(tmp_path, create_utterances(tmp_path, "v.mp4"), cache, choose=choose)["u0"]
            )
            == [person] * 8
        )


@pytest.mark.parametrize("loud_half_index", [0, 1])
def test_mouth_motion_during_silence_is_ignored(tmp_path, cache, loud_half_index):
    frames = [
        np.hstack(
            [
                draw_face(person, openness=(index // 15 == half_index) * (index % 3) / 2)
                for half_index, person in enumerate((DARK, LIGHT))
            ]
        )
        for index in range(30)
    ]
    write_media(
        tmp_path / "v.mp4",
        np.concatenate(
            [generate_tone(1.5, level=0.3 * (half_index == loud_half_index)) for half_index in (0, 1)]
        ),
        frames,
        MP4_CODECS,
    )
    assert set(
        identify_people(extract_faces(tmp_path, create_utterances(tmp_path, "v.mp4"), cache)["u0"])
    ) == {(DARK, LIGHT)[loud_half_index]}


def test_tracks_end_at_shot_boundaries_and_merge_by_appearance(tmp_path, cache):
    listener = draw_face(DARK)
    listener[:, :90] = listener[:, -90:] = 0
    frames = [
        listener if index // FPS == 1 else draw_face(LIGHT, openness=index % 3 / 2)
        for index in range(3 * FPS)
    ]
    write_media(tmp_path / "v.mp4", generate_tone(3), frames, MP4_CODECS)
    settings, job = face_crops.FaceSettings(), Job(tmp_path / "v.mp4", "", ["u"], [Span(0, 3)], [""])
    detected = cropping.detect_in_frames(settings, 1, partial(face_crops.detect_faces, settings, CPU), job)
    [(_, tracker)] = cropping.track_faces(settings, job, detected)
    assert [list(track) for track in tracker.tracks] == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9, 10, 11]]
    assert (
        identify_people(extract_faces(tmp_path, create_utterances(tmp_path, "v.mp4"), cache)["u0"])
        == [LIGHT] * 8
    )


def test_crops_depend_on_neither_workers_nor_the_cache(tmp_path, monkeypatch):
    write_media(
        tmp_path / "v.mp4",
        generate_tone(3),
        [draw_scene(index, DARK) for index in range(3 * FPS)],
        MP4_CODECS,
    )
    shutil.copy(tmp_path / "v.mp4", tmp_path / "w.mp4")
    spans = [(0, 3), (0.5, 1), (2, 9), (20, 21)]
    clips = [
        (name, *span, region) for name, region in {"v.mp4": "", "w.mp4": "left"}.items() for span in spans
    ]
    utterances = create_utterances(tmp_path, *clips)

    def extract_crops(worker_count, cache_name):
        monkeypatch.setenv("ERC_WORKERS", str(worker_count))
        return extract_faces(tmp_path, utterances, WorkCache(tmp_path / cache_name), max_unreadable=1)

    expected = extract_crops(1, "first")
    assert [isinstance(result, str) for result in expected.values()] == [False, False, False, True] * 2
    np.testing.assert_equal(extract_crops(face_crops.MAX_SHARED_CPU_WORKERS + 1, "second"), expected)
    next((tmp_path / "first").glob("*/*")).unlink()
    np.testing.assert_equal(extract_crops(2, "first"), expected)
