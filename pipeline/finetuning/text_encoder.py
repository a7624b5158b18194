"""A text encoder that is prepared for fine-tuning, and saved as a transformers model directory."""

from pathlib import Path
from typing import Any

from torch import nn

from pipeline.errors import UserError
from pipeline.extractors.text.bert import BertEncoder
from pipeline.extractors.text.roberta import Extractor
from pipeline.networks.layers.dropout import Dropout
from pipeline.runtime.pretrained import translate_load_errors


class TunableExtractor(Extractor):
    """The embeddings and the lowest `frozen_layers` are frozen, and attention weights get no dropout."""

    def load(self) -> nn.Module:
        encoder: Any = super().load()
        if isinstance(encoder, BertEncoder):
            self.freeze_layers(encoder.layers)
            return encoder
        model = encoder.model
        for name, module in list(model.named_modules()):
            if isinstance(module, nn.Dropout):
                model.set_submodule(name, Dropout(module.p))
        for module in (model.get_input_embeddings(), getattr(model, "embeddings", nn.Identity())):
            module.requires_grad_(False)
        layer_count = model.config.num_hidden_layers
        layer_lists = (
            module
            for module in model.modules()
            if isinstance(module, nn.ModuleList) and len(module) == layer_count
        )
        self.freeze_layers(next(layer_lists, nn.ModuleList()))
        return encoder

    def load_with_transformers(self, **config_overrides: Any) -> tuple[Any, Any]:
        import transformers

        config = transformers.AutoConfig.from_pretrained(self.settings.model, revision=self.revision)
        # The fused attention kernel for the CPU does not support dropout.
        dropout_overrides = {key: 0.0 for key in config.to_dict() if "attention" in key and "dropout" in key}
        self.tokenizer, model = super().load_with_transformers(**dropout_overrides, **config_overrides)
        return self.tokenizer, model

    def freeze_layers(self, layers: nn.ModuleList) -> None:
        frozen_count, max_count = self.settings.frozen_layers, max(0, len(layers) - 1)
        if frozen_count > max_count:
            raise UserError(
                f"frozen_layers is {frozen_count}, but model={self.settings.model!r} allows at most "
                f"{max_count}. Lower it."
            )
        layers[:frozen_count].requires_grad_(False)

    def save(self, output_directory: Path) -> None:
        """Write the model and its tokenizer into `output_directory`."""
        if isinstance(self.model, BertEncoder):
            with translate_load_errors(self.settings):
                self.look_for(self.settings)
                _, model = self.load_with_transformers()
            model.load_state_dict(model.state_dict() | self.model.export_layers())
        else:
            model = self.model.model
        model.save_pretrained(output_directory)
        self.tokenizer.save_pretrained(output_directory)
