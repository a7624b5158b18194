"""Pooled hidden states of RoBERTa, or of any other transformers text encoder."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from tqdm import tqdm

from pipeline.errors import UserError, summarize_error
from pipeline.extractors.text.base import PROBE_ERRORS, Passage, TextExtractor, TextSettings
from pipeline.extractors.text.bert import load_bert
from pipeline.extractors.text.model_files import ModelFiles, UnsupportedModelError
from pipeline.extractors.text.packing import WindowPooler, select_layout
from pipeline.extractors.text.tokenization import TextTokenizer, wrap_transformers_tokenizer
from pipeline.extractors.text.transformers_encoder import TransformersEncoder
from pipeline.extractors.text.windows import ContextSettings, WindowBuilder, build_passages


@dataclass(frozen=True, kw_only=True)
class Settings(TextSettings, ContextSettings):
    model: str = "FacebookAI/roberta-large"


class Extractor(TextExtractor):
    libraries = ("transformers", "tokenizers")
    text_tokenizer: TextTokenizer

    def __init__(self, settings: Any, device: torch.device) -> None:
        super().__init__(settings, device)
        tokenizer, layout = self.text_tokenizer, select_layout(self.model, device)
        self.window_builder = WindowBuilder(
            tokenizer, settings, min(tokenizer.max_length, self.model.max_length)
        )
        self.pooler = WindowPooler(self.model, device, layout, False, tokenizer.padding_id)
        if isinstance(self.model, TransformersEncoder):
            self.check_architecture(self.model.model.config)
        self.pooler.is_causal = settings.context == "past"

    def load(self) -> torch.nn.Module:
        # A literal "</s>" in an utterance is text, and must not end a turn.
        try:
            files = ModelFiles(self.settings.model, self.revision)
            self.text_tokenizer, encoder = load_bert(files, split_special_tokens=True)
            return encoder
        except UnsupportedModelError:
            tokenizer, model = self.load_with_transformers()
            self.text_tokenizer = wrap_transformers_tokenizer(tokenizer, split_special_tokens=True)
            return TransformersEncoder(model)

    def load_with_transformers(self, **config_overrides: Any) -> tuple[Any, Any]:
        """Return the tokenizer and the model without its head. Of T5 and its variants, only the encoder."""
        import transformers

        config = transformers.AutoConfig.from_pretrained(self.settings.model, revision=self.revision)
        has_encoder_class = type(config) in transformers.MODEL_FOR_TEXT_ENCODING_MAPPING
        architecture = "AutoModelForTextEncoding" if has_encoder_class else "AutoModel"
        tokenizer, model = self.load_transformer("AutoTokenizer", architecture, **config_overrides)
        if not hasattr(model.config, "hidden_size"):
            raise ValueError(f"model_type={config.model_type!r} is not a text encoder.")
        return tokenizer, model

    def passages(self, utterances: pd.DataFrame) -> list[Passage]:
        return build_passages(utterances, self.settings)

    def check_architecture(self, config: Any) -> None:
        """Refuse a transformers model that needs more than token ids, or does not support `context`."""
        description = f"model={self.settings.model!r} (model_type={config.model_type!r})"
        try:
            self.run_probe(is_causal=False)
        except PROBE_ERRORS as error:
            raise UserError(
                f"{description} cannot be used as a text encoder: {summarize_error(error)}\n"
                "Choose an encoder such as RoBERTa or BERT."
            ) from None
        if self.settings.context == "past" and not self.supports_causal_mask(config):
            raise UserError(
                f"context='past' requires a 4-D attention mask, which {description} does not support. "
                "Set context to none or both, or choose a model such as RoBERTa or BERT."
            )

    @torch.no_grad()
    def run_probe(self, *, is_causal: bool) -> Tensor:
        """Return the states [4, D] of the turns of two dialogues that differ only in their second turn."""
        pooler = WindowPooler(self.model, self.device, "padded", is_causal, self.text_tokenizer.padding_id)
        windows = map(
            self.window_builder.build_window, self.window_builder.tokenize([("a", "b"), ("a", "c")])
        )
        return pooler.encode_lines(list(windows), 4, None)

    def supports_causal_mask(self, config: Any) -> bool:
        if "sliding_attention" in (getattr(config, "layer_types", None) or ()):
            return False  # The mask would replace the sliding window of those layers.
        try:
            states = self.run_probe(is_causal=True)
        except PROBE_ERRORS:
            return False
        return torch.allclose(states[0], states[2], atol=1e-5)

    def __call__(self, passages: list[Passage], progress: tqdm | None = None) -> np.ndarray:
        builder = self.window_builder
        windows = [
            window
            for segments in builder.tokenize(passages)
            for window in builder.iterate_overlapping_windows(segments)
        ]
        with self.inference():
            return self.pooler.encode_lines(windows, sum(map(len, passages)), progress).cpu().numpy()
