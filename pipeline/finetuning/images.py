"""A directory of expression images, `<split>/<class>/*`, aligned and cropped as in the `faces` stage."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
import xxhash
from tqdm import tqdm

from pipeline.corpora.constants import SPLIT_NAMES
from pipeline.corpora.file_index import FileIndex
from pipeline.errors import UserError
from pipeline.faces.detector import Detector
from pipeline.faces.image_pyramid import ImagePyramid
from pipeline.formats.features import ExtractionResult
from pipeline.formats.jpeg import decode_crops, encode_crops
from pipeline.runtime.cache import WorkCache, compute_digest
from pipeline.runtime.executors import ThreadExecutor
from pipeline.runtime.threads import call_on_device

IMAGE_PATH_PATTERN = r"([^/]+)/([^/]+)/[^/]+\.(?:jpe?g|png|bmp|webp|tiff?)"
DEV_STRIDE = 10  # Without a validation split, every tenth training image is moved to dev.
SHARD_SIZE = 256  # images; the unit that is cropped together and cached
CANVAS_SIZE = 128  # pixels; the side of the square on which the detector sees an image
CANVAS_SCALE = 1.3  # the canvas's extent relative to the image's longer side
MIN_FACE_SIZE = 32  # pixels on the canvas
MIN_CONFIDENCE = 0.9


@dataclass(frozen=True)
class ImageSplit:
    jpegs: list[np.ndarray]
    labels: np.ndarray  # class indices

    def decode_batch(self, rows: np.ndarray, device: torch.device) -> torch.Tensor:
        """Return the RGB images at `rows`, uint8 [len(rows), 3, size, size]."""
        stacked = np.concatenate([decode_crops(self.jpegs[row]) for row in rows])
        return torch.from_numpy(stacked).to(device).permute(0, 3, 1, 2)


@dataclass(frozen=True)
class ExpressionDataset:
    classes: list[str]
    splits: dict[str, ImageSplit]  # train, dev and, if the directory has it, test
    is_grayscale: bool
    aligned_count: int  # images with a detected face; the others are not cropped
    fingerprint: str  # a hash of the images and labels


def list_images(directory: str) -> tuple[list[str], dict[str, list[tuple[Path, int]]]]:
    """Return the class names, and each split's `(path, class index)` pairs."""
    layout_hint = "The layout must be <split>/<class>/<image>, where <split> is train, validation or test."
    if not Path(directory).is_dir():
        raise UserError(f"images is {directory!r}, which is not a directory. {layout_hint}")
    files_by_split = defaultdict(list)
    for match in FileIndex(directory).find_files(IMAGE_PATH_PATTERN):
        if match[1].lower() not in SPLIT_NAMES:
            raise UserError(f"{Path(directory, match.string)} is not in a split directory. {layout_hint}")
        files_by_split[SPLIT_NAMES[match[1].lower()]].append(
            (Path(directory, match.string), match[2].lower())
        )
    train_files = files_by_split.pop("train", [])
    classes = sorted({name for _, name in train_files})
    if len(classes) < 2:
        raise UserError(
            f"{directory} has training images of {len(classes)} classes; the minimum is 2. {layout_hint}"
        )
    if "dev" not in files_by_split:
        files_by_split["dev"] = train_files[::DEV_STRIDE]
        del train_files[::DEV_STRIDE]
    if unknown_class_path := next(
        (path for files in files_by_split.values() for path, name in files if name not in classes), None
    ):
        raise UserError(
            f"{unknown_class_path} has a class that is not in the training split. "
            f"Use one of: {', '.join(classes)}."
        )
    return classes, {
        split: [(path, classes.index(name)) for path, name in files]
        for split, files in {"train": train_files, **files_by_split}.items()
    }


def crop_shard(detector: Detector, size: int, files: dict[Path, bytes]) -> list[ExtractionResult]:
    """Return each image's JPEG crop of `size` pixels, followed by `[aligned count, color image count]`."""
    pyramids, color_count = [], 0
    for path, content in files.items():
        image = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR_RGB) if content else None
        if image is None:
            raise UserError(f"{path} cannot be decoded as an image. Replace or remove it.")
        color_count += bool(np.ptp(image, axis=2).any())
        pyramids.append(ImagePyramid(image))
    boxes = [compute_square_box(pyramid, CANVAS_SCALE) for pyramid in pyramids]
    canvases = [pyramid.crop_box(box, CANVAS_SIZE) for pyramid, box in zip(pyramids, boxes, strict=True)]
    detections = call_on_device(detector.device.type, detector, canvases, MIN_FACE_SIZE, MIN_CONFIDENCE)
    results: list[ExtractionResult] = []
    for pyramid, box, faces in zip(pyramids, boxes, detections, strict=True):
        if faces:
            landmarks = max(faces, key=lambda face: face.size).landmarks
            crop = pyramid.crop_aligned_face(box[:2] + landmarks * (box[2] - box[0]) / CANVAS_SIZE, size)
        else:
            crop = pyramid.crop_box(compute_square_box(pyramid, 1), size)
        results.append(encode_crops([crop]))
    return [*results, np.array([sum(map(bool, detections)), color_count])]


def compute_square_box(pyramid: ImagePyramid, scale: float) -> np.ndarray:
    """Return `[left, top, right, bottom]` of a centered square, `scale` times the image's longer side."""
    center = np.array([pyramid.width, pyramid.height]) / 2
    half_size = scale * center.max()
    return np.concatenate([center - half_size, center + half_size])


def read_expression_dataset(
    directory: str, size: int, cache: WorkCache, device: torch.device
) -> ExpressionDataset:
    """Read the images in `directory` as crops of `size` pixels, which are kept in `cache`."""
    classes, files = list_images(directory)
    detector, cache = Detector(device), cache.get_namespace(crop_shard, {"size": size, "device": device.type})

    def load_shard(paths: list[Path]) -> tuple[str, list[ExtractionResult]]:
        contents = {path: path.read_bytes() for path in paths}
        key = compute_digest([xxhash.xxh3_128_hexdigest(content) for content in contents.values()])
        return key, cache.get_or_compute(key, partial(crop_shard, detector, size, contents))

    splits, keys, counts = {}, [], np.zeros(2, int)
    for split, split_files in files.items():
        paths, labels = map(list, zip(*split_files, strict=True))
        shards = [paths[start : start + SHARD_SIZE] for start in range(0, len(paths), SHARD_SIZE)]
        splits[split] = ImageSplit([], np.array(labels))
        for key, (*jpegs, shard_counts) in tqdm(
            ThreadExecutor().map(load_shard, shards), f"cropping {split}", len(shards), unit="shard"
        ):
            splits[split].jpegs.extend(map(np.asarray, jpegs))
            counts += np.asarray(shard_counts)
            keys.append(key)
    fingerprint = compute_digest(
        [keys, classes, {split: images.labels.tolist() for split, images in splits.items()}]
    )
    return ExpressionDataset(
        classes, splits, is_grayscale=not counts[1], aligned_count=int(counts[0]), fingerprint=fingerprint
    )
