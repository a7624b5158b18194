"""The mean of the last hidden states of a transformers image model."""

from dataclasses import dataclass

import torch

from pipeline.extractors.video.base import VideoExtractor, VideoSettings


@dataclass(frozen=True, kw_only=True)
class Settings(VideoSettings):
    pass


class Extractor(VideoExtractor):
    libraries = ("transformers",)

    def load(self) -> torch.nn.Module:
        self.processor, model = self.load_transformer("AutoImageProcessor")
        if hasattr(model.config, "mask_ratio"):  # A masked autoencoder would hide patches at random.
            model.config.mask_ratio = 0.0
        return getattr(model, "vision_model", model)  # CLIP-like models also have a text encoder.

    def embed(self, images: torch.Tensor) -> torch.Tensor:
        pixels = self.processor(images=images, return_tensors="pt")["pixel_values"]
        states = self.model(pixel_values=pixels.to(self.device)).last_hidden_state.float()
        return states.mean((2, 3)) if states.ndim == 4 else states.mean(1)  # a feature map, or tokens
