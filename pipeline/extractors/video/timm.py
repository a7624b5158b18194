"""Pooled features of any timm image model."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from pipeline.extractors.video.base import VideoExtractor, VideoSettings, resize_images
from pipeline.extractors.video.densenet import fuse_densenet

DEFAULT_MODEL = "timm/densenet121.ra_in1k"
LUMA_WEIGHTS = (0.299, 0.587, 0.114)


@dataclass(frozen=True, kw_only=True)
class Settings(VideoSettings):
    model: str = DEFAULT_MODEL


def load_model(name: str, revision: str, **options: int) -> Any:
    """Load a model from the hub or a local directory, without its head. `options` go to timm."""
    import timm

    source = f"local-dir:{name}" if Path(name).exists() else f"hf-hub:{name}@{revision}"
    model = timm.create_model(source, pretrained=True, num_classes=0, **options)
    return model.to(memory_format=torch.channels_last)


class ImagePreprocessor:
    """Resizes and normalizes RGB [n, 3, size, size] for `model`, in grayscale if it has one channel."""

    def __init__(self, model: Any, device: torch.device) -> None:
        config = model.pretrained_cfg
        self.channel_count, *self.size = config["input_size"]
        self.mean, self.std, self.luma_weights = (
            torch.tensor(values, device=device).view(-1, 1, 1)
            for values in (config["mean"], config["std"], LUMA_WEIGHTS)
        )

    def __call__(self, images: torch.Tensor) -> torch.Tensor:
        if self.channel_count == 1:
            images = (images * self.luma_weights).sum(1, keepdim=True)
        return (resize_images(images, tuple(self.size)) - 255 * self.mean) / (255 * self.std)


class Extractor(VideoExtractor):
    libraries = ("timm",)

    def load(self) -> torch.nn.Module:
        model = load_model(self.settings.model, self.revision)
        self.preprocess = ImagePreprocessor(model, self.device)
        if self.device.type == "cpu" and self.precision == "float32":
            fuse_densenet(model.eval())
        return model

    def embed(self, images: torch.Tensor) -> torch.Tensor:
        return self.model(self.preprocess(images))
