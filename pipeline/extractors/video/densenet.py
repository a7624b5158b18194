"""A frozen timm DenseNet, rearranged for float32 inference on the CPU. Outputs are equal up to rounding."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

# Smaller scales and weights count as zero. Their products would be subnormal, which some CPUs compute slowly.
MIN_MAGNITUDE = 1e-12


def get_affine_parameters(norm: Any) -> tuple[Tensor, Tensor]:
    """Return the float64 scale and shift that a batch norm applies in evaluation mode."""
    scale = norm.weight.double() / (norm.running_var.double() + norm.eps).sqrt()
    return scale, norm.bias.double() - scale * norm.running_mean.double()


class FusedDenseLayer:
    """norm1, ReLU, conv1, norm2, ReLU and conv2, with both batch norms folded into conv1.

    `relu(scale * x + shift)` equals `scale * clamp(x) + shift`, where the clamp is at `-shift / scale`: from
    below for a positive scale, and from above for a negative one.
    """

    def __init__(self, layer: Any) -> None:
        scale, shift = get_affine_parameters(layer.norm1)
        is_constant = scale.abs() < MIN_MAGNITUDE
        scale, shift = scale.masked_fill(is_constant, 0), torch.where(is_constant, shift.relu(), shift)
        self.lower_bound = torch.where(scale > 0, -shift / scale, -torch.inf).float()
        self.upper_bound = torch.where(scale < 0, -shift / scale, torch.inf).float()
        output_scale, output_shift = get_affine_parameters(layer.norm2)
        weight = layer.conv1.weight.double().flatten(1) * output_scale[:, None]
        weight.masked_fill_(weight.abs() < MIN_MAGNITUDE, 0)
        self.weight = (weight * scale).float()
        self.bias = (weight @ shift + output_shift).float()
        self.conv2 = layer.conv2

    def __call__(self, images: Tensor) -> Tensor:
        """Map [n, height, width, channels] to the layer's new channels, in the same layout."""
        hidden = functional.linear(
            images.clamp(self.lower_bound, self.upper_bound), self.weight, self.bias
        ).relu_()
        return self.conv2(hidden.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


class FusedDenseBlock(nn.Module):
    """Each layer writes its channels into one buffer, which replaces a concatenation per layer."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        self.layers = [FusedDenseLayer(layer) for layer in block.values()]
        self.growth_rate = self.layers[0].conv2.out_channels

    def forward(self, images: Tensor) -> Tensor:
        batch_size, channel_count, height, width = images.shape
        buffer = images.new_empty(
            batch_size, height, width, channel_count + len(self.layers) * self.growth_rate
        )
        buffer[..., :channel_count] = images.permute(0, 2, 3, 1)
        for layer in self.layers:
            buffer[..., channel_count : channel_count + self.growth_rate] = layer(buffer[..., :channel_count])
            channel_count += self.growth_rate
        return buffer.permute(0, 3, 1, 2)


@torch.no_grad()
def fuse_densenet(model: Any) -> None:
    """Replace the blocks and transitions of `model`, if it is a DenseNet with batch norm and ReLU."""
    from timm.layers import BatchNormAct2d
    from timm.models import DenseNet

    if not isinstance(model, DenseNet):
        return
    features: Any = model.features
    if not isinstance(features.norm5, BatchNormAct2d) or not isinstance(features.norm5.act, nn.ReLU):
        return
    for name, module in list(features.named_children()):
        if name.startswith("denseblock"):
            setattr(features, name, FusedDenseBlock(module))
        elif name.startswith("transition") and isinstance(module.pool, nn.AvgPool2d):
            # Average pooling commutes with a 1x1 convolution, which then has a quarter of the pixels.
            setattr(features, name, nn.Sequential(module.norm, module.pool, module.conv))
