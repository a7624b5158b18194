"""The adapter for text models that `bert` does not implement."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pipeline.extractors.text.packing import PADDING_WINDOW, TokenBlock
from pipeline.extractors.text.tokenization import UNLIMITED_LENGTH


class TransformersEncoder(nn.Module):
    """A `packing.TokenEncoder` that calls a transformers model on one padded block."""

    supports_packing = False

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model, self.hidden_size = model, model.config.hidden_size
        # Models with relative positions have no limit: T5 omits the key, and XLNet reports -1.
        position_count = getattr(model.config, "max_position_embeddings", None) or -1
        table = getattr(getattr(model, "embeddings", None), "position_embeddings", None)
        padding_position = getattr(table, "padding_idx", None)  # RoBERTa's positions start after it.
        reserved_count = 0 if padding_position is None else padding_position + 1
        self.max_length = position_count - reserved_count if position_count > 0 else UNLIMITED_LENGTH

    def compute_positions(self, token_ids: np.ndarray) -> np.ndarray:
        return np.arange(len(token_ids))  # unused: the model computes its own

    def forward(self, blocks: list[TokenBlock], masks: list[Tensor | None], indices: None) -> Tensor:
        [block], [mask] = blocks, masks
        mask = (
            (block.window_ids != PADDING_WINDOW).long()
            if mask is None
            else ~mask * torch.finfo(torch.bfloat16).min
        )
        return self.model(input_ids=block.token_ids, attention_mask=mask).last_hidden_state.flatten(0, 1)
