import copy

import pytest
import timm
import torch
from torch.testing import assert_close

from pipeline.extractors.video.densenet import FusedDenseBlock, fuse_densenet


@pytest.mark.parametrize(
    ("options", "is_fused"),
    [
        ({}, True),
        ({"stem_type": "deep", "aa_layer": timm.layers.BlurPool2d, "aa_stem_only": False}, True),
        ({"act_layer": "silu"}, False),
        ({"norm_layer": "layernorm2d"}, False),
    ],
)
@torch.no_grad()
def test_fusing_changes_no_output_with_negative_zero_and_tiny_scales(options, is_fused):
    torch.manual_seed(0)
    model = timm.models.DenseNet(growth_rate=8, block_config=(2, 3, 2), num_classes=0, **options).eval()
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            for tensor in (module.weight, module.bias, module.running_mean):
                tensor.normal_()
            module.running_var.uniform_(0.5, 2)
            module.weight[:6] = torch.tensor([0, 0, 1e-40, -1e-19, 1e-8, -1e-8])
    fuse_densenet(fused := copy.deepcopy(model))
    images = torch.randn(3, 3, 75, 62)
    assert isinstance(fused.features.denseblock1, FusedDenseBlock) == is_fused
    assert_close(fused(images), model(images), atol=1e-5, rtol=1e-4)
