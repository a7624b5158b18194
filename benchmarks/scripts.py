"""Baseline extraction scripts, written by us in the way that is common in research code."""

import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.measure import Task
from benchmarks.samples import Sample

FPS, MIN_FACE, CONFIDENCE, CROP_SIZE = 4, 48, 0.9, 224


def create_sbert_task(sample: Sample, model: str, device: torch.device) -> Task:
    """Call `encode` once per dialogue, as COGMEN does."""
    from sentence_transformers import SentenceTransformer

    encoder = SentenceTransformer(model, device=str(device))
    dialogues = [list(rows["text"]) for _, rows in sample.read_utterances().groupby("dialogue")]
    return Task(lambda: [encoder.encode(texts) for texts in dialogues])


def create_audio_task(sample: Sample, extractor: str) -> Task:
    """Convert each clip to a WAV file with an ffmpeg process, and extract from that file."""
    import librosa
    import opensmile

    smile, clips = opensmile.Smile(opensmile.FeatureSet.IS10), sample.list_clips()

    def extract_vector(clip: Path) -> object:
        with tempfile.TemporaryDirectory() as directory:
            wav_path = f"{directory}/clip.wav"
            subprocess.run(
                ["ffmpeg", "-v", "error", "-i", clip, "-vn", "-ac", "1", "-ar", "16000", wav_path], check=True
            )
            if extractor == "opensmile":
                return smile.process_file(wav_path)
            signal, sample_rate = librosa.load(wav_path, sr=None)
        power = librosa.feature.melspectrogram(y=signal, sr=sample_rate, n_fft=512, hop_length=160, n_mels=80)
        return librosa.power_to_db(power).mean(1)

    return Task(lambda: [extract_vector(clip) for clip in clips])


def detect_confident_boxes(mtcnn: Any, frame: np.ndarray) -> np.ndarray:
    """Return the boxes of one RGB frame, the largest first."""
    boxes, scores = mtcnn.detect(frame)
    return np.zeros((0, 4)) if boxes is None else boxes[scores >= CONFIDENCE].astype(float)


def load_image_encoder(model: str) -> Any:
    """Load `model`, a hub name or a local directory, as timm builds it."""
    import timm

    source = "local-dir" if Path(model).exists() else "hf-hub"
    return timm.create_model(f"{source}:{model}", pretrained=True, num_classes=0).eval()


def create_video_task(sample: Sample, model: str | None, device: torch.device) -> Task:
    """Decode with OpenCV, run MTCNN per frame, and encode each clip's largest faces as one batch."""
    import cv2
    from facenet_pytorch import MTCNN

    mtcnn, clips = MTCNN(min_face_size=MIN_FACE, device=device), sample.list_clips()
    encoder = model and load_image_encoder(model).to(device)

    def iterate_crops(clip: Path) -> Iterator[np.ndarray]:
        capture, frame_index = cv2.VideoCapture(str(clip)), 0
        frame_stride = round(capture.get(cv2.CAP_PROP_FPS) / FPS)
        while (frame := capture.read()[1]) is not None:
            if frame_index % frame_stride == frame_stride // 2:
                frame = cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
                for left, top, right, bottom in detect_confident_boxes(mtcnn, frame)[:1].clip(0).astype(int):
                    yield cv2.resize(frame[top:bottom, left:right], (CROP_SIZE, CROP_SIZE))
            frame_index += 1

    @torch.no_grad()
    def extract_vector(clip: Path) -> object:
        if not (faces := list(iterate_crops(clip))) or not encoder:
            return faces
        images = torch.from_numpy(np.stack(faces)).to(device).permute(0, 3, 1, 2).contiguous() / 255
        mean, std = (images.new_tensor(encoder.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
        return encoder((images - mean) / std).mean(0).cpu()

    return Task(lambda: [extract_vector(clip) for clip in clips])
