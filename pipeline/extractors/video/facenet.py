"""The 512-dimensional face embeddings of facenet's InceptionResnetV1."""

from dataclasses import dataclass
from pathlib import Path

import torch

from pipeline.extractors.video.base import VideoExtractor, VideoSettings, resize_images
from pipeline.formats.torch_weights import read_state_dict
from pipeline.runtime.model_hash import hash_model

RELEASE_URL = "https://github.com/timesler/facenet-pytorch/releases/download/v2.2.9"
RELEASED_WEIGHTS = {
    "vggface2": "20180402-114759-vggface2.pt",
    "casia-webface": "20180408-102900-casia-webface.pt",
}


def download_weights(name: str) -> Path:
    """Return the released weights `name`, downloaded once into the directory that facenet-pytorch uses."""
    from facenet_pytorch.models.inception_resnet_v1 import get_torch_home

    if not (path := Path(get_torch_home(), "checkpoints", RELEASED_WEIGHTS[name])).exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        torch.hub.download_url_to_file(f"{RELEASE_URL}/{path.name}", str(path))
    return path


@dataclass(frozen=True, kw_only=True)
class Settings(VideoSettings):
    model: str = "vggface2"


class Extractor(VideoExtractor):
    libraries = ("facenet-pytorch",)

    @staticmethod
    def look_for(settings: Settings) -> None:
        if settings.model not in RELEASED_WEIGHTS and not Path(settings.model).is_file():
            raise ValueError(f"it is neither a weights file nor one of {', '.join(RELEASED_WEIGHTS)}.")

    def find_revision(self) -> str:
        name = self.settings.model
        return name if name in RELEASED_WEIGHTS else hash_model(Path(name))

    def load(self) -> torch.nn.Module:
        from facenet_pytorch import InceptionResnetV1

        name = self.settings.model
        weights = read_state_dict(download_weights(name) if name in RELEASED_WEIGHTS else Path(name))
        model = InceptionResnetV1()
        model.load_state_dict({key: value for key, value in weights.items() if not key.startswith("logits.")})
        return model

    def embed(self, images: torch.Tensor) -> torch.Tensor:
        return self.model((resize_images(images, (160, 160)) - 127.5) / 128)
