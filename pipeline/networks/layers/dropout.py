"""Dropout with faster mask generation on the CPU."""

import torch
from torch import Tensor, nn

NOISE_LEVELS = 1 << 16


def apply_dropout(values: Tensor, probability: float) -> Tensor:
    """Zero each element of the CPU tensor `values` with `probability`, and rescale the others.

    torch samples one random number per element on one thread. This splits each 64-bit sample into four.
    """
    dropped_levels = min(round(probability * NOISE_LEVELS), NOISE_LEVELS - 1)
    random_words = torch.empty(-(-values.numel() // 4), dtype=torch.int64).random_(-(1 << 63), None)
    noise = random_words.view(torch.int16)[: values.numel()].view(values.shape)
    mask = torch.ge(noise, dropped_levels - NOISE_LEVELS // 2).view(torch.uint8).to(values.dtype)
    return values * mask.mul_(NOISE_LEVELS / (NOISE_LEVELS - dropped_levels))


class Dropout(nn.Dropout):
    """`nn.Dropout` that uses `apply_dropout` on the CPU."""

    def forward(self, input: Tensor) -> Tensor:
        if self.training and self.p and input.is_cpu:
            return apply_dropout(input, self.p)
        return super().forward(input)
