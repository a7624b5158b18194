"""Face extraction: worker processes decode and crop, and send batches of frames to the detector."""

from functools import partial

import numpy as np
import torch

from pipeline.extractors.clips import extract_clips
from pipeline.extractors.extract import ExtractionContext, ExtractionInputs
from pipeline.faces.cropping import FaceSettings, crop_faces
from pipeline.faces.detector import BATCHING, Detector
from pipeline.faces.face import Face
from pipeline.runtime.devices import get_default_device
from pipeline.runtime.provenance import build_provenance
from pipeline.runtime.threads import cache_across_threads, call_on_device

__all__ = ["FaceSettings", "detect_faces", "extract_face_crops"]

# A shared detector saves torch's import time and memory in each worker, but its threads contend for the GIL.
# On a CPU with more workers than this, each worker loads its own detector. The results are identical.
MAX_SHARED_CPU_WORKERS = 4

load_detector = cache_across_threads(Detector)


def detect_faces(settings: FaceSettings, device: torch.device, frames: list[np.ndarray]) -> list[list[Face]]:
    """Return the faces in each of `frames`, which are RGB uint8 [height, width, 3] of one size."""
    return call_on_device(device.type, load_detector(device), frames, settings.min_face, settings.confidence)


def extract_face_crops(settings: FaceSettings, inputs: ExtractionInputs, context: ExtractionContext) -> None:
    """Write the speaker's face crops for each of `inputs.utterances` to `inputs.crops_path`."""
    from pipeline.formats.crops import Crops  # Workers import this module, and do not need pyarrow or pandas.

    executor = context.executor
    device = context.device or executor.call(get_default_device)
    provenance = build_provenance(settings, ("av", "torch", "facenet-pytorch"), device=device.type)
    results = extract_clips(
        partial(crop_faces, settings, BATCHING[device.type].pixel_count),
        partial(detect_faces, settings, device),
        "video",
        settings,
        inputs,
        context.cache.get_namespace(extract_face_crops, provenance),
        executor,
        share_model=device.type != "cpu"
        or executor.is_remote
        or executor.get_worker_count() <= MAX_SHARED_CPU_WORKERS,
    )
    Crops(inputs.crops_path).write(results, provenance)
