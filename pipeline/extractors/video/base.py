"""The base class of video extractors, which average the embeddings of each utterance's face crops."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import batched, chain, groupby

import numpy as np
import torch
import xxhash
from tqdm import tqdm

from pipeline.extractors.extract import ExtractionContext, ExtractionInputs
from pipeline.extractors.pretrained import EncoderSettings, PretrainedExtractor
from pipeline.formats.crops import Crops
from pipeline.formats.features import ExtractionResult, Features
from pipeline.formats.jpeg import decode_crops
from pipeline.runtime.cache import WorkCache, compute_digest
from pipeline.runtime.threads import call_on_device

SHARD_SIZES = {"cpu": 1, "cuda": 16}  # utterances that are encoded and cached together
BATCH_SIZES = {"cpu": 4, "cuda": 64}  # crops; a small batch fits in the CPU's cache
PAD_BATCHES = {"cpu": False, "cuda": True}  # cuDNN builds an execution plan for each new shape.

Shard = dict[str, ExtractionResult]
"""Maps an utterance id to its JPEG strip or its vector, or to the reason why it has none."""


@dataclass(frozen=True, kw_only=True)
class VideoSettings(EncoderSettings):
    faces: str  # the entry of `faces` whose crops are encoded

    def __post_init__(self) -> None:
        if self.faces == "none":
            raise ValueError("faces is 'none', which only the `provided` extractor accepts. Name an entry.")
        if self.tuned != "none" and self.extractor != "timm":
            raise ValueError(f"tuned is {self.tuned!r}, and only the timm extractor reads a tuned encoder.")


class VideoExtractor(PretrainedExtractor):
    """A subclass implements `load` and `embed`."""

    def embed(self, images: torch.Tensor) -> torch.Tensor:
        """Map RGB images on `self.device`, uint8 [n, 3, size, size], to vectors [n, D]."""
        raise NotImplementedError

    def embed_crops(self, crops: torch.Tensor) -> torch.Tensor:
        """Map uint8 [n, size, size, 3] to float32 [n, D], with one copy to the device and one back."""
        crop_count, batch_size = len(crops), BATCH_SIZES[self.device.type]
        with self.inference():
            crops = crops.to(self.device)
            if PAD_BATCHES[self.device.type]:
                crops = torch.cat([crops, crops.new_zeros(-crop_count % batch_size, *crops.shape[1:])])
            batches = crops.permute(0, 3, 1, 2).split(batch_size)
            return torch.cat([self.embed(batch).float() for batch in batches])[:crop_count].cpu()

    def __call__(self, utterances: list[np.ndarray]) -> np.ndarray:
        """Map each utterance's crops, uint8 [n, size, size, 3], to a row of float32 [utterance_count, D]."""
        crops = torch.from_numpy(np.concatenate(utterances))
        embeddings = call_on_device(self.device.type, self.embed_crops, crops)
        return np.stack([group.mean(0) for group in embeddings.split([*map(len, utterances)])])

    @classmethod
    def extract_utterances(
        cls, settings: VideoSettings, inputs: ExtractionInputs, context: ExtractionContext
    ) -> Features:
        """Encode the crops in `inputs.crops_path`. An utterance without crops keeps its stored reason."""
        extractor, crops = (
            cls.get_instance(settings, context.device, context.extractors),
            Crops(inputs.crops_path),
        )
        provenance = context.executor.call(lambda: extractor.provenance)
        function = partial(encode_shard, extractor, context.cache.get_namespace(extractor, provenance))
        ids = list(inputs.utterances["id"])
        dialogues = dict(zip(ids, inputs.utterances["dialogue"], strict=True))
        shards = iterate_shards(crops, dialogues, SHARD_SIZES[provenance["device"]])
        results = chain.from_iterable(shard.items() for shard in context.executor.map(function, shards))
        progress = tqdm(results, "video", len(ids), unit="utterance")
        return Features.from_results(ids, progress, {**provenance, "faces": crops.read_detector_settings()})


def resize_images(images: torch.Tensor, size: tuple[int, ...]) -> torch.Tensor:
    """Resize [n, channels, height, width] bilinearly to float32 [n, channels, *size]."""
    if images.shape[2:] == size:
        return images.float()
    return torch.nn.functional.interpolate(images.float(), size, mode="bilinear", antialias=True)


def iterate_shards(crops: Crops, dialogues: dict[str, str], shard_size: int) -> Iterator[Shard]:
    """Shard each dialogue separately, so that a new one changes no batch. `dialogues` is keyed by id."""
    for _, rows in groupby(crops, lambda row: dialogues[row[0]]):
        yield from map(dict, batched(rows, shard_size))


def encode_shard(extractor: VideoExtractor, cache: WorkCache, shard: Shard) -> Shard:
    """Return `shard` with each JPEG strip replaced by its vector."""
    if not (
        jpegs := {utterance_id: jpeg for utterance_id, jpeg in shard.items() if not isinstance(jpeg, str)}
    ):
        return shard
    key = compute_digest([xxhash.xxh3_128_hexdigest(jpeg.data) for jpeg in jpegs.values()])
    vectors = cache.get_or_compute(key, lambda: list(extractor([*map(decode_crops, jpegs.values())])))
    return shard | dict(zip(jpegs, vectors, strict=True))
