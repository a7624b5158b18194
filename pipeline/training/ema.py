"""An exponential moving average (EMA) of a module's weights."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn
from torch.optim.swa_utils import get_ema_multi_avg_fn


class ExponentialMovingAverage(nn.Module):
    """Holds a copy of each tensor in the state dict of `module`. Integer tensors keep their initial value."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.weights = list(module.state_dict(keep_vars=True).values())
        for index, weight in enumerate(self.weights):
            self.register_buffer(str(index), weight.detach().clone())
        self.averages = list(self.buffers())

    @torch.no_grad()
    def update(self, step_count: int, span: float) -> None:
        """Add the weights after step `step_count`. The average is uniform for the first `span` steps."""
        averages, weights = (
            [tensor for tensor in tensors if tensor.is_floating_point()]
            for tensors in (self.averages, self.weights)
        )
        get_ema_multi_avg_fn(1 - 1 / max(1, min(step_count, span)))(averages, weights, None)

    @contextmanager
    def replace_weights(self) -> Iterator[None]:
        """Make the module use the averages. No storage moves, so captured CUDA graphs remain valid."""
        originals = [weight.data for weight in self.weights]
        for weight, average in zip(self.weights, self.averages, strict=True):
            weight.data = average
        try:
            yield
        finally:
            for weight, original in zip(self.weights, originals, strict=True):
                weight.data = original
