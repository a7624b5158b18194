"""Reading the module list of a sentence-transformers model, without importing that library."""

from dataclasses import dataclass
from typing import Any

from pipeline.extractors.text.model_files import ModelFiles, require_support

SUPPORTED_MODULES = (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"])
POOLING_MODES = {"mean": "mean", "mean_tokens": "mean", "cls": "cls", "cls_token": "cls"}
# Besides max_seq_length, a supported sentence_bert_config.json has only these keys, with these values.
SUPPORTED_TRANSFORMER_CONFIG = {
    "do_lower_case": False,
    "transformer_task": "feature-extraction",
    "modality_config": {"text": {"method": "forward", "method_output_name": "last_hidden_state"}},
    "module_output_name": "token_embeddings",
}


@dataclass(frozen=True)
class SentenceConfig:
    max_length: int | None  # overrides the tokenizer's limit
    pooling: str  # mean or cls
    normalize: bool


def get_pooling_mode(config: dict[str, Any]) -> str:
    """Return the mode from `pooling_mode`, or from the older `pooling_mode_*` flags."""
    flags = [
        key.removeprefix("pooling_mode_") for key, value in config.items() if "pooling_mode_" in key and value
    ]
    modes = [config["pooling_mode"]] if "pooling_mode" in config else flags
    require_support(len(modes) == 1 and str(modes[0]) in POOLING_MODES, "pooling_mode")
    return POOLING_MODES[modes[0]]


def read_sentence_config(files: ModelFiles) -> SentenceConfig:
    """Return the settings of a model with one encoder and one pooling, or raise `UnsupportedModelError`."""
    modules = files.read_json("modules.json")
    require_support(
        all(module["type"].startswith("sentence_transformers.") for module in modules), "custom module"
    )
    class_names = [module["type"].rpartition(".")[2] for module in modules]
    require_support(class_names in SUPPORTED_MODULES and not modules[0]["path"], "modules.json")
    model_config = files.read_json("config_sentence_transformers.json")
    require_support(model_config.get("model_type") in (None, "SentenceTransformer"), "model_type")
    for key in ("default_prompt_name", "truncate_dim"):
        require_support(not model_config.get(key), key)
    transformer_config = files.read_json("sentence_bert_config.json")
    max_length = transformer_config.pop("max_seq_length", None)
    for key, value in transformer_config.items():
        require_support((key, value) in SUPPORTED_TRANSFORMER_CONFIG.items(), key)
    pooling = get_pooling_mode(files.read_json(f"{modules[1]['path']}/config.json"))
    return SentenceConfig(max_length, pooling, "Normalize" in class_names)
