"""MTCNN's three networks for inference, with the weights that facenet-pytorch distributes."""

from importlib.metadata import distribution
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from pipeline.formats.torch_weights import read_state_dict

# The size of the max pooling after each convolution; 0 for none. All have stride 2, and round up.
POOL_SIZES = {"pnet": (2, 0, 0), "rnet": (3, 3, 0), "onet": (3, 3, 2, 0)}
MIN_VECTORIZED_CHANNELS = 16


def activate_and_pool(images: Tensor, slopes: Tensor, pool_size: int) -> Tensor:
    """Apply PReLU and max pooling to channels-last [n, channels, height, width]."""
    if len(slopes) < MIN_VECTORIZED_CHANNELS and pool_size == 2:
        return activate_and_pool_by_rows(images.permute(0, 2, 3, 1), slopes).permute(0, 3, 1, 2)
    images = torch.prelu(images, slopes)
    return torch.max_pool2d(images, pool_size, 2, ceil_mode=True) if pool_size else images


def activate_and_pool_by_rows(images: Tensor, slopes: Tensor) -> Tensor:
    """Apply PReLU and 2x2 max pooling to [n, height, width, channels], vectorized along rows.

    torch's CPU kernels vectorize along the channels, of which PNet's first and largest layer has only ten.
    """
    row_slopes = slopes.expand(images.shape[2], -1).flatten()
    images = torch.prelu(images.reshape(-1, len(row_slopes)), row_slopes).view_as(images)
    for _ in range(2):
        even, odd = images[:, 0::2], images[:, 1::2]
        paired = even[:, : odd.shape[1]]
        torch.maximum(paired, odd, out=paired)
        images = even.transpose(1, 2)
    return images.contiguous()


class Network:
    """Maps float32 RGB [n, height, width, 3], from 0 to 255, to a row per image or, for PNet, per position.

    A row holds the face probability, four box offsets and, for ONet, ten landmark coordinates.
    """

    def __init__(self, name: str, device: torch.device) -> None:
        path = Path(str(distribution("facenet-pytorch").locate_file(f"facenet_pytorch/data/{name}.pt")))
        weights = {key: tensor.to(device) for key, tensor in read_state_dict(path).items()}

        def get_layer(layer_name: str, index: int) -> tuple[Tensor, Tensor, Tensor]:
            weight, bias = (weights[f"{layer_name}{index}.{key}"] for key in ("weight", "bias"))
            return weight, bias, weights[f"prelu{index}.weight"]

        self.convolutions = []
        for index, pool_size in enumerate(POOL_SIZES[name], 1):
            weight, bias, slopes = get_layer("conv", index)
            weight = weight.contiguous(memory_format=torch.channels_last)
            self.convolutions.append((weight, bias, slopes, pool_size))
        self.dense = None if name == "pnet" else get_layer("dense", len(self.convolutions) + 1)
        # The heads, such as `dense5_1` and `dense5_2`, become one layer. Its first output is the face logit.
        head_weight, head_bias = (
            torch.cat([weights[key] for key in sorted(weights) if "_" in key and key.endswith(suffix)])
            for suffix in ("weight", "bias")
        )
        self.head = [
            torch.cat([tensor[1:2] - tensor[:1], tensor[2:]])
            for tensor in (head_weight.flatten(1), head_bias)
        ]

    def __call__(self, images: Tensor) -> Tensor:
        """Return the output rows. `images` is normalized in place."""
        hidden = images.sub_(127.5).div_(128).permute(0, 3, 1, 2)
        for weight, bias, slopes, pool_size in self.convolutions:
            hidden = activate_and_pool(torch.conv2d(hidden, weight, bias), slopes, pool_size)
        hidden = hidden.permute(0, 2, 3, 1)
        if self.dense:
            weight, bias, slopes = self.dense
            hidden = torch.prelu(functional.linear(hidden.transpose(1, 2).flatten(1), weight, bias), slopes)
        outputs = functional.linear(hidden, *self.head)
        outputs[..., 0].sigmoid_()
        return outputs
